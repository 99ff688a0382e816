"""Which places a frame is worth verifying against."""

from collections.abc import Iterable, Sequence

import numpy as np

from vpr_complement.core.records import Hypothesis

MOST_CANDIDATES = 100
_RANK_OFFSET = 3
"""A shortlist's place of rank r, from 0, gets 1 / (r + this) of a vote."""


def candidates(
    fused: Hypothesis, hypotheses: Iterable[Hypothesis], expected: Sequence[int]
) -> tuple[int, ...]:
    """Put the places where the robot is expected first, and then merge all shortlists by rank.

    Every technique takes part, since one that is wrong costs only time.
    """
    ranked = [
        each.places[np.argsort(-each.evidence, kind='stable')]
        for each in (fused, fused, *hypotheses)
    ]
    places, columns = np.unique(np.concatenate(ranked), return_inverse=True)
    votes = np.concatenate([1 / (np.arange(len(each)) + _RANK_OFFSET) for each in ranked])
    merged = places[np.argsort(-np.bincount(columns, votes), kind='stable')].tolist()
    return tuple(dict.fromkeys([*expected, *merged]))[:MOST_CANDIDATES]
