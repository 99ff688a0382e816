"""The technique node: images in, hypotheses out, for the techniques of one backbone."""

import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.lifecycle import TransitionCallbackReturn
from sensor_msgs.msg import PointCloud2

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.records import FrameRequest, Hypothesis
from vpr_complement.core.stamps import Stamp
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.maps.matcher import Matcher
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.clouds import encode_hypothesis
from vpr_complement.ros.codecs.messages import IMAGE_TYPES, picture_of, serialized_stamp
from vpr_complement.ros.codecs.statuses import decode_request
from vpr_complement.ros.lifecycle import ManagedNode
from vpr_complement.ros.node import Health, declare, report_health, run_node
from vpr_complement.ros.parameters import TechniqueParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription, hypothesis_topic
from vpr_complement.sources.pixels import decode


class TechniqueNode(ManagedNode):
    """Loads the map when configured, and answers frames while active."""

    def __init__(self, stack: ExitStack, **options: Any) -> None:
        super().__init__('technique', **options)
        self._own = declare(self, TechniqueParameters)
        self._worker: ThreadPoolExecutor | None = None
        self._job: Future[None] | None = None
        """The newest frame that was handed to the worker."""
        self._failure: BaseException | None = None
        self._outputs: dict[str, Any] = {}
        self._unreadable = ''
        self._request: FrameRequest | None = None
        self._image: tuple[Stamp, bytes] | None = None
        self._answered = self._dropped = 0
        self._mean_seconds = 0.0
        stack.callback(self.on_cleanup, None)
        self.start(autostart=self._own.autostart)
        if self._own.gated:
            self.listen(topics.FRAME_REQUESTS, self._on_request)
        topic = topics.GATED_IMAGE if self._own.gated else topics.IMAGE
        self._camera = AdaptiveSubscription(self, topic, IMAGE_TYPES, self._on_image, 5, raw=True)
        report_health(self, self._health)

    @property
    def active(self) -> bool:
        """Whether it answers frames."""
        return self._worker is not None

    def load(self) -> None:
        """Load the techniques, refusing any that no longer describes as the map's did."""
        place_map = self.graph.open_map()
        self._matcher = Matcher(place_map, self.graph.techniques, self._own.threads)
        self._map, self._calibrators = place_map, Calibrators()
        for name in set(self._matcher.names) - set(self._outputs):
            topic = hypothesis_topic(self, name)
            self._outputs[name] = self.create_publisher(PointCloud2, topic, self.frame_qos)

    def change_map(self) -> bool:
        """Load the new map, if one is loaded. The node stays, with its state and its services."""
        if self._outputs:
            was_active = self.active
            self.on_deactivate(None)
            del self._matcher  # Two maps' networks and indexes may not fit in memory together.
            self.load()
            if was_active:
                self.on_activate(None)
        return True

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Start answering."""
        self._worker = ThreadPoolExecutor(1)
        self._dispatch()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Finish the frame in hand, and answer no more."""
        if self._worker:
            self._worker.shutdown(cancel_futures=True)
            self._worker = self._job = None
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """Let go of the map."""
        self.on_deactivate(state)
        for loaded in ('_map', '_matcher', '_calibrators'):
            self.__dict__.pop(loaded, None)
        while self._outputs:
            self.destroy_publisher(self._outputs.popitem()[1])
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        """Stop for good."""
        return self.on_cleanup(state)

    def _on_request(self, message: DiagnosticArray) -> None:
        self._request = decode_request(message)
        self._dispatch()

    def _on_image(self, data: bytes) -> None:
        self._image = serialized_stamp(data), data
        if not self._own.gated:
            self._request = FrameRequest(self._image[0])
        self._dispatch()

    def _dispatch(self) -> None:
        """Hand a frame to the worker once both its image and its request have come."""
        request, image = self._request, self._image
        if not (self._worker and request and image and request.stamp == image[0]):
            return
        self._image = self._request = None
        if awake := sorted(self._outputs.keys() - request.asleep):
            if self._job and self._job.cancel():  # A frame that is still waiting gives way.
                self._dropped += 1
            self._job = self._worker.submit(self._answer, *image, self._camera.kind, awake)
            self._job.add_done_callback(self._keep_failure)

    def _keep_failure(self, job: Future[None]) -> None:
        """Keep what the worker raised, for `_health` to raise again on the node's own thread."""
        if not job.cancelled():
            self._failure = self._failure or job.exception()

    def _answer(self, stamp: Stamp, data: bytes, kind: Any, names: list[str]) -> None:
        picture = picture_of(data, kind)
        start = time.monotonic()
        hypotheses: dict[str, Hypothesis] = {}
        try:
            hypotheses = self._calibrators.hypotheses(self._matcher.match(decode(picture), names))
        except UnreadableImageError as error:
            self._unreadable = str(error)
        time.sleep(self._own.delay)
        for name in names:
            self._outputs[name].publish(encode_hypothesis(stamp, hypotheses.get(name), self._map))
        self._answered += 1
        seconds = time.monotonic() - start
        self._mean_seconds += (seconds - self._mean_seconds) / min(self._answered, 20)

    def _health(self) -> Health:
        if self._failure:
            raise self._failure
        problems = [text for text in (self.refusal, self._camera.problem, self._unreadable) if text]
        self._unreadable = ''
        values = {
            'active': self.active,
            'answered': self._answered,
            'dropped': self._dropped,
            'latency_ms': round(1e3 * self._mean_seconds, 1),
        }
        return Health(problems, values)


def main() -> int:
    """Run the node."""
    return run_node(TechniqueNode)


if __name__ == '__main__':
    sys.exit(main())
