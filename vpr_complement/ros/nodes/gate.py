"""The gate node: the camera's only subscriber, which keeps all techniques on the same frames."""

import posixpath
import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from vpr_complement.core.budget import CpuBudget
from vpr_complement.core.errors import choices
from vpr_complement.core.gate import PLANNER, SELECTOR, Gate
from vpr_complement.core.records import FrameRequest
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.pipeline.dispatcher import Dispatcher
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import IMAGE_TYPES, picture_of, serialized_stamp
from vpr_complement.ros.codecs.statuses import (
    decode_candidates,
    decode_plan,
    encode_request,
    values_of,
)
from vpr_complement.ros.node import (
    HARDWARE_ID,
    TICK,
    Health,
    LeanNode,
    declare,
    every,
    report_health,
    run_node,
)
from vpr_complement.ros.parameters import GateParameters
from vpr_complement.ros.subscriptions import (
    AdaptiveSubscription,
    HypothesisFeed,
    hypothesis_topic,
    node_names,
    own_nodes,
    qos_conflicts,
)
from vpr_complement.ros.transport import remedy_for_lost_images

_SILENCE = 5.0
"""Seconds without an image after which the camera is reported as silent."""
_FEW_LOST = 0.2
"""The share of a second's images that may be lost on the way before that is reported."""
_WIRING_PERIOD = 3.0
"""Seconds between looks at who publishes what, each of which costs as much as two frames."""
_HEADER_BYTES = 12


class GateNode(LeanNode):
    """Passes images on as the bytes that they came in, each with a frame request."""

    def __init__(self, **options: Any) -> None:
        super().__init__('gate', **options)
        graph = self.graph
        techniques = graph.techniques or graph.open_map().choose()
        self._gate: Gate[bytes] = Gate(techniques, graph.patience, self._amend)
        self._gate.waits_for_plans = graph.lossless
        self._dispatcher = Dispatcher()
        share = declare(self, GateParameters).cpu_budget
        self._budget = CpuBudget(share) if share and not graph.lossless else None
        if self._budget:
            self.listen(topics.DIAGNOSTICS, self._on_diagnostics, topics.stream(32))
        self._all_requests = self.create_publisher(
            DiagnosticArray, topics.ALL_REQUESTS, self.frame_qos
        )
        self.listen(topics.PLAN, self._on_plan, topics.latched(8))
        self._qos_checked = [
            topics.GATED_IMAGE,
            topics.FUSED,
            topics.POSE,
            topics.MEASUREMENT,
            topics.INITIAL_POSE,
        ]
        self._qos_checked += [hypothesis_topic(self, name) for name in techniques]
        self._images: Any = None
        self._last_image_at = self._reported_at = time.monotonic()
        self._counts = 0, 0, 0, 0
        self._zero_stamps = self._has_camera = False
        self._requests = self.create_publisher(
            DiagnosticArray, topics.FRAME_REQUESTS, self.frame_qos
        )
        self._camera = AdaptiveSubscription(
            self, topics.IMAGE, IMAGE_TYPES, self._on_image, 5, raw=True, count_losses=True
        )
        HypothesisFeed(self, techniques, self._on_answer, lossless=graph.lossless)
        self.listen(topics.CANDIDATES, self._on_candidates, topics.latched())
        every(self, TICK, self._advance)
        self._miswired: list[str] = []
        every(self, _WIRING_PERIOD, self._check_wiring)
        report_health(self, self._health)

    def _on_image(self, data: bytes) -> None:
        data = data.ljust(_HEADER_BYTES, b'\0')  # However corrupt, it then has a stamp to read.
        self._last_image_at, stamp = time.monotonic(), serialized_stamp(data)
        self._zero_stamps = stamp == 0
        self._dispatcher.see(picture_of(data, self._camera.kind))
        self._gate.offer(stamp, data)
        self._advance()

    def _on_answer(self, stamp: Stamp, sender: str, _: object = None) -> None:
        self._gate.answered(stamp, sender, time.monotonic())
        self._advance()

    def _on_candidates(self, message: DiagnosticArray) -> None:
        """Take the selector's first word on a frame, which does not wait for the verifier."""
        self._gate.selection = decode_candidates(message)[0]
        self._on_answer(stamp_of(message), SELECTOR)

    def _on_plan(self, message: DiagnosticArray) -> None:
        self._dispatcher.plan = decode_plan(message)
        self._on_answer(stamp_of(message), PLANNER)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        assert self._budget
        for entry in message.status:
            is_beside_us = posixpath.dirname(entry.name) == self.get_namespace()
            if entry.hardware_id == HARDWARE_ID and is_beside_us:
                self._budget.report(entry.name, values_of(entry)['cpu_seconds'], time.monotonic())

    def _amend(self, request: FrameRequest, is_free: bool) -> FrameRequest | None:
        """Apply the cascade and the budget to the newest frame."""
        budget, now = self._budget, time.monotonic()
        may_examine = is_free and (not budget or budget.allows(now))
        amended = self._dispatcher.amend(request, may_examine=may_examine)
        if budget and amended and not amended.carried:
            budget.spend(now)
        return amended

    def _advance(self) -> None:
        """Publish the next frame if it is due, as the type of message that the camera sends."""
        kind = self._camera.kind
        if kind and (self._images is None or self._images.msg_type is not kind):
            if self._images is not None:
                self.destroy_publisher(self._images)
            # Latched, so that a technique that has only just subscribed still gets its frame.
            self._images = self.create_publisher(kind, topics.GATED_IMAGE, topics.latched())
        if released := self._gate.release(time.monotonic()):
            request, image = released
            self._all_requests.publish(message := encode_request(request))
            if not request.carried:
                self._requests.publish(message)
                self._images.publish(image)

    def _health(self) -> Health:
        gate, camera, now = self._gate, self._camera, time.monotonic()
        counts = gate.received, gate.passed, gate.repeated, camera.lost
        received, passed, repeated, lost = (
            new - old for new, old in zip(counts, self._counts, strict=True)
        )
        seconds, self._counts, self._reported_at = now - self._reported_at, counts, now
        problems = [camera.problem] if camera.problem else []
        if bool(camera.publishers) != self._has_camera:
            self._has_camera, self._last_image_at = bool(camera.publishers), now
        if lost > max(1, _FEW_LOST * (lost + received)):
            problems.append(f'images on {camera.name} are lost; {remedy_for_lost_images()}')
        if now - self._last_image_at > _SILENCE and not self.graph.lossless and not problems:
            problems.append(self._silence())
        if repeated:
            fault = 'are all stamped 0' if self._zero_stamps else 'repeat their stamps'
            problems.append(f'images on {camera.name} {fault}, and are dropped')
        if gate.silent:
            problems.append(
                f'no answer in time from {choices(name.lstrip("_") for name in gate.silent)}'
            )
        problems += self._miswired
        totals = {'received': gate.received, 'passed': gate.passed, 'dropped': gate.dropped}
        totals['lost'] = camera.lost
        rates = {'camera_hz': round(received / seconds, 1), 'passed_hz': round(passed / seconds, 1)}
        return Health(problems, totals | rates)

    def _check_wiring(self) -> None:
        self._miswired = qos_conflicts(self, self._qos_checked) + self._shared_outputs()

    def _silence(self) -> str:
        camera = self._camera
        if not camera.publishers:
            return f'nobody publishes {camera.name}'
        remedy = '' if camera.is_reliable else f'; {remedy_for_lost_images()}'
        return f'no image arrives on {camera.name}, though it has a publisher{remedy}'

    def _shared_outputs(self) -> list[str]:
        """Name other programs that publish on our topics of poses, as slam_toolbox does on pose."""
        problems, own = [], own_nodes(self)
        for topic in (topics.POSE, topics.MEASUREMENT):
            writers = node_names(self.get_publishers_info_by_topic(topic))
            if writers & own and writers - own:
                problems.append(
                    f'{choices(writers - own)} also publishes {self.resolve_topic_name(topic)}; '
                    f'move ours with the launch argument {topic}:=vpr/{topic}'
                )
        return problems


def main() -> int:
    """Run the node."""
    return run_node(lambda _: GateNode())


if __name__ == '__main__':
    sys.exit(main())
