"""The evaluator node: scores hypotheses and the selector against truth, and writes the run."""

import sys
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from std_srvs.srv import Trigger

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.files import write_json
from vpr_complement.core.gate import SELECTOR, DropCounter
from vpr_complement.core.records import Hypothesis, Pose
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.core.synchronizer import JoinedFrame, StampSynchronizer
from vpr_complement.evaluation.evaluator import Evaluator, describe_run
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.pictures import illustrate
from vpr_complement.evaluation.run_folder import SUMMARY, recording
from vpr_complement.evaluation.truth_check import CAUSES
from vpr_complement.evaluation.usage import launched_nodes
from vpr_complement.evaluation.witness_filter import WitnessFilter
from vpr_complement.localization.sighting import Sighting
from vpr_complement.localization.witness import Witness
from vpr_complement.ros import topics
from vpr_complement.ros.codecs import statuses
from vpr_complement.ros.codecs.messages import IMAGE_TYPES, picture_of, serialized_stamp
from vpr_complement.ros.node import TICK, Health, LeanNode, declare, every, report_health, run_node
from vpr_complement.ros.parameters import EvaluatorParameters, GraphParameters, RunParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription, HypothesisFeed
from vpr_complement.ros.truth import TruthFeed
from vpr_complement.sources.pixels import decode, thumbnail

_TRUTH = '_truth'
_KEPT_IMAGES = 4


class EvaluatorNode(LeanNode):
    """A shell around `Evaluator`. The stack closes the run."""

    def __init__(self, stack: ExitStack, drops: DropCounter, **options: Any) -> None:
        super().__init__('evaluator', **options)
        graph, own = declare(self, GraphParameters), declare(self, EvaluatorParameters)
        scoring = declare(self, ScoringSettings)
        self._map = place_map = graph.open_map()
        run = declare(self, RunParameters)
        mounting = run.mounting(place_map, self.resolve_topic_name(topics.IMAGE))
        info = describe_run(place_map, own.source, scoring, route=run.route, mounting=mounting)
        self._evaluator = Evaluator(info, place_map.places, scoring.window)
        self._evaluator.max_log_size = own.max_log_size
        self._run = run.folder(graph, place_map)
        if self._run:
            stack.enter_context(
                recording(self._run, self._evaluator, place_map.places, launched_nodes)
            )
            self._camera = AdaptiveSubscription(
                self, topics.GATED_IMAGE, IMAGE_TYPES, self._on_image, 2, raw=True
            )
        so_far = self._evaluator.summary()
        self._drops = drops
        drops.start(so_far['frames'] + so_far['dropped'])
        stack.callback(self._flush)
        self._ground_truth = GroundTruthMatcher(place_map.places, scoring, mounting)
        self._filter: WitnessFilter[JoinedFrame[Any]] = WitnessFilter(
            Witness(place_map.places, mounting)
        )
        self._lossless = graph.lossless
        # The selector may take its own deadline, and truth comes up to a gap after the frame.
        self._synchronizer: StampSynchronizer[Any] = StampSynchronizer(
            graph.patience + own.max_gap + 0.5
        )
        self._images: OrderedDict[Stamp, bytes] = OrderedDict()
        self._latest: Stamp | None = None
        self._news = False

        qos = topics.stream(lossless=graph.lossless)
        self._outcomes = self.create_publisher(DiagnosticArray, topics.OUTCOME, qos)
        self._statistics = self.create_publisher(
            DiagnosticArray, topics.STATISTICS, topics.latched()
        )
        self._truth = TruthFeed(self, place_map, own, self._advance)
        techniques = graph.techniques or place_map.choose()
        self._feed = HypothesisFeed(self, techniques, self._add, place_map, lossless=graph.lossless)
        self.create_subscription(DiagnosticArray, topics.ALL_REQUESTS, self._on_request, qos)
        self._selections = self.create_subscription(
            DiagnosticArray, topics.SELECTION, self._on_selection, topics.latched(8)
        )
        self.create_service(Trigger, topics.FINISH, self._on_finish)
        every(self, TICK, self._advance)
        every(self, 0.5, self._publish)
        every(self, 10.0, self._save)
        report_health(self, self._health)

    def _on_request(self, message: DiagnosticArray) -> None:
        selecting = self._lossless or self.count_publishers(self._selections.topic_name)
        also = [SELECTOR] if selecting else []
        also += [_TRUTH] if self._lossless or self._truth.expected else []
        self._synchronizer.open(statuses.decode_request(message), time.monotonic(), also)
        self._advance()

    def _on_selection(self, message: DiagnosticArray) -> None:
        answer, values = statuses.decode_answer(message)
        self._truth.relocalized |= values['initial_poses'] > 0
        self._add(stamp_of(message), SELECTOR, answer)

    def _on_image(self, data: bytes) -> None:
        self._images[serialized_stamp(data)] = data
        if len(self._images) > _KEPT_IMAGES:
            self._images.popitem(last=False)

    def _on_finish(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._flush()
        self._evaluator.finish()
        self._news = response.success = True
        self._publish()
        self._save()
        return response

    def _add(self, stamp: Stamp, sender: str, item: object) -> None:
        self._synchronizer.add(stamp, sender, item, time.monotonic())
        self._advance()

    def _advance(self) -> None:
        now = time.monotonic()
        for stamp in self._synchronizer.awaiting(_TRUTH):
            if self._truth.trajectory.reaches(stamp):
                self._synchronizer.add(stamp, _TRUTH, None, now)
        while joined := self._synchronizer.pop(now):
            self._examine(joined)
        self._score_all(self._filter.overdue(now))

    def _flush(self) -> None:
        """Score the frames that have all their hypotheses. The rest were cut off, not dropped."""
        for joined in self._synchronizer.drain():
            if not joined.waiting - {_TRUTH}:
                self._examine(joined)
        self._score_all(self._filter.flush())

    def _examine(self, joined: JoinedFrame[Any]) -> None:
        """Score a frame against its truth. A localiser's must first stand up to our own poses."""
        stamp, answer = joined.request.stamp, joined.items.get(SELECTOR)
        pose = self._truth.trajectory.at(stamp)
        if self._truth.from_localiser:
            ours = answer and Sighting.of(stamp, answer, self._map.places)
            self._score_all(self._filter.add(joined, pose, ours, time.monotonic()))
        else:
            self._score_all([*self._filter.flush(), (joined, pose)])

    def _score_all(self, frames: Iterable[tuple[JoinedFrame[Any], Pose | None]]) -> None:
        for joined, pose in frames:
            self._score(joined, pose)

    def _score(self, joined: JoinedFrame[Any], pose: Pose | None) -> None:
        stamp = self._latest = joined.request.stamp
        hypotheses = {
            name: item for name, item in joined.items.items() if isinstance(item, Hypothesis)
        }
        truth = self._ground_truth.truth(pose)
        if self._lossless or not joined.request.carried:  # Nothing is learnt from such a frame.
            self._outcomes.publish(statuses.encode_outcome(stamp, truth))
        request = self._drops.settle(joined.request)
        frame = FrameRecord(request, hypotheses, truth, joined.items.get(SELECTOR))
        self._evaluator.add(frame, self._pictures)
        self._evaluator.finished, self._news = False, True

    def _pictures(self, frame: FrameRecord) -> dict[str, bytes]:
        if (data := self._images.get(frame.request.stamp)) is None:
            return {}
        try:
            image = decode(picture_of(data, self._camera.kind))
        except UnreadableImageError:
            return {}
        return illustrate(self._map, frame, thumbnail(image))

    def _publish(self) -> None:
        if self._news:
            self._news = False
            summary = self._evaluator.summary()
            self._statistics.publish(statuses.encode_statistics(self._latest or 0, summary))

    def _save(self) -> None:
        if self._run:
            write_json(self._run / SUMMARY, self._evaluator.summary())

    def _health(self) -> Health:
        summary = self._evaluator.summary()
        problems = self._feed.problems() + self._truth.problems(self._latest)
        if self._evaluator.truth_check.contradicted:
            problems.append(f'the truth is wrong here: {CAUSES}')
        verdict = self._filter.witness.verdict
        if verdict.contradicted and self._truth.from_localiser and self._truth.expected:
            problems.append(f'{verdict.value}; nothing is learnt from the localiser meanwhile')
        recent = summary['recent']
        if recent['no_place_in_range'] == recent['queries'] >= 20:
            problems.append(
                'no recent frame is near any place: is the truth in the frame of the map?'
            )
        problems += self._evaluator.staleness.problems()
        counts = (
            'frames',
            'queries',
            'without_truth',
            'unanswered',
            'unsampled',
            'dropped',
            'estimate',
        )
        values = {key: value for key, value in summary.items() if key in counts}
        return Health(problems, values | {'truth_withheld': self._filter.withheld})


def main() -> int:
    """Run the node."""
    drops = DropCounter()  # It outlives a swap of maps, as the gate's numbering may.
    return run_node(lambda stack: EvaluatorNode(stack, drops))


if __name__ == '__main__':
    sys.exit(main())
