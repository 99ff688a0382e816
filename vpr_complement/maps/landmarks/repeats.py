"""How distinctive each keypoint is: whether the map has another that looks the same elsewhere."""

from collections.abc import Iterator

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import top
from vpr_complement.features.matching import unit
from vpr_complement.maps.landmarks.store import RIVALS, FeatureStore
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import Map
from vpr_complement.maps.match_statistics import MEASUREMENT

_LOOK_ALIKES = 12
"""How many other views a view's keypoints are compared with."""
_SAME_METRES, _SAME_SHARE = 0.3, 0.25
"""Two landmarks may be one if they lie within these metres plus this share of their distance."""


class Scenes:
    """Tells which appearances are too far apart to show the same things, if no landmark says."""

    def __init__(self, place_map: Map) -> None:
        places, owners = place_map.places, place_map.appearances
        # Without poses, places lie a step apart in the order of their rows.
        self.positions = (
            places.positions[owners] if places.located else owners[:, None] * [1.0, 0, 0]
        )
        self.far = MEASUREMENT.far[0] * places.spacing

    def differ(self, first: int, second: int) -> bool:
        """Say whether two appearances show different scenes."""
        return bool(np.linalg.norm(self.positions[first] - self.positions[second]) > self.far)


def measure_repeats(place_map: Map, store: FeatureStore) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give, view by view, each keypoint's highest cosine with one elsewhere, and the rivals.

    It is looked for in the far views that look most like this one. A landmark's is also looked for
    in its own view, since a floor repeats within a few steps.
    """
    records, scenes = place_map.records, Scenes(place_map)
    name = min(records, key=lambda n: (not records[n].networks, records[n].descriptor_bytes, n))
    index = open_indexes(place_map.path, {name: records[name]}, len(store.views))[name]
    counts = store.views['count']

    def look_alikes(row: int, beyond: float) -> list[int]:
        if not (found := index.compare(index.descriptor(row))):
            return []
        is_far = np.linalg.norm(scenes.positions - scenes.positions[row], axis=1) > beyond
        is_far &= store.has_landmarks | (not store.has_landmarks[row])
        far = np.flatnonzero(is_far & np.isfinite(found.centred) & (counts > 0))
        return list(far[top(found.centred[far], _LOOK_ALIKES)])

    def of_view(row: int) -> tuple[np.ndarray, np.ndarray]:
        own, rivals = store.keypoints(row), np.full(RIVALS, -1, '<i4')
        if not len(own):
            return np.zeros(0, '<f2'), rivals
        depths, is_placed = np.linalg.norm(own['position'], axis=1), store.has_landmarks[row]
        rows = [row, *look_alikes(row, float(np.median(depths)) if is_placed else scenes.far)]
        theirs = np.concatenate([store.keypoints(each)['descriptor'] for each in rows])
        cosines = unit(own['descriptor']) @ unit(theirs).T
        if is_placed:
            others = np.concatenate(list(map(store.positions, rows))) - store.views['pose'][row, :3]
            others = others.astype(np.float32)
            # Two are one if |a - b|^2 < r^2, which is 2 a.b - |b|^2 > |a|^2 - r^2.
            limits = depths**2 - (_SAME_METRES + _SAME_SHARE * depths) ** 2
            cosines[2 * own['position'] @ others.T - (others**2).sum(axis=1) > limits[:, None]] = 0
        else:
            cosines[:, : len(own)] = 0
        by_view = np.maximum.reduceat(cosines, np.cumsum(counts[rows]) - counts[rows], axis=1)
        best = np.argsort(-by_view[:, 1:].mean(axis=0), kind='stable')[:RIVALS]
        rivals[: len(best)] = np.take(rows, best + 1)
        return by_view.max(axis=1).astype('<f2'), rivals

    return in_parallel(of_view, range(len(store.views)))
