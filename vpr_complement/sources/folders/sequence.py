"""What the sequences of public data sets share: a folder for each camera, and a file of truth."""

import re
from abc import abstractmethod
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.geometry.axes import BODY, Axes
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.sources.folders.folder import ImageFiles, list_images
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.pose_file import PoseFile, read_pose_file


class DatasetSequence(ImageFiles):
    """One camera of a sequence, as it is downloaded. The first camera is the default."""

    images_glob: str
    """Finds the folders of images from the sequence's root. The first part names the camera."""
    name_pattern: str
    """A regular expression that the name of each image matches, without its suffix."""
    truth_files: tuple[str, ...]
    """Where the data set keeps its truth, from the root. {} stands for the root's name."""

    def __init__(
        self,
        path: Path,
        root: Path,
        cameras: dict[str, Path],
        options: SourceOptions,
        origin: Geodetic | None,
        read_truth: bool = True,
    ) -> None:
        super().__init__(path, options, origin, read_truth)
        self.camera = options.image_topic.strip('/') or min(cameras)
        if self.camera not in cameras:
            raise VprError(f'{path} has no camera {self.camera}; choices: {choices(cameras)}')
        self._read(root, list_images(cameras[self.camera]))

    @abstractmethod
    def _read(self, root: Path, images: list[Path]) -> None:
        """Stamp the images, and read the calibration and the truth."""

    def _find_truth(self, root: Path, own_axes: Axes | None) -> PoseFile | None:
        """Read the file that was given, or else the data set's own, whose axes are known."""
        candidates = (root / pattern.format(root.name) for pattern in self.truth_files)
        own = next((file.resolve() for file in candidates if file.is_file()), None)
        file = self.options.truth_file or own
        if file and file.resolve() != own:
            own_axes = None
        if own_axes:
            self.mount(BODY)
        return read_pose_file(file, own_axes) if file and self.reads_truth else None

    @classmethod
    def find(cls, path: Path) -> tuple[Path, dict[str, Path]] | None:
        """Give the root of the sequence that a folder is or lies in, and the cameras within it."""
        path = path.resolve()
        for root in (path, path / 'mav0', path.parent, path.parent.parent):
            cameras = {
                folder.relative_to(root).parts[0]: folder
                for folder in root.glob(cls.images_glob)
                if folder.is_relative_to(path) and folder.is_dir() and cls._is_camera(folder)
            }
            # A folder that has images of its own is not the root of a sequence.
            if cameras and (path in cameras.values() or not list_images(path)):
                return root, cameras
        return None

    @classmethod
    def _is_camera(cls, folder: Path) -> bool:
        images = list_images(folder)
        return bool(images) and all(re.fullmatch(cls.name_pattern, each.stem) for each in images)
