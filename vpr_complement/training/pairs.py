"""Which frames show the same place, and which stretch of the route is kept for validation."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.training.parameters import TRAINING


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
        count = min(int(TRAINING.validation_share * len(first)), TRAINING.max_validation_places)
        held_out = first[-max(2, count) :]
        distance = KDTree(held_out).query(self.positions)[0]
        self.training = pairs[(distance[pairs] > TRAINING.negative_radii * radius).all(axis=1)]
        """Rows of a frame and its positive."""
        self.validation = np.flatnonzero(distance <= self.radius)
        """The frames along the last stretch of the first recording."""
        if len(self.training) < TRAINING.min_pairs:
            which = 'in one recording' if self._alone else 'of different recordings'
            raise VprError(
                f'only {len(self.training)} pairs of frames {which} lie within {radius:g} m and '
                f'{math.degrees(HEADING_TOLERANCE):.0f}° of each other outside the validation '
                'stretch, so there are no usable positives; '
                'give recordings of one route, in one frame, or raise --radius'
            )

    def are_far(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Give a matrix that says whether frame `second[j]` is a negative for frame `first[i]`."""
        gaps = self.positions[first][:, None] - self.positions[second]
        return np.asarray(np.linalg.norm(gaps, axis=2) > TRAINING.negative_radii * self.radius)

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
        """Give a row for each frame and its positive in each later recording."""
        pairs, frames = [np.zeros((0, 2), int)], np.arange(len(yaws))
        for recording in np.unique(self._recording):
            own = np.flatnonzero(self._recording == recording)
            others = frames if self._alone else np.flatnonzero(self._recording < recording)
            if not len(others):
                continue
            distance, near = KDTree(self.positions[own]).query(
                self.positions[others], TRAINING.candidates
            )
            near = own[np.minimum(near, len(own) - 1)]
            turned = np.abs(wrap(yaws[near] - yaws[others, None])) > HEADING_TOLERANCE
            usable = (distance <= self.radius) & ~turned & (near != others[:, None])
            nearest = near[np.arange(len(near)), usable.argmax(axis=1)]
            pairs.append(np.stack([others, nearest], axis=1)[usable.any(axis=1)])
        return np.concatenate(pairs)
