"""What to run, how good it will be, and whether recording more could change that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TechniqueSet
from vpr_complement.study.choice import MODEL, Candidates, stretch_of
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.statistics import (
    Estimate,
    difference_interval,
    recall_interval,
    usual_burst,
)

TOLERANCE = 0.02
"""A choice is settled once nothing could be better by more recall than this, after its cost."""
_FEW_FRAMES = 30


class Option(NamedTuple):
    """A technique or a pair, measured on all frames. Recalls are calibrated."""

    subset: TechniqueSet
    frames: int
    recall: float
    lead: Estimate | None
    """Over the choice, on the frames that both answered."""
    cost: float | None
    """Milliseconds of one core a frame."""
    more_frames: int
    """How many more would settle that it is no better than the choice; 0 if that is settled."""


@dataclass(frozen=True)
class Recommendation:
    """The choice. Recalls are means over the data sets."""

    subset: TechniqueSet
    """What to run."""
    recall: Estimate | None
    """Cross-validated: each stretch is answered by what the other stretches would choose."""
    cost: float | None
    frames: int
    options: list[Option]
    """The choice, and then the other candidates, best first."""
    frame_period: float | None = None
    """Seconds of recording for each scored frame, if the runs are of recordings."""
    coverage: float | None = None
    """If any run is scored by the robot's own poses: the least share of frames that they cover."""

    @property
    def pair(self) -> TechniqueSet | None:
        """The best pair, whether or not it is worth running."""
        return next((each.subset for each in self.options if len(each.subset) == 2), None)

    @property
    def is_provisional(self) -> bool:
        """Whether it rests on so few frames that it is little more than a guess."""
        return self.frames < _FEW_FRAMES

    @property
    def rivals(self) -> list[Option]:
        """The candidates that could still turn out to be better, the likeliest first."""
        return [each for each in self.options if each.more_frames]

    def sentence(self) -> str:
        """Say what to run, and what to expect of it."""
        return ' '.join(filter(None, [self.label(), f'{self.advice()}.', self.expectation()]))

    def label(self) -> str:
        """Say that the figures are estimates, if they are."""
        if self.coverage is None:
            return ''
        return f'Estimated without truth, from poses for {self.coverage:.1%} of the frames.'

    def advice(self) -> str:
        """Name what to run."""
        return f'Use {in_words(self.subset)}' + ', for now' * self.is_provisional

    def expectation(self) -> str:
        """Say how good it will be, and what it costs."""
        if self.recall is None or self.is_provisional:
            return (
                f'The frames that could be scored, {self.frames}, are too few to say how good it '
                'will be. vpr evaluate scores every frame, and so does vpr localize --no-cascade.'
            )
        value, low, high = self.recall
        cost = '' if self.cost is None else f', for {milliseconds(self.cost)} of one core a frame'
        words = (
            f'Expect its first match to be the right place on {value:.1%} of frames '
            f'(95% interval {low:.0%} to {high:.0%}){cost}.'
        )
        if self.coverage is not None and self.coverage < 0.995:
            words += (
                ' Frames without a pose count as misses, so that may be up to '
                f'{100 * (1 - self.coverage):.0f} points higher.'
            )
        return words

    def certainty(self) -> str:
        """Say whether recording more could change the choice, and how much that takes."""
        points = f'{100 * TOLERANCE:.0f} points'
        if len(self.options) == 1:
            return 'There is nothing to compare it with.'
        if self.is_provisional:
            return (
                'Any of the candidates could be the better choice; score some hundreds of frames.'
            )
        if not self.rivals:
            return (
                f'The {self.frames:,} frames settle it: for its cost, nothing else is better by '
                f'more than {points}, so there is no need to record more.'
            )
        rival, more = self.rivals[0], max(each.more_frames for each in self.rivals)
        assert rival.lead
        cost = '' if rival.cost is None else f', for {milliseconds(rival.cost)}'
        seconds = more * (self.frame_period or 0)
        return (
            f'On {self.frames:,} frames, {in_words(rival.subset)} could still be the better '
            f'choice: its recall differs by {100 * rival.lead.low:+.1f} to '
            f'{100 * rival.lead.high:+.1f} points{cost}. About {more:,} more frames'
            f'{f" ({_duration(seconds)})" if seconds else ""}, from other drives, should settle '
            f'the choice to within {points}.'
        )

    def subset_for(self, runs: Sequence[Dataset]) -> TechniqueSet:
        """Give the choice for some of the runs, or a member of it that measured better on them."""
        masks = [(data, mask) for data in runs if (mask := data.shared(self.subset)).any()]
        return max(
            [self.subset, *((name,) for name in self.subset)],
            key=lambda subset: sum(data.fused_hits(subset)[mask].mean() for data, mask in masks),
        )


def in_words(subset: TechniqueSet) -> str:
    """Name a set of techniques in a sentence."""
    return ' + '.join(subset) + ' alone' * (len(subset) == 1)


def milliseconds(cost: float) -> str:
    """Write a time with no more digits than it deserves."""
    return f'{cost:.1f} ms' if cost < 10 else f'{cost:,.0f} ms'


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f'{math.ceil(seconds)} s'
    return f'{seconds / 60:.0f} minutes' if seconds < 5400 else f'{seconds / 3600:.1f} hours'


def recommend(runs: Sequence[Dataset], latency_budget: float = 0.0) -> Recommendation:
    """Choose on all frames, and measure that way of choosing by cross-validation."""
    if not 0 <= latency_budget < math.inf:
        raise VprError(f'the latency budget must be 0 or more seconds, not {latency_budget}')
    candidates = Candidates(runs, latency_budget)
    chosen, (worths, _) = candidates.choose(), candidates.worths()
    without = np.array([candidates.choose(stretch) for stretch in range(MODEL.stretches)])
    held_out = []
    for data, hits, answered in zip(runs, candidates.hits, candidates.answered, strict=True):
        cells = np.arange(len(data)), without[stretch_of(data)]
        held_out += [hits[cells][answered[cells]]] * bool(answered[cells].any())
    order = sorted(range(len(worths)), key=lambda index: (index != chosen, -worths[index]))
    burst = usual_burst(map(candidates.own_hits, order))
    periods = [data.frame_period for data in runs if data.frame_period]
    cost = float(candidates.costs[chosen])
    return Recommendation(
        candidates.subsets[chosen],
        recall_interval(*held_out, least_burst=burst) if held_out else None,
        cost if math.isfinite(cost) else None,
        sum(map(len, runs)),
        [option for index in order if (option := _option(candidates, index, chosen))],
        float(np.mean(periods)) if len(periods) == len(runs) else None,
        min((data.coverage for data in runs if data.estimated), default=None),
    )


def _option(candidates: Candidates, index: int, chosen: int) -> Option | None:
    """Measure a candidate against the choice; None if it answered no frame."""
    own, differences = candidates.own_hits(index), []
    for hits, answered in zip(candidates.hits, candidates.answered, strict=True):
        if (both := answered[:, index] & answered[:, chosen]).any():
            differences.append(hits[both, index].astype(int) - hits[both, chosen])
    if not own:
        return None
    lead, more = None, 0
    if differences and index != chosen:
        lead = difference_interval(*differences)
        price = candidates.prices[index] - candidates.prices[chosen]
        more = _more_frames(lead, price, sum(map(len, differences)))
    recall, cost = float(np.mean([each.mean() for each in own])), float(candidates.costs[index])
    return Option(
        candidates.subsets[index],
        sum(map(len, own)),
        recall,
        lead,
        cost if math.isfinite(cost) else None,
        more,
    )


def _more_frames(lead: Estimate, price: float, frames: int) -> int:
    """Give the frames that would show that whichever of two is behind now is not better.

    The interval is taken to narrow with the root of the frames, and its middle to stay.
    """
    if lead.high <= price + TOLERANCE:
        return 0
    room = TOLERANCE + abs(lead.value - price)
    more = frames * max(((lead.high - lead.value) / room) ** 2 - 1, 0.25)
    step = 10 ** max(1, math.floor(math.log10(more)) - 1)
    return step * math.ceil(more / step)
