"""The viewer node, for RViz. It alone needs a distribution's message_filters and cv_bridge."""

import sys
from collections import deque
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.stamps import stamp_of
from vpr_complement.report.matches import draw_matches
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import IMAGE_TYPES
from vpr_complement.ros.codecs.statuses import decode_answer, decode_verification
from vpr_complement.ros.node import LeanNode, run_node
from vpr_complement.ros.subscriptions import AdaptiveSubscription
from vpr_complement.sources.pixels import decode

_LAG = 16
"""The frames that may pass the gate while one is being verified."""


class ViewerNode(LeanNode):
    """Pairs each gated image with its selection, and draws while anyone is looking."""

    def __init__(self, **options: Any) -> None:
        try:
            import message_filters
            from cv_bridge import CvBridge
        except ImportError as error:
            raise VprError(
                f"the viewer needs ROS's message_filters and cv_bridge, with NumPy 1: {error}"
            ) from error
        super().__init__('viewer', **options)
        self._map = self.graph.open_map()
        self._bridge = CvBridge()
        self._filters = message_filters
        self._latest = 0
        self._start_pairing()
        self._publisher = self.create_publisher(Image, topics.MATCHES, topics.stream(1))
        AdaptiveSubscription(self, topics.GATED_IMAGE, IMAGE_TYPES, self._on_image, 2)
        self._verifications: deque[DiagnosticArray] = deque(maxlen=_LAG)
        self.listen(topics.VERIFICATION, self._on_verification, topics.stream(8))
        self.listen(topics.SELECTION, lambda m: self._selections.signalMessage(m), topics.stream(8))

    def _start_pairing(self) -> None:
        self._images, self._selections = self._filters.SimpleFilter(), self._filters.SimpleFilter()
        pairs = self._filters.TimeSynchronizer([self._images, self._selections], _LAG)
        pairs.registerCallback(self._draw)

    def _on_image(self, image: Any) -> None:
        # A synchronizer keeps the latest stamps, so it stops matching once a bag loops.
        if stamp_of(image) < self._latest:
            self._start_pairing()
        self._latest = stamp_of(image)
        self._images.signalMessage(image)

    def _on_verification(self, message: DiagnosticArray) -> None:
        self._verifications.append(message)

    def _draw(self, picture: Any, selection: DiagnosticArray) -> None:
        if not self._publisher.get_subscription_count():
            return
        try:
            image = decode(picture)
        except UnreadableImageError:
            return
        answer, values = decode_answer(selection)
        own = [each for each in self._verifications if stamp_of(each) == stamp_of(picture)]
        found = decode_verification(own[-1], self._map.map_id) if own else None
        inliers = found.inliers if found else ()
        strip = draw_matches(image, answer, values.get('matches', {}), self._map, inliers)
        message = self._bridge.cv2_to_imgmsg(strip, 'bgr8')
        message.header = picture.header
        self._publisher.publish(message)


def main() -> int:
    """Run the node."""
    return run_node(lambda _: ViewerNode())


if __name__ == '__main__':
    sys.exit(main())
