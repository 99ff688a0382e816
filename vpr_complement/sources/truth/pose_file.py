"""Poses from a text file: a table such as poses.csv, or a TUM, EuRoC or KITTI trajectory."""

import dataclasses
import logging
import math
from array import array
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.axes import BODY, Axes, camera_poses, guess_axes
from vpr_complement.geometry.geodesy import look_like_degrees
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.truth.table import Row, Table, count_columns, find_table, is_blank

_QUATERNION = ('qx', 'qy', 'qz', 'qw')
_MATRIX = tuple(f'r{row}{column}' for row in '123' for column in '123')
_TUM = ('stamp', 'x', 'y', 'z', *_QUATERNION)
_KITTI = (*_MATRIX[:3], 'x', *_MATRIX[3:6], 'y', *_MATRIX[6:], 'z')
_ODOMETRY = ('odom_x', 'odom_y', 'odom_yaw')
_COLUMNS = ('image', *_TUM, 'yaw', 'latitude', 'longitude', 'altitude', *_MATRIX, *_ODOMETRY)
_FORMATS = (
    'the formats that are read are a table whose header names image or stamp, and x and y or '
    'latitude and longitude; TUM (stamp x y z qx qy qz qw, between spaces); '
    "KITTI (a 3x4 matrix a line, between spaces); and EuRoC's data.csv"
)
_ALIASES = {
    **dict.fromkeys(['file', 'filename'], 'image'),
    **dict.fromkeys(['time', 'timestamp'], 'stamp'),
    'lat': 'latitude',
    'lon': 'longitude',
    **{
        f'{word}{gap}{axis}': f'odom_{axis}'
        for word, gap, axis in product(('odom', 'odometry'), ('', *' _.-'), ('x', 'y', 'yaw'))
    },
    **{prefix + axis: axis for axis in 'xyz' for prefix in ('t', 'p_rs_r_')},
    **{prefix + axis: f'q{axis}' for axis in 'xyzw' for prefix in ('q_', 'q_rs_')},
}
_METRES = {'m': 1.0, 'metres': 1.0, 'meters': 1.0, 'cm': 0.01, 'mm': 0.001, 'km': 1000.0}
_RADIANS = {'rad': 1.0, 'radians': 1.0, **dict.fromkeys(['deg', 'degrees', '°'], math.pi / 180)}


@dataclass(frozen=True)
class PoseFile:
    """A file's rows in its own order. They go by image, by stamp, or else one to a frame."""

    path: Path
    poses: np.ndarray
    """Rows of x, y, z and yaw, with z up. They are NaN where the file gives no position."""
    geodetic: bool = False
    """Whether latitude, longitude and altitude stand in place of x, y and z."""
    stamps: np.ndarray | None = None
    images: list[str] | None = None
    lines: np.ndarray | None = None
    """The line that names each image."""
    quaternions: np.ndarray | None = None
    """Each row's whole orientation, as that of a body with x ahead and z up."""
    of_camera: bool = False
    """Whether the orientations are known to be the camera's, rather than its robot's."""
    odometry: np.ndarray | None = None
    """Rows like those of `poses`, by dead reckoning."""


def read_listing(path: Path) -> PoseFile:
    """Read a table's images, stamps and odometry, and none of its truth."""
    table = _find_format(path)
    listing = _Listing(table)
    for row in table:
        if not all(map(is_blank, row.cells.values())):
            listing.add(row)
    file = listing.with_poses(np.full((len(listing.lines), 4), math.nan))
    return dataclasses.replace(file, of_camera=bool(_orientation_columns(table)))


def read_pose_file(path: Path, axes: Axes | None = None) -> PoseFile:
    """Read every row. Unless the file's axes are given, they are worked out from its poses."""
    table = _find_format(path)
    names = set(table.names)
    geodetic = not {'x', 'y'} <= names and {'latitude', 'longitude'} <= names
    orientation, listing, values = _orientation_columns(table), _Listing(table), array('d')
    for row in table:
        if table.names != _KITTI and _is_void(row, geodetic):  # KITTI's rows count frames.
            continue
        listing.add(row)
        values.extend((*_position(row, geodetic), _yaw(row), *map(row.number, orientation)))
    rows = np.asarray(values).reshape(-1, 4 + len(orientation))
    file = listing.with_poses(rows, geodetic)
    if not geodetic:
        rows[:, :3] *= [table.scale(axis, _METRES) for axis in 'xyz']
    if orientation == _MATRIX:
        _check_matrices(path, rows[:, 4:], listing.lines)
    elif not (orientation or geodetic):
        _check_metres(path, rows[:, :2])
    return _with_orientations(table, file, axes) if orientation else file


class _Listing:
    """What a table's rows hold besides truth."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.lines, self._stamps, self._odometry = array('i'), array('q'), array('d')
        self._images: list[str] = []
        lacking = [name for name in _ODOMETRY if name not in table.names]
        if 0 < len(lacking) < len(_ODOMETRY):
            raise VprError(f'{table.path} has odometry, but no column {lacking[0]}')

    def add(self, row: Row) -> None:
        self.lines.append(row.line)
        if 'image' in row.cells:
            self._images.append(row.cells['image'])
        if 'stamp' in row.cells:
            self._stamps.append(row.stamp('stamp'))
        if 'odom_x' in row.cells:
            x, y = (row.number(name) * row.table.scale(name, _METRES) for name in _ODOMETRY[:2])
            yaw = _yaw(row, 'odom_yaw')
            if not math.isnan(x) == math.isnan(y) == math.isnan(yaw):
                raise row.error('give all of odom_x, odom_y and odom_yaw, or none')
            self._odometry.extend((x, y, 0.0, yaw))

    def with_poses(self, poses: np.ndarray, geodetic: bool = False) -> PoseFile:
        if not self.lines:
            raise VprError(f'{self._table.path} has no rows with a pose')
        return PoseFile(
            self._table.path,
            poses,
            geodetic,
            np.asarray(self._stamps) if self._stamps else None,
            self._images or None,
            np.asarray(self.lines),
            odometry=np.asarray(self._odometry).reshape(-1, 4) if self._odometry else None,
        )


def _orientation_columns(table: Table) -> tuple[str, ...]:
    return next((group for group in (_QUATERNION, _MATRIX) if set(group) <= set(table.names)), ())


def lists_images(path: Path) -> bool:
    """Say whether a pose file goes by image."""
    return 'image' in _find_format(path).names


def _find_format(path: Path) -> Table:
    """Name a file's columns by its header or, without one, by their number: TUM or KITTI."""
    table, width = find_table(path, _is_header, _COLUMNS, _ALIASES), count_columns(path)
    # The comment above a TUM trajectory may call the stamp anything, and still show the order.
    may_be_tum = table is None and width == len(_TUM)
    if may_be_tum and (comment := find_table(path, {'x', 'y'}.issubset, _COLUMNS, _ALIASES)):
        if comment.names[1:4] != ['x', 'y', 'z']:
            raise VprError(f'{path} has no column named stamp or image; {_FORMATS}')
        table = dataclasses.replace(comment, names=['stamp', *comment.names[1:]])
    if table:
        # It may also spell the quaternion in its own way, as q1 to q4 for example.
        spelt_otherwise = [name[:1] for name in table.names] == list('sxyzqqqq')
        if spelt_otherwise and table.separator == ' ' and 'qw' not in table.names:
            return dataclasses.replace(table, names=_TUM)
        return table
    if names := {len(_TUM): _TUM, len(_KITTI): _KITTI}.get(width):
        first = next(iter(Table(path, names))).cells[names[0]]
        if is_blank(first) or first[0] in '+-.0123456789':
            return Table(path, names)
    raise VprError(f'{path} has no header line that names its columns; {_FORMATS}')


def _is_header(names: set[str]) -> bool:
    """Say whether a line names at least two of an image, a stamp and a position, or odometry."""
    located = {'x', 'y'} <= names or {'latitude', 'longitude'} <= names
    return len({'image', 'stamp'} & names) + located >= 2 or {'image', 'odom_x'} <= names


def _is_void(row: Row, geodetic: bool) -> bool:
    """Say whether a row holds nothing, or the NaN of a tracker that missed a sample."""
    if 'image' not in row.cells and 'nan' in row.cells['latitude' if geodetic else 'x'].lower():
        return True
    return all(map(is_blank, row.cells.values()))


def _position(row: Row, geodetic: bool) -> tuple[float, float, float]:
    names = ('latitude', 'longitude') if geodetic else ('x', 'y')
    first, second = map(row.number, names)
    if math.isnan(first) != math.isnan(second):
        raise row.error(f'give both {names[0]} and {names[1]}, or neither')
    if not geodetic:
        return first, second, row.number('z', 0.0)
    if abs(first) > 90 or abs(second) > 180:
        raise row.error(f'latitude {first}, longitude {second} are not degrees on Earth')
    return first, second, row.number('altitude')


def _yaw(row: Row, column: str = 'yaw') -> float:
    if column not in row.cells:
        return math.nan
    yaw = row.number(column) * row.table.scale(column, _RADIANS)
    if abs(yaw) > math.tau + 0.01:
        raise row.error(
            f'{column} is {row.cells[column]}; give radians between -2 pi and 2 pi, not degrees, '
            f'or name the column "{column} (deg)"'
        )
    return wrap(yaw) if abs(yaw) > math.pi else yaw


def _check_matrices(path: Path, matrices: np.ndarray, lines: 'array[int]') -> None:
    """Refuse another format that happens to have twelve numbers a line, as KITTI's has."""
    x, y, z = matrices[:, :3], matrices[:, 3:6], matrices[:, 6:]
    errors = np.abs(np.cross(x, y) - z).sum(axis=1) + np.abs(np.einsum('ij,ij->i', z, z) - 1)
    if len(wrong := np.flatnonzero(errors > 0.05)):
        raise VprError(f'{path}, line {lines[wrong[0]]}: this is no rotation matrix; {_FORMATS}')


def _check_metres(path: Path, points: np.ndarray) -> None:
    """Refuse x and y that move steadily over less than 0.1 in all, since those are degrees."""
    points = points[np.isfinite(points[:, 0])]
    if len(points) >= 10 and look_like_degrees(points):
        extent, steps = np.ptp(points, axis=0).max(), np.abs(np.diff(points, axis=0)).max(axis=1)
        # The noise of a robot that stands still takes steps almost as long as its whole extent.
        if extent < 0.1 and steps.any() and np.median(steps[steps > 0]) < extent / 8:
            raise VprError(
                f'{path}: x and y span only {extent:.2g}, so they look like degrees; '
                'name the columns longitude and latitude, or give metres'
            )


def _with_orientations(table: Table, file: PoseFile, axes: Axes | None) -> PoseFile:
    """Give the poses with z up. A row without a yaw gets it from its orientation."""
    positions, yaws, orientations = file.poses[:, :3], file.poses[:, 3], file.poses[:, 4:]
    given = np.isfinite(yaws)
    if axes is None:
        z_up = file.geodetic or bool(given.any())
        axes = guess_axes(positions, orientations, z_up=z_up, of_images='image' in table.names)
        if axes.y_down:
            logging.getLogger(__name__).warning(
                "vpr: %s has a camera's axes, with z forward and y down; its z, -x and -y are read "
                'as x, y and z',
                table.path,
            )
    poses, quaternions = camera_poses(positions, orientations, axes)
    poses[given, 3] = yaws[given]
    of_camera = axes.mounting is not BODY
    return dataclasses.replace(file, poses=poses, quaternions=quaternions, of_camera=of_camera)
