"""One node that does it all in PyTorch and faiss: python -m bench.plain_node MAP TECHNIQUE..."""

import sys
from pathlib import Path

import faiss
import rclpy
from sensor_msgs.msg import Image, PointCloud2

from bench.large import stored
from bench.reference import describe_batch, vocabulary_of
from vpr_complement.core.records import Hypothesis
from vpr_complement.core.stamps import stamp_of
from vpr_complement.maps.map import Map
from vpr_complement.ros.codecs.clouds import encode_hypothesis
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.view import View


def main(place_map: str, *techniques: str) -> None:
    """Publish each technique's matches for the newest image, then an empty cloud as `fused`."""
    opened = Map(Path(place_map))
    words, indexes = vocabulary_of(Path(place_map)), {}
    for name in techniques:
        for block in stored(Path(place_map, 'techniques', name)):
            indexes.setdefault(name, faiss.IndexFlatIP(block.shape[1])).add(block)

    def answer(image: Image) -> None:
        batch = network_input(View(decode(image)))
        for name, index in indexes.items():
            (scores,), (places,) = index.search(describe_batch(name, batch, words, 'cpu'), 25)
            found = Hypothesis(places, scores, scores)
            outputs[name].publish(encode_hypothesis(stamp_of(image), found, opened))
        publisher.publish(PointCloud2(header=image.header))

    rclpy.init()
    node = rclpy.create_node('plain')
    publisher = node.create_publisher(PointCloud2, 'fused', 10)
    outputs = {n: node.create_publisher(PointCloud2, f'hypotheses/{n}', 10) for n in techniques}
    node.create_subscription(Image, 'image', answer, 1)
    rclpy.spin(node)


if __name__ == '__main__':
    main(*sys.argv[1:])
