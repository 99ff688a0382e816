"""The map, the recent poses and the localizer's state, in messages that RViz and Foxglove draw."""

import math
from collections import deque

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from vpr_complement.core.records import Fix, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.clouds import encode_places
from vpr_complement.ros.codecs.messages import header, pose_message
from vpr_complement.ros.node import every

_PATH_LENGTH = 500
_PATH_STEP = 0.05
"""Metres that the robot must move to add a pose to the path, so that standing does not fill it."""
_PERIOD = 0.5
_TRUSTED = ColorRGBA(r=0.2, g=0.8, b=0.4, a=1.0)
_UNTRUSTED = ColorRGBA(r=1.0, g=0.6, b=0.0, a=1.0)


class Display:
    """Publishes `places` once, and `path` and `state` twice a second while anyone looks."""

    def __init__(self, node: Node, place_map: Map) -> None:
        self._frame_id = place_map.frame_id
        self._poses: deque[tuple[Stamp, Pose]] = deque(maxlen=_PATH_LENGTH)
        self._stamp = 0
        self._fix: Fix | None = None
        if not place_map.places.located:
            return
        self._first_place = place_map.places.pose(0)
        places = node.create_publisher(PointCloud2, topics.PLACES, topics.latched())
        places.publish(encode_places(place_map))
        self._path = node.create_publisher(Path, topics.PATH, topics.stream(1))
        self._state = node.create_publisher(Marker, topics.STATE, topics.stream(1))
        every(node, _PERIOD, self._publish)

    def add(self, stamp: Stamp, fix: Fix | None) -> None:
        """Take a frame's fix."""
        if stamp < self._stamp:  # A bag has started again.
            self._poses.clear()
        self._stamp, self._fix = stamp, fix
        if fix and fix.accepted:
            moved = math.dist(fix.pose[:3], self._poses[-1][1][:3]) if self._poses else math.inf
            if moved >= _PATH_STEP:
                self._poses.append((stamp, fix.pose))

    def _publish(self) -> None:
        if self._path.get_subscription_count():
            poses = [
                PoseStamped(header=header(stamp, self._frame_id), pose=pose_message(pose))
                for stamp, pose in self._poses
            ]
            self._path.publish(Path(header=header(self._stamp, self._frame_id), poses=poses))
        if self._state.get_subscription_count():
            self._state.publish(self._marker())

    def _marker(self) -> Marker:
        """Write the state above the last trusted pose."""
        at = self._poses[-1][1] if self._poses else self._first_place
        marker = Marker(
            header=header(0, self._frame_id),
            ns='localizer',
            type=Marker.TEXT_VIEW_FACING,
            pose=pose_message(at._replace(z=at.z + 1.0)),
            color=_TRUSTED if self._fix and self._fix.accepted else _UNTRUSTED,
            text=self._word(),
        )
        marker.scale.z = 0.8
        return marker

    def _word(self) -> str:
        if self._fix and self._fix.accepted:
            return 'verified' if self._fix.verified else 'tracked'
        return 'lost' if self._poses else 'searching'
