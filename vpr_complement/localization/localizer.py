"""From a team's fused shortlist to a fix with a confidence."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import TOP_K, Fix, Hypothesis, Truth
from vpr_complement.core.stamps import Stamp
from vpr_complement.core.top_k import among
from vpr_complement.fusion.fuser import Fusion
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.localization.confidence import ConfidenceFeatures, ConfidenceModel
from vpr_complement.localization.tracker import Tracker

_NEAR_MISS = 3
_JUMP = 12
"""Places. A fix that has moved further along the route than this starts a new track."""


class Located(NamedTuple):
    """A fix, and the cues that its confidence came from if it was tracked."""

    fix: Fix
    cues: np.ndarray | None
    news: bool = True
    """False where the frame repeats the one before, and so has nothing to teach."""


class Localizer:
    """Tracks along a route. On an unordered set, each frame stands alone."""

    def __init__(
        self, places: Places, radius: float, min_confidence: float, *, route: bool
    ) -> None:
        self._places, self._radius, self._min_confidence = places, radius, min_confidence
        self._tracker = Tracker(len(places)) if route else None
        self._cues = ConfidenceFeatures()
        self._scores: list[bytes] = []
        self.latest: Located | None = None
        self.integrity = ConfidenceModel(radius)

    def locate(
        self,
        stamp: Stamp,
        fusion: Fusion,
        subset: int,
        hypotheses: Mapping[str, Hypothesis],
        travel: float | None,
    ) -> Located | None:
        """Place the robot. `hypotheses` are the team's, and `travel` is metres forward."""
        listed = fusion.logits[subset] > 0
        places, logits = fusion.places[listed], fusion.logits[subset, listed]
        probabilities, tracker = fusion.probabilities[subset, listed], self._tracker
        if tracker is None:
            if not len(places):
                return None
            place = int(places[logits.argmax()])
            same = self._alike(place) if self._places.located else np.array([place])
            return self._located(place, float(probabilities[among(places, same)].sum()), None)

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
        if self.latest and not novelty:
            # A frozen camera or a dark tunnel looks like a standstill. Only odometry can tell.
            fix, stands = self.latest.fix, travel is not None and place == self.latest.fix.place
            fix = replace(fix, place=place, accepted=fix.accepted and stands)
            return Located(fix, self.latest.cues, news=False)
        alike = self._alike(place)
        if (
            self.latest
            and abs(place - self.latest.fix.place) > _JUMP
            and self.latest.fix.place not in alike
        ):
            self._cues.restart()
        cues = self._cues.observe(
            float(tracker.posterior[among(tracker.places, alike)].sum()),
            float(probabilities[among(places, alike)].sum()),
            novelty,
            hypotheses,
            alike,
        )
        self.latest = self._located(place, self.integrity.probability(cues), cues)
        return self.latest

    def learn(self, located: Located, truth: Truth) -> None:
        """Refine confidence and covariance. The tracker is not told."""
        if not located.news:
            return
        pose = self._places.pose(located.fix.place)
        turned = truth.pose is not None and abs(wrap(pose.yaw - truth.pose.yaw)) > HEADING_TOLERANCE
        right = located.fix.place in truth.places and not turned
        if located.cues is not None:
            self.integrity.learn(located.cues, right)
        if truth.pose is not None and not turned:
            # A trusted fix that just misses is part of the spread. A gross one is not Gaussian.
            near = math.dist(pose[:3], truth.pose[:3]) <= _NEAR_MISS * self._radius
            if near and (right or located.fix.accepted):
                self.integrity.measure(pose, truth.pose)

    def _alike(self, place: int) -> np.ndarray:
        """List the places for which this one would be a right fix."""
        around, yaws = self._places.around(place, self._radius), self._places.yaws
        return np.compress(~(np.abs(wrap(yaws[around] - yaws[place])) > HEADING_TOLERANCE), around)

    def _located(self, place: int, confidence: float, cues: np.ndarray | None) -> Located:
        variances = self.integrity.position_variance, self.integrity.yaw_variance
        return Located(Fix(place, confidence, confidence >= self._min_confidence, *variances), cues)
