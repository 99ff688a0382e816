"""RobotCar's RTK, INS and GPS logs, as poses at the times of images."""

import array
import csv
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.poses import wrap
from vpr_complement.geometry.trajectory import find_jumps, within_gap

POSE_FILES = ('rtk.csv', 'gps/rtk.csv', 'gps/ins.csv', 'gps/gps.csv')
"""The best first."""

ORIGIN = 620_000.0, 5_735_000.0
"""The easting and northing of x = y = 0: one point in Oxford, so that all traversals agree."""

_NEEDED = ('timestamp', 'easting', 'northing')
_OPTIONAL = ('yaw', 'velocity_east', 'velocity_north')
_EXCURSION = 1e6
"""Microseconds. A shorter stretch between two jumps is the fault, not its surroundings."""
_MOVING, _SAMPLED = 1.0, 10_000


class Track:
    """Poses in order of time, in ENU, with the jumps between them marked."""

    def __init__(self, rows: np.ndarray) -> None:
        """Take a log's rows, which are sorted and changed in place, since there are many."""
        order = np.argsort(rows[:, 0], kind='stable')
        for column in rows.T:
            column[:] = column[order]
        self._times, self._positions, self._yaws = rows[:, 0], rows[:, 1:3], rows[:, 3]
        self._positions -= ORIGIN
        self._yaws *= -1
        self._yaws += math.pi / 2
        self._yaws += _right_angles(*rows[:: 1 + len(rows) // _SAMPLED, 3:].T)

        del order

        kept = np.flatnonzero(np.diff(self._times, prepend=-1)).astype(np.int32)
        starts = np.append(0, find_jumps(1000 * self._times[kept], self._positions[kept]) + 1)
        self._jumps = self._times[kept[starts[1:]]]
        """The time of the first row after each."""
        lasting = np.ones(len(kept), bool)
        for first, end in itertools.pairwise(starts[1:]):
            lasting[first:end] = self._times[kept[end - 1]] - self._times[kept[first]] >= _EXCURSION
        self._rows = kept[lasting]
        self._times = self._times[self._rows]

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
                or np.ptp(self._jumps.searchsorted(self._times[[before, after]], 'right'))
                or not within_gap(1000 * (gap := self._times[after] - self._times[before]), max_gap)
            ):
                yield 1000 * time, None
                continue
            share = (time - self._times[before]) / (gap or 1)
            before, after = self._rows[[before, after]]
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


def _right_angles(yaws: np.ndarray, east: np.ndarray, north: np.ndarray) -> float:
    """Give the whole right angles that make yaw agree with the velocity: RTK's is three off."""
    moving = (np.hypot(east, north) > _MOVING) & np.isfinite(yaws)
    offset = np.angle(np.exp(1j * (np.arctan2(north, east) - yaws))[moving].sum())
    return round(offset / (math.pi / 2)) * math.pi / 2
