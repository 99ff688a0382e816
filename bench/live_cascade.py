"""The CPU that the whole live graph takes on the synthetic site, at 10 Hz with odometry."""

import importlib.util
import math
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import psutil
import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image

from bench.data import print_table
from bench.verification import SEED, default_map, drive_folder
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.ros.codecs.messages import camera_info_message, image_message, odometry_message
from vpr_complement.ros.launch.graph import robot_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import running
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import Raw, decode
from vpr_complement.sources.synthetic.routes import MAPPING

_HERTZ, _WARM_UP, _PARKED = 10, 100, 300
"""The first frames of the drive, and of the stop at its end, are not measured."""
_NOISE = 2.0
"""Grey levels of sensor noise, which make each frame of the parked robot differ."""
_RANDOM = np.random.default_rng(SEED)


class Shot(NamedTuple):
    """One frame of the robot."""

    image: np.ndarray
    odometry: Pose
    truth: Pose


def _standing(shot: Shot, frames: int) -> list[Shot]:
    noises = (_RANDOM.normal(0, _NOISE, shot.image.shape) for _ in range(min(frames, 50)))
    stills = [np.clip(shot.image + each, 0, 255).astype(np.uint8) for each in noises]
    return [shot._replace(image=stills[n % len(stills)]) for n in range(frames)]


class Stretch(NamedTuple):
    """What the graph made of some frames."""

    right: float
    wrong: int
    cpu_ms: dict[str, float]
    """By node, for each frame of the camera."""


class Robot:
    """Publishes images, their calibration and odometry, and notes the poses."""

    def __init__(self) -> None:
        source, self._node = open_source(drive_folder('query')), rclpy.create_node('robot')
        self._lens, self._stamp = source.calibration, 1000 * SECOND
        self.drive = [
            Shot(decode(f.picture), source.odometry.at(f.stamp), source.truth.at(f.stamp))
            for f in source.frames()
        ]
        self._images = self._node.create_publisher(Image, 'image', 5)
        self._infos = self._node.create_publisher(CameraInfo, 'camera_info', 5)
        self._wheels = self._node.create_publisher(Odometry, 'odom', 5)
        self._poses: dict[int, tuple[float, float]] = {}
        self._node.create_subscription(PoseWithCovarianceStamped, 'pose', self._on_pose, 50)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._poses[stamp_of(message)] = message.pose.pose.position.x, message.pose.pose.position.y

    def film(self, shots: Sequence[Shot]) -> list[float]:
        """Give the error of each frame's pose in metres, or NaN if it has none."""
        start, stamps = time.monotonic(), []
        for number, shot in enumerate([*shots, *[None] * 5], 1):
            if shot:
                stamps.append(stamp := self._stamp + SECOND // _HERTZ)
                self._stamp = stamp
                self._wheels.publish(odometry_message(stamp, 'odom', shot.odometry))
                self._infos.publish(camera_info_message(stamp, 'camera', self._lens))
                self._images.publish(image_message(stamp, Raw.of(shot.image, 'bgr8')))
            while (left := start + number / _HERTZ - time.monotonic()) > 0:
                rclpy.spin_once(self._node, timeout_sec=left)
        found = (self._poses.get(stamp, (math.nan, math.nan)) for stamp in stamps)
        return [math.dist(each, shot.truth[:2]) for each, shot in zip(found, shots, strict=True)]

    def measure(self, **parameters: object) -> tuple[Stretch, Stretch]:
        """Start a graph, drive, and park."""
        place_map = default_map('site')
        radius = place_map.places.default_radius
        with running(robot_graph({'map': str(place_map.path), **parameters}), {}) as supervisor:
            nodes = {name: psutil.Process(p.pid) for name, p in supervisor.processes.items()}

            def used() -> dict[str, float]:
                return {name: sum(each.cpu_times()[:2]) for name, each in nodes.items()}

            def stretch(shots: Sequence[Shot]) -> Stretch:
                self.film(shots[:_WARM_UP])
                before, errors = used(), np.array(self.film(shots[_WARM_UP:]))
                cpu = {
                    name: 1e3 * (now - before[name]) / len(errors) for name, now in used().items()
                }
                return Stretch((errors <= radius).mean(), (errors > radius).sum(), cpu)

            while np.isnan(self.film(_standing(self.drive[0], 10))).all():
                assert all(each.poll() is None for each in supervisor.processes.values())
            return stretch(self.drive), stretch(_standing(self.drive[-1], _PARKED))


def _peer_ms() -> float:
    """Give the peer's CPU time for a frame of the drive. It is let off ROS."""
    from bench.cold_start import Peer

    peer = Peer(open_source(drive_folder(MAPPING[0])))
    frames = list(open_source(drive_folder('query')).frames())[:100]  # Beside that mapping drive.
    start = time.process_time()
    for frame in frames:
        peer.locate(frame)
    return 1e3 * (time.process_time() - start) / len(frames)


def main() -> None:
    """Print the table."""
    with private_domain() as environment:
        os.environ.update(environment)
        rclpy.init()
        robot = Robot()
        runs = {
            'Off': robot.measure(cascade=False),
            'On': robot.measure(),
            'On, held to half a core': robot.measure(cpu_budget=0.5),
        }
        rclpy.shutdown()
    rows: list[list[object]] = []
    for name, stretches in runs.items():
        for state, each, off in zip(('driving', 'parked'), stretches, runs['Off'], strict=True):
            total = sum(each.cpu_ms.values())
            nodes = ', '.join(f'{node} {ms:.1f}' for node, ms in each.cpu_ms.items())
            ratio = f'{sum(off.cpu_ms.values()) / total:.1f}x'
            rows.append([name, state, each.right, each.wrong, f'{total:.1f}', ratio, nodes])
    header = ['Cascade', 'Robot', 'A right pose', 'Wrong', 'CPU ms a frame', 'Saving', 'By node']
    print_table(header, rows)
    if importlib.util.find_spec('pycolmap'):
        theirs, ours = _peer_ms(), sum(runs['On'][0].cpu_ms.values())
        print(f'The peer takes {theirs:.0f} ms of CPU a frame: {theirs / ours:.1f}x.\n')
