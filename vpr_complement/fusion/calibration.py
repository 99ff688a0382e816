"""From one technique's similarities to evidence that can be added to another's. Needs no truth.

docs/fusion.md has the equations, in the symbols that the comments here use.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.core.records import Hypothesis, Match
from vpr_complement.core.top_k import distinct, top
from vpr_complement.fusion.repeats import RepeatFilter


@dataclass(frozen=True)
class CalibrationModel:
    """The constants of calibration. Correlations are between two frames' scores over all places."""

    memory: int = 128
    """Past frames to regress on. More would explain little more, and cost their square."""
    memory_bytes: int = 2**25
    """On a large map, fewer frames are remembered, so that they fit in this."""
    clip: float = 3.5
    """Standard deviations. A true match stands higher than this, and must not be learnt as bias."""
    same_view: float = 0.9
    """The correlation from which a remembered frame shows the same view, as on a second lap."""
    recent: int = 8
    """Remembered frames that count as recent. They were taken nearby, so lower limits apply."""
    same_view_recent: float = 0.75
    """The correlation from which a recent frame shows the same view."""
    neighbour: float = 0.3
    """The correlation from which a recent frame shares the true match, and may not explain it."""
    horizon: int = 300
    """Frames that the running means cover, so that they follow the light within a drive."""
    bias_prior: int = 10
    """Imagined frames with no bias, which keep the first real ones from counting too much."""
    variance_prior: int = 60
    """Imagined frames with a variance of 1. A variance takes more frames to learn than a mean."""
    ridge: float = 0.5
    ridge_per_frame: float = 5.0
    """Added for each remembered frame per place: with few places, they could explain anything."""


MODEL = CalibrationModel()
_CLIPPED_VARIANCE = 0.92
"""The mean of min(x^2, 4) for a standard normal x."""


class Calibrator:
    """Removes the part of a frame's scores that past frames show to be no sign of a match.

    Some places score high for every frame: each place's running mean removes that. Others score
    high for every frame of a kind, as snowy places do for snowy frames: a regression on remembered
    frames removes that. A frame that repeats a remembered view is not learnt from, and that view is
    left out of its regression, so a standstill or a second lap does no harm.
    """

    def __init__(self, places: int) -> None:
        self._bias = np.zeros(places, np.float32)
        self._variance = np.ones(places, np.float32)
        rows = max(8, min(MODEL.memory, MODEL.memory_bytes // (4 * places)))
        self._memory = np.zeros((rows, places), np.float32)
        self._gram = np.zeros((rows, rows), np.float32)
        self._learnt_at = np.zeros(rows, int)
        self._seen = 0
        self._repeats = RepeatFilter()
        self._random = np.random.default_rng(0)

    def hypothesis(
        self, raw: np.ndarray, centred: np.ndarray | None = None, latency: float = math.nan
    ) -> Hypothesis:
        """Shortlist the best places by raw score and by evidence. NaN is no score."""
        scored = np.isfinite(raw)
        if not scored.any():
            return Hypothesis(latency=latency)
        scores = raw if centred is None else centred
        if not scored.all():
            scores = np.where(scored, scores, np.median(scores[scored]))
            raw = np.where(scored, raw, -np.inf)
        evidence, best = self._evidence(scores)
        places = _by_score(raw, best if scored.all() else top(np.where(scored, evidence, -np.inf)))
        places = places[scored[places]]
        return Hypothesis(
            places.astype(np.uint32), raw[places].astype(np.float32), evidence[places], latency
        )

    def _evidence(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each place's evidence, and the places with the most."""
        places = len(scores)
        is_flat = scores.max() == scores.min()  # Rounding would leave a pattern of its own.
        residual = _standardised(scores * (not is_flat))[0] - self._bias  # r = z(s) - b
        limit = MODEL.clip * _standardised(residual)[1]
        clipped = np.minimum(np.maximum(residual, -limit), limit)  # c
        pattern, deviation = _standardised(clipped)  # p
        memory = self._memory[: self._seen]  # M
        correlations = memory @ pattern / places  # k = M p / N
        recent = self._learnt_at[: len(memory)] >= self._seen - MODEL.recent
        others = correlations < np.where(recent, MODEL.neighbour, MODEL.same_view)
        if others.any():
            residual -= (self._regress(correlations, others) * deviation) @ memory  # r - a M
        residual = _standardised(residual)[0]
        evidence = _standardised(residual / np.sqrt(self._variance))[0]  # e
        best = top(evidence)
        new = (
            correlations < np.where(recent, MODEL.same_view_recent, MODEL.same_view)
        ).all() and pattern.any()
        if new and self._repeats.admits((best, evidence[best] - evidence[best].min())):
            self._learn(clipped, residual, pattern, correlations)
        return evidence, best

    def _regress(self, correlations: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Give each remembered frame's coefficient, which is 0 unless it is `used`."""
        held = len(used)
        system = self._gram[:held, :held].copy()
        if not used.all():
            system[~used] = system[:, ~used] = 0
        system.flat[:: held + 1] += MODEL.ridge + MODEL.ridge_per_frame * held / len(self._bias)
        wanted = (correlations * used)[:, None]
        return np.asarray(cv2.solve(system, wanted, flags=cv2.DECOMP_CHOLESKY)[1][:, 0])

    def _learn(
        self,
        clipped: np.ndarray,
        residual: np.ndarray,
        pattern: np.ndarray,
        correlations: np.ndarray,
    ) -> None:
        """Remember a frame, in place of a random one if the memory is full, and update b and v."""
        held = len(correlations)
        row = held if held < len(self._memory) else int(self._random.integers(held))
        self._memory[row], self._learnt_at[row] = pattern, self._seen
        self._gram[row, :held] = self._gram[:held, row] = correlations
        self._gram[row, row] = 1
        self._seen += 1
        frames = min(self._seen, MODEL.horizon)
        self._bias += clipped / (frames + MODEL.bias_prior)
        squares = np.minimum(residual * residual, 4) / _CLIPPED_VARIANCE
        self._variance += (squares - self._variance) / (frames + MODEL.variance_prior)


class Calibrators:
    """A calibrator for each technique that has been heard from."""

    def __init__(self) -> None:
        self._calibrators: dict[str, Calibrator] = {}

    def hypotheses(self, matches: Mapping[str, Match]) -> dict[str, Hypothesis]:
        """Turn one frame's matches into hypotheses."""
        return {name: self._hypothesis(name, match) for name, match in matches.items()}

    def _hypothesis(self, name: str, match: Match) -> Hypothesis:
        if match.similarities is None:
            return Hypothesis(latency=match.latency)
        if name not in self._calibrators:
            self._calibrators[name] = Calibrator(len(match.similarities.raw))
        return self._calibrators[name].hypothesis(*match.similarities, match.latency)


def shortlist(scores: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Give the indices of the best by score and the best by evidence, highest score first."""
    return _by_score(scores, top(evidence))


def _by_score(scores: np.ndarray, included: np.ndarray) -> np.ndarray:
    chosen = distinct(top(scores), included)
    return np.asarray(chosen[np.argsort(-scores[chosen], kind='stable')])


def shortlist_evidence(scores: np.ndarray) -> np.ndarray:
    """Estimate evidence from a shortlist's raw scores alone, taking them for a normal tail."""
    excess = scores.astype(np.float64) - scores.min(initial=np.inf)
    usual = max(float(excess.mean()), 1e-30) if len(scores) else 1.0
    return np.asarray(2 + 0.4 * excess / usual, np.float32)


def _standardised(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Give values with a mean of 0 and a deviation of 1, and the deviation that they had."""
    centred = values - float(values.sum()) / len(values)
    deviation = math.sqrt(float(centred @ centred) / len(values))
    return np.asarray(centred / max(deviation, 1e-30), np.float32), deviation
