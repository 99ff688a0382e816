"""A folder of images, with poses in poses.csv or in the images' names."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import natural_order
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import SECOND, Pose, Stamp, Trajectory
from vpr_complement.sources.pixels import Compressed
from vpr_complement.sources.pose_file import PoseRow, read_pose_file
from vpr_complement.sources.source import Source, SourceOptions

IMAGE_SUFFIXES = {'.jpg', '.jpeg', '.png', '.bmp', '.pgm', '.ppm', '.tif', '.tiff', '.webp'}

_LONGEST_STEP = 25.0
_EAST_NORTH = re.compile(r'@(-?\d+(?:\.\d+)?)@(-?\d+(?:\.\d+)?)@')


def list_images(folder: Path) -> list[Path]:
    """List a folder's images as a person would order them."""
    images = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    return sorted((path for path in images if not path.name.startswith('.')), key=natural_order)


def find_pose_file(folder: Path) -> Path | None:
    """Find poses.csv in any letter case."""
    return next(
        (path for path in sorted(folder.iterdir()) if path.name.lower() == 'poses.csv'), None
    )


class Folder(Source):
    """The images that the pose file lists or, without one, all of them.

    Images without stamps are stamped 0.1 s apart. They are a route only if a pose file lists them
    in an order that takes short steps.
    """

    truth_hint = 'add a poses.csv with the columns image,x,y'

    def __init__(self, path: Path, options: SourceOptions, origin: Geodetic | None) -> None:
        super().__init__(path, options, origin)
        table = find_pose_file(path)
        given = read_pose_file(options.truth_file) if options.truth_file else None
        if given and given[0].image is not None:
            table, rows = options.truth_file, given
        else:
            rows = read_pose_file(table) if table else _rows_from_names(path)
        if rows[0].image is None:
            raise VprError(f'{table} has no image column')
        stamped = rows[0].stamp is not None
        stamps = [
            SECOND + index * SECOND // 10 if row.stamp is None else row.stamp
            for index, row in enumerate(rows)
        ]
        self._images: dict[Stamp, Path] = {}
        for stamp, row in zip(stamps, rows, strict=True):
            image = path / (row.image or '').replace('\\', '/')
            if not image.is_file():
                raise VprError(
                    f'{table}, line {row.line}: there is no image {row.image!r} in {path}'
                )
            if stamp in self._images:
                raise VprError(
                    f'{table}, line {row.line}: {row.image} has the stamp of '
                    f'{self._images[stamp].name}; a spreadsheet may have rounded the stamps'
                )
            self._images[stamp] = image
        if given and given is not rows:
            if not stamped:
                raise VprError(f'{options.truth_file} goes by stamp, but {path} has no stamps')
            rows, stamps = given, [row.stamp or 0 for row in given]
        poses = (self.local.pose(row.position) for row in rows)
        self.truth = Trajectory(zip(stamps, poses, strict=True), options.max_gap)
        points = [pose[:3] for _, pose in self.truth.known()]
        steps = list(map(math.dist, points, points[1:])) or [math.inf]
        self.is_route = stamped or (table is not None and median(steps) <= _LONGEST_STEP)

    def __len__(self) -> int:
        return len(self._images)

    def frames(self) -> Iterator[Frame]:
        """Read the images in order of their stamps."""
        for stamp, image in sorted(self._images.items()):
            yield Frame(stamp, Compressed(image.read_bytes()), image.name)


def _rows_from_names(folder: Path) -> list[PoseRow]:
    rows = []
    for image in list_images(folder):
        match = _EAST_NORTH.match(image.name)
        pose = Pose(float(match[1]), float(match[2])) if match else None
        rows.append(PoseRow(0, image.name, None, pose))
    return rows
