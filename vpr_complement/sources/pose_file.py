"""Poses from a text file: poses.csv, or a trajectory in TUM's or EuRoC's format."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.trajectory import Pose, Stamp, wrap, yaw_of
from vpr_complement.sources.table import Row, read_table

_TUM_COLUMNS = ('stamp', 'x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')
_TUM_LINE = re.compile(r'(?:#.*\n|[ \t]*\n)*[ \t]*(?:[-+.\deE]+[ \t]+){7}[-+.\deE]+[ \t]*(?:\n|$)')
_ALIASES = {
    **dict.fromkeys(['file', 'filename'], 'image'),
    **dict.fromkeys(['time', 'timestamp', 'timestamp [ns]', 'stamp (s)', 'stamp [s]'], 'stamp'),
    **dict.fromkeys(['yaw (rad)', 'yaw [rad]'], 'yaw'),
    'lat': 'latitude',
    'lon': 'longitude',
    **{
        spelling.format(axis): axis
        for axis in 'xyz'
        for spelling in ('t{}', '{} (m)', '{} [m]', 'p_rs_r_{} [m]')
    },
    **{f'q_rs_{axis} []': f'q{axis}' for axis in 'xyzw'},
}


@dataclass(frozen=True)
class PoseRow:
    """One line of a pose file. A line without coordinates has no position."""

    line: int
    image: str | None
    stamp: Stamp | None
    position: Pose | Geodetic | None


def read_pose_file(path: Path) -> list[PoseRow]:
    """Read every line, in the file's order."""
    with path.open('rb') as file:
        is_tum = _TUM_LINE.match(file.read(4096).decode('latin-1').replace('\r', ''))
    expected = 'image (or stamp), x and y (or latitude and longitude)'
    rows = _tum_rows(path) if is_tum else read_table(path, _is_header, _ALIASES, expected)
    if not rows:
        raise VprError(f'{path} has no rows under its header')
    return [
        PoseRow(
            row.line,
            row.cells.get('image'),
            row.stamp('stamp') if 'stamp' in row.cells else None,
            _position(row),
        )
        for row in rows
    ]


def _is_header(names: set[str]) -> bool:
    located = {'x', 'y'} <= names or {'latitude', 'longitude'} <= names
    return located and bool({'image', 'stamp'} & names)


def _tum_rows(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if cells := line.partition('#')[0].split():
            row = Row(path, number, dict(zip(_TUM_COLUMNS, cells, strict=False)), False)
            if len(cells) != len(_TUM_COLUMNS):
                raise row.error(f'a TUM trajectory has 8 numbers a line, not {len(cells)}')
            rows.append(row)
    return rows


def _position(row: Row) -> Pose | Geodetic | None:
    metric = 'x' in row.cells and 'y' in row.cells
    names = ('x', 'y') if metric else ('latitude', 'longitude')
    first, second = map(row.number, names)
    if math.isnan(first) != math.isnan(second):
        raise row.error(f'give both {names[0]} and {names[1]}, or neither')
    if math.isnan(first):
        return None
    if metric:
        return Pose(first, second, row.number('z', 0.0), _yaw(row))
    if abs(first) > 90 or abs(second) > 180:
        raise row.error(f'latitude {first}, longitude {second} are not degrees on Earth')
    return Geodetic(first, second, row.number('altitude'))


def _yaw(row: Row) -> float:
    if 'qw' in row.cells:
        return yaw_of(*(row.number(f'q{axis}', 0.0) for axis in 'xyzw'))
    yaw = row.number('yaw')
    if abs(yaw) > math.tau + 0.01:
        raise row.error(f'yaw is {yaw:g}; give radians between -2 pi and 2 pi, not degrees')
    return wrap(yaw) if abs(yaw) > math.pi else yaw
