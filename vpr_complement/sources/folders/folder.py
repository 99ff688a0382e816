"""A folder of images, with poses in poses.csv or in the images' names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import natural_order
from vpr_complement.core.records import Frame
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.axes import BODY
from vpr_complement.geometry.camera import read_camera_info
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.folders.image_names import poses_in_names, stamps_in_names
from vpr_complement.sources.pixels import Compressed
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.pose_file import (
    PoseFile,
    lists_images,
    read_listing,
    read_pose_file,
)

IMAGE_SUFFIXES = {'.jpg', '.jpeg', '.png', '.bmp', '.pgm', '.ppm', '.tif', '.tiff', '.webp'}

_LONGEST_STEP = 25.0
"""Metres. Images whose median step is longer are separate views, and no route."""


def list_images(folder: Path) -> list[Path]:
    """List a folder's images as a person would order them."""
    images = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted((path for path in images if not path.name.startswith('.')), key=natural_order)


def find_pose_file(folder: Path) -> Path | None:
    """Find poses.csv in any letter case."""
    return next(
        (path for path in sorted(folder.iterdir()) if path.name.lower() == 'poses.csv'), None
    )


def made_up_stamps(count: int) -> np.ndarray:
    """Give stamps 0.1 s apart, for images that have none."""
    return SECOND + np.arange(count) * (SECOND // 10)


class ImageFiles(Source):
    """A recording that has one file for each frame."""

    def set_images(self, folder: Path, names: Sequence[str], stamps: np.ndarray) -> None:
        """Say which files are the frames, in any order."""
        self._folder, self._names = folder, names
        self._order = np.argsort(stamps, kind='stable')
        self._stamps = stamps[self._order]

    def __len__(self) -> int:
        return len(self._names)

    def stamps(self) -> np.ndarray:
        """Give the frames' stamps, without reading any image."""
        return self._stamps

    def frames(self) -> Iterator[Frame]:
        """Read the images in order of their stamps."""
        for index, stamp in zip(self._order, self._stamps, strict=True):
            image = self._file(index)
            yield Frame(int(stamp), Compressed(image.read_bytes()), image.name)

    def _file(self, index: int) -> Path:
        return self._folder / self._names[index].replace('\\', '/')

    def read_camera_yaml(self, folder: Path) -> None:
        """Take the calibration of a camera.yaml, if there is one. The poses do not depend on it."""
        if (file := folder / 'camera.yaml').is_file():
            try:
                self.calibration = read_camera_info(file)
            except VprError as error:
                self.faults.append(str(error))


class Folder(ImageFiles):
    """The images that the pose file lists or, without one, all of them.

    Images without stamps are stamped 0.1 s apart. They are a route only if a pose file lists them
    in an order that takes short steps.
    """

    truth_hint = 'add a poses.csv with the columns image,x,y'

    def __init__(
        self, path: Path, options: SourceOptions, origin: Geodetic | None, read_truth: bool = True
    ) -> None:
        super().__init__(path, options, origin, read_truth)
        # The listing says which images are frames. It is also the truth, unless that was given.
        read, file = read_pose_file if read_truth else read_listing, options.truth_file
        given = read(file) if file and (read_truth or lists_images(file)) else None
        listing = given if given and given.images else _own_listing(path, read_truth)
        truth = given or listing
        if listing.images is None:
            raise VprError(f'{listing.path} has no image column')
        stamps = listing.stamps
        # A table without stamps gives the order of its images, whatever they are called.
        if stamps is None and (listing.lines is None or truth.stamps is not None):
            stamps = stamps_in_names(listing.images)
        self.is_timed = stamps is not None
        if stamps is None:
            if truth.stamps is not None:
                raise VprError(
                    f'{truth.path} goes by stamp, but {path} has no stamps; name the images by '
                    'their stamps, or add a poses.csv with the columns image,stamp'
                )
            stamps = made_up_stamps(len(listing.images))
        self.set_images(path, listing.images, stamps)
        self._check(listing)
        if listing.odometry is not None:
            self.odometry = Trajectory.from_arrays(stamps, listing.odometry, options.max_gap)
        if read_truth:
            self.take_truth(truth, stamps if truth is listing else None)
        elif listing.of_camera:
            self.mount(BODY)
        in_order = truth.lines is not None and (not read_truth or self._takes_short_steps())
        self.is_route = self.is_timed or in_order or self.odometry.has_poses()
        self.read_camera_yaml(path)

    def _check(self, listing: PoseFile) -> None:
        """Refuse a table that names an image that is not there, or gives two images one stamp."""
        if listing.lines is None:
            return
        for index, line in enumerate(listing.lines):
            if not self._file(index).is_file():
                raise VprError(
                    f'{listing.path}, line {line}: '
                    f'there is no image {self._names[index]!r} in {self.path}'
                )
        if len(repeats := np.flatnonzero(np.diff(self._stamps) == 0)):
            first, second = self._order[repeats[0] : repeats[0] + 2]
            raise VprError(
                f'{listing.path}, line {listing.lines[second]}: {self._names[second]} has the '
                f'stamp of {self._names[first]}; a spreadsheet may have rounded the stamps'
            )

    def _takes_short_steps(self) -> bool:
        """Say whether the rows move on a little each time. Several views of one spot do not."""
        steps = np.linalg.norm(np.diff(self.truth.known_arrays()[1][:, :3], axis=0), axis=1)
        return bool(len(steps) and 0 < np.median(steps) <= _LONGEST_STEP)


def _own_listing(folder: Path, read_truth: bool) -> PoseFile:
    """Read the folder's poses.csv or, without one, what the names of its images say."""
    if table := find_pose_file(folder):
        return read_pose_file(table) if read_truth else read_listing(table)
    names = [image.name for image in list_images(folder)]
    if read_truth:
        return poses_in_names(folder, names)
    return PoseFile(folder, np.full((len(names), 4), np.nan), images=names)
