"""From the selected techniques' fused shortlist to a fix with a confidence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vpr_complement.core.records import IDENTITY, NOWHERE, TOP_K, Fix, Hypothesis, Pose
from vpr_complement.core.settings import setting
from vpr_complement.core.stamps import Stamp
from vpr_complement.core.top_k import among
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.localization.confidence import ConfidenceFeatures, confidence
from vpr_complement.localization.tracker import Tracker

_JUMP = 12
"""Places. A fix that has moved further along the route than this starts a new track."""


@dataclass(frozen=True)
class LocalizerSettings:
    """When a fix is trusted."""

    min_confidence: float = setting(0.96, 'the least probability of a fix that gives a pose', 0, 1)


class Localizer:
    """Tracks along a route. On an unordered set, each frame stands alone."""

    def __init__(
        self,
        places: Places,
        radius: float,
        settings: LocalizerSettings,
        *,
        route: bool,
        mounting: Pose = IDENTITY,
    ) -> None:
        self._places, self._radius, self._settings = places, radius, settings
        self._tracker = Tracker(len(places)) if route else None
        self._features = ConfidenceFeatures()
        self._scores: list[bytes] = []
        self._latest: Fix | None = None
        self._to_base, self._odometry = inverse(mounting), NOWHERE
        self.fault = ''
        """What is wrong with the camera, if anything."""

    def locate(
        self,
        stamp: Stamp,
        fused: Hypothesis,
        hypotheses: Mapping[str, Hypothesis],
        odometry: Pose | None,
    ) -> Fix | None:
        """Place the robot. `hypotheses` are those that were fused; `odometry` is the base's."""
        places, logits = fused.places.astype(int), fused.evidence.astype(float)
        probabilities, tracker = fused.scores, self._tracker
        if tracker is None:
            if fused.best is None:
                return None
            same = self._alike(fused.best) if self._places.located else np.array([fused.best])
            return self._fix(fused.best, float(probabilities[among(places, same)].sum()))

        step, self._odometry = (
            compose(inverse(self._odometry), odometry or NOWHERE),
            odometry or NOWHERE,
        )
        travel = None if math.isnan(step.x) else math.copysign(math.hypot(step.x, step.y), step.x)
        moved = None if travel is None else travel / self._places.spacing
        # Calibration drifts, so only the best raw scores show that an image has come again.
        scores = [
            h.places[:TOP_K].tobytes() + h.scores[:TOP_K].tobytes() for h in hypotheses.values()
        ]
        repeated, self._scores = scores == self._scores, scores
        novelty = tracker.update(stamp, (places, logits), moved, repeated=repeated)
        if not len(tracker.places):
            return None
        place = tracker.best()
        if self._latest and not novelty:
            # A frozen camera or a dark tunnel looks like a standstill. Only odometry can tell.
            stands = travel is not None and place == self._latest.place
            return replace(
                self._fix(place, self._latest.confidence), accepted=self._latest.accepted and stands
            )
        alike, before = self._alike(place), self._latest.place if self._latest else place
        if abs(place - before) > _JUMP and before not in alike:
            self._features.restart()
        features = self._features.observe(
            float(tracker.posterior[among(tracker.places, alike)].sum()),
            float(probabilities[among(places, alike)].sum()),
            novelty,
            hypotheses,
            alike,
        )
        self._latest = self._fix(place, confidence(features))
        return self._latest

    def _alike(self, place: int) -> np.ndarray:
        """List the places for which this one would be a right fix."""
        around, yaws = self._places.around(place, self._radius), self._places.yaws
        return np.compress(~(np.abs(wrap(yaws[around] - yaws[place])) > HEADING_TOLERANCE), around)

    def _fix(self, place: int, probability: float) -> Fix:
        """Take the error to spread evenly over the radius and the heading tolerance."""
        position = max(self._radius**2 / 3, 1e-4)
        covariance = position, 0, 0, 0, position, 0, 0, 0, HEADING_TOLERANCE**2 / 3
        pose = compose(self._places.pose(place), self._to_base)
        return Fix(
            place, probability, probability >= self._settings.min_confidence, pose, covariance
        )
