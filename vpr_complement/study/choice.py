"""Choosing a technique or a pair from some stretches of the runs, by its recall and its cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.study.dataset import Dataset


@dataclass(frozen=True)
class ChoiceModel:
    """The constants of choosing."""

    stretches: int = 12
    """Each run is cut into this many, and each is left out in turn to measure the choice."""
    doubling_price: float = 0.005
    """The recall that twice the processor time must buy."""
    overhead_ms: float = 10.0
    """About what a frame takes whichever techniques run, so that 1 ms or 2 matters little."""
    many_frames: int = 1000
    """In a run this long, hits count as much as the selector's score. In a far longer one they are
    precise enough to decide alone."""


MODEL = ChoiceModel()


def common_techniques(runs: Sequence[Dataset]) -> list[str]:
    """Name the techniques that every run has."""
    if not runs:
        raise VprError('there is no data set to study')
    common = set(runs[0].techniques)
    for data in runs[1:]:
        if not (common := common & set(data.techniques)):
            raise VprError(
                f'the run {data.name} has no technique in common with the runs before it'
            )
    return sorted(common)


def stretch_of(data: Dataset) -> np.ndarray:
    """Give each query the number of its stretch."""
    return np.arange(len(data)) * min(MODEL.stretches, len(data)) // len(data)


class Candidates:
    """The techniques and pairs that all runs have. Each run counts equally."""

    def __init__(self, runs: Sequence[Dataset], latency_budget: float = 0.0) -> None:
        """With a budget, in seconds of one core a frame, leave out those that take more."""
        common = set(common_techniques(runs))
        subsets = [each for each in runs[0].subsets if len(each) <= 2 and common >= set(each)]
        timed = [[cost for data in runs if (cost := data.cost(s)) is not None] for s in subsets]
        costs = np.array([np.mean(each) if each else np.nan for each in timed])
        self.is_timed = bool(np.isfinite(costs).all())
        kept = np.arange(len(subsets))
        if latency_budget:
            kept = _within(costs, latency_budget)
        self.subsets = [subsets[index] for index in kept]
        self.costs = costs[kept]
        """Milliseconds of one core a frame; NaN where nothing was timed."""
        sizes = np.array([len(each) for each in self.subsets])
        doublings = np.log2(self.costs + MODEL.overhead_ms if self.is_timed else sizes)
        self.prices = MODEL.doubling_price * doublings
        """Each one's cost in recall. Without timings, all techniques are taken to cost the same."""
        is_member = [[set(other) < set(each) for other in self.subsets] for each in self.subsets]
        self._must_beat = np.array(is_member) | (doublings <= doublings[:, None] - 1)
        self.answered = [np.column_stack([d.shared(s) for s in self.subsets]) for d in runs]
        """By run: a row for each query, and a column for each candidate. So is `hits`."""
        self.hits: list[np.ndarray] = []
        self._sums: list[np.ndarray] = []
        for data, answered in zip(runs, self.answered, strict=True):
            columns = [data.subsets.index(each) for each in self.subsets]
            self.hits.append(data.fused[:, columns])
            weight = len(data) ** 2 / (len(data) ** 2 + MODEL.many_frames**2)
            scores = (1 - weight) * data.set_score[:, columns].astype(float)
            arrays = answered, self.hits[-1], scores + weight * self.hits[-1]
            parts = (stretch_of(data) == number for number in range(MODEL.stretches))
            self._sums.append(np.array([_sums(*(a[part] for a in arrays)) for part in parts]))

    def worths(self, left_out: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Give each candidate's score less its price, and whether it may be chosen.

        On few frames the score is the selector's, as it is less noisy than hits. A candidate may be
        chosen only if its hits too pay for its price, against its own members and against
        everything that costs at most half as much.
        """
        used = np.arange(MODEL.stretches) != left_out
        shared, hits, spread, leads = np.stack([s[used].sum(axis=0) for s in self._sums], axis=1)
        frames = np.maximum(shared.max(axis=(1, 2), keepdims=True), 1)
        # Least squares, with an effect for each frame and for each candidate. One that slept
        # through most frames is then compared fairly with one that answered them all.
        system = ((spread + np.eye(len(self.subsets))) / frames).sum(axis=0)
        scores = np.linalg.solve(system, (leads / frames).sum(axis=0).diagonal())
        compared = (shared > 0).sum(axis=0)
        gains = ((hits - hits.transpose(0, 2, 1)) / np.maximum(shared, 1)).sum(axis=0)
        unpaid = gains / np.maximum(compared, 1) <= self.prices[:, None] - self.prices + 1e-12
        seen = compared.diagonal() > 0
        allowed = ~(self._must_beat & unpaid & (compared > 0)).any(axis=1) & (seen | ~seen.any())
        return scores - self.prices, allowed

    def own_hits(self, index: int) -> list[np.ndarray]:
        """Give a candidate's hits on the frames that it answered, for each run that has any."""
        runs = zip(self.hits, self.answered, strict=True)
        return [hits[mask[:, index], index] for hits, mask in runs if mask[:, index].any()]

    def choose(self, left_out: int | None = None) -> int:
        """Give the index of the best candidate, judged without one stretch or on them all."""
        worths, allowed = self.worths(left_out)
        return int(np.where(allowed, worths, -np.inf).argmax())


def _within(costs: np.ndarray, budget: float) -> np.ndarray:
    if not np.isfinite(costs).all():
        raise VprError('some of these techniques were not timed, so no latency budget can be kept')
    if not (costs <= 1e3 * budget).any():
        raise VprError(
            f'no technique fits a latency budget of {budget:g} s; '
            f'the fastest takes {costs.min() / 1e3:.2g} s'
        )
    return np.flatnonzero(costs <= 1e3 * budget)


def _sums(answered: np.ndarray, hits: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Add up some frames into four matrices, with a row and a column for each candidate.

    They hold the frames that both answered, the row's hits among those, and the two sides of the
    normal equations for the scores.
    """
    answered = answered.astype(float)
    counts = np.maximum(answered.sum(axis=1, keepdims=True), 1)
    leads = answered * (scores - (answered * scores).sum(axis=1, keepdims=True) / counts)
    return [
        answered.T @ answered,
        (answered * hits).T @ answered,
        np.diag(answered.sum(axis=0)) - answered.T @ (answered / counts),
        np.diag(leads.sum(axis=0)),
    ]
