"""What the robot does with each frame's hypotheses: select, fuse and localize."""

import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import (
    IDENTITY,
    Answer,
    Fix,
    Hypothesis,
    Pose,
    Selection,
    Truth,
    Verification,
)
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.bridging import Bridge, OwnPose
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.fusion.fuser import MODEL
from vpr_complement.fusion.selector import Decision, Selector
from vpr_complement.fusion.set_scorer import consensus
from vpr_complement.geometry.places import Places
from vpr_complement.localization.localizer import Localizer, LocalizerSettings, Observation
from vpr_complement.maps.match_statistics import MatchStatistics

_TRUTH_LAG = 64
"""Frames. Truth that comes later than this, or that has stopped for as long, is done without."""


Verify = Callable[[Sequence[int]], Verification]
"""Checks a frame against these places."""


class Proposal(NamedTuple):
    """A frame that has been fused, and not yet located. One that no technique answered has only
    its odometry."""

    odometry: Pose | None
    decision: Decision | None = None
    observation: Observation | None = None

    @property
    def selection(self) -> Selection:
        """The techniques that were fused, and those that sleep through the next frame."""
        return self.decision.selection if self.decision else Selection((), 'no technique answered')

    @property
    def fused(self) -> Hypothesis:
        """Their shortlist."""
        return self.decision.fused if self.decision else Hypothesis()

    @property
    def candidates(self) -> tuple[int, ...]:
        """The places to verify the frame against. With none, it is not to be verified."""
        return self.observation.candidates if self.observation else ()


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
    ) -> None:
        self.selector = selector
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
        self._awaiting_truth: OrderedDict[Stamp, tuple[Decision, Answer]] = OrderedDict()
        self._bridge: Bridge[tuple[Decision, Fix | None]] = Bridge(radius)
        self._ground_truth = GroundTruthMatcher(places, ScoringSettings(radius, heading), mounting)
        self._frames_since_truth = math.inf

    def answer(
        self,
        stamp: Stamp,
        hypotheses: Mapping[str, Hypothesis],
        odometry: Pose | None = None,
        verify: Verify | None = None,
    ) -> Answer:
        """Answer from what earlier frames taught. `odometry` is the base's pose in its frame."""
        proposal = self.propose(stamp, hypotheses, odometry)
        return self.conclude(
            proposal, verify(proposal.candidates) if verify and proposal.candidates else None
        )

    def propose(
        self, stamp: Stamp, hypotheses: Mapping[str, Hypothesis], odometry: Pose | None = None
    ) -> Proposal:
        """Do the first half of `answer`: select, fuse, and list the places to verify against.

        Several frames may be proposed before the first is concluded. All are concluded, in order.
        """
        self._frames_since_truth += 1
        patience = _TRUTH_LAG if self._frames_since_truth < _TRUTH_LAG else 0
        while len(self._awaiting_truth) > patience:
            self._pass_on(next(iter(self._awaiting_truth)), None)
        # A message's quaternion changes a yaw's last bits, and a replay must not differ.
        if odometry:
            odometry = Pose(*(round(part, 6) + 0.0 for part in odometry))
        if not hypotheses:
            return Proposal(odometry)
        decision = self.selector.select(hypotheses)
        selected, fused = decision.selection.techniques, self._tempered(decision)
        return Proposal(
            odometry, decision, self.localizer.observe(stamp, fused, hypotheses, selected, odometry)
        )

    def conclude(self, proposal: Proposal, found: Verification | None = None) -> Answer:
        """Do the second half, given what geometry found in the frame, if it looked."""
        odometry, decision, observation = proposal
        self.fused = proposal.fused
        if not (decision and observation):
            return Answer(proposal.selection, None, None, odometry)
        fix = self.localizer.locate(observation, found)
        passed_over = found is None and bool(observation.candidates)
        answer = Answer(decision.selection, decision.fused.best, fix, odometry, passed_over)
        self._awaiting_truth[observation.stamp] = decision, answer
        return answer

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
        if truth:
            self.selector.learn(decision, truth.places)

    def _learn_from_own_pose(
        self, decision: Decision, fix: Fix | None, own: OwnPose | None
    ) -> None:
        if truth := self._ground_truth.truth(own.pose if own else None):
            self.selector.learn(decision, truth.places)
        else:
            self._learn_without_truth(decision, fix)

    def _tempered(self, decision: Decision) -> Hypothesis:
        """Give the fused shortlist, no sharper than it is before truth has taught any weight.

        Weights are learnt one frame at a time. The tracker adds up frames that err alike.
        """
        weights = self.selector.fuser.weights_of(decision.selection.techniques)
        scale = min(1.0, MODEL.weight / math.hypot(*weights.values()))
        return replace(decision.fused, evidence=decision.fused.evidence * np.float32(scale))

    def _learn_without_truth(self, decision: Decision, fix: Fix | None) -> None:
        """Let a trusted, tracked fix stand in for truth, or else the techniques' consensus."""
        tracked = fix if self._route else None
        place = tracked.place if tracked and tracked.accepted else consensus(decision.fusion)
        if place is not None:
            has_neighbours = tracked or self._places.located
            near = self._places.around(place, self._radius) if has_neighbours else np.array([place])
            self.selector.learn_without_truth(decision, near)
