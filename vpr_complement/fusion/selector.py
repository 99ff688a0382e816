"""Choosing the techniques to fuse, frame by frame, and answering with them."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import Answer, Hypothesis, Selection, TechniqueSet, Truth
from vpr_complement.core.settings import setting
from vpr_complement.core.stamps import Stamp
from vpr_complement.fusion.duty_cycle import FIRST_TRIAL, DutyCycle
from vpr_complement.fusion.fuser import Fuser, Fusion
from vpr_complement.fusion.ranking import Ranking
from vpr_complement.fusion.repeats import RepeatFilter
from vpr_complement.fusion.selection_file import SelectionFile
from vpr_complement.fusion.set_scorer import CRITERIA, SetScorer, consensus, hedge
from vpr_complement.geometry.places import Places
from vpr_complement.localization.confidence import CUES
from vpr_complement.localization.localizer import Localizer, Located

_TRUTH_LAG = 64
"""Frames. Truth that is later than this, or that has stopped for as long, is done without."""


@dataclass(frozen=True)
class SelectorSettings:
    """How techniques are selected, and when a fix is trusted."""

    criterion: str = setting(CRITERIA[0], f'what to select by: {", ".join(CRITERIA)}')
    primary: str = setting('', 'a technique that is always selected; complementarity is to it')
    max_techniques: int = setting(2, 'the most techniques to fuse', 1, 8)
    latency_budget: float = setting(0.0, 'seconds of one core a frame for the selection; 0 for any')
    pinned: tuple[str, ...] = setting((), 'fuse these techniques, whatever they score')
    min_confidence: float = setting(0.96, 'the least probability of a fix that gives a pose', 0, 1)
    sleep: bool = setting(False, 'let unselected techniques sleep between trials')
    trial_period: int = setting(100, 'frames of sleep between trials', 1)

    def check(self, techniques: Iterable[str]) -> None:
        """Refuse settings that these techniques cannot meet."""
        if self.criterion not in CRITERIA:
            raise VprError(f'unknown criterion {self.criterion!r}; choices: {choices(CRITERIA)}')
        if self.criterion == 'complementarity' and not self.primary:
            raise VprError('the criterion complementarity needs a primary technique')
        known = set(techniques)
        if unknown := {*self.pinned, self.primary} - known - {''}:
            raise VprError(f'cannot select {choices(unknown)}; choices: {choices(known)}')
        if len(set(self.pinned)) > self.max_techniques:
            raise VprError(f'pinning {choices(self.pinned)} needs a higher max_techniques')


class _Answered(NamedTuple):
    fusion: Fusion
    leader: int
    raw_best: dict[str, int | None]
    located: Located | None


class Selector:
    """Answers each frame from what earlier frames have taught, and then learns from it.

    Teams are ranked by their fused recall. Without truth, the right places are those of a trusted
    fix or, failing that, those that the techniques agree on.
    """

    def __init__(
        self,
        places: Places,
        techniques: Iterable[str],
        radius: float,
        settings: SelectorSettings | None = None,
        *,
        route: bool = True,
        choice: SelectionFile | None = None,
        frozen: bool = False,
    ) -> None:
        self.settings = settings or SelectorSettings()
        """May be replaced between frames, but for `max_techniques` and `min_confidence`."""
        size = max(self.settings.max_techniques, len(choice.techniques) if choice else 0)
        self.fuser = Fuser(len(places), size, techniques)
        self.settings.check(self.fuser.techniques)
        self.localizer = Localizer(places, radius, self.settings.min_confidence, route=route)
        self.fused = Hypothesis()
        """The latest frame's fused shortlist."""
        self._places, self._radius = places, radius
        self._frozen = choice.techniques if choice and frozen else ()
        self._ranking = Ranking()
        self._duty_cycle = DutyCycle(self.settings.trial_period, warm=choice is not None)
        # A standstill would count one frame's luck hundreds of times. Without truth it looks like
        # techniques that are stuck on the same places, so a few of its frames must still count.
        self._same_truth, self._same_view = RepeatFilter(alike=0.999), RepeatFilter(leak=8)
        self._scorer = SetScorer(self.fuser)
        self._missing: set[str] = set()
        self._latencies: dict[str, float] = {}
        self._pending: OrderedDict[Stamp, _Answered] = OrderedDict()
        self._since_outcome = math.inf
        self._undecided_for = 0 if choice else FIRST_TRIAL
        if choice:
            self._start_from(choice)

    def answer(
        self, stamp: Stamp, hypotheses: Mapping[str, Hypothesis], travel: float | None = None
    ) -> Answer:
        """Select, fuse and locate. `travel` is metres forward since the frame before."""
        self._since_outcome += 1
        while len(self._pending) > (_TRUTH_LAG if self._since_outcome < _TRUTH_LAG else 0):
            self._learn_alone(self._pending.popitem(last=False)[1])
        if not hypotheses:
            self.fused = Hypothesis()
            return Answer(Selection((), 'no technique answered'), None, None)

        fusion = self.fuser.fuse(hypotheses)
        self._note_latencies(hypotheses)
        subset, leader, reason = self._select(fusion)
        techniques = self.fuser.subsets[subset]
        self.fused = fusion.hypothesis(subset)
        members = {name: hypotheses[name] for name in techniques}
        located = self.localizer.locate(stamp, fusion, subset, members, travel)
        raw_best = {name: hypothesis.best for name, hypothesis in hypotheses.items()}
        self._pending[stamp] = _Answered(fusion, leader, raw_best, located)

        selection = Selection(techniques, reason)
        if self.settings.sleep:
            wanted = self._wanted()
            if (missing := set(wanted) - set(hypotheses)) - self._missing:
                self._duty_cycle.wake()  # To find who can stand in.
            self._missing = missing
            others = set(self.fuser.techniques) - set(wanted)
            selection = self._duty_cycle.next(selection, others, float(self.fused.scores[:3].sum()))
        return Answer(selection, self.fused.best, located.fix if located else None)

    def learn(self, stamp: Stamp, truth: Truth | None) -> None:
        """Take the truth of a frame that has been answered; None if it has none."""
        self._since_outcome = 0
        frame = self._pending.pop(stamp, None)
        if frame is None or self._frozen:
            return
        if truth is None:
            self._learn_alone(frame)
            return
        if not self._same_truth.admits((truth.places, np.ones(len(truth.places)))):
            return
        self._score(frame, truth.places)
        self.fuser.learn(frame.fusion, truth.places)
        if frame.located:
            self.localizer.learn(frame.located, truth)

    def choice(self, subset: TechniqueSet, map_id: int) -> SelectionFile:
        """Give what has been learnt for a team, to start another selector from."""
        integrity = self.localizer.integrity
        confidence = dict(zip(CUES, integrity.weights.tolist(), strict=True))
        variances = integrity.position_variance, integrity.yaw_variance
        return SelectionFile(map_id, subset, self.fuser.weights_of(subset), confidence, *variances)

    def _start_from(self, choice: SelectionFile) -> None:
        if absent := set(choice.techniques) - set(self.fuser.techniques):
            raise VprError(f'the selection file needs {choices(absent)}, which is not being run')
        self.fuser.adopt(choice.weights)
        self._ranking.extend(self.fuser.members.sum(axis=1))
        self._ranking.seat(self.fuser.subsets.index(choice.techniques), 'from the selection file')
        integrity = self.localizer.integrity
        integrity.weights[:] = [choice.confidence[cue] for cue in CUES]
        integrity.position_variance = choice.position_variance
        integrity.yaw_variance = choice.yaw_variance

    def _note_latencies(self, hypotheses: Mapping[str, Hypothesis]) -> None:
        for name, hypothesis in hypotheses.items():
            if math.isfinite(hypothesis.latency):
                usual = self._latencies.get(name, hypothesis.latency)
                self._latencies[name] = usual + 0.1 * (hypothesis.latency - usual)

    def _wanted(self) -> TechniqueSet:
        """Name the techniques that must not sleep, selected or not."""
        leader = () if self._ranking.leader is None else self.fuser.subsets[self._ranking.leader]
        return self._pinned() or tuple(filter(None, [self.settings.primary, *leader]))

    def _pinned(self) -> TechniqueSet:
        return self._frozen or tuple(sorted(set(self.settings.pinned)))

    def _select(self, fusion: Fusion) -> tuple[int, int, str]:
        """Give the team that answers, the one that the others are measured against, and why."""
        fuser, settings = self.fuser, self.settings
        self._ranking.extend(fuser.members.sum(axis=1))
        self._undecided_for -= 1
        if pinned := self._pinned():
            subset = fuser.subsets.index(pinned)
            if fusion.answered[subset]:
                return subset, subset, 'frozen by the selection file' if self._frozen else 'pinned'
        eligible = fusion.answered
        if settings.primary:
            with_primary = eligible & (
                fuser.members[:, fuser.techniques.index(settings.primary)] > 0
            )
            eligible = with_primary if with_primary.any() else eligible
        if settings.latency_budget:
            costs = fuser.members @ [self._latencies.get(name, 0.0) for name in fuser.techniques]
            eligible = eligible & (costs <= max(settings.latency_budget, costs[eligible].min()))
        leader, reason = self._ranking.choose(eligible)
        subset = leader
        if self._undecided_for >= 0 and settings.criterion == 'fused_recall':
            # A few frames cannot show the best team, and everyone is awake anyway.
            subset = hedge(fusion, self._ranking.credence(eligible), leader)
        return subset, leader, reason if subset == leader else 'best backed on this frame'

    def _learn_alone(self, frame: _Answered) -> None:
        """Rank the teams without truth. Weights stay, since they would only confirm themselves."""
        tracked = frame.located.fix if frame.located and frame.located.cues is not None else None
        place = tracked.place if tracked and tracked.accepted else consensus(frame.fusion)
        if place is not None and self._same_view.admits(
            (frame.fusion.places, frame.fusion.features.sum(axis=0))
        ):
            spread = tracked or self._places.located
            right = self._places.around(place, self._radius) if spread else np.array([place])
            self._score(frame, right)

    def _score(self, frame: _Answered, right_places: np.ndarray) -> None:
        set_scores = self._scorer.set_scores(
            self.settings.criterion, frame.fusion, frame.raw_best, right_places
        )
        self._ranking.record(set_scores, frame.fusion.answered, frame.leader)
