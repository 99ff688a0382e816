"""A traversal of the Oxford RobotCar data set, as it is downloaded."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError, choices
from vpr_complement.core.records import Frame, Pose
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.pixels import Raw, decode
from vpr_complement.sources.robotcar.poses import POSE_FILES, is_pose_log, read_pose_log
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.pose_file import read_pose_file

CAMERAS = {
    **{name: name for name in ('mono_left', 'mono_rear', 'mono_right')},
    'stereo/left': 'stereo_wide_left',
    'stereo/centre': 'stereo_narrow_left',
    'stereo/right': 'stereo_wide_right',
}
"""Each camera's folder, and the name of its model in the data set's SDK."""
_YAWS = {'mono_left': 1.24, 'mono_rear': 3.12, 'mono_right': -1.27}
"""Where the optical axes point, in radians left of the stereo camera's, by the SDK's extrinsics."""


def find_traversal(path: Path) -> tuple[Path, list[str]] | None:
    """Give the traversal that this folder is, or is a camera of, and the cameras to choose from."""
    if cameras := [name for name in CAMERAS if next(_stamps(path / name), None)]:
        return path, cameras
    for name in CAMERAS:
        if path.resolve().match(name):
            root = path.resolve().parents[name.count('/')]
            if any(root.glob('*.timestamps')) and next(_stamps(path), None):
                return root, [name]
    return None


def _stamps(folder: Path) -> Iterator[int]:
    """Give the microseconds that name a camera's images."""
    if folder.is_dir():
        with os.scandir(folder) as entries:
            names = (entry.name.removesuffix('.png') for entry in entries)
            yield from (int(name) for name in names if name.isdecimal() and len(name) == 16)


class RobotCar(Source):
    """One camera's images. Those of chunks that were not downloaded are simply not there."""

    truth_hint = f'put one of {", ".join(POSE_FILES)} in it, or give --truth FILE'

    def __init__(
        self,
        path: Path,
        cameras: list[str],
        options: SourceOptions,
        origin: Geodetic | None,
        read_truth: bool = True,
    ) -> None:
        super().__init__(path, options, origin, read_truth)
        asked = options.image_topic.strip('/').replace('stereo_', 'stereo/')
        if asked and asked not in cameras:
            raise VprError(f'{path} has no camera {asked}; choices: {choices(cameras)}')
        if not asked and len(cameras) > 1:
            raise VprError(f'{path} has several cameras; give --image-topic: {choices(cameras)}')
        self.camera = asked or cameras[0]
        self.mounting = Pose(0.0, 0.0, 0.0, _YAWS.get(self.camera, 0.0))
        self._stamps = np.sort(np.fromiter(_stamps(path / self.camera), np.int64))
        self._table: Path | None = None
        if options.camera_models:
            file = f'{CAMERAS[self.camera]}_distortion_lut.bin'
            self._use_table(Path(options.camera_models).expanduser().resolve() / file)
        if read_truth:
            self._read_truth(options)
        self._note_missing_chunks()

    def __len__(self) -> int:
        return len(self._stamps)

    def frames(self) -> Iterator[Frame]:
        """List the frames in order of time. A file is read only once its pixels are wanted."""
        folder = (self.path / self.camera).resolve()
        encoding = 'bayer_rggb8' if self.camera.startswith('mono') else 'bayer_gbrg8'
        for stamp in map(int, self._stamps):
            png = _Png(f'{folder}/{stamp}.png', f'{encoding}; png')
            picture = _Undistorted(png, self._table) if self._table else png
            yield Frame(1000 * stamp, picture, f'{stamp}.png')

    def _note_missing_chunks(self) -> None:
        listing = self.path / f'{self.camera.partition("/")[0]}.timestamps'
        listed = listing.read_bytes().count(b' ') if listing.is_file() else 0
        if listed > len(self):
            self.faults.append(
                f'{listing.name} lists {listed} images, of which {len(self)} are here'
            )

    def _use_table(self, table: Path) -> None:
        """Undistort with a look-up table, refusing one that does not fit the first image."""
        if not table.is_file():
            raise VprError(f'there is no {table}, which undistorts {self.camera}')
        for frame in self.frames():
            try:
                _source_pixels(table, *decode(frame.picture).shape[:2])
                break
            except UnreadableImageError:
                continue
        self._table = table

    def _read_truth(self, options: SourceOptions) -> None:
        """Read the file that was given, or else the best log that covers any of the images."""
        given = options.truth_file
        if given and not is_pose_log(given):
            self.take_truth(read_pose_file(given))
            return
        files = [given] if given else [self.path / name for name in POSE_FILES]
        faults = []
        for file in filter(Path.is_file, files):
            log = read_pose_log(file, options.max_gap)
            at_images = ((stamp, log.at(stamp)) for stamp in (1000 * self._stamps).tolist())
            self.truth = Trajectory(at_images, options.max_gap)
            if self.truth.has_poses():
                return
            fault = 'no pose from the time of the images' if len(log) else 'no usable row'
            faults.append(f'{file} has {fault}')
        self.truth_hint = '; '.join(faults) or self.truth_hint


@dataclass(frozen=True)
class _Png:
    """A mosaic in a file, in the shape of a sensor_msgs/CompressedImage."""

    path: str
    format: str

    @property
    def data(self) -> bytes:
        return Path(self.path).read_bytes()


@dataclass(frozen=True)
class _Undistorted:
    """A mosaic that is demosaiced and undistorted on first use, shaped as a sensor_msgs/Image."""

    png: _Png
    table: Path

    @cached_property
    def raw(self) -> Raw:
        try:
            image = decode(self.png)
        except UnreadableImageError:
            return Raw()
        return Raw.of(
            cv2.remap(image, *_source_pixels(self.table, *image.shape[:2]), cv2.INTER_LINEAR)
        )

    def __getattr__(self, name: str) -> Any:
        if name not in Raw.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.raw, name)


def _source_pixels(table: Path, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the column and the row that each undistorted pixel comes from."""
    if table.stat().st_size != 16 * height * width:
        raise VprError(f'{table} is not a whole table for images of {width}x{height}')
    columns, rows = _read_table(table, table.stat().st_mtime_ns).reshape(2, height, width)
    return columns, rows


@lru_cache(2)
def _read_table(table: Path, modified: int) -> np.ndarray:
    """Read a table once. `modified` only keeps a changed file from being taken from the cache."""
    return np.fromfile(table, '<f8').astype(np.float32)
