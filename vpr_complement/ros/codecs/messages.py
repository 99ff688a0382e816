"""Headers, images and poses as ROS messages."""

import array
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose as PoseMessage
from geometry_msgs.msg import PoseWithCovariance, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from vpr_complement.core.records import NOWHERE, Fix, Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.poses import quaternion_of
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.truth.pose_messages import UNKNOWN_VARIANCE, covariance_of

try:
    from tf2_msgs.msg import TFMessage as _TFMessage
except ImportError:  # It comes with a distribution's tf2_ros, and has no wheel.
    _TFMessage = None

TFMessage: Any = _TFMessage
IMAGE_TYPES = (Image, CompressedImage)
_PLANAR = [0, 1, 5]
"""Where x, y and yaw lie in a message's covariance."""


def time_of(stamp: Stamp) -> Time:
    """Give a stamp as a message."""
    seconds, nanoseconds = divmod(stamp, SECOND)
    return Time(sec=seconds, nanosec=nanoseconds)


def header(stamp: Stamp, frame_id: str = '') -> Header:
    """Make a header."""
    return Header(stamp=time_of(stamp), frame_id=frame_id)


def serialized_stamp(data: bytes) -> Stamp:
    """Read the stamp of a serialised message that starts with a header, and nothing else of it."""
    seconds, nanoseconds = struct.unpack_from('<iI' if data[1] & 1 else '>iI', data, 4)
    return int(seconds * SECOND + nanoseconds)


def picture_of(data: bytes, kind: Any) -> Any:
    """Read a serialised image. One that is corrupt comes out empty, and so unreadable."""
    try:
        return deserialize_message(data, kind)
    except (RuntimeError, ValueError):
        return Raw()


def as_bytes(data: bytes) -> 'array.array[int]':
    """Wrap data so that rclpy takes it whole. Anything else, it checks byte by byte."""
    return array.array('B', data)


def image_message(stamp: Stamp, raw: Raw, frame_id: str = 'camera') -> Image:
    """Make an image."""
    return Image(header=header(stamp, frame_id), **vars(raw) | {'data': as_bytes(raw.data)})


def camera_info_message(stamp: Stamp, frame_id: str, lens: Calibration) -> CameraInfo:
    """Make a single camera's calibration. One for any size of image has a size of 0."""
    width, height = lens.size or (0, 0)
    return CameraInfo(
        header=header(stamp, frame_id),
        width=width,
        height=height,
        distortion_model=lens.distortion_model,
        d=list(map(float, lens.distortion)),
        k=lens.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(lens.matrix @ np.eye(3, 4)).ravel(),
    )


def mounting_message(base: str, frame_id: str, mounting: Mounting) -> Any:
    """Make the static transform of a camera's optical frame. This needs tf2_msgs."""
    link = TransformStamped(header=header(0, base), child_frame_id=frame_id)
    at, turn = link.transform.translation, link.transform.rotation
    at.x, at.y, at.z = map(float, mounting.position)
    turn.x, turn.y, turn.z, turn.w = map(float, mounting.quaternion)
    return TFMessage(transforms=[link])


def fix_message(stamp: Stamp, frame_id: str, fix: Fix) -> PoseWithCovarianceStamped:
    """Make the message that robot_localization and AMCL take."""
    covariance = np.reshape(covariance_of(fix.position_variance, fix.pose.yaw, 0.0), (6, 6))
    covariance[np.ix_(_PLANAR, _PLANAR)] = np.reshape(fix.covariance, (3, 3))
    if math.isnan(fix.pose.yaw):
        covariance[5], covariance[:, 5], covariance[5, 5] = 0, 0, UNKNOWN_VARIANCE
    placed = _placed(fix.pose, covariance.ravel().tolist(), fix.tilt)
    return PoseWithCovarianceStamped(header=header(stamp, frame_id), pose=placed)


def odometry_message(stamp: Stamp, frame_id: str, pose: Pose | None) -> Odometry:
    """Make a sample of truth or odometry. NaN says that there is none for this stamp."""
    pose = pose or NOWHERE
    placed = _placed(pose, covariance_of(0.0, pose.yaw, 0.0))
    return Odometry(header=header(stamp, frame_id), child_frame_id='base_link', pose=placed)


def pose_message(pose: Pose, tilt: Sequence[float] = ()) -> PoseMessage:
    """Make a pose, with its roll and pitch if they are given. One without a yaw looks along x."""
    message = PoseMessage()
    at, turn = message.position, message.orientation
    at.x, at.y, at.z = map(float, pose[:3])
    turn.x, turn.y, turn.z, turn.w = quaternion_of(pose.yaw, *tilt)
    return message


def _placed(pose: Pose, covariance: list[float], tilt: Sequence[float] = ()) -> PoseWithCovariance:
    return PoseWithCovariance(pose=pose_message(pose, tilt), covariance=covariance)
