"""Truth as it arrives: on a topic or, while that has no publisher, in TF."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.trajectory import SECOND, Laps, Pose, Stamp
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import Claim, check_truth
from vpr_complement.ros import topics
from vpr_complement.ros.node import every
from vpr_complement.ros.parameters import EvaluatorParameters
from vpr_complement.ros.subscriptions import Matched
from vpr_complement.sources.pose_messages import (
    LocalFrame,
    frame_of,
    odometry_in,
    position_of,
    stamp_of,
)
from vpr_complement.sources.tf import TransformTree, base_of

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # It comes with a distribution's tf2_ros, and has no wheel.
    TFMessage = None

_KINDS = (Odometry, PoseStamped, PoseWithCovarianceStamped, NavSatFix)
_ANOTHER_CLOCK = 30 * SECOND
_TF_SILENCE = 5.0


class TruthFeed:
    """Keeps the recent trajectory, and refuses truth that would give wrong figures."""

    def __init__(
        self, node: Node, place_map: Map, own: EvaluatorParameters, heard: Callable[[], None]
    ) -> None:
        self._node, self._map, self._own, self._heard = node, place_map, own, heard
        self.trajectory = Laps(own.max_gap)
        self.relocalized = False
        """Whether the selector has sent an initial pose, which feeds whoever takes those."""
        self._local = LocalFrame(place_map.origin)
        self._refusal = ''
        self._fed: set[str] = set()
        self._topic = self._origin = Matched(node, topics.GROUND_TRUTH, _KINDS, self._on_truth, 200)
        self._tree, self._taken_at = TransformTree(), time.monotonic()
        if TFMessage:
            self._tf = Matched(node, '/tf', [TFMessage], partial(self._on_tf, False), 200)
            Matched(node, '/tf_static', [TFMessage], partial(self._on_tf, True), 100)
        every(node, 0.5, self._find_loops)

    @property
    def expected(self) -> bool:
        """Whether there is any truth to wait for."""
        # TF keeps its publishers when the localiser among them has gone.
        in_tf = self._origin is not self._topic and time.monotonic() - self._taken_at < _TF_SILENCE
        return (bool(self._topic.publishers) or in_tf) and not self._refusal

    def problems(self, frame: Stamp | None) -> list[str]:
        """Say what is wrong with the truth, given the latest frame's stamp."""
        problems = [text for text in (self._topic.problem, self._refusal) if text]
        latest = self.trajectory.latest
        known = frame is not None and latest is not None
        if known and self.expected and abs((frame or 0) - (latest or 0)) > _ANOTHER_CLOCK:
            problems.append(
                f'{self._origin.name} is stamped far from the images: it has stopped, or it is on '
                'another clock (check use_sim_time)'
            )
        return problems

    def _on_truth(self, message: Any) -> None:
        frame_id = frame_of(message)
        self._take(
            self._topic, stamp_of(message), position_of(message), frame_id, odometry_in(frame_id)
        )

    def _on_tf(self, static: bool, message: Any) -> None:
        self._tree.add(message.transforms, static=static)
        root, base = self._map.frame_id, base_of(self._own.base_frame)
        samples = self._tree.take(root, base, self._own.max_gap)
        # A localiser that takes our poses is the usual thing on a robot, and no fault.
        if not self._topic.publishers and not self._fed & _names(self._tf.publishers):
            for stamp, pose in samples:
                self._take(self._tf, stamp, pose, root, self._tree.odometry(root, base))

    def _take(
        self,
        origin: Matched,
        stamp: Stamp,
        position: Pose | Geodetic | None,
        frame_id: str | None,
        odometry: str,
    ) -> None:
        self._origin, self._taken_at = origin, time.monotonic()
        vouched = self._own.truth_frame.lstrip('/')
        claim = Claim(vouched or frame_id, isinstance(position, Geodetic), odometry, bool(vouched))
        try:
            if fed := self._fed & _names(origin.publishers):
                raise VprError(
                    f'{origin.name} comes from {choices(fed)}, which takes our own poses'
                )
            check_truth(self._map, claim, origin.name, 'the parameter truth_frame: ')
        except VprError as error:
            self._refusal = f'{error}; it is not used as truth'
            return
        self._refusal = ''
        self.trajectory.add(stamp, self._local.pose(position))
        self._heard()

    def _find_loops(self) -> None:
        """Find the nodes that our poses feed. Scoring against their truth proves nothing."""

        def readers(topic: str) -> set[str]:
            return _names(self._node.get_subscriptions_info_by_topic(topic))

        def writers(topic: str) -> set[str]:
            return _names(self._node.get_publishers_info_by_topic(topic))

        fed = readers(topics.POSE) | writers(topics.POSE)
        if self.relocalized:
            fed |= readers(topics.INITIAL_POSE)
        # A node that also makes the images is a simulator or a player, whose truth is its own.
        self._fed = fed - writers(topics.IMAGE)


def _names(endpoints: list[Any]) -> set[str]:
    known = (each for each in endpoints if each.node_name != '_NODE_NAME_UNKNOWN_')
    return {f'{each.node_namespace.rstrip("/")}/{each.node_name}' for each in known}
