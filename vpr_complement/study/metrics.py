"""The field's usual metrics, and the first paper's bounds."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

RANKS = (1, 5, 10, 20)


class Curve(NamedTuple):
    """Precision against recall as the threshold on the best score falls.

    As in VPR-Bench, recall is the share of the right best matches that are accepted.
    """

    precision: np.ndarray
    recall: np.ndarray

    @property
    def area(self) -> float | None:
        """The average precision; None if no match is right."""
        return float(np.diff(self.recall, prepend=0) @ self.precision) if len(self.recall) else None

    @property
    def recall_at_full_precision(self) -> float | None:
        """The recall before the first wrong match."""
        return float(self.recall[self.precision == 1].max(initial=0)) if len(self.recall) else None


def precision_recall(scores: np.ndarray, hits: np.ndarray) -> Curve:
    """Trace the curve from each query's best score, and whether that match is right."""
    scores, hits = np.asarray(scores, float), np.asarray(hits, bool)
    if not hits.any():
        return Curve(np.zeros(0), np.zeros(0))
    order = np.argsort(-scores, kind='stable')
    ordered = scores[order]
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))  # Equal scores go together.
    right = np.cumsum(hits[order])[ends]
    return Curve(right / (ends + 1), right / right[-1])


def chance_recall(right: np.ndarray, places: int, rank: int) -> float:
    """Give the Recall@N of guessing, from each query's number of right places."""
    drawn = np.arange(min(rank, places))
    counts, queries = np.unique(right, return_counts=True)
    all_wrong = np.clip((places - counts[:, None] - drawn) / (places - drawn), 0, 1).prod(axis=1)
    return float(1 - np.average(all_wrong, weights=queries))


class Bounds(NamedTuple):
    """Complementarity over data sets (Eq. 2 to 6)."""

    lower: float
    median: float
    upper: float


def bounds(complementarities: Iterable[float | None]) -> Bounds | None:
    """Give the bounds over the data sets on which the primary technique has any misses."""
    values = [value for value in complementarities if value is not None]
    return Bounds(min(values), statistics.median(values), max(values)) if values else None


def realised(fused: float, mape: float, best_member: float) -> float | None:
    """Give the share of the oracle's gain that fusing gets. It may exceed 1, or be negative."""
    return (fused - best_member) / (mape - best_member) if mape > best_member else None
