"""What the robot does with each frame's hypotheses: select, fuse and localize."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import (
    IDENTITY,
    Answer,
    Fix,
    FrameRequest,
    Hypothesis,
    Plan,
    Pose,
    Selection,
    Truth,
    Verification,
    ViewChange,
)
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.bridging import Bridge, OwnPose
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.fusion.fuser import MODEL
from vpr_complement.fusion.selector import Decision, Selector
from vpr_complement.fusion.set_scorer import consensus
from vpr_complement.geometry.places import Places
from vpr_complement.localization.localizer import Localizer, LocalizerSettings, Observation
from vpr_complement.maps.match_statistics import MatchStatistics, independent_groups
from vpr_complement.pipeline.cascade import Cascade

_TRUTH_LAG = 64
"""Frames. Truth that comes later than this, or that has stopped for as long, is done without."""


Verify = Callable[[Sequence[int]], Verification]
"""Checks a frame against these places."""


class Proposal(NamedTuple):
    """A frame that has been fused, and not yet located."""

    request: FrameRequest
    odometry: Pose | None
    selection: Selection
    """The techniques that were fused, and those that sleep through the next frame."""
    candidates: tuple[int, ...] = ()
    """The places to verify the frame against. With none, it is not to be verified."""
    frozen: bool = False
    """Whether its image repeats an earlier one, although the wheels have moved."""
    decision: Decision | None = None
    """This and the observation are None if no technique answered."""
    observation: Observation | None = None


class Estimator:
    """Answers a frame at once, and passes its truth to the selector whenever that comes.

    A frame that gets none has the robot's own pose for truth, once that is verified or bridged.
    The localizer gets only hypotheses, odometry and geometry, so truth cannot reach it.
    """

    def __init__(
        self,
        selector: Selector,
        places: Places,
        radius: float,
        settings: LocalizerSettings | None = None,
        *,
        route: bool = True,
        mounting: Pose = IDENTITY,
        statistics: Mapping[str, MatchStatistics] | None = None,
        heading: float = ScoringSettings.heading,
        cascade: bool = False,
    ) -> None:
        """With `cascade`, it plans to save work."""
        self.selector = selector
        self._cascade = Cascade() if cascade and route and places.located else None
        self._selection = Selection((), '')
        self.localizer = Localizer(
            places,
            radius,
            settings or LocalizerSettings(),
            route=route,
            mounting=mounting,
            statistics=statistics,
        )
        self.fused = Hypothesis()
        """The latest frame's fused shortlist."""
        self._places, self._radius, self._route = places, radius, route
        selector.grouped = partial(independent_groups, statistics=statistics or {})
        self._awaiting_truth: OrderedDict[Stamp, tuple[Decision | None, Answer]] = OrderedDict()
        self._bridge: Bridge[tuple[Decision | None, Fix | None]] = Bridge(radius)
        self._ground_truth = GroundTruthMatcher(places, ScoringSettings(radius, heading), mounting)
        self._frames_since_truth = math.inf

    @property
    def plan(self) -> Plan:
        """What the frames after the latest concluded one need."""
        return self._cascade.plan if self._cascade else Plan()

    def answer(
        self,
        frame: FrameRequest | Stamp,
        hypotheses: Mapping[str, Hypothesis],
        odometry: Pose | None = None,
        verify: Verify | None = None,
    ) -> Answer:
        """Answer from what earlier frames taught. `odometry` is the base's pose in its frame."""
        request = frame if isinstance(frame, FrameRequest) else FrameRequest(frame)
        proposal = self.propose(request, hypotheses, odometry)
        found = verify(proposal.candidates) if verify and proposal.candidates else None
        return self.conclude(proposal, found)

    def propose(
        self, request: FrameRequest, hypotheses: Mapping[str, Hypothesis], odometry: Pose | None
    ) -> Proposal:
        """Do the first half of `answer`: select, fuse, and list the places to verify against.

        Several frames may be proposed before the first is concluded. All are concluded, in order.
        """
        self._frames_since_truth += not request.carried
        patience = _TRUTH_LAG if self._frames_since_truth < _TRUTH_LAG else 0
        while len(self._awaiting_truth) > patience:
            self._pass_on(next(iter(self._awaiting_truth)), None)
        # A message's quaternion changes a yaw's last bits, and a replay must not differ.
        if odometry:
            odometry = Pose(*(round(part, 6) + 0.0 for part in odometry))
        stamp, cascade, selector = request.stamp, self._cascade, self.selector
        frozen = bool(cascade and cascade.is_frozen(request.view, odometry))
        if not hypotheses:
            if not (cascade and request.needs_no_technique):
                return Proposal(request, odometry, Selection((), 'no technique answered'))
            places = (
                () if request.carried or frozen else self.localizer.expected_places(stamp, odometry)
            )
            reason = 'carried by odometry' if request.carried else 'checked by landmarks'
            return Proposal(
                request,
                odometry,
                replace(self._selection, techniques=(), reason=reason),
                places,
                frozen,
            )
        decision = selector.select(hypotheses)
        self._selection, fused = decision.selection, self._tempered(decision)
        seen = self.localizer.observe(
            stamp, fused, hypotheses, self._selection.techniques, odometry, frozen=frozen
        )
        return Proposal(request, odometry, self._selection, seen.candidates, frozen, decision, seen)

    def conclude(self, proposal: Proposal, found: Verification | None = None) -> Answer:
        """Do the second half, given what geometry found in the frame, if it looked."""
        request, odometry, decision = proposal.request, proposal.odometry, proposal.decision
        stamp, cascade, localizer = request.stamp, self._cascade, self.localizer
        self.fused = decision.fused if decision else Hypothesis()
        passed_over = found is None and (bool(proposal.candidates) or request.carried)
        localizer.follow_view(stamp, odometry, jumped=request.view is ViewChange.JUMP)
        if cascade and request.view is ViewChange.JUMP:
            cascade.unsettle()
        if proposal.observation:
            fix = localizer.locate(proposal.observation, found)
        else:
            fix = localizer.confirm(stamp, odometry, found) if found else None
        if cascade and (fix or decision):
            cascade.examined(stamp, odometry, fix, proposal.selection.techniques)
        elif cascade:
            fix = self._carry(cascade, proposal, passed_over)
        answer = Answer(proposal.selection, self.fused.best, fix, odometry, passed_over)
        if decision or (fix and fix.verified):
            self._awaiting_truth[stamp] = decision, answer
        return answer

    def _carry(self, cascade: Cascade, proposal: Proposal, passed_over: bool) -> Fix | None:
        """Give a frame that nothing confirmed the last pose, if nothing speaks against that."""
        request = proposal.request
        doubt = proposal.frozen or request.view is ViewChange.JUMP or self.localizer.disputed
        doubt = doubt or not request.needs_no_technique  # As when the image was unreadable.
        stamp, odometry, was_asked = request.stamp, proposal.odometry, not request.carried
        if was_asked and passed_over and not doubt:
            fix = cascade.passed_over(stamp, odometry, request.view)
        else:
            fix = cascade.carry(stamp, odometry, request.view, doubt=doubt, checked=was_asked)
        return fix and replace(fix, place=self.localizer.nearest(fix)[0])

    def learn(self, stamp: Stamp, truth: Truth | None) -> None:
        """Take the truth of a frame that has been answered; None if it has none."""
        self._frames_since_truth = 0
        if stamp in self._awaiting_truth:
            self._pass_on(stamp, truth)

    def _pass_on(self, stamp: Stamp, truth: Truth | None) -> None:
        """Teach the selector a frame. Without truth, it may first wait to be bridged."""
        decision, answer = self._awaiting_truth.pop(stamp)
        bridge = self._bridge
        for each, own in (
            bridge.flush() if truth else bridge.add((decision, answer.fix), stamp, answer)
        ):
            self._learn_from_own_pose(*each, own)
        if truth and decision:
            self.selector.learn(decision, truth.places)

    def _learn_from_own_pose(
        self, decision: Decision | None, fix: Fix | None, own: OwnPose | None
    ) -> None:
        if decision is None:  # The frame served only as the end of a bridge.
            return
        if truth := self._ground_truth.truth(own.pose if own else None):
            self.selector.learn(decision, truth.places)
        else:
            self._learn_without_truth(decision, fix)

    def _tempered(self, decision: Decision) -> Hypothesis:
        """Give the fused shortlist, no sharper than it is before truth has taught any weight.

        Weights are learnt one frame at a time. The tracker adds up frames that err alike.
        Heads on one network err alike too, so together they are no sharper than one technique.
        """
        weights = self.selector.fuser.weights_of(decision.selection.techniques)
        groups = self.selector.grouped(list(weights))
        sums = (sum(weights[name] for name in group) for group in groups)
        scale = min(1.0, MODEL.weight / math.hypot(*sums))
        return replace(decision.fused, evidence=decision.fused.evidence * np.float32(scale))

    def _learn_without_truth(self, decision: Decision, fix: Fix | None) -> None:
        """Let a trusted, tracked fix stand in for truth, or else the techniques' consensus."""
        tracked = fix if self._route else None
        place = tracked.place if tracked and tracked.accepted else consensus(decision.fusion)
        if place is not None:
            has_neighbours = tracked or self._places.located
            near = self._places.around(place, self._radius) if has_neighbours else np.array([place])
            self.selector.learn_without_truth(decision, near)
