"""Noticing truth that is in another frame than the map's, whatever that frame is called."""

import math
from collections import deque

import cv2
import numpy as np

from vpr_complement.core.places import Places
from vpr_complement.evaluation.outcome import Observation

_LEAST_PLACES = 15
_LEAST_SHARE = 0.25
_LEAST_SPAN = 4
"""Radii. Within fewer, matches that are stuck on one spot fit any transform."""
_GAIN = 3


class Alignment:
    """Compares true positions with those of the matched places.

    Poor matching scatters its errors. Errors that one shift and turn undoes are the truth's.
    """

    def __init__(self, places: Places, radius: float, window: int | None = None) -> None:
        self._places, self._radius = places, radius
        self._frames: deque[tuple[float, float, int]] = deque(maxlen=window)

    def add(self, frame: Observation) -> None:
        """Note a frame that has both a true pose and an answer."""
        if frame.truth and frame.truth.pose and frame.answer and frame.answer.place is not None:
            self._frames.append((*frame.truth.pose[:2], frame.answer.place))

    def problems(self) -> list[str]:
        """Say so if a shift and a turn would make far more of the matches right."""
        if len(self._frames) < _LEAST_PLACES:
            return []
        frames = np.array(self._frames)
        places = frames[:, 2].astype(int)
        centre = frames[:, :2].mean(axis=0)  # OpenCV fits in float32.
        true, matched = frames[:, :2] - centre, self._places.positions[places, :2] - centre
        fit, fitting = cv2.estimateAffinePartial2D(
            true, matched, ransacReprojThreshold=self._radius
        )
        if fit is None or fitting.mean() < _LEAST_SHARE:
            return []
        moved = fitting.ravel() > 0
        errors = np.linalg.norm(matched - true, axis=1)
        needed = max(_LEAST_PLACES, _GAIN * len(set(places[errors <= self._radius])))
        span = np.linalg.norm(np.ptp(matched[moved], axis=0))
        rigid = 0.8 < math.hypot(*fit[:, 0]) < 1.25
        if not rigid or len(set(places[moved])) < needed or span < _LEAST_SPAN * self._radius:
            return []
        # No figures: a node logs a problem each time that its text changes.
        return [
            'the matches follow the true route, but shifted or turned: the truth is not in the '
            "map's frame or on the camera's clock, or the radius is too small for this route"
        ]
