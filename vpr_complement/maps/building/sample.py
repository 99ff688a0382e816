"""The images of a map that heads are fitted on, and which of them are neighbours."""

import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.top_k import spread, top
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import wrap
from vpr_complement.techniques.heads import Neighbours


@dataclass(frozen=True)
class SampleModel:
    """The sample's size bounds the time and the memory of fitting, whatever the map's."""

    images: int = 2048
    districts: int = 32
    """A larger map gives as many images from this many spots, so that they have neighbours."""
    near: float = 3.3
    """Place spacings. Images this close show one place, and those over twice as far do not."""
    turn: float = math.radians(40)
    """The most that neighbours may differ in heading."""


SAMPLE = SampleModel()


def sample_of(places: Places, *, route: bool) -> np.ndarray:
    """Choose rows, in rising order."""
    if len(places) <= SAMPLE.images or not (route and places.located):
        return np.array(spread(range(len(places)), SAMPLE.images))
    free = np.ones(len(places), bool)
    for centre in places.positions[spread(range(len(places)), SAMPLE.districts)]:
        nearness = np.where(free, -np.linalg.norm(places.positions - centre, axis=1), -np.inf)
        free[top(nearness, SAMPLE.images // SAMPLE.districts)] = False
    return np.flatnonzero(~free)


def neighbours_among(places: Places, rows: np.ndarray, *, route: bool) -> Neighbours:
    """Say which of these rows show one place. Only a route has any that do.

    Another recording shows a place in other light, which teaches more. So an image that has
    neighbours in other recordings is given only those.
    """
    if not (route and places.located):
        return Neighbours(np.zeros((len(rows),) * 2, bool), ~np.eye(len(rows), dtype=bool))
    from scipy.spatial.distance import cdist  # It is slow to import.

    spacings = cdist(places.positions[rows], places.positions[rows]) / places.spacing
    yaws, recordings = places.yaws[rows], places.recordings[rows]
    # An unknown heading is NaN, which rules no neighbour out.
    near = (spacings <= SAMPLE.near) & ~(np.abs(wrap(yaws[:, None] - yaws)) > SAMPLE.turn)
    np.fill_diagonal(near, False)
    across = near & (recordings[:, None] != recordings)
    near = np.where(across.any(axis=1, keepdims=True), across, near)
    return Neighbours(near, spacings > 2 * SAMPLE.near)
