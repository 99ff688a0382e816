"""Truth as it arrives on a topic."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.trajectory import SECOND, Stamp, Trajectory
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.node import every
from vpr_complement.ros.subscriptions import Matched
from vpr_complement.sources.pose_messages import LocalFrame, frame_of, position_of, stamp_of

_KINDS = (Odometry, PoseStamped, PoseWithCovarianceStamped, NavSatFix)
_KEPT_SECONDS = 120
_ANOTHER_CLOCK = 30 * SECOND


class TruthFeed:
    """Keeps the recent trajectory, and refuses truth that would give wrong figures."""

    def __init__(
        self, node: Node, place_map: Map, max_gap: float, heard: Callable[[], None]
    ) -> None:
        self._node, self._map, self._heard = node, place_map, heard
        self.trajectory = Trajectory(max_gap=max_gap)
        self.relocalized = False
        """Whether the selector has sent an initial pose, which feeds whoever takes those."""
        self._local = LocalFrame(place_map.origin)
        self._latest: Stamp | None = None
        self._refusal = ''
        self._fed: set[str] = set()
        self._topic = Matched(node, topics.GROUND_TRUTH, _KINDS, self._on_truth, 200)
        every(node, 0.5, self._find_loops)

    @property
    def expected(self) -> bool:
        """Whether there is any truth to wait for."""
        return bool(self._topic.publishers) and not self._refusal

    def problems(self, frame: Stamp | None) -> list[str]:
        """Say what is wrong with the truth, given the latest frame's stamp."""
        problems = [text for text in (self._topic.problem, self._refusal) if text]
        known = frame is not None and self._latest is not None
        if known and self.expected and abs((frame or 0) - (self._latest or 0)) > _ANOTHER_CLOCK:
            problems.append(
                f'{self._topic.name} is stamped far from the images: it has stopped, or it is on '
                'another clock (check use_sim_time)'
            )
        return problems

    def _on_truth(self, message: Any) -> None:
        position, name = position_of(message), self._topic.name
        try:
            if self._fed:
                raise VprError(f'{name} comes from {choices(self._fed)}, which takes our own poses')
            self._map.check_frame(frame_of(message), isinstance(position, Geodetic), name)
        except VprError as error:
            self._refusal = f'{error}; it is not used as truth'
            return
        self._refusal, self._latest = '', stamp_of(message)
        self.trajectory.add(self._latest, self._local.pose(position))
        self.trajectory.keep_near(self._latest, _KEPT_SECONDS)
        self._heard()

    def _find_loops(self) -> None:
        """Find publishers of truth that our poses feed. Scoring against those proves nothing."""
        readers, writers = (
            self._node.get_subscriptions_info_by_topic,
            self._node.get_publishers_info_by_topic,
        )
        fed = _names(readers(topics.POSE)) | _names(writers(topics.POSE))
        if self.relocalized:
            fed |= _names(readers(topics.INITIAL_POSE))
        # A node that also makes the images is a simulator or a player, whose truth is its own.
        self._fed = _names(self._topic.publishers) & fed - _names(writers(topics.IMAGE))


def _names(endpoints: list[Any]) -> set[str]:
    known = (each for each in endpoints if each.node_name != '_NODE_NAME_UNKNOWN_')
    return {f'{each.node_namespace.rstrip("/")}/{each.node_name}' for each in known}
