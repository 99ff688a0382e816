"""The localiser in the ROS graph, such as AMCL: whether it is there, and what frame it works in."""

import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import stamp_of
from vpr_complement.localization.navigation import Relocalizer
from vpr_complement.ros import topics
from vpr_complement.ros.node import TICK, every
from vpr_complement.ros.subscriptions import AdaptiveSubscription, node_names
from vpr_complement.sources.truth.pose_messages import frame_of, truth_of

DISCOVERY = 2.0
"""Seconds that are left for another node's messages to reach us, once it has been found."""


class LocaliserFeed:
    """Follows whoever publishes amcl_pose, and tells the relocalizer."""

    def __init__(
        self, node: Node, frame_id: str, relocalizer: Relocalizer, on_pose: Callable[[], None]
    ) -> None:
        self._node, self._our_frame = node, frame_id
        self._relocalizer, self._on_pose = relocalizer, on_pose
        self._known: set[bytes] = set()
        self._found_at = 0.0
        self._frame: str | None = None
        self._client: Any = None
        self._asked = False
        self._topic = AdaptiveSubscription(
            node, topics.AMCL_POSE, [PoseWithCovarianceStamped, Odometry], self._on_message, 1
        )
        every(node, TICK, self._look)

    @property
    def present(self) -> bool:
        """Whether there is a localiser."""
        return bool(self._known)

    @property
    def settled(self) -> bool:
        """Whether it has been there for so long that its latched pose, if any, has come."""
        return self.present and time.monotonic() - self._found_at > DISCOVERY

    @property
    def problem(self) -> str:
        """Why its poses and ours cannot be exchanged, if they cannot."""
        if self._frame and self._frame != self._our_frame:
            return (
                f'the localiser works in the frame {self._frame!r} and ignores poses in the '
                f"map's frame, {self._our_frame!r}; build the map from poses in {self._frame!r}"
            )
        return self._topic.problem

    def _on_message(self, message: Any) -> None:
        self._look()  # A localiser's first pose may come before it has been noticed.
        self._frame = frame_of(message) or self._frame
        if isinstance(pose := truth_of(message), Pose) and not self.problem:
            variance = float(max(message.pose.covariance[0], message.pose.covariance[7]))
            self._relocalizer.add_localiser_pose(stamp_of(message), pose, variance)
            self._on_pose()

    def _look(self) -> None:
        """Notice a localiser that has started or gone, and ask a new one for its frame."""
        found = self._node.get_publishers_info_by_topic(topics.AMCL_POSE)
        publishers = {bytes(each.endpoint_gid): each for each in found}
        # One that was killed stays in the graph for a while after its successor has come.
        if publishers.keys() - self._known or (self._known and not publishers):
            self._relocalizer.localiser_restarted()
            self._found_at, self._frame, self._asked = time.monotonic(), None, False
        self._known = set(publishers)
        if not (self._frame or self._asked) and (names := node_names(found)):
            self._ask_for_frame(min(names))

    def _ask_for_frame(self, name: str) -> None:
        """Read AMCL's parameter, since an AMCL without a pose names its frame in no message."""
        service = f'{name}/get_parameters'
        if self._client is None or self._client.srv_name != service:
            self._client = self._node.create_client(GetParameters, service)
        if self._client.service_is_ready():
            self._asked = True
            answer = self._client.call_async(GetParameters.Request(names=['global_frame_id']))
            answer.add_done_callback(self._on_frame)

    def _on_frame(self, answer: Any) -> None:
        for value in answer.result().values:
            self._frame = self._frame or value.string_value.lstrip('/') or None
