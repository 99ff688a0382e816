"""The player node: a recording as a calibrated camera, with its odometry, its truth and a clock."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger

from vpr_complement.core.records import Frame, FrameRequest
from vpr_complement.core.stamps import SECOND, Stamp, stamp_of
from vpr_complement.geometry.tf import base_of
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.maps.queries import open_queries
from vpr_complement.report.console import LiveBoard
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import (
    TFMessage,
    camera_info_message,
    image_message,
    mounting_message,
    odometry_message,
    time_of,
)
from vpr_complement.ros.codecs.statuses import (
    decode_answer,
    decode_candidates,
    decode_request,
    decode_statistics,
)
from vpr_complement.ros.launch.watchdog import PROGRESS_FILE, Progress
from vpr_complement.ros.node import TICK, LeanNode, declare, every, run_node, steady_timer, stopping
from vpr_complement.ros.parameters import PlayerParameters
from vpr_complement.ros.subscriptions import HypothesisFeed, hypothesis_topic
from vpr_complement.sources.pixels import uncompressed
from vpr_complement.sources.source import SourceOptions

_GATE, _SELECTOR, _VERIFIER, _EVALUATOR = 'gate', 'selector', 'verifier', 'evaluator'
_CAMERA_FRAME = 'camera_optical_frame'
_SETTLE = 0.5
"""Seconds left for discovery to finish before a replay at a rate starts."""


class PlayerNode(LeanNode):
    """Plays once the graph is up, has the evaluator finish the run, and then stops."""

    is_of_graph = False  # It stands in for the robot, so its truth does not come from our poses.

    def __init__(self, stack: ExitStack, **options: Any) -> None:
        super().__init__('player', **options)
        own = declare(self, PlayerParameters)
        self._map = self.graph.open_map()
        self._techniques = self.graph.techniques or self._map.choose()
        reading = declare(self, SourceOptions)
        self._source = open_queries(
            self._map, Path(own.source).expanduser(), reading, need_truth=False
        )
        self._rate = own.rate
        source = self._source
        self._camera = camera_of(
            self._map, source.camera, source.calibration, source.optical_mounting
        )
        self._has_verifier = bool(self._map.manifest.features)
        self._to_verify: Stamp | None = None
        """The latest frame that had candidates to verify."""
        self._played = 0
        self._last: Stamp | None = None
        self._request: FrameRequest | None = None
        self._answered: dict[str, Stamp] = {}
        """The latest frame that each technique, and each other node has dealt with."""
        self._awaited: list[str] = []
        """The nodes and techniques that playback is waiting for."""
        self._board = stack.enter_context(LiveBoard(len(self._source)))

        lossless = self.graph.lossless
        self._clock_out = self.create_publisher(Clock, '/clock', topics.stream(10))
        self._images = self.create_publisher(
            Image, topics.IMAGE, topics.stream(5, lossless=lossless)
        )
        if self._camera:
            self._infos = self.create_publisher(CameraInfo, topics.CAMERA_INFO, topics.latched())
        if self._camera and TFMessage:
            link = mounting_message(
                base_of(reading.base_frame), _CAMERA_FRAME, self._camera.mounting
            )
            self.create_publisher(TFMessage, topics.TF_STATIC, topics.latched()).publish(link)
        self._truth = self.create_publisher(Odometry, topics.GROUND_TRUTH, self.frame_qos)
        self._odometry = self.create_publisher(Odometry, topics.ODOMETRY, self.frame_qos)
        self.listen(topics.OUTCOME, self._on_outcome)
        self.listen(topics.SELECTION, self._on_selection, topics.latched(8))
        self.listen(topics.CANDIDATES, self._on_candidates, topics.latched(8))
        self.listen(topics.VERIFICATION, lambda m: self._on_answer(stamp_of(m), _VERIFIER))
        self.listen(topics.STATISTICS, self._on_statistics, topics.latched())
        self.listen(topics.ALL_REQUESTS, self._on_request)
        HypothesisFeed(self, self._techniques, self._on_answer, lossless=lossless)
        self._finish = self.create_client(Trigger, topics.FINISH)
        self._playback = self._play()
        self._timer = steady_timer(self, 0.05, self._resume)
        if file := os.environ.get(PROGRESS_FILE):
            every(self, TICK, lambda: self._progress().write(Path(file)))

    def _progress(self) -> Progress:
        return Progress(self._played, self._awaited, time.monotonic())

    def _on_request(self, message: DiagnosticArray) -> None:
        self._request = decode_request(message)

    def _on_answer(self, stamp: Stamp, sender: str, _: object = None) -> None:
        self._answered[sender] = stamp

    def _on_outcome(self, message: DiagnosticArray) -> None:
        self._on_answer(stamp_of(message), _EVALUATOR)
        self._resume()

    def _on_candidates(self, message: DiagnosticArray) -> None:
        if self._has_verifier and decode_candidates(message)[1]:
            self._to_verify = stamp_of(message)

    def _on_selection(self, message: DiagnosticArray) -> None:
        self._on_answer(stamp_of(message), _SELECTOR)
        self._board.selected(decode_answer(message)[0].selection)

    def _on_statistics(self, message: DiagnosticArray) -> None:
        self._board.show(decode_statistics(message))

    def _resume(self) -> None:
        """Run `_play` until it next waits, and set the timer for when it wants to go on."""
        seconds = next(self._playback, None)
        if seconds is None:
            stopping.set()
        else:
            self._timer.timer_period_ns = max(1, int(min(seconds, 0.05) * SECOND))
            self._timer.reset()

    def _play(self) -> Iterator[float]:
        """Play the recording. To wait, this yields the most seconds that it wants to wait."""
        yield from self._wait_for(self._not_ready)
        due = time.monotonic() + (_SETTLE if self._rate else 0)
        for frame in self._source.frames():
            image = image_message(frame.stamp, uncompressed(frame.picture), _CAMERA_FRAME)
            if self._rate:
                gap = 0 if self._last is None else max(0, frame.stamp - self._last)
                due += gap / SECOND / self._rate
                yield 0.0
                while (wait := due - time.monotonic()) > 0:
                    yield wait
            else:
                yield from self._wait_for(self._not_answered)
            self._publish(frame, image)
        # At a rate, the graph may go on without an answer, but never without the gate.
        give_up = time.monotonic() + 3 * self.graph.patience + 5
        yield from self._wait_for(
            lambda: [n for n in self._not_answered() if n == _GATE or time.monotonic() < give_up]
        )
        finished = self._finish.call_async(Trigger.Request())
        yield from self._wait_for(lambda: [] if finished.done() else [_EVALUATOR])

    def _wait_for(self, awaited: Callable[[], list[str]]) -> Iterator[float]:
        """Wait until the function names nobody. The supervisor decides when to give up."""
        self._awaited = awaited()
        while self._awaited:
            yield 1.0
            self._awaited = awaited()

    def _publish(self, frame: Frame, image: Image) -> None:
        self._played, self._last = self._played + 1, frame.stamp
        pose = self._source.truth.at(frame.stamp)
        self._clock_out.publish(Clock(clock=time_of(frame.stamp)))
        self._truth.publish(odometry_message(frame.stamp, self._map.frame_id, pose))
        odometry = self._source.odometry.at(frame.stamp)
        self._odometry.publish(odometry_message(frame.stamp, 'odom', odometry))
        if self._camera:
            lens = self._camera.calibration
            self._infos.publish(camera_info_message(frame.stamp, _CAMERA_FRAME, lens))
        self._images.publish(image)

    def _not_answered(self) -> list[str]:
        """Name the nodes that the last frame is waiting for; none once it has been scored."""
        if self._answered.get(_EVALUATOR) == self._last:
            return []
        if self._request is None or self._request.stamp != self._last:
            return [_GATE]
        # Once the selector has answered, it is no longer waiting for the verifier.
        verifying = self._to_verify == self._last != self._answered.get(_SELECTOR)
        for stage in (
            sorted(self._request.expected),
            [_VERIFIER] if verifying else [],
            [_SELECTOR],
        ):
            if silent := [name for name in stage if self._answered.get(name) != self._last]:
                return silent
        return [_EVALUATOR]

    def _not_ready(self) -> list[str]:
        """Name the nodes that have yet to start, leaving out any that only wait for those."""
        publishers, absent = {}, set()
        for name in self._techniques:
            topic = hypothesis_topic(self, name)
            publishers[name] = _node_names(self.get_publishers_info_by_topic(topic))
            listeners = _node_names(self.get_subscriptions_info_by_topic(topic))
            absent |= {_GATE, _SELECTOR, _EVALUATOR} - listeners
        absent |= {name for name, nodes in publishers.items() if not nodes}
        gated = self.get_publishers_info_by_topic(topics.GATED_IMAGE)
        if not (self._images.get_subscription_count() and gated):
            absent.add(_GATE)
        if not (self._truth.get_subscription_count() and self._finish.service_is_ready()):
            absent.add(_EVALUATOR)
        if not self._odometry.get_subscription_count():
            absent.add(_SELECTOR)
        watching = _node_names(self.get_subscriptions_info_by_topic(topics.GATED_IMAGE))
        if self._has_verifier and not absent:
            calibrated = not self._camera or self._infos.get_subscription_count()
            answering = self.get_publishers_info_by_topic(topics.VERIFICATION)
            if not (calibrated and answering and _VERIFIER in watching):
                absent.add(_VERIFIER)
        return sorted(absent or (name for name, nodes in publishers.items() if nodes - watching))


def _node_names(endpoints: list[Any]) -> set[str]:
    return {each.node_name for each in endpoints}


def main() -> int:
    """Run the node."""
    return run_node(PlayerNode)


if __name__ == '__main__':
    sys.exit(main())
