"""A robot in the synthetic site, in simulated time that waits for the graph at every frame."""

import array
import math
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from support import until
from tf2_msgs.msg import TFMessage

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.geometry.axes import BODY
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import quaternion_of, wrap
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import header, image_message, odometry_message, time_of
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.laser import Laser
from vpr_complement.sources.synthetic.light import DAY
from vpr_complement.sources.synthetic.site import Site
from vpr_complement.sources.truth.pose_messages import position_of

RATE = 10
PATIENCE = 180
"""Seconds that only keep a failure from hanging."""
_SITE, _LASER = Site(), Laser()
_OPTICAL = 'front_optical_frame'


def _link(stamp, parent, child, shift, quaternion):
    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    at, turn = message.transform.translation, message.transform.rotation
    at.x, at.y, at.z = map(float, shift)
    turn.x, turn.y, turn.z, turn.w = map(float, quaternion)
    return message


def _planar_link(stamp, parent, child, pose):
    return _link(stamp, parent, child, pose[:3], quaternion_of(pose.yaw))


class Simulator:
    """Publishes what a robot's drivers do, and hears where TF has the robot."""

    def __init__(self, context, launch, log, truth, laser):
        self.node = node = rclpy.create_node('simulator', context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(node)
        self.launch, self.log, self.truth, self.light = launch, log, truth, DAY
        self.stamp, self.odometry = 1000 * SECOND, Pose(3.0, -7.0, 0.0, 2.0)
        self.driven, self.answered, self.answer = 0.0, 0, {}
        self.correction, self.corrected = None, 0
        """The latest transform from map to odom, and its stamp."""
        self.initial_poses = 0

        self.clock = node.create_publisher(Clock, '/clock', 10)
        self.tf = node.create_publisher(TFMessage, 'tf', 100)
        self.wheels = node.create_publisher(Odometry, 'odom', 10)
        self.images = node.create_publisher(Image, 'image', 5)
        self.calibration = node.create_publisher(CameraInfo, 'camera_info', 5)
        self.scans = node.create_publisher(LaserScan, 'scan', 5) if laser else None
        mountings = [
            _planar_link(0, 'base_link', 'laser', _LASER.mounting),
            _planar_link(0, 'base_link', 'front_link', FRONT.mounting),
            _link(0, 'front_link', _OPTICAL, *BODY),
        ]
        static = node.create_publisher(TFMessage, 'tf_static', topics.latched())
        static.publish(TFMessage(transforms=mountings))
        node.create_subscription(TFMessage, 'tf', self._on_tf, 100)
        node.create_subscription(DiagnosticArray, 'selection', self._on_answer, topics.latched(8))
        node.create_subscription(DiagnosticArray, 'navigation', self._on_state, topics.latched())
        self._clients = {}

    def _on_tf(self, message):
        for link in message.transforms:
            if link.child_frame_id == 'odom':
                self.correction, self.corrected = position_of(link), stamp_of(link)

    def _on_answer(self, message):
        self.answered, self.answer = stamp_of(message), values_of(message.status[0])

    def _on_state(self, message):
        self.initial_poses = values_of(message.status[0])['initial_poses']

    def check_alive(self):
        assert self.launch.poll() is None, 'the launch has ended'
        assert 'process has died' not in self.log.read_text()

    def until(self, condition, step=None):
        return until(
            condition, step or (lambda: self.executor.spin_once(timeout_sec=0.05)), PATIENCE
        )

    def _wait_briefly(self, condition, seconds):
        """Wait for something that a node which is only starting, or has lost a scan, never does."""
        give_up = time.monotonic() + seconds
        self.until(lambda: condition() or time.monotonic() > give_up)

    def _let_catch_up(self, name):
        """Wait for a node to answer a request, by when it has had what was sent before that."""
        if name not in self._clients:
            self._clients[name] = self.node.create_client(GetParameters, f'{name}/get_parameters')
        client = self._clients[name]
        self.until(client.service_is_ready)
        self._wait_briefly(client.call_async(GetParameters.Request()).done, 10)

    def boot(self, *followers):
        """Stand still until the graph answers. `followers` are the nodes that TF depends on."""
        self._followers = followers
        self.until(lambda: self.node.count_publishers('measurement'))

        def offer():
            self.check_alive()
            self._publish(self.odometry)
            self._wait_briefly(lambda: self.answer.get('techniques'), 0.5)

        self.until(lambda: self.answer.get('techniques'), offer)

    def step(self, truth, odometry):
        """Move on by one frame, and wait for everyone to deal with it."""
        before, self.truth, self.odometry = self.odometry, truth, odometry
        self.driven += math.dist(before[:2], odometry[:2])
        self._publish(before)
        self.until(lambda: self.answered == self.stamp)
        for name in self._followers:
            self._let_catch_up(name)
        # The EKF's timer must also fire between frames, once the frame's odometry has reached it.
        self.clock.publish(Clock(clock=time_of(self.stamp + SECOND // RATE // 2)))
        if self.correction:
            ahead = SECOND if self.scans else 0  # AMCL dates its transform ahead of each scan.
            self._wait_briefly(lambda: self.corrected >= self.stamp + ahead, 5)

    def _publish(self, before):
        self.stamp = stamp = self.stamp + SECOND // RATE
        motion = compose(inverse(before), self.odometry)
        wheels = odometry_message(stamp, 'odom', self.odometry)
        twist = wheels.twist.twist
        twist.linear.x, twist.angular.z = RATE * motion.x, RATE * motion.yaw
        wheels.twist.covariance = (1e-3 * np.eye(6)).ravel().tolist()
        self.wheels.publish(wheels)
        moving = _planar_link(stamp, 'odom', 'base_link', self.odometry)
        self.tf.publish(TFMessage(transforms=[moving]))
        self.clock.publish(Clock(clock=time_of(stamp)))

        matrix = FRONT.matrix
        self.calibration.publish(
            CameraInfo(
                header=header(stamp, _OPTICAL),
                width=FRONT.width,
                height=FRONT.height,
                distortion_model='plumb_bob',
                d=[0.0] * 5,
                k=matrix.ravel(),
                r=np.eye(3).ravel(),
                p=np.column_stack([matrix, np.zeros(3)]).ravel(),
            )
        )
        image = image_message(stamp, Raw.of(_SITE.render(self.truth, FRONT, self.light, [stamp])))
        image.header.frame_id = _OPTICAL
        self.images.publish(image)
        if self.scans:
            angles = _LASER.angles.tolist()
            self.scans.publish(
                LaserScan(
                    header=header(stamp, 'laser'),
                    angle_min=angles[0],
                    angle_max=angles[-1],
                    angle_increment=angles[1] - angles[0],
                    range_min=0.1,
                    range_max=_LASER.reach,
                    ranges=array.array('f', _LASER.scan(self.truth, [stamp]).tobytes()),
                )
            )

    def stand(self):
        self.step(self.truth, self.odometry)

    def turn_round(self):
        """Turn by 180 degrees on the wheels, in three seconds."""
        turn = Pose(0.0, 0.0, 0.0, math.pi / (3 * RATE))
        for _ in range(3 * RATE):
            self.step(compose(self.truth, turn), compose(self.odometry, turn))

    def turn_round_by_hand(self, frames):
        """Turn by 180 degrees with the wheels off the floor. The last frame is yet to be shown."""
        turn = Pose(0.0, 0.0, 0.0, math.pi / frames)
        for _ in range(frames - 1):
            self.step(compose(self.truth, turn), self.odometry)
        self.truth = compose(self.truth, turn)

    def drive(self, drive):
        """Follow a drive, yielding after each frame. The wheels do not see the way to its start."""
        for sample in replace(drive, odometry_start=self.odometry, rate=RATE).samples():
            self.light = sample.light
            self.step(sample.truth, sample.odometry)
            yield

    def __str__(self):
        (x, y, _, yaw), (metres, degrees) = self.truth, self.error
        where = (
            f'at {x:.2f}, {y:.2f}, {math.degrees(yaw):.0f} deg in light {self.light.ambient:.2f}'
        )
        return f'{where}, TF is {metres:.3f} m and {degrees:.1f} deg out'

    @property
    def error(self):
        """How far TF has the robot from the truth, in metres and degrees."""
        if self.correction is None:
            return math.inf, math.inf
        pose = compose(self.correction, self.odometry)
        turn = math.degrees(abs(wrap(pose.yaw - self.truth.yaw)))
        return math.dist(pose[:2], self.truth[:2]), turn


@contextmanager
def launched(words, log, truth, *, laser):
    """Run one `ros2 launch` command in a private domain, beside a robot that stands at `truth`."""
    command = ['ros2', 'launch', *map(str, words), 'use_sim_time:=true']
    with private_domain() as environment, log.open('w') as output:
        os.environ.update(environment)
        context = rclpy.Context()
        context.init(args=[], initialize_logging=False)
        launch = subprocess.Popen(
            command,
            env=os.environ | {'ROS_LOG_DIR': str(log.parent)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        simulator = Simulator(context, launch, log, truth, laser)
        try:
            yield simulator
            simulator.check_alive()
        except AssertionError:
            print(log.read_text()[-3000:])
            raise
        finally:
            launch.send_signal(signal.SIGINT)
            try:
                launch.wait(60)
            except subprocess.TimeoutExpired:
                os.killpg(launch.pid, signal.SIGKILL)
            simulator.node.destroy_node()
            simulator.executor.shutdown()
            context.shutdown()
