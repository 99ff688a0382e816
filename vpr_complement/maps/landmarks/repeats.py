"""How distinctive each landmark is: whether the map has another that looks the same elsewhere."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import top
from vpr_complement.features.matching import unit
from vpr_complement.maps.landmarks.store import RIVALS, FeatureStore
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import Map

_LOOK_ALIKES = 12
"""How many other views a view's landmarks are compared with."""
_SAME_METRES, _SAME_SHARE = 0.3, 0.25
"""Two landmarks may be one if they lie within these metres plus this share of their distance."""


def measure_repeats(place_map: Map, store: FeatureStore) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give, view by view, each landmark's highest cosine with one elsewhere, and the rivals.

    It is looked for in the view itself, and in the far views that look most like it.
    """
    records = place_map.records
    name = min(
        records, key=lambda each: (not records[each].networks, records[each].descriptor_bytes, each)
    )
    index = open_indexes(place_map.path, {name: records[name]}, len(store.views))[name]
    centres = store.views['pose'][:, :3]

    @lru_cache(1024)
    def vectors(row: int) -> np.ndarray:
        return unit(store.keypoints(row)['descriptor'])

    def of_view(row: int) -> tuple[np.ndarray, np.ndarray]:
        rivals = np.full(RIVALS, -1, '<i4')
        if not store.has_landmarks[row]:
            return np.zeros(store.views['count'][row], '<f2'), rivals
        own = store.keypoints(row)['position']
        depths, others = np.linalg.norm(own, axis=1), [row]
        if found := index.compare(index.descriptor(row)):
            is_far = np.linalg.norm(centres - centres[row], axis=1) > np.median(depths)
            far = np.flatnonzero(is_far & np.isfinite(found.centred))
            others += far[top(found.centred[far], _LOOK_ALIKES)].tolist()
        theirs = (np.concatenate(list(map(store.positions, others))) - centres[row]).astype(
            np.float32
        )
        cosines = vectors(row) @ np.concatenate(list(map(vectors, others))).T
        # Two are one if |a - b|^2 < r^2, which is 2 a.b - |b|^2 > |a|^2 - r^2.
        limits = depths**2 - (_SAME_METRES + _SAME_SHARE * depths) ** 2
        cosines[2 * own @ theirs.T - (theirs**2).sum(axis=1) > limits[:, None]] = 0
        counts = store.views['count'][others]
        by_view = np.maximum.reduceat(cosines, np.cumsum(counts) - counts, axis=1)
        best = np.argsort(-by_view[:, 1:].mean(axis=0), kind='stable')[:RIVALS]
        rivals[: len(best)] = np.take(others, best + 1)
        return by_view.max(axis=1).astype('<f2'), rivals

    return in_parallel(of_view, range(len(store.views)))
