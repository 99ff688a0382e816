"""Which pair? Chosen on half of the frames, and measured on the other half."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TechniqueSet
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.statistics import Estimate, difference_interval, recall_interval

_STRETCHES = 12
_ENOUGH_FRAMES = 30
_WORTH_RUNNING = 0.02
"""A second technique that surely adds less recall than this is not worth its cost."""


@dataclass(frozen=True)
class Recommendation:
    """Recalls are means over the data sets, on frames that had no part in the choice."""

    verdict: Literal['pair', 'single', 'thin']
    pair: TechniqueSet | None
    single: TechniqueSet
    pair_recall: Estimate | None
    single_recall: Estimate | None
    gain: Estimate | None
    frames: int
    pair_cost: float | None
    single_cost: float | None
    coverage: float | None = None
    """If any run is scored by the robot's own poses: the least share of frames that they cover."""

    @property
    def subset(self) -> TechniqueSet:
        """What to run."""
        return self.single if self.verdict == 'single' or self.pair is None else self.pair

    def sentence(self) -> str:
        """Say it."""
        if self.coverage is None:
            return self._finding()
        caveat = (
            ' The other frames count as misses, so a recall may be up to '
            f'{100 * (1 - self.coverage):.0f} points higher.'
        )
        label = f'Estimated without truth, from poses for {self.coverage:.1%} of the frames.'
        return f'{label} {self._finding()}{caveat * (self.coverage < 0.995)}'

    def _finding(self) -> str:
        single = f'{self.single[0]} alone'
        if self.single_recall is None:
            return (
                f'The evidence is too thin to recommend anything: {self.frames} frames to test on.'
            )
        alone = f'{_percent(self.single_recall)}{_cost(self.single_cost)}'
        tested = f'on {self.frames} frames not used to choose'
        if self.pair is None or self.pair_recall is None or self.gain is None:
            thin = ', which is too thin to rely on' if self.verdict == 'thin' else ''
            return (
                f'There is no pair to compare: {single} has a Recall@1 of {alone}, {tested}{thin}.'
            )
        pair, both = ' + '.join(self.pair), f'{_percent(self.pair_recall)}{_cost(self.pair_cost)}'
        against = f'{tested} it, against {alone} for {single}'
        if self.verdict == 'pair':
            return f'Use {pair}: expect a Recall@1 of {both}, {against}.'
        if self.verdict == 'single':
            return (
                f'One technique is enough: expect a Recall@1 of {alone} from {single}, '
                f'{tested} it; the best pair, {pair}, gets {both}.'
            )
        return (
            f'The evidence is too thin to say that a pair beats one technique: '
            f'the likeliest, {pair}, has a Recall@1 of {both}, {against}.'
        )


def _percent(estimate: Estimate) -> str:
    return f'{estimate.value:.1%} (95% interval {estimate.low:.0%} to {estimate.high:.0%})'


def _cost(milliseconds: float | None) -> str:
    return '' if milliseconds is None else f' at {milliseconds:.0f} ms a frame'


def choosing(data: Dataset) -> np.ndarray:
    """Mark the queries that choose: every other stretch, so both halves meet all conditions."""
    return np.asarray(np.arange(len(data)) * min(_STRETCHES, len(data)) // len(data) % 2 == 0)


def common_techniques(runs: Sequence[Dataset]) -> list[str]:
    """Name the techniques that every run has."""
    common = set(runs[0].techniques)
    for data in runs[1:]:
        if not (common := common & set(data.techniques)):
            raise VprError(
                f'the run {data.name} has no technique in common with the runs before it'
            )
    return sorted(common)


def recommend(runs: Sequence[Dataset]) -> Recommendation:
    """Compare the best pair with the best single technique, both calibrated."""
    common = set(common_techniques(runs))
    subsets = [subset for subset in runs[0].subsets if common.issuperset(subset)]
    single = _best(runs, [subset for subset in subsets if len(subset) == 1]) or (min(common),)
    pair = _best(runs, [subset for subset in subsets if len(subset) == 2])
    tests = [(data, ~choosing(data) & data.shared(single, pair or ())) for data in runs]
    tests = [(data, mask) for data, mask in tests if mask.any()]
    frames = sum(int(mask.sum()) for _, mask in tests)
    alone = [data.fused_hits(single)[mask] for data, mask in tests]
    both = [data.fused_hits(pair)[mask] for data, mask in tests] if pair else []
    gain = (
        difference_interval(*(b.astype(int) - a for a, b in zip(alone, both, strict=True)))
        if both
        else None
    )
    verdict: Literal['pair', 'single', 'thin'] = 'thin'
    if frames >= _ENOUGH_FRAMES and (gain is None or gain.high < _WORTH_RUNNING):
        verdict = 'single'
    elif frames >= _ENOUGH_FRAMES and gain and gain.low > 0:
        verdict = 'pair'
    return Recommendation(
        verdict,
        pair,
        single,
        recall_interval(*both) if both else None,
        recall_interval(*alone) if alone else None,
        gain,
        frames,
        _mean_cost(runs, pair) if pair else None,
        _mean_cost(runs, single),
        min((data.coverage for data in runs if data.estimated), default=None),
    )


def _best(runs: Sequence[Dataset], subsets: list[TechniqueSet]) -> TechniqueSet | None:
    """Rank as the selector does. Each set is set against the field's mean on its own frames."""
    leads = np.zeros(len(subsets))
    seen = np.zeros(len(subsets), bool)
    for data in runs if subsets else ():
        answered = np.array([data.shared(subset) for subset in subsets]).T & choosing(data)[:, None]
        set_scores = (
            data.set_score[:, [data.subsets.index(subset) for subset in subsets]].astype(np.float32)
            * answered
        )
        field = set_scores.sum(axis=1, keepdims=True) / np.maximum(
            answered.sum(axis=1, keepdims=True), 1
        )
        leads += ((set_scores - field) * answered).sum(axis=0) / np.maximum(answered.sum(axis=0), 1)
        seen |= answered.any(axis=0)
    return subsets[int(np.where(seen, leads, -np.inf).argmax())] if seen.any() else None


def _mean_cost(runs: Sequence[Dataset], subset: TechniqueSet) -> float | None:
    costs = [cost for data in runs if (cost := data.cost(subset)) is not None]
    return float(np.mean(costs)) if costs else None
