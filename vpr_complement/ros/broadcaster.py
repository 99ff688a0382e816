"""Publishing map to odom in TF, for as long as no other node does."""

import time
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.geometry.poses import quaternion_of
from vpr_complement.localization.correction import OdometryCorrection
from vpr_complement.localization.sighting import Sighting
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import header
from vpr_complement.ros.localiser import DISCOVERY
from vpr_complement.ros.subscriptions import AdaptiveSubscription


class CorrectionBroadcaster:
    """A shell around `OdometryCorrection`. The odometry's messages name its frame."""

    def __init__(self, node: Node, frame_id: str) -> None:
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError:
            raise VprError(
                "publish_tf needs tf2_msgs, which comes with a ROS distribution; source that one's "
                'setup.bash'
            ) from None
        self._node, self._map_frame, self._kind = node, frame_id, TFMessage
        self._correction = OdometryCorrection()
        self._odometry_frame: str | None = None
        self._listening_since = 0.0
        self._publisher = node.create_publisher(TFMessage, topics.TF, topics.stream(100))

    @property
    def problem(self) -> str:
        """Why nothing is published, if that is not just for want of a pose."""
        if self._correction.rival:
            return (
                f'another node publishes a transform to {self._odometry_frame}, so publish_tf is '
                'refused; stop that node and restart this one, or turn publish_tf off'
            )
        if self._odometry_frame in ('', self._map_frame):
            return (
                'publish_tf needs odometry in a frame of its own, and that of odom is '
                f'{self._odometry_frame!r}'
            )
        return ''

    def add_sighting(self, sighting: Sighting) -> None:
        """Take a trusted pose."""
        self._correction.add_sighting(sighting)

    def add_odometry(self, stamp: Stamp, pose: Pose | None, frame_id: str) -> None:
        """Take odometry, and publish the transform if it is due."""
        if self._odometry_frame is None:
            self._odometry_frame, self._listening_since = frame_id, time.monotonic()
            for topic in (topics.TF, topics.TF_STATIC):
                AdaptiveSubscription(self._node, topic, [self._kind], self._on_tf, 100)
        self._correction.add_odometry(stamp, pose)
        listened = time.monotonic() - self._listening_since > DISCOVERY
        if listened and not self.problem and (due := self._correction.due()):
            self._publisher.publish(self._kind(transforms=[self._transform(*due)]))

    def _on_tf(self, message: Any) -> None:
        for each in message.transforms:
            if each.child_frame_id.lstrip('/') == self._odometry_frame:
                shift = each.transform.translation
                self._correction.overhear(stamp_of(each), shift.x, shift.y)

    def _transform(self, stamp: Stamp, pose: Pose) -> TransformStamped:
        message = TransformStamped(
            header=header(stamp, self._map_frame), child_frame_id=self._odometry_frame
        )
        shift, turn = message.transform.translation, message.transform.rotation
        shift.x, shift.y, shift.z = map(float, pose[:3])
        turn.x, turn.y, turn.z, turn.w = quaternion_of(pose.yaw)
        return message
