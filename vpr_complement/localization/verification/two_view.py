"""Confirming a place without landmarks, by the epipolar geometry between it and the frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.features.matching import epipolar_inliers, match, unit
from vpr_complement.maps.landmarks.store import FeatureStore


@dataclass(frozen=True)
class TwoViewModel:
    """When two images show one scene."""

    ratio: float = 0.9
    """Lowe's ratio."""
    tolerance: float = 0.004
    """The largest distance of a match from its epipolar line, in lengths of the image."""
    least_inliers: int = 30


TWO_VIEW = TwoViewModel()


def confirm(
    store: FeatureStore, points: np.ndarray, vectors: np.ndarray, rows: Sequence[int]
) -> list[tuple[int, float, np.ndarray]]:
    """List the views that show the frame's scene, with their likeness and inliers, best first."""
    found = []
    for row in rows:
        stored = store.keypoints(row)
        ours, theirs, _ = match(vectors, unit(stored['descriptor']), TWO_VIEW.ratio)
        if len(ours) >= TWO_VIEW.least_inliers:
            fits = epipolar_inliers(
                points[ours], stored['pixel'][theirs].astype(float), TWO_VIEW.tolerance
            )
            if fits.sum() >= TWO_VIEW.least_inliers:
                found.append((row, float(fits.sum()), ours[fits]))
    return sorted(found, key=lambda each: -each[1])
