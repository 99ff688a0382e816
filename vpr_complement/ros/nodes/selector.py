"""The selector node: hypotheses and verifications in; candidates, fused, pose and selection out."""

import dataclasses
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from sensor_msgs.msg import PointCloud2

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.records import Hypothesis, Pose, TechniqueSet, Verification
from vpr_complement.core.settings import make_settings
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.core.synchronizer import JoinedFrame, StampSynchronizer
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.evaluation.run_folder import LEARNT
from vpr_complement.evaluation.run_log import LOG
from vpr_complement.fusion.selection_file import SelectionFile
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.geometry.trajectory import LiveTrajectory
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.maps.match_statistics import statistics_of
from vpr_complement.pipeline.cascade import CascadeSettings
from vpr_complement.pipeline.estimator import Estimator, Proposal
from vpr_complement.pipeline.verification_queues import ProposalQueue
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.clouds import encode_hypothesis
from vpr_complement.ros.codecs.messages import fix_message
from vpr_complement.ros.codecs.statuses import (
    decode_outcome,
    decode_request,
    decode_verification,
    encode_answer,
    encode_candidates,
    encode_plan,
    values_of,
)
from vpr_complement.ros.display import Display
from vpr_complement.ros.node import TICK, Health, LeanNode, declare, every, report_health, run_node
from vpr_complement.ros.parameters import (
    GraphParameters,
    RecoveryParameters,
    RunParameters,
    SelectorParameters,
)
from vpr_complement.ros.subscriptions import AdaptiveSubscription, HypothesisFeed
from vpr_complement.sources.truth.pose_messages import position_of

_ODOMETRY = '_odometry'
"""Its name among the senders of a frame. No technique can have it."""
_WORTH_KEEPING = 30
_ABSENCE = 10.0
"""Seconds without a verifier after which that is reported. It takes a while to start."""
_CHANGEABLE = ('pinned', 'criterion', 'primary', 'latency_budget', 'sleep')


class _Frame(NamedTuple):
    """A frame that has been proposed."""

    stamp: Stamp
    proposal: Proposal
    matches: dict[str, int | None]
    """Each selected technique's best place."""


class SelectorNode(LeanNode):
    """A shell around `Estimator`."""

    def __init__(self, stack: ExitStack, **options: Any) -> None:
        super().__init__('selector', **options)
        graph, own = declare(self, GraphParameters), declare(self, SelectorParameters)
        self._map = place_map = graph.open_map()
        techniques = graph.techniques or place_map.choose()
        run = declare(self, RunParameters)
        folder = None if own.frozen or graph.lossless else run.folder(graph, place_map)
        self._learnt = folder / LEARNT if folder else None
        self._selector = Selector(
            len(place_map.places),
            techniques,
            declare(self, SelectorSettings, _CHANGEABLE),
            self._selection_file(graph, own.selection, techniques),
            frozen=own.frozen,
        )
        scoring = declare(self, ScoringSettings)
        self._estimator = Estimator(
            self._selector,
            place_map.places,
            place_map.places.radius(scoring.radius),
            declare(self, LocalizerSettings),
            route=run.route and place_map.is_route,
            mounting=run.mounting(place_map, self.resolve_topic_name(topics.IMAGE)),
            statistics=statistics_of(place_map, techniques),
            heading=scoring.heading,
            cascade=declare(self, CascadeSettings).cascade,
        )
        self._lossless = graph.lossless
        self._when_lost = declare(self, RecoveryParameters).relocalize_when_lost
        self._synchronizer: StampSynchronizer[Hypothesis | None] = StampSynchronizer(graph.patience)
        self._proposed: ProposalQueue[_Frame] = ProposalQueue(graph.patience)
        self._verifier_seen_at = time.monotonic()
        self._odometry = LiveTrajectory()
        self._unlearnt: Stamp | None = None
        self._subset: TechniqueSet = ()
        self._counts = {'frames': 0, 'poses': 0, 'verified_poses': 0, 'initial_poses': 0}

        qos, posed = topics.stream(lossless=graph.lossless), PoseWithCovarianceStamped
        self._fused = self.create_publisher(PointCloud2, topics.FUSED, qos)
        self._poses = self.create_publisher(posed, topics.POSE, qos)
        self._selections = self.create_publisher(
            DiagnosticArray, topics.SELECTION, topics.latched(8)
        )
        self._candidates = self.create_publisher(
            DiagnosticArray, topics.CANDIDATES, topics.latched(8)
        )
        self._plans = self.create_publisher(DiagnosticArray, topics.PLAN, topics.latched(8))
        self._plans.publish(encode_plan(self._estimator.plan))  # Any earlier selector's is void.
        self._plan = self._estimator.plan
        self._display = Display(self, place_map)
        self._feed = HypothesisFeed(
            self, techniques, self._on_hypothesis, place_map, lossless=graph.lossless
        )
        self.create_subscription(DiagnosticArray, topics.ALL_REQUESTS, self._on_request, qos)
        self.create_subscription(DiagnosticArray, topics.OUTCOME, self._on_outcome, qos)
        self._odometer = AdaptiveSubscription(
            self, topics.ODOMETRY, [Odometry], self._on_odometry, 50
        )
        self._verification_topic = self.resolve_topic_name(topics.VERIFICATION)
        self.listen(topics.VERIFICATION, self._on_verification)
        self.listen(topics.NAVIGATION, self._on_navigation, topics.latched())
        self.add_on_set_parameters_callback(self._on_parameters)
        self._look()
        every(self, TICK, self._look)
        every(self, 30.0, self._save)
        stack.callback(self._save)
        report_health(self, self._health)

    def _health(self) -> Health:
        problems = [*self._feed.problems(), self._estimator.localizer.fault]
        if self._proposed.has_verifier and self._proposed.is_silent:
            problems.append('no answer in time from the verifier')
        if self._map.manifest.features and time.monotonic() - self._verifier_seen_at > _ABSENCE:
            problems.append('the map has local features, but no verifier is running')
        return Health(list(filter(None, problems)), dict(self._counts))

    def _selection_file(
        self, graph: GraphParameters, selection: str, techniques: Sequence[str]
    ) -> SelectionFile | None:
        """Go on from what was learnt before a restart, unless the selection file is newer."""
        file = Path(selection).expanduser()
        given = graph.read_selection(file, self._map) if selection else None
        if self._learnt is None or not self._learnt.exists():
            return given
        learnt = graph.read_selection(self._learnt, self._map)
        outdated = given and file.stat().st_mtime > self._learnt.stat().st_mtime
        return given if outdated or set(learnt.techniques) - set(techniques) else learnt

    def _save(self) -> None:
        settled = self._counts['frames'] >= _WORTH_KEEPING and self._subset
        if settled and self._learnt and self._learnt.with_name(LOG).exists():
            weights = self._selector.fuser.weights_of(self._subset)
            saved = SelectionFile(self._map.map_id, self._subset, weights)
            try:
                with atomically(self._learnt) as scratch:
                    scratch.write_text(saved.to_yaml(), encoding='utf-8')
            except (OSError, VprError) as error:  # A full disk must not stop the poses.
                self.get_logger().warning(str(error))

    def _on_request(self, message: DiagnosticArray) -> None:
        # A robot's odometry comes while the techniques work, if any do. A replay must be sure.
        request = decode_request(message)
        awaited = self._odometer.publishers and (
            self._lossless or (request.needs_no_technique and self._plan.carry)
        )
        self._synchronizer.open(request, time.monotonic(), [_ODOMETRY] if awaited else [])
        self._advance()

    def _on_hypothesis(self, stamp: Stamp, name: str, hypothesis: Hypothesis | None) -> None:
        self._synchronizer.add(stamp, name, hypothesis, time.monotonic())
        self._advance()

    def _on_outcome(self, message: DiagnosticArray) -> None:
        self._estimator.learn(stamp_of(message), decode_outcome(message))
        if stamp_of(message) == self._unlearnt:
            self._unlearnt = None
        self._advance()

    def _on_odometry(self, message: Odometry) -> None:
        self._odometry.add(stamp_of(message), _pose(message))
        self._advance()

    def _on_parameters(self, parameters: list[Any]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            values = dataclasses.asdict(self._selector.settings) | changes
            settings = make_settings(SelectorSettings, values)
            settings.check(self._selector.fuser.techniques)
        except VprError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._selector.settings = settings
        return SetParametersResult(successful=True)

    def _on_navigation(self, message: DiagnosticArray) -> None:
        self._counts['initial_poses'] = values_of(message.status[0])['initial_poses']

    def _on_verification(self, message: DiagnosticArray) -> None:
        found = decode_verification(message, self._map.map_id)
        self._proposed.answered(stamp_of(message), found, time.monotonic())
        self._advance()

    def _look(self) -> None:
        """Look whether there is a verifier to wait for, and at the deadlines."""
        self._proposed.has_verifier = bool(self._map.manifest.features) and (
            self._lossless or bool(self.count_publishers(self._verification_topic))
        )
        if self._proposed.has_verifier:
            self._verifier_seen_at = time.monotonic()
        self._advance()

    def _advance(self) -> None:
        for stamp in filter(self._odometry.reaches, self._synchronizer.awaiting(_ODOMETRY)):
            self._synchronizer.add(stamp, _ODOMETRY, None, time.monotonic())
        # A lossless replay learns from each frame before the next, whichever message comes first.
        while self._unlearnt is None and (joined := self._synchronizer.pop(time.monotonic())):
            self._propose(joined)
        while settled := self._proposed.pop(time.monotonic()):
            self._conclude(*settled)

    def _propose(self, joined: JoinedFrame[Hypothesis | None]) -> None:
        """Fuse a frame, which lets the gate go on, and give the verifier its candidates."""
        stamp = joined.request.stamp
        hypotheses = {name: each for name, each in joined.items.items() if each is not None}
        proposal = self._estimator.propose(joined.request, hypotheses, self._odometry.at(stamp))
        selection, places = proposal.selection, proposal.candidates
        if not joined.request.carried:
            self._candidates.publish(encode_candidates(stamp, selection, places, self._map.map_id))
        matches = {name: hypotheses[name].calibrated_best for name in selection.techniques}
        frame = _Frame(stamp, proposal, matches)
        self._proposed.add(stamp, frame, time.monotonic(), verifiable=bool(places))
        self._unlearnt = stamp if self._lossless else None

    def _conclude(self, frame: _Frame, found: Verification | None) -> None:
        """Locate a frame, with what the verifier found in it if that came in time."""
        (stamp, proposal, matches), selector, counts = frame, self._selector, self._counts
        answer = self._estimator.conclude(proposal, found)
        plan = dataclasses.replace(self._estimator.plan, stamp=stamp)
        if self._lossless or plan != dataclasses.replace(self._plan, stamp=stamp):
            self._plans.publish(encode_plan(plan))
        self._plan = plan
        if answer.fix and answer.fix.accepted and self._map.places.located:
            self._poses.publish(fix_message(stamp, self._map.frame_id, answer.fix))
            counts['poses'] += 1
            counts['verified_poses'] += answer.fix.verified
        awake = frozenset(selector.fuser.techniques) - answer.selection.asleep
        self._selections.publish(
            encode_answer(
                stamp,
                answer,
                awake=awake,
                matches=matches,
                initial_poses=counts['initial_poses'],
                relocalize_when_lost=self._when_lost,
            )
        )
        if not proposal.request.needs_no_technique or proposal.decision:
            self._fused.publish(encode_hypothesis(stamp, self._estimator.fused, self._map))
        self._display.add(stamp, answer.fix)
        counts['frames'] += 1
        if not set(answer.selection.techniques) <= proposal.request.summoned:
            self._subset = answer.selection.techniques


def _pose(message: Any) -> Pose | None:
    position = position_of(message)
    return position if isinstance(position, Pose) else None


def main() -> int:
    """Run the node."""
    return run_node(SelectorNode)


if __name__ == '__main__':
    sys.exit(main())
