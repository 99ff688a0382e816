"""A quick vote among many candidate views, so that only a few are matched in full."""

from collections.abc import Sequence

import numpy as np

from vpr_complement.features.matching import unit
from vpr_complement.maps.landmarks.store import FeatureStore

_OF_FRAME, _OF_VIEW = 320, 160
"""How many of the strongest keypoints vote, and how many of each view's they vote on."""
_TRUSTED = 4
"""The first candidates are always kept. From a very different viewpoint, few keypoints can vote."""
_SHARPNESS = 50
"""A vote is split between views in proportion to exp(this times the cosine)."""


def shortlist(
    store: FeatureStore, vectors: np.ndarray, rows: Sequence[int], count: int
) -> list[int]:
    """Keep the views that most keypoints prefer. One that fits everywhere counts for little."""
    rows = [row for row in rows if store.views['count'][row]]
    if len(rows) <= count:
        return rows
    theirs = [store.keypoints(row)['descriptor'][:_OF_VIEW] for row in rows]
    starts = np.cumsum([0, *map(len, theirs[:-1])])
    cosines = np.maximum.reduceat(vectors[:_OF_FRAME] @ unit(np.concatenate(theirs)).T, starts, 1)
    votes = np.exp(_SHARPNESS * (cosines - cosines.max(axis=1, keepdims=True)))
    votes = (votes / votes.sum(axis=1, keepdims=True)).sum(axis=0)
    votes[:_TRUSTED] = np.inf
    return [rows[index] for index in np.argsort(-votes, kind='stable')[:count]]
