"""Truth as it arrives: on a topic or, while that has no publisher, in TF."""

import time
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PointStamped, PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp, stamp_of
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.geometry.tf import LiveTree, base_of
from vpr_complement.geometry.trajectory import LiveTrajectory
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import TruthFrame, check_truth
from vpr_complement.ros import topics
from vpr_complement.ros.node import every, steady_timer
from vpr_complement.ros.parameters import EvaluatorParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription, node_names, own_nodes
from vpr_complement.sources.truth.pose_messages import LocalFrame, body_of, frame_of, truth_of

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # It comes with a distribution's tf2_ros, and has no wheel.
    TFMessage = None

_KINDS = (
    Odometry,
    PoseStamped,
    PoseWithCovarianceStamped,
    NavSatFix,
    TransformStamped,
    PointStamped,
)
_ANOTHER_CLOCK = 30 * SECOND
"""Truth that is stamped this far from the images has stopped, or is on another clock."""
_TF_SILENCE = 5.0
"""Seconds without a pose from TF after which frames no longer wait for one."""
_TF_PERIOD = 0.1
"""Seconds between lookups. One lookup costs about the same for one pose as for a hundred."""


class TruthFeed:
    """Keeps the recent trajectory, and refuses truth that would give wrong figures."""

    def __init__(
        self, node: Node, place_map: Map, own: EvaluatorParameters, on_sample: Callable[[], None]
    ) -> None:
        self._node, self._map, self._own, self._on_sample = node, place_map, own, on_sample
        self.trajectory = LiveTrajectory(own.max_gap)
        self.relocalized = False
        """Whether the navigator has sent an initial pose, which feeds whoever takes those."""
        self._local = LocalFrame(place_map.origin)
        self._refusal = ''
        self._fed: set[str] = set()
        """The nodes that take our own poses, and whose truth is therefore not independent."""
        self._localisers: set[str] = set()
        """The nodes that take initial poses, and so can be lost."""
        self._topic = self._origin = AdaptiveSubscription(
            node, topics.GROUND_TRUTH, _KINDS, self._on_truth, 200
        )
        self._taken_at = time.monotonic()
        self._bodies: set[str] = set()
        self._frames = place_map.frame_id, base_of(own.base_frame)
        if TFMessage:
            # A namespaced Nav2 remaps /tf to tf, so the node's own namespace comes first.
            namespaced = node.resolve_topic_name(topics.TF) != node.resolve_topic_name('/tf')
            self._listeners = [
                self._listen_to_tf(prefix) for prefix in (['', '/'] if namespaced else [''])
            ]
            steady_timer(node, _TF_PERIOD, self._look_up)
        every(node, 0.5, self._find_feedback)

    @property
    def expected(self) -> bool:
        """Whether there is any truth to wait for."""
        # TF keeps its publishers when the localiser among them has gone.
        in_tf = self._origin is not self._topic and time.monotonic() - self._taken_at < _TF_SILENCE
        return (bool(self._topic.publishers) or in_tf) and not self._refusal

    @property
    def from_localiser(self) -> bool:
        """Whether the truth is only another localiser's estimate, as it is taken to be in TF."""
        in_tf = self._origin is not self._topic
        return in_tf or bool(self._localisers & node_names(self._topic.publishers))

    def problems(self, frame: Stamp | None) -> list[str]:
        """Say what is wrong with the truth, given the latest frame's stamp."""
        problems = [text for text in (self._topic.problem, self._refusal) if text]
        latest = self.trajectory.latest
        apart = 0 if frame is None or latest is None else abs(frame - latest)
        if self.expected and apart > _ANOTHER_CLOCK:
            problems.append(
                f'{self._origin.name} is stamped far from the images: it has stopped, or it is on '
                'another clock (check use_sim_time)'
            )
        return problems

    def _listen_to_tf(self, prefix: str) -> tuple[LiveTree, AdaptiveSubscription]:
        """Give the tree that a pair of TF topics fills, and the subscription to its moving part."""
        tree = LiveTree(*self._frames, self._own.max_gap)

        def subscribe(topic: str, depth: int, *, static: bool) -> AdaptiveSubscription:
            def add(message: Any) -> None:
                tree.add(message.transforms, static=static)

            return AdaptiveSubscription(self._node, prefix + topic, [TFMessage], add, depth)

        subscribe(topics.TF_STATIC, 100, static=True)
        return tree, subscribe(topics.TF, 200, static=False)

    def _on_truth(self, message: Any) -> None:
        body, frame_id = body_of(message), frame_of(message)
        if self._own.base_frame and body not in ('', self._frames[1]):
            return
        self._bodies.add(body)
        if len(self._bodies - {''}) > 1:
            self._refuse(
                f'{self._topic.name} tracks {choices(self._bodies)}, and the parameter base_frame '
                'does not choose one'
            )
            return
        position = truth_of(message)
        self._take(self._topic, stamp_of(message), position, frame_id, odometry_in(frame_id))

    def _look_up(self) -> None:
        """Take the new poses from TF, unless the topic of truth has a publisher."""
        # Once the robot's own TF has been heard, the global one is not a fallback for it.
        heard = [(tree, moving) for tree, moving in self._listeners if moving.kind]
        if self._topic.publishers or not heard:
            return
        tree, moving = heard[0]
        # A localiser that takes our poses is the usual thing on a robot, and no fault. Its last
        # correction is forgotten, so that it is not held as truth once the localiser has gone.
        if self._fed & node_names(moving.publishers):
            tree.moving.clear()
        try:
            samples = tree.take()
        except VprError as error:
            self._refuse(str(error))
            return
        odometry = tree.odometry(*self._frames)
        for stamp, pose in samples:
            self._take(moving, stamp, pose, self._frames[0], odometry)

    def _refuse(self, reason: str) -> None:
        self._refusal = f'{reason}; it is not used as truth'

    def _take(
        self,
        origin: AdaptiveSubscription,
        stamp: Stamp,
        position: Pose | Geodetic | None,
        frame_id: str | None,
        odometry: str,
    ) -> None:
        """Add a sample to the trajectory, unless it cannot be compared with the map."""
        self._origin, self._taken_at = origin, time.monotonic()
        overridden = self._own.truth_frame.lstrip('/')
        truth_frame = TruthFrame(
            overridden or frame_id, isinstance(position, Geodetic), odometry, bool(overridden)
        )
        try:
            if fed := self._fed & node_names(origin.publishers):
                raise VprError(
                    f'{origin.name} comes from {choices(fed)}, which takes our own poses'
                )
            check_truth(self._map, truth_frame, origin.name, 'the parameter truth_frame: ')
        except VprError as error:
            self._refuse(str(error))
            return
        self._refusal = ''
        self.trajectory.add(stamp, self._local.pose(position))
        self._on_sample()

    def _find_feedback(self) -> None:
        """Find the nodes that our poses feed. Scoring against their truth proves nothing."""

        def readers(topic: str) -> set[str]:
            return node_names(self._node.get_subscriptions_info_by_topic(topic))

        def writers(topic: str) -> set[str]:
            return node_names(self._node.get_publishers_info_by_topic(topic))

        # A node that also makes the images is a simulator or a player, whose truth is its own.
        simulators = writers(topics.IMAGE)
        self._localisers = readers(topics.INITIAL_POSE) - simulators
        fed = readers(topics.POSE) | readers(topics.MEASUREMENT) | own_nodes(self._node)
        self._fed = (fed - simulators) | (self._localisers if self.relocalized else set())
