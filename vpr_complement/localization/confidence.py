"""How likely a fix is to be right, and how far off it is when it is."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from vpr_complement.core.records import Hypothesis, Pose
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap

CUES = ('constant', 'posterior', 'frame', 'agreement', 'age', 'track_similarity', 'track_agreement')
WEIGHTS = (-1.95, 0.62, -0.08, 1.39, 0.09, 2.19, 2.49)
"""Fitted on Corridor, Gardens Point and Nordland, whole and with stretches cut from the map.
`python -m bench integrity` fits them again, and measures the fit on routes left out of it."""


_PRIOR_CURVATURE = 30.0
_FORGETTING = 0.999
_PRIOR_FRAMES, _HORIZON = 10, 500


def _logit(probability: float) -> float:
    return math.log((probability + 1e-3) / (1 - min(probability, 1) + 1e-3))


class ConfidenceFeatures:
    """Signs that a tracked fix is right, none of which needs truth."""

    def __init__(self) -> None:
        self._age = self._track_similarity = self._track_agreement = 0.0
        self._usual: dict[str, tuple[float, float, float]] = {}

    def observe(
        self,
        posterior: float,
        frame: float,
        novelty: float,
        hypotheses: Mapping[str, Hypothesis],
        around: np.ndarray,
    ) -> np.ndarray:
        """Give the cues for a fix, from the probabilities that tracker and frame give it.

        A view that has hardly changed, as its novelty says, adds little to its track's record.
        """
        near = set(around.tolist())
        agreement = float(np.mean([each.calibrated_best in near for each in hypotheses.values()]))
        similarity = float(
            np.mean([self._similarity(*item, novelty) for item in hypotheses.items()])
        )
        age = math.log1p(min(self._age, 30))
        self._age += novelty
        self._track_similarity += 0.2 * novelty * (similarity - self._track_similarity)
        self._track_agreement += 0.1 * novelty * (agreement - self._track_agreement)
        track = age, self._track_similarity, self._track_agreement
        return np.array([1, _logit(posterior), _logit(frame), agreement, *track])

    def restart(self) -> None:
        """Begin a new track."""
        self._age = self._track_similarity = self._track_agreement = 0.0

    def _similarity(self, name: str, hypothesis: Hypothesis, novelty: float) -> float:
        """Give the best raw score in deviations from the technique's usual one."""
        if hypothesis.best is None:
            return -3.0
        score = float(hypothesis.scores[0])
        count, mean, variance = self._usual.get(name, (0.0, score, 0.0))
        share = novelty / min(count + novelty, _HORIZON)
        variance = (1 - share) * (variance + share * (score - mean) ** 2)
        self._usual[name] = count + novelty, mean + share * (score - mean), variance
        return float(np.clip((score - mean) / math.sqrt(variance + 1e-20), -3, 3)) * (1 - share)


class ConfidenceModel:
    """A logistic model of the cues, and the variances of fixes. Truth refines both."""

    def __init__(self, radius: float, weights: Sequence[float] = WEIGHTS) -> None:
        self.weights = np.array(weights, float)
        # Until measured: spread evenly over the radius and the tolerance.
        self.position_variance = max(radius * radius / 3, 1e-4)
        self.yaw_variance = HEADING_TOLERANCE**2 / 3
        self._curvature = _PRIOR_CURVATURE * np.eye(len(CUES))
        self._measured = 0

    def probability(self, cues: np.ndarray) -> float:
        """Give the chance that a fix with these cues is right."""
        return 0.5 + 0.5 * math.tanh(float(self.weights @ cues) / 2)

    def learn(self, cues: np.ndarray, right: bool) -> None:
        """Take a Newton step on one fix's outcome."""
        probability = self.probability(cues)
        prior = _PRIOR_CURVATURE * np.eye(len(cues))
        self._curvature = prior + _FORGETTING * (self._curvature - prior)
        self._curvature += probability * (1 - probability) * np.outer(cues, cues)
        self.weights += np.linalg.solve(self._curvature, (right - probability) * cues)

    def measure(self, fix: Pose, truth: Pose) -> None:
        """Take in the error of a fix. Along a route it lies on one axis, so each gets all."""
        self._measured += 1
        share = 1 / (min(self._measured, _HORIZON) + _PRIOR_FRAMES)
        error = max(math.dist(fix[:3], truth[:3]) ** 2, 1e-4)
        self.position_variance += share * (error - self.position_variance)
        if math.isfinite(turn := wrap(fix.yaw - truth.yaw)):
            self.yaw_variance += share * (max(turn * turn, 1e-4) - self.yaw_variance)
