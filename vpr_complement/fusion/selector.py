"""Choosing the techniques to fuse, frame by frame."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import Hypothesis, Selection, TechniqueSet
from vpr_complement.core.settings import setting
from vpr_complement.fusion import duty_cycle
from vpr_complement.fusion.fuser import Fuser, Fusion
from vpr_complement.fusion.ranking import Ranking
from vpr_complement.fusion.repeats import RepeatFilter
from vpr_complement.fusion.selection_file import SelectionFile
from vpr_complement.fusion.set_scorer import CRITERIA, SetScorer


@dataclass(frozen=True)
class SelectorSettings:
    """How techniques are selected."""

    criterion: str = setting(CRITERIA[0], f'what to select by: {", ".join(CRITERIA)}')
    primary: str = setting('', 'a technique that is always selected; complementarity is to it')
    max_techniques: int = setting(2, 'the most techniques to fuse', 1, 8)
    latency_budget: float = setting(0.0, 'seconds of one core a frame for the selection; 0 for any')
    pinned: tuple[str, ...] = setting((), 'fuse these techniques, whatever they score')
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


class Decision(NamedTuple):
    """What the selector made of one frame. It is handed back once the frame's truth is known."""

    selection: Selection
    fused: Hypothesis
    """The selected techniques' shortlist, with probabilities for scores and logits for evidence."""
    fusion: Fusion
    leader: int
    """The set that the others are measured against."""
    raw_best: dict[str, int | None]


class Selector:
    """Fuses each frame with the set of techniques that has done best on earlier frames."""

    def __init__(
        self,
        places: int,
        techniques: Iterable[str],
        settings: SelectorSettings | None = None,
        saved: SelectionFile | None = None,
        *,
        frozen: bool = False,
    ) -> None:
        """Start cold, or from a selection file. With `frozen`, keep that file's set and weights."""
        self.settings = settings or SelectorSettings()
        """May be replaced between frames, but for `max_techniques` and `trial_period`."""
        size = max(self.settings.max_techniques, len(saved.techniques) if saved else 0)
        self.fuser = Fuser(places, size, techniques)
        self.settings.check(self.fuser.techniques)
        self._frozen = saved.techniques if saved and frozen else ()
        self._ranking, self._scorer = Ranking(), SetScorer(self.fuser)
        self._duty_cycle = duty_cycle.DutyCycle(self.settings.trial_period, warm=bool(saved))
        # Without truth, a standstill looks like techniques that are stuck on the same places, which
        # must lose their lead. So some of its frames still count.
        self._repeats = RepeatFilter(leak=8)
        self._missing: set[str] = set()
        self._latencies: dict[str, float] = {}
        self.grouped: Callable[[list[str]], list[list[str]]] = lambda names: [[n] for n in names]
        """Puts together the techniques that share a network."""
        self._undecided_for = 0 if saved else duty_cycle.MODEL.first_trial
        if saved:
            if absent := set(saved.techniques) - set(self.fuser.techniques):
                raise VprError(
                    f'the selection file needs {choices(absent)}, which is not being run'
                )
            self.fuser.adopt(saved.weights)
            self._ranking.extend(self.fuser.members.sum(axis=1))
            subset = self.fuser.subsets.index(saved.techniques)
            self._ranking.start_from(subset, 'from the selection file')

    def select(self, hypotheses: Mapping[str, Hypothesis]) -> Decision:
        """Fuse a frame, which at least one technique has answered, and say who answers the next."""
        fusion = self.fuser.fuse(hypotheses)
        for name, hypothesis in hypotheses.items():
            if math.isfinite(hypothesis.latency):
                usual = self._latencies.get(name, hypothesis.latency)
                self._latencies[name] = usual + 0.1 * (hypothesis.latency - usual)
        subset, leader, reason = self._choose(fusion)
        selection, fused = Selection(self.fuser.subsets[subset], reason), fusion.hypothesis(subset)
        if self.settings.sleep:
            needed = set(self._needed())
            if (missing := needed - set(hypotheses)) - self._missing:
                self._duty_cycle.wake()  # To find a technique that can stand in.
            self._missing = missing
            others = set(self.fuser.techniques) - needed
            selection = self._duty_cycle.next(selection, others, float(fused.scores[:3].sum()))
        raw_best = {name: hypothesis.best for name, hypothesis in hypotheses.items()}
        return Decision(selection, fused, fusion, leader, raw_best)

    def learn(self, decision: Decision, right_places: np.ndarray) -> None:
        """Update the weights and the ranking from a frame's truth."""
        if not self._frozen and self.fuser.learn(decision.fusion, right_places):
            self._rank(decision, right_places)

    def learn_without_truth(self, decision: Decision, likely_places: np.ndarray) -> None:
        """Update the ranking from our own estimate. Weights would only confirm themselves."""
        shortlist = decision.fusion.places, decision.fusion.features.sum(axis=0)
        if not self._frozen and self._repeats.admits(shortlist):
            self._rank(decision, likely_places)

    def _rank(self, decision: Decision, right_places: np.ndarray) -> None:
        criterion, fusion = self.settings.criterion, decision.fusion
        scores = self._scorer.score(criterion, fusion, decision.raw_best, right_places)
        self._ranking.record(scores, fusion.answered, decision.leader)

    def _needed(self) -> TechniqueSet:
        """Name the techniques that must not sleep, whether or not they answered this frame."""
        leader = () if self._ranking.leader is None else self.fuser.subsets[self._ranking.leader]
        return self._pinned() or tuple(filter(None, [self.settings.primary, *leader]))

    def _costs(self) -> np.ndarray:
        """Give each set's seconds a frame. Of members that share a network, the slowest counts."""
        names = self.fuser.techniques
        each = self.fuser.members * [self._latencies.get(name, 0.0) for name in names]
        groups = ([names.index(name) for name in group] for group in self.grouped(names))
        return np.sum([each[:, columns].max(axis=1) for columns in groups], axis=0)

    def _pinned(self) -> TechniqueSet:
        return self._frozen or tuple(sorted(set(self.settings.pinned)))

    def _choose(self, fusion: Fusion) -> tuple[int, int, str]:
        """Give the set that answers, the one that the others are measured against, and why."""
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
            costs = self._costs()
            eligible = eligible & (costs <= max(settings.latency_budget, costs[eligible].min()))
        leader, reason = self._ranking.choose(eligible)
        subset = leader
        if self._undecided_for >= 0 and settings.criterion == 'fused_recall':
            # A few frames cannot show the best set, and all techniques are awake anyway.
            subset = self._ranking.best_backed(fusion, eligible, leader)
        return subset, leader, reason if subset == leader else 'best backed on this frame'
