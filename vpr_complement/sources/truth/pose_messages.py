"""Poses from the messages that carry truth, whether they come from rclpy or a bag."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.geometry.geodesy import Geodetic, east_and_north
from vpr_complement.geometry.poses import yaw_of

TRUTH_TYPES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
    'sensor_msgs/msg/NavSatFix',
)
MOCAP_TYPES = ('geometry_msgs/msg/TransformStamped', 'geometry_msgs/msg/PointStamped')
"""What motion capture and total stations publish. These types have other uses too."""

UNKNOWN_VARIANCE = 1e6
"""The variance that marks a yaw, or any other part of a pose, as unknown."""
_LOST_VARIANCE = 9999.0
"""RTAB-Map and others give a position at least this variance while they are lost."""
_STATUS_UNKNOWN = -2
"""A NavSatFix has this status since Jazzy if its driver sets none."""


def frame_of(message: Any) -> str | None:
    """Name the frame that a message's pose is in. A NavSatFix names only its antenna."""
    return None if hasattr(message, 'latitude') else message.header.frame_id.lstrip('/') or None


def geodetic_frame(origin: Geodetic) -> str:
    """Name the frame of metres about an origin, so that two origins are not taken for one."""
    return f'enu_{origin.latitude:.7f}_{origin.longitude:.7f}'


def position_of(message: Any) -> Pose | Geodetic | None:
    """Give the position in a message; None if it has no fix."""
    if hasattr(message, 'latitude'):
        fix = Geodetic(message.latitude, message.longitude, message.altitude)
        # Some drivers never set the status, and report 0 N 0 E while they have no fix.
        on_earth = abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360 and any(fix[:2])
        status = message.status.status
        return fix if on_earth and (status >= 0 or status == _STATUS_UNKNOWN) else None
    if hasattr(message, 'point'):
        return _pose(message.point, math.nan)
    at, turn = _position_and_orientation(message)
    if not any((at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w)):
        return None  # A pose of nothing but zeros was never filled in.
    headed = _variances(message)[5] < UNKNOWN_VARIANCE
    return _pose(at, yaw_of(turn.x, turn.y, turn.z, turn.w) if headed else math.nan)


def quaternion_in(message: Any) -> tuple[float, float, float, float]:
    """Give the x, y, z and w of a message's orientation; zeros if it is of a type without one."""
    if hasattr(message, 'latitude') or hasattr(message, 'point'):
        return 0.0, 0.0, 0.0, 0.0
    _, turn = _position_and_orientation(message)
    return turn.x, turn.y, turn.z, turn.w


def _position_and_orientation(message: Any) -> tuple[Any, Any]:
    if hasattr(message, 'transform'):
        return message.transform.translation, message.transform.rotation
    pose = getattr(message.pose, 'pose', message.pose)
    return pose.position, pose.orientation


def truth_of(message: Any) -> Pose | Geodetic | None:
    """Give a message's position, unless its variance says that the sender is lost.

    Odometry with such a variance still tells how the robot moves, but not where it is.
    """
    return None if max(_variances(message)[:2]) >= _LOST_VARIANCE else position_of(message)


def body_of(message: Any) -> str:
    """Name the body that a TransformStamped tracks. One topic may carry several."""
    return message.child_frame_id.lstrip('/') if hasattr(message, 'transform') else ''


def _pose(at: Any, yaw: float) -> Pose | None:
    return Pose(at.x, at.y, at.z, yaw) if math.isfinite(at.x + at.y + at.z) else None


def _variances(message: Any) -> Sequence[float]:
    """Give the variances of x, y, z, roll, pitch and yaw; zeros if the message has none."""
    return getattr(getattr(message, 'pose', None), 'covariance', [0.0] * 36)[::7]


def covariance_of(position_variance: float, yaw: float, yaw_variance: float) -> list[float]:
    """Give the 6x6 covariance of a pose whose roll and pitch, and perhaps yaw, are unknown."""
    covariance = [0.0] * 36
    heading = UNKNOWN_VARIANCE if math.isnan(yaw) else yaw_variance
    covariance[::7] = [position_variance] * 3 + [UNKNOWN_VARIANCE] * 2 + [heading]
    return covariance


class LocalFrame:
    """Turns latitudes and longitudes into metres from an origin, by default the first fix."""

    def __init__(self, origin: Geodetic | None = None) -> None:
        self.origin = origin
        self.geodetic = False
        """Whether any position has come as a latitude and a longitude."""

    def pose(self, position: Pose | Geodetic | None) -> Pose | None:
        """Give a position as a pose in this frame."""
        if not isinstance(position, Geodetic):
            return position
        return Pose(*self.to_metres(np.array([position], float))[0].tolist())

    def to_metres(self, fixes: np.ndarray) -> np.ndarray:
        """Turn rows of latitude, longitude and altitude into rows of x, y and a z of 0."""
        metres, known = np.full_like(fixes, math.nan), np.isfinite(fixes[:, 0])
        if known.any():
            self.geodetic = True
            first = np.nan_to_num(fixes[known.argmax()], posinf=0, neginf=0)
            self.origin = self.origin or Geodetic(*first.tolist())
            east, north = east_and_north(fixes[known, 0], fixes[known, 1], self.origin)
            metres[known] = np.column_stack([east, north, np.zeros_like(east)])
        return metres
