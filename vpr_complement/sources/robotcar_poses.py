"""RobotCar's RTK, INS and GPS logs, as poses at the times of images."""

import array
import csv
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vpr_complement.core.errors import VprError
from vpr_complement.core.trajectory import Pose, Stamp, wrap

POSE_FILES = ('rtk.csv', 'gps/rtk.csv', 'gps/ins.csv', 'gps/gps.csv')
"""The best first."""

ORIGIN = 620_000.0, 5_735_000.0
"""The easting and northing of x = y = 0: one point in Oxford, so that all traversals agree."""

_NEEDED = ('timestamp', 'easting', 'northing')
_OPTIONAL = ('yaw', 'velocity_east', 'velocity_north')
_JUMP_METRES, _JUMP_SPEEDS, _NEIGHBOURS = 1.0, 4.0, 5
"""A step is a jump if it exceeds this distance plus this many times the speed around it."""
_EXCURSION = 1e6
"""Microseconds. A shorter stretch between two jumps is the fault, not its surroundings."""
_MOVING = 1.0


class Track:
    """Poses in order of time, in ENU, with the jumps between them marked."""

    def __init__(self, rows: np.ndarray) -> None:
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        stretch = np.cumsum(_jumps(rows[:, 0], rows[:, 1:3]))
        first, last = (np.searchsorted(stretch, stretch, side) for side in ('left', 'right'))
        between_jumps = (first > 0) & (last < len(rows))
        kept = ~between_jumps | (rows[last - 1, 0] - rows[first, 0] >= _EXCURSION)
        rows, self._stretch = rows[kept], stretch[kept]
        self._times, self._positions = rows[:, 0], rows[:, 1:3] - ORIGIN
        self._yaws = _headings(math.pi / 2 - rows[:, 3], rows[:, 4], rows[:, 5])

    def __len__(self) -> int:
        return len(self._times)

    def at(self, microseconds: np.ndarray, max_gap: float) -> Iterator[tuple[Stamp, Pose | None]]:
        """Interpolate, but not across a jump or a longer gap. Height drifts, so it is dropped."""
        for time in map(int, microseconds):
            after = int(self._times.searchsorted(time))
            before = int(self._times.searchsorted(time, 'right')) - 1
            if (
                before < 0
                or after == len(self)
                or self._stretch[before] != self._stretch[after]
                or (gap := self._times[after] - self._times[before]) > max_gap * 1e6
            ):
                yield 1000 * time, None
                continue
            share = (time - self._times[before]) / (gap or 1)
            x, y = (1 - share) * self._positions[before] + share * self._positions[after]
            yaw = self._yaws[before] + share * wrap(self._yaws[after] - self._yaws[before])
            yield 1000 * time, Pose(float(x), float(y), 0.0, float(wrap(yaw)))


def is_pose_log(path: Path) -> bool:
    """Say whether a file is one of RobotCar's own."""
    with path.open('rb') as file:
        return b'northing' in file.readline(4096).lower()


def read_track(path: Path) -> Track:
    """Read a log's good rows. They are a machine's, so one that is bad is skipped, not refused."""
    values = array.array('d')
    with path.open(newline='', encoding='utf-8-sig', errors='replace') as file:
        table = csv.DictReader(file, quoting=csv.QUOTE_NONE)
        table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
        if lacking := [name for name in _NEEDED if name not in table.fieldnames]:
            raise VprError(f"{path} is not one of RobotCar's logs: it has no column {lacking[0]}")
        for row in table:
            try:
                numbers = [float(row.get(name, 'nan')) for name in (*_NEEDED, *_OPTIONAL)]
            except (TypeError, ValueError):
                continue
            good = row.get('ins_status', 'INS_SOLUTION_GOOD') == 'INS_SOLUTION_GOOD'
            whole = None not in row and None not in row.values()
            if good and whole and all(0 < number < math.inf for number in numbers[:3]):
                values.extend(numbers)
    return Track(np.frombuffer(values).reshape(-1, len(_NEEDED + _OPTIONAL)))


def _jumps(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Mark the rows that the car cannot have reached from the one before."""
    if len(times) < 2:
        return np.zeros(len(times), bool)
    steps, intervals = np.linalg.norm(np.diff(positions, axis=0), axis=1), np.diff(times)
    speeds = np.pad(steps / intervals, _NEIGHBOURS, 'reflect')
    usual = np.median(sliding_window_view(speeds, 2 * _NEIGHBOURS + 1), axis=1)
    return np.append(False, steps > _JUMP_METRES + _JUMP_SPEEDS * usual * intervals)


def _headings(yaws: np.ndarray, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """Turn yaw by whole right angles until it agrees with the velocity: RTK's is three off."""
    moving = (np.hypot(east, north) > _MOVING) & np.isfinite(yaws)
    offset = np.angle(np.exp(1j * (np.arctan2(north, east) - yaws))[moving].sum())
    return np.asarray(yaws + round(offset / (math.pi / 2)) * math.pi / 2)
