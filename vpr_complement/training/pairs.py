"""Which frames show the same place, and which stretch of the route is kept for validation."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import wrap

_VALIDATION = 0.15
_MOST_VALIDATED = 1000
_FAR = 5
"""Radii. Frames nearer than this may overlap, so they are no negatives."""
_HEADING = math.radians(30)
_CANDIDATES = 8
_ENOUGH = 8


class Pairs:
    """The frames of all recordings, numbered end to end.

    A frame's positive is the nearest frame of another recording or, if there is only one
    recording, another frame of it.
    """

    def __init__(self, recordings: Sequence[Places], radius: float) -> None:
        self.radius = radius + 1e-6
        self.positions = np.concatenate([each.positions for each in recordings])
        self._recording = np.repeat(np.arange(len(recordings)), list(map(len, recordings)))
        self._alone = len(recordings) == 1
        pairs = self._match(np.concatenate([each.yaws for each in recordings]))

        first = recordings[0].positions
        held_out = first[-max(2, min(int(_VALIDATION * len(first)), _MOST_VALIDATED)) :]
        distance = KDTree(held_out).query(self.positions)[0]
        self.training = pairs[(distance[pairs] > _FAR * radius).all(axis=1)]
        """Rows of a frame and its positive."""
        self.validation = np.flatnonzero(distance <= self.radius)
        """The frames along the last stretch of the first recording."""
        if len(self.training) < _ENOUGH:
            which = 'in one recording' if self._alone else 'of different recordings'
            raise VprError(
                f'only {len(self.training)} pairs of frames {which} lie within {radius:g} m and '
                '30° of each other outside the validation stretch, so there are no usable '
                'positives; give recordings of one route, in one frame, or raise --radius'
            )

    def are_far(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Mark, for each of some frames, those of some others that are negatives for it."""
        gaps = self.positions[first][:, None] - self.positions[second]
        return np.asarray(np.linalg.norm(gaps, axis=2) > _FAR * self.radius)

    def recall(self, descriptors: np.ndarray) -> float:
        """Give Recall@1 from the validation frames' descriptors, against the first recording."""
        places = self._recording[self.validation] == 0
        queries = places if places.all() else ~places
        scores = descriptors[queries] @ descriptors[places].T
        if places.all():
            np.fill_diagonal(scores, -np.inf)
        positions = self.positions[self.validation]
        errors = positions[places][scores.argmax(axis=1)] - positions[queries]
        return float((np.linalg.norm(errors, axis=1) <= self.radius).mean())

    def _match(self, yaws: np.ndarray) -> np.ndarray:
        pairs, frames = [np.zeros((0, 2), int)], np.arange(len(yaws))
        for recording in np.unique(self._recording):
            own = np.flatnonzero(self._recording == recording)
            others = frames if self._alone else np.flatnonzero(self._recording < recording)
            if not len(others):
                continue
            distance, near = KDTree(self.positions[own]).query(self.positions[others], _CANDIDATES)
            near = own[np.minimum(near, len(own) - 1)]
            turned = np.abs(wrap(yaws[near] - yaws[others, None])) > _HEADING
            usable = (distance <= self.radius) & ~turned & (near != others[:, None])
            nearest = near[np.arange(len(near)), usable.argmax(axis=1)]
            pairs.append(np.stack([others, nearest], axis=1)[usable.any(axis=1)])
        return np.concatenate(pairs)
