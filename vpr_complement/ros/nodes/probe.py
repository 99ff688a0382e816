"""A node that sends itself an image. If it ends well, ROS can run the graph's nodes."""

import sys
from contextlib import ExitStack

from sensor_msgs.msg import Image

from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import image_message
from vpr_complement.ros.node import LeanNode, run_node, steady_timer, stopping
from vpr_complement.ros.nodes import evaluator, gate, player, selector, technique, verifier  # noqa: F401
from vpr_complement.sources.pixels import Raw


def _make(stack: ExitStack) -> LeanNode:
    node = LeanNode('probe')
    publisher = node.create_publisher(Image, topics.IMAGE, 1)
    node.create_subscription(Image, topics.IMAGE, lambda _: stopping.set(), 1)
    steady_timer(node, 0.05, lambda: publisher.publish(image_message(1, Raw())))
    return node


if __name__ == '__main__':
    sys.exit(run_node(_make))
