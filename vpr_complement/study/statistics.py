"""Tests and intervals for hits and misses."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from vpr_complement.evaluation.complementarity import Table

_BATCHES = 10
_UNSEEN_BURST = 10
"""If every frame went one way, assume that frames come in runs of this many that go together."""


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def columns(key: str, estimate: 'Estimate | None') -> dict[str, float | None]:
        """Give an estimate, or the lack of one, as three cells of a table's row."""
        keys = key, f'{key}_low', f'{key}_high'
        return dict(zip(keys, estimate or [None] * 3, strict=True))


def table(first: np.ndarray, second: np.ndarray) -> Table:
    """Count the 2x2 table of two techniques' hits on the same frames."""
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    cells = first & second, first & ~second, ~first & second, ~first & ~second
    return Table(*(int(cell.sum()) for cell in cells))


def mcnemar(counts: Table) -> float:
    """Give the exact two-sided p-value that two techniques have the same recall."""
    differ = counts.only_first + counts.only_second
    fewer = min(counts.only_first, counts.only_second)
    return min(1.0, 2 * float(special.bdtr(fewer, differ, 0.5))) if differ else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for their number, by Holm's method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(
        np.array(p_values)[order] * np.arange(len(order), 0, -1)
    )
    return list(np.minimum(corrected, 1).tolist())


def recall_interval(*runs: np.ndarray, least_burst: float = 1.0) -> Estimate:
    """Estimate recall from hits in order of time; with several runs, the mean of theirs.

    Neighbouring frames hit and miss together, so they are worth fewer independent ones. How many is
    measured from the spread of ten consecutive batches and from the correlation of each frame with
    the next; the lesser number goes into Wilson's interval. It is at most one for each
    `least_burst` frames.
    """
    mean, variance, quantile = _pooled(runs)
    frames = sum(map(len, runs))
    worth = mean * (1 - mean) / variance if variance else frames / _UNSEEN_BURST
    pull = quantile**2 / max(min(worth, frames / max(least_burst, 1)), 1)
    half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((mean + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return Estimate(mean, max(0.0, min(low, mean)), min(1.0, max(high, mean)))


def usual_burst(techniques: Iterable[Sequence[np.ndarray]]) -> float:
    """Give how many frames are worth one independent frame, from many techniques' runs of hits.

    One technique's own hits say too little when it has few misses, and a technique that was chosen
    for having few is likely to have been spared a long burst of them.
    """
    measured = independent = 0.0
    for runs in filter(None, techniques):
        mean, variance, _ = _pooled(runs)
        measured += variance * sum(map(len, runs))
        independent += mean * (1 - mean)
    return measured / independent if independent else 1.0


def difference_interval(*runs: np.ndarray, level: float = 0.975) -> Estimate:
    """Estimate a difference in recall from each frame's -1, 0 or 1, in order of time.

    `level` is the confidence in each end of the interval.
    """
    mean, variance, quantile = _pooled(runs, level)
    # Two frames that differ are assumed beyond those seen, so that few frames never look certain.
    half = quantile * math.sqrt(variance + 2 / sum(map(len, runs)) ** 2)
    return Estimate(mean, max(-1.0, mean - half), min(1.0, mean + half))


def _pooled(runs: Sequence[np.ndarray], level: float = 0.975) -> tuple[float, float, float]:
    """Give the mean of the runs' means, its variance, and Student's quantile for it."""
    means, variances = [], []
    for run in runs:
        values = np.asarray(run, float)
        batches = [batch.mean() for batch in np.array_split(values, min(_BATCHES, len(values)))]
        between = np.var(batches, ddof=1) / len(batches) if len(batches) > 1 else 0.0
        means.append(values.mean())
        centred = values - values.mean()
        lagged = max(0.0, centred[1:] @ centred[:-1] / max(centred @ centred, 1e-12))
        variances.append(max(between, values.var() / len(values) * (1 + lagged) / (1 - lagged)))
    each = np.array([max(1, min(_BATCHES, len(run)) - 1) for run in runs])
    spread = float(np.sum(np.square(variances) / each))
    freedom = np.sum(variances) ** 2 / spread if spread else each.min()  # Welch and Satterthwaite.
    variance = float(np.sum(variances)) / len(runs) ** 2
    return float(np.mean(means)), variance, float(special.stdtrit(freedom, level))
