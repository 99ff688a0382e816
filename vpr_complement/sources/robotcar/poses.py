"""RobotCar's RTK, INS and GPS logs, as trajectories."""

import array
import csv
import itertools
import math
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.poses import wrap
from vpr_complement.geometry.trajectory import Trajectory, find_jumps

POSE_FILES = ('rtk.csv', 'gps/rtk.csv', 'gps/ins.csv', 'gps/gps.csv')
"""The best first."""

ORIGIN = 620_000.0, 5_735_000.0
"""The easting and northing of x = y = 0: one point in Oxford, so that all traversals agree."""

_NEEDED = ('timestamp', 'easting', 'northing')
_OPTIONAL = ('yaw', 'velocity_east', 'velocity_north')
_LAST_MICROSECOND = 2**31 * 10**6
"""The latest time that ROS can hold."""
_OUTLIER_DURATION = SECOND
"""Rows between two jumps that are less than this apart are outliers."""
_MOVING_SPEED = 1.0
"""Metres a second above which the velocity shows where the car is heading."""


def is_pose_log(path: Path) -> bool:
    """Say whether a file is one of RobotCar's own."""
    with path.open('rb') as file:
        return b'northing' in file.readline(4096).lower()


def read_pose_log(path: Path, max_gap: float) -> Trajectory:
    """Read a log as poses in ENU about `ORIGIN`. The logs' height drifts, so z is 0."""
    rows = _good_rows(path)
    microseconds, firsts = np.unique(rows[:, 0], return_index=True)
    stamps = 1000 * microseconds.astype(np.int64)
    poses = np.zeros((len(stamps), 4))
    poses[:, :2] = rows[firsts, 1:3] - ORIGIN
    yaws = math.pi / 2 - rows[:, 3]  # The logs measure yaw clockwise from north.
    poses[:, 3] = wrap(yaws[firsts] + _yaw_offset(yaws, rows[:, 4], rows[:, 5]))
    for first, end in itertools.pairwise(find_jumps(stamps, poses[:, :3]) + 1):
        if stamps[end - 1] - stamps[first] < _OUTLIER_DURATION:
            poses[first:end] = math.nan
    return Trajectory.from_arrays(stamps, poses, max_gap)


def _good_rows(path: Path) -> np.ndarray:
    """Give the needed and optional columns. A user cannot mend a bad row, so it is skipped."""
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
            if good and whole and all(0 < number < _LAST_MICROSECOND for number in numbers[:3]):
                values.extend(numbers)
    return np.frombuffer(values).reshape(-1, len(_NEEDED + _OPTIONAL))


def _yaw_offset(yaws: np.ndarray, east: np.ndarray, north: np.ndarray) -> float:
    """Give the multiple of 90° that aligns yaw with the velocity. RTK logs are 270° off."""
    moving = (np.hypot(east, north) > _MOVING_SPEED) & np.isfinite(yaws)
    offset = np.angle(np.exp(1j * (np.arctan2(north, east) - yaws))[moving].sum())
    return round(offset / (math.pi / 2)) * math.pi / 2
