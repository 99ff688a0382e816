"""The live camera's calibration, from CameraInfo, and its mounting, from TF."""

import dataclasses
import math
import posixpath
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.geometry.axes import BODY, Mounting
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.poses import quaternion_of, wrap
from vpr_complement.geometry.tf import TransformTree, base_of
from vpr_complement.localization.verification.camera import Camera, camera_of
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import TFMessage
from vpr_complement.ros.parameters import VerifierParameters, read_camera_mounting
from vpr_complement.ros.subscriptions import AdaptiveSubscription
from vpr_complement.sources.bags.camera import calibration_of, read_mounting

_TF_PATIENCE = 2.0
"""Seconds after the start for which static transforms may still be on their way."""
_SAME_METRES, _SAME_RADIANS = 0.05, math.radians(3)
"""Two mountings that differ by less than this give much the same tracked poses."""


class CameraFeed:
    """Keeps the latest CameraInfo and the static transforms, and reads them when asked."""

    def __init__(
        self, node: Node, place_map: Map, own: VerifierParameters, on_info: Callable[[], None]
    ) -> None:
        """`on_info` is called when the first CameraInfo comes."""
        self._map, self._on_first_info = place_map, on_info
        self._name = node.resolve_topic_name(topics.IMAGE)
        folder, stream = posixpath.split(self._name.removesuffix('/compressed'))
        self._rectified, self._base = 'rect' in stream.split('_'), base_of(own.base_frame)
        self._given = read_camera_mounting(own.camera_mounting)
        self._has_poses = bool(np.isfinite(place_map.places.optical_poses[:, 0]).any())
        self._started = time.monotonic()
        self._info: bytes | None = None
        self.problem = ''
        """What kept the last frame from giving a pose of the base, or puts that pose in doubt."""

        topic = node.resolve_topic_name(topics.CAMERA_INFO)
        if topic == node.resolve_topic_name(topics.CAMERA_INFO, only_expand=True):
            # Unless it is remapped, it is beside the images, as image_transport pairs them.
            topic = posixpath.join(folder, topics.CAMERA_INFO)
        self._infos = AdaptiveSubscription(node, topic, [CameraInfo], self._on_info, 1, raw=True)
        # A namespaced Nav2 remaps /tf_static to tf_static, so the node's own namespace comes first.
        names = (node.resolve_topic_name(prefix + topics.TF_STATIC) for prefix in ('', '/'))
        self._trees = {name: TransformTree() for name in names if TFMessage}
        self._statics = [self._listen(node, name, tree) for name, tree in self._trees.items()]

    @property
    def is_waiting(self) -> bool:
        """Whether the CameraInfo has a publisher, from which nothing has come yet."""
        return self._info is None and bool(self._infos.publishers)

    def camera(self, frame_id: str) -> Camera | None:
        """Describe the camera whose images name this frame, if enough is known of it."""
        camera, problem = self._describe(frame_id.lstrip('/'))
        # No calibration would get a pose from a map that lacks its cameras' poses.
        self.problem = problem if self._has_poses else ''
        return camera

    def _describe(self, frame_id: str) -> tuple[Camera | None, str]:
        if not (lens := self._calibration()):
            cause = self._infos.problem or f'no calibration has come on {self._infos.name}'
            return None, f'{cause}, so no pose is verified'
        if isinstance(self._given, Mounting):
            return Camera(lens, self._given), ''
        found = (read_mounting(tree, self._base, frame_id) for tree in self._trees.values())
        in_tf = next(filter(None, found), None)
        starting = time.monotonic() - self._started < _TF_PATIENCE
        if starting and not in_tf and any(each.publishers for each in self._statics):
            return None, ''
        camera = None
        with suppress(VprError):  # The map has several mountings, and none is this camera's.
            camera = camera_of(self._map, self._name, lens, in_tf)
        if self._given:
            return Camera(lens, _moved(camera.mounting if camera else BODY, self._given)), ''
        if not camera:
            return None, (
                f'no static transform leads from {self._base} to {frame_id or "the camera"}, so no '
                'pose is verified; publish one, or set the parameter camera_mounting'
            )
        return camera, self._disagreement(camera.mounting.planar())

    def _disagreement(self, actual: Pose) -> str:
        """Say so if the selector, which does not read TF, assumes another mounting."""
        with suppress(VprError):  # The selector reports that itself.
            assumed, actual = (self._map.mounting_for(each, self._name) for each in (None, actual))
            moved, turned = math.dist(assumed[:3], actual[:3]), wrap(assumed.yaw - actual.yaw)
            if moved > _SAME_METRES or abs(turned) > _SAME_RADIANS:
                numbers = ','.join(f'{each:.3f}' for each in actual)
                return (
                    'TF mounts the camera otherwise than the map does, so tracked poses are out; '
                    f'launch with camera_mounting:={numbers}'
                )
        return ''

    def _calibration(self) -> Calibration | None:
        """Give the calibration; None if none has come, or if it is corrupt or all zeros."""
        try:
            info = self._info and deserialize_message(self._info, CameraInfo)
        except (RuntimeError, ValueError):
            return None
        lens = calibration_of(info, rectified=self._rectified) if info else None
        return dataclasses.replace(lens, size=None) if lens and lens.size == (0, 0) else lens

    def _listen(self, node: Node, topic: str, tree: TransformTree) -> AdaptiveSubscription:
        def add(message: Any) -> None:
            tree.add(message.transforms, static=True)

        return AdaptiveSubscription(node, topic, [TFMessage], add, 100)

    def _on_info(self, data: bytes) -> None:
        is_first, self._info = self._info is None, data
        if is_first:
            self._on_first_info()


def _moved(optical: Mounting, planar: Pose) -> Mounting:
    """Give a camera another position and yaw on the base, and keep its roll and pitch."""
    turn = Mounting(quaternion=quaternion_of(planar.yaw - optical.planar().yaw))
    turned = Mounting.from_matrix(turn.matrix() @ optical.matrix())
    return turned._replace(position=tuple(planar[:3]))
