"""Confirming a place without landmarks, by the epipolar geometry between it and the frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.features.matching import epipolar_inliers, match, unit
from vpr_complement.maps.landmarks.store import FeatureStore


@dataclass(frozen=True)
class TwoViewModel:
    """When two images show one scene, and from one spot. Distances are in lengths of the image."""

    ratio: float = 0.95
    """Lowe's ratio."""
    tolerance: float = 0.004
    """The largest distance of a match from its epipolar line."""
    chance: int = 16
    """Some epipolar geometry fits up to this many matches between unrelated images."""
    sure: int = 28
    """This many distinctive inliers confirm a scene as well as any more do."""
    rival: float = 1.3
    """The inliers must also outnumber those of any other scene by this factor."""
    zoom: float = 1.35
    """From the same spot, the scene is no more than this many times larger or smaller..."""
    shift: float = 0.25
    """...and has moved no further than this."""
    grid: int = 8
    least_cells: int = 8
    """Inliers in fewer squares than this, of which `grid` span the image, may all be far away, or
    on one bus."""
    focal: float = 1.2
    """The focal length that a turn is measured with. Most lenses are wider, so turns come out a
    little short, which is the safe side: a step aside shifts the scene too."""


TWO_VIEW = TwoViewModel()


class Overlap(NamedTuple):
    """What a frame and a view have in common."""

    row: int
    keypoints: np.ndarray
    """The frame's inliers."""
    distinctive: int
    """How many of them the map has in no other scene."""
    same_spot: bool
    turn: float
    """How far the frame looks to the left of the view, in radians."""


def overlaps(
    store: FeatureStore, points: np.ndarray, vectors: np.ndarray, rows: Sequence[int], same: float
) -> list[Overlap]:
    """List the views that share more than chance with a frame, best first.

    `points` are centred as the map's are. `same` is the cosine of descriptors that look the same.
    """

    def compare(row: int) -> list[Overlap]:
        stored = store.keypoints(row)
        ours, theirs, _ = match(vectors, unit(stored['descriptor']), TWO_VIEW.ratio)
        if len(ours) <= TWO_VIEW.chance:
            return []
        here, there = points[ours], stored['pixel'][theirs].astype(float)
        fits = epipolar_inliers(here, there, TWO_VIEW.tolerance)
        if fits.sum() <= TWO_VIEW.chance:
            return []
        distinctive = int((store.repeats[store.span(row)][theirs[fits]] < same).sum())
        here, there = here[fits], there[fits]
        turn = math.atan(np.median(here[:, 0] - there[:, 0]) / TWO_VIEW.focal)
        return [Overlap(row, ours[fits], distinctive, _is_same_spot(here, there), turn)]

    found = [each for row in rows for each in compare(row)]
    if found:  # Retrieval may have missed a look-alike, which must have its chance.
        rivals = store.rivals[max(found, key=lambda each: len(each.keypoints)).row].tolist()
        found += [each for row in rivals if row >= 0 and row not in rows for each in compare(row)]
    return sorted(found, key=lambda each: -len(each.keypoints))


def strength(found: list[Overlap], is_other_scene: Callable[[int, int], bool]) -> float:
    """Say from 0 to 1 how well the first overlap proves its scene. Rows of views are compared."""
    model, best = TWO_VIEW, found[0]
    rivals = (len(each.keypoints) for each in found[1:] if is_other_scene(best.row, each.row))
    margin = min(
        best.distinctive - model.chance, len(best.keypoints) - model.rival * max(rivals, default=0)
    )
    return float(np.clip(margin / (model.sure - model.chance), 0, 1))


def _is_same_spot(here: np.ndarray, there: np.ndarray) -> bool:
    model = TWO_VIEW
    sizes = [np.hypot(*(each - each.mean(axis=0)).T) + 1e-6 for each in (here, there)]
    zoom, shift = np.median(sizes[0] / sizes[1]), np.median(np.hypot(*(here - there).T))
    cells = len(np.unique(np.floor(there * model.grid), axis=0))
    is_close = abs(math.log(zoom)) <= math.log(model.zoom) and shift <= model.shift
    return bool(is_close and cells >= model.least_cells)
