"""A stand-in for the rest of a robot, on real rclpy, beside the graph's own processes."""

import os
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, PointCloud2, PointField
from support import until

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import as_bytes, header, odometry_message
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.ros.launch.graph import robot_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import running
from vpr_complement.sources.detect import open_source


class Robot:
    def __init__(self, context, supervisor, specs, street):
        self.context, self.supervisor, self.specs = context, supervisor, {s.name: s for s in specs}
        self.executor = SingleThreadedExecutor(context=context)
        self.node = self.add_node('robot')
        self.pictures = [frame.picture for frame in open_source(street / 'ref').frames()]
        self.clients = {}
        self.heard = defaultdict(list)
        self.stamp = 1000 * SECOND
        self.listen(DiagnosticArray, 'selection', 'statistics', 'outcome', '/diagnostics')
        self.listen(PoseWithCovarianceStamped, 'pose', 'initialpose')
        self.listen(PointCloud2, 'fused', 'hypotheses/hog')

    def add_node(self, name, **options):
        node = rclpy.create_node(name, context=self.context, **options)
        self.executor.add_node(node)
        return node

    def listen(self, kind, *names):
        for name in names:
            self.node.create_subscription(kind, name, self.heard[name].append, topics.stream(100))

    def until(self, condition, step=None):
        def spin():
            if step:
                step()
            self.executor.spin_once(timeout_sec=0.05)

        return until(condition, spin)

    def call(self, kind, name, **fields):
        if name not in self.clients:
            self.clients[name] = self.node.create_client(kind, name)
        client = self.clients[name]
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def answer(self, stamp):
        """Wait for the selector's answer to a frame."""
        found = self.until(lambda: [m for m in self.heard['selection'] if stamp_of(m) == stamp])
        return values_of(found[-1].status[0])

    def health(self, name):
        statuses = [s for message in self.heard['/diagnostics'] for s in message.status]
        return [status for status in statuses if status.name == f'/{name}']

    def until_warned(self, name, words, step=None):
        self.until(lambda: any(words in status.message for status in self.health(name)), step)

    def kill(self, name):
        """End a node outright, and forget its health."""
        self.supervisor.processes[name].kill()
        self.supervisor.processes[name].wait()
        self.heard['/diagnostics'].clear()

    def print_state(self):
        """Show what would explain a wait that never ended."""
        for name, process in self.supervisor.processes.items():
            last = [values_of(status) for status in self.health(name)[-1:]]
            print(f'{name}: exit status {process.poll()}, last health {last}')
            print(self.supervisor.log_of(name)[-2000:])

    def until_up(self, *publishers):
        """Wait until every node has found every other, and the gate has passed the camera on."""

        def sees_all(name):
            reports = (values_of(status)['discovered'] for status in self.health(name))
            # Twice, since a node is found a moment before its topics are.
            return sum(self.specs.keys() <= set(names) for names in reports) >= 2

        self.until(lambda: all(map(sees_all, self.specs)))
        self.until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
        watchers = sum(spec.kind in ('technique', 'verifier') for spec in self.specs.values())
        self.until(lambda: self.node.count_subscribers(self.gated_image) >= watchers)


class Camera:
    """Shows the mapped street, with truth if asked, and waits for each frame's answer."""

    def __init__(self, bot, truth=False):
        self.bot = bot
        self.images = bot.node.create_publisher(CompressedImage, 'image', 5)
        self.truth = bot.node.create_publisher(Odometry, 'ground_truth', 5) if truth else None
        bot.until_up(self.images, *filter(None, [self.truth]))

    def send(self, place, stamp=None):
        self.bot.stamp = stamp = self.bot.stamp + SECOND // 10 if stamp is None else stamp
        if self.truth:
            self.truth.publish(odometry_message(stamp, 'map', Pose(place, 0, 0, 0)))
        data = as_bytes(self.bot.pictures[place].data)
        self.images.publish(CompressedImage(header=header(stamp), format='jpeg', data=data))
        return stamp

    def show(self, place, stamp=None):
        self.bot.heard['selection'].clear()
        return self.bot.answer(self.send(place, stamp))


def outside_cloud(stamp, **columns):
    """A hypothesis as someone else might write it: big-endian doubles, in no order."""
    points = np.array(list(columns.values()), '>f8').T
    fields = [
        PointField(name=name, offset=8 * i, datatype=8, count=1) for i, name in enumerate(columns)
    ]
    layout = {
        'height': 1,
        'width': len(points),
        'point_step': 8 * len(columns),
        'row_step': points.nbytes,
    }
    return PointCloud2(
        header=header(stamp),
        fields=fields,
        is_bigendian=True,
        data=as_bytes(points.tobytes()),
        **layout,
    )


@contextmanager
def robot(street, only=None, remappings=None, **parameters):
    specs = robot_graph({'map': str(street / 'map'), **parameters})
    specs = [spec for spec in specs if only is None or spec.name in only]
    with private_domain() as environment, running([], environment) as supervisor:
        rules = [
            word for old, new in (remappings or {}).items() for word in ('-r', f'{old}:={new}')
        ]
        for spec in specs:
            supervisor.start(spec, rules)
        os.environ.update(environment)
        context = rclpy.Context()
        context.init(args=[], initialize_logging=False)
        made = Robot(context, supervisor, specs, street)
        made.gated_image = (remappings or {}).get(topics.GATED_IMAGE, topics.GATED_IMAGE)
        try:
            yield made
        except AssertionError:
            made.print_state()
            raise
        finally:
            for node in made.executor.get_nodes():
                node.destroy_node()
            made.executor.shutdown()
            context.shutdown()
