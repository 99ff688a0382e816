"""How likely a fix is to be right."""

import math
from collections.abc import Mapping

import numpy as np

from vpr_complement.core.records import Hypothesis

CUES = ('constant', 'posterior', 'frame', 'agreement', 'age', 'track_similarity', 'track_agreement')
WEIGHTS = (-1.95, 0.62, -0.08, 1.39, 0.09, 2.19, 2.49)
"""Fitted on Corridor, Gardens Point and Nordland, whole and with stretches cut from the map.
`python -m bench integrity` fits them again, and measures the fit on routes left out of it."""


_HORIZON = 500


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


def confidence(features: np.ndarray) -> float:
    """Give the probability that a fix with these features is right, by a logistic model."""
    return 0.5 + 0.5 * math.tanh(float(features @ WEIGHTS) / 2)
