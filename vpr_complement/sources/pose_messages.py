"""Poses from the messages that carry truth, whether they come from rclpy or a bag."""

import math
import re
from typing import Any

from vpr_complement.core.geodesy import Geodetic, to_local
from vpr_complement.core.trajectory import SECOND, Pose, Stamp, yaw_of

TRUTH_TYPES = (
    'nav_msgs/msg/Odometry',
    'geometry_msgs/msg/PoseStamped',
    'geometry_msgs/msg/PoseWithCovarianceStamped',
    'sensor_msgs/msg/NavSatFix',
)

UNKNOWN_VARIANCE = 1e6
"""The variance that marks a yaw, or any other part of a pose, as unknown."""

# REP 105's odom, as in robot1/odom or camera_odom_frame, and the first pose of the LOAM family.
_ODOMETRY = re.compile(r'(?<![a-z])odom|(^|/)camera_init$', re.IGNORECASE)


def stamp_of(message: Any) -> Stamp:
    """Give a message's header stamp."""
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str | None:
    """Name the frame that a message's pose is in. A NavSatFix names only its antenna."""
    return None if hasattr(message, 'latitude') else message.header.frame_id.lstrip('/') or None


def odometry_in(frame_id: str | None) -> str:
    """Give a frame's name if it is one that starts anew with each run, and otherwise nothing."""
    return frame_id if frame_id and _ODOMETRY.search(frame_id) else ''


def geodetic_frame(origin: Geodetic) -> str:
    """Name the frame of metres about an origin, so that two origins are not taken for one."""
    return f'enu_{origin.latitude:.7f}_{origin.longitude:.7f}'


def position_of(message: Any) -> Pose | Geodetic | None:
    """Give what a truth message says; None if it has no fix."""
    if hasattr(message, 'latitude'):
        fix = Geodetic(message.latitude, message.longitude, message.altitude)
        # Some drivers leave the status at its default of 0, a fix, and report 0 N 0 E.
        on_earth = abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360 and any(fix[:2])
        return fix if on_earth and message.status.status >= 0 else None
    pose, yaw_variance = message.pose, 0.0
    if hasattr(pose, 'covariance'):
        pose, yaw_variance = pose.pose, pose.covariance[35]
    at, turn = pose.position, pose.orientation
    if not math.isfinite(at.x + at.y + at.z):
        return None
    yaw = yaw_of(turn.x, turn.y, turn.z, turn.w) if yaw_variance < UNKNOWN_VARIANCE else math.nan
    return Pose(at.x, at.y, at.z, yaw)


def covariance_of(position_variance: float, yaw: float, yaw_variance: float) -> list[float]:
    """Give the 6x6 covariance of a pose whose roll and pitch, and perhaps yaw, are unknown."""
    covariance = [0.0] * 36
    heading = UNKNOWN_VARIANCE if math.isnan(yaw) else yaw_variance
    covariance[::7] = [position_variance] * 3 + [UNKNOWN_VARIANCE] * 2 + [heading]
    return covariance


class LocalFrame:
    """Turns positions into poses. Latitudes are taken about an origin: by default, the first."""

    def __init__(self, origin: Geodetic | None = None) -> None:
        self.origin = origin
        self.geodetic = False

    def pose(self, position: Pose | Geodetic | None) -> Pose | None:
        """Give a position as a pose in this frame."""
        if not isinstance(position, Geodetic):
            return position
        self.geodetic = True
        if self.origin is None:
            known = math.isfinite(position.altitude)
            self.origin = position if known else position._replace(altitude=0.0)
        return to_local(position, self.origin)
