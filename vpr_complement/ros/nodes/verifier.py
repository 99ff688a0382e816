"""The verifier node: images and candidate places in; verifications and measurements out."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.records import Verification
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.features.extractor import Features
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.pipeline.verification_queues import NewestFrame
from vpr_complement.ros import topics
from vpr_complement.ros.camera_feed import CameraFeed
from vpr_complement.ros.codecs.messages import (
    IMAGE_TYPES,
    fix_message,
    picture_of,
    serialized_stamp,
)
from vpr_complement.ros.codecs.statuses import decode_candidates, encode_verification
from vpr_complement.ros.node import Health, LeanNode, declare, report_health, run_node
from vpr_complement.ros.parameters import VerifierParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.truth.pose_messages import frame_of


class VerifierNode(LeanNode):
    """A shell around `Verifier`. It works on a second thread, while the first hears frames."""

    def __init__(self, stack: ExitStack, **options: Any) -> None:
        super().__init__('verifier', **options)
        own = declare(self, VerifierParameters)
        self._map = self.graph.open_map()
        if not self._map.manifest.features:  # A later swap may bring some.
            report_health(self, lambda: Health(['the map has no local features'], {}))
            return
        self._verifier = Verifier(self._map)
        self._frames: NewestFrame[tuple[bytes, Any]] = NewestFrame()
        self._held: bytes | None = None
        self._misfit = ''
        self._counts = {'verified': 0, 'measurements': 0}
        self._mean_seconds = 0.0

        self._camera = CameraFeed(self, self._map, own, self._offer)
        self._measurements = self.create_publisher(
            PoseWithCovarianceStamped, topics.MEASUREMENT, self.frame_qos
        )
        self._verifications = self.create_publisher(
            DiagnosticArray, topics.VERIFICATION, self.frame_qos
        )
        self.listen(topics.CANDIDATES, self._on_candidates, topics.latched(8))
        self._images = AdaptiveSubscription(
            self, topics.GATED_IMAGE, IMAGE_TYPES, self._on_image, 2, raw=True
        )
        self._worker = stack.enter_context(ThreadPoolExecutor(1)).submit(self._work)
        stack.callback(self._frames.close)
        report_health(self, self._health)

    def _on_image(self, data: bytes) -> None:
        self._held = data
        self._offer()

    def _offer(self) -> None:
        """Hand the image to the worker. A lossless replay must be sure of the calibration first."""
        if self._held is not None and not (self.graph.lossless and self._camera.is_waiting):
            data, self._held = self._held, None
            self._frames.add_image(serialized_stamp(data), (data, self._images.kind))

    def _on_candidates(self, message: DiagnosticArray) -> None:
        _, places, map_id = decode_candidates(message)
        # The nodes notice a swap of maps at different moments.
        if map_id != self._map.map_id and places:
            self._publish(stamp_of(message), None)
        self._frames.add_candidates(stamp_of(message), places if map_id == self._map.map_id else ())

    def _work(self) -> None:
        """Verify the newest frame, over and over."""
        candidates: tuple[int, ...] = ()
        while frame := self._frames.take():
            stamp, image = frame
            if (missed := self._frames.pass_over(stamp)) is not None:
                self._publish(missed, None)
            # If the last frame had candidates, this one's features will most likely be needed.
            extracted = self._extract(*image) if candidates else None
            if not (candidates := self._frames.candidates_of(stamp)):
                continue
            self._publish(stamp, self._verify(*extracted or self._extract(*image), candidates))

    def _extract(self, data: bytes, kind: Any) -> tuple[Features | None, str, float]:
        """Give an image's features, its frame in TF, and the seconds that this took."""
        start, picture = time.monotonic(), picture_of(data, kind)
        try:
            features = self._verifier.extract(decode(picture))
        except UnreadableImageError:  # The techniques report this.
            return None, '', 0.0
        return features, frame_of(picture) or '', time.monotonic() - start

    def _verify(
        self, features: Features | None, frame_id: str, seconds: float, candidates: tuple[int, ...]
    ) -> Verification | None:
        if features is None:
            return None
        start = time.monotonic()
        try:
            found = self._verifier.verify(features, self._camera.camera(frame_id), candidates)
            self._misfit = ''
        except VprError as error:
            if self.graph.lossless:  # The offline commands refuse it too.
                raise
            self._misfit = f'{error}; frames are verified without the calibration'
            found = self._verifier.verify(features, None, candidates)
        self._counts['verified'] += 1
        seconds += time.monotonic() - start
        self._mean_seconds += (seconds - self._mean_seconds) / min(self._counts['verified'], 20)
        return found

    def _publish(self, stamp: Stamp, found: Verification | None) -> None:
        if found and (fix := found.measurement):
            self._measurements.publish(fix_message(stamp, self._map.frame_id, fix))
            self._counts['measurements'] += 1
        self._verifications.publish(encode_verification(stamp, found, self._map.map_id))

    def _health(self) -> Health:
        if self._worker.done():
            self._worker.result()  # Raises again what the worker raised.
        problems = [text for text in (self._misfit, self._camera.problem) if text]
        values = {'missed': self._frames.missed, 'latency_ms': round(1e3 * self._mean_seconds, 1)}
        return Health(problems, self._counts | values)


def main() -> int:
    """Run the node."""
    return run_node(VerifierNode)


if __name__ == '__main__':
    sys.exit(main())
