"""Headings, and the frames that poses are given in."""

import math
import re
from typing import Any, TypeVar

import numpy as np

HEADING_TOLERANCE = math.radians(30)
"""Two cameras whose headings differ by more than this are taken to see different views."""

Angle = TypeVar('Angle', float, np.ndarray)


def wrap(angle: Angle) -> Angle:
    """Bring an angle into [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


def headings_agree(first: Any, second: Any, tolerance: float = HEADING_TOLERANCE) -> Any:
    """Say whether two yaws, or arrays of them, differ by at most a tolerance in radians.

    An unknown yaw (NaN) agrees with any other. The limit is inclusive, in spite of rounding.
    """
    return np.logical_not(np.abs(wrap(first - second)) > tolerance + 1e-9)


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    """Give a quaternion's heading; NaN for the zero quaternion, which means no orientation."""
    if x == y == z == w == 0:
        return math.nan
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def quaternion_of(
    yaw: float, roll: float = 0.0, pitch: float = 0.0
) -> tuple[float, float, float, float]:
    """Give the x, y, z, w of a heading and a tilt (REP 103). An unknown heading counts as 0."""
    halves = roll / 2, pitch / 2, 0.0 if math.isnan(yaw) else yaw / 2
    (sr, sp, sy), (cr, cp, cy) = map(math.sin, halves), map(math.cos, halves)
    x, y = sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy
    return x + 0.0, y + 0.0, cr * cp * sy - sr * sp * cy, cr * cp * cy + sr * sp * sy


# REP 105's odom, as in robot1/odom or camera_odom_frame, and the first pose of the LOAM family.
_ODOMETRY = re.compile(r'(?<![a-z])odom|(^|/)camera_init$', re.IGNORECASE)


def odometry_in(frame_id: str | None) -> str:
    """Give back the name of an odometry frame, whose origin differs in each run; else ''."""
    return frame_id if frame_id and _ODOMETRY.search(frame_id) else ''
