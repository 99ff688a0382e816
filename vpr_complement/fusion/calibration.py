"""From one technique's similarities to evidence that can be added to another's. Needs no truth."""

import math
from collections.abc import Mapping

import numpy as np

from vpr_complement.core.records import Hypothesis, Match
from vpr_complement.core.top_k import distinct, top
from vpr_complement.fusion.repeats import RepeatFilter

_MEMORY = 128
_MEMORY_BYTES = 2**25
_CLIP = 3.5
"""Deviations. A true match stands higher than this, and must not be learnt as bias."""
_SAME_VIEW, _SAME_VIEW_LATELY = 0.9, 0.75
"""Frames whose scores correlate this well show the same view. A recent one more likely does."""
_NEIGHBOUR = 0.3
"""A recent frame that correlates this well is likely a neighbour, and shares the true match."""
_LATELY = 8
_HORIZON = 300
_BIAS_PRIOR, _VARIANCE_PRIOR = 10, 60
_RIDGE, _RIDGE_PER_SHARE = 0.5, 5.0
_CLIPPED_VARIANCE = 0.92
"""The mean of min(x^2, 4) for a standard normal x."""


class Calibrator:
    """Removes what past frames show to be no sign of a match.

    Some places score high for every frame, and some for every frame of a kind: snowy places for
    snowy frames. The first goes with each place's running mean. The second goes by regressing the
    scores on those of remembered frames. Frames that repeat a remembered view teach nothing, and
    are not explained by it, so a standstill or a second lap does no harm.
    """

    def __init__(self, places: int) -> None:
        self._bias = np.zeros(places, np.float32)
        self._variance = np.ones(places, np.float32)
        rows = max(8, min(_MEMORY, _MEMORY_BYTES // (4 * places)))
        self._memory = np.zeros((rows, places), np.float32)
        self._gram = np.zeros((rows, rows))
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
        residual = _standardised(scores) - self._bias
        limit = _CLIP * _deviation(residual)
        clipped = np.clip(residual, -limit, limit)
        pattern = _standardised(clipped)
        memory = self._memory[: self._seen]
        likeness = memory @ pattern / places
        recent = self._seen - self._learnt_at[: len(memory)] <= _LATELY
        others = np.flatnonzero(likeness < np.where(recent, _NEIGHBOUR, _SAME_VIEW))
        if len(others):
            # With few places, remembered frames can explain anything, so trust them less.
            ridge = _RIDGE + _RIDGE_PER_SHARE * len(memory) / places
            system = self._gram[others][:, others]
            system.flat[:: len(others) + 1] += ridge
            shares = np.zeros(len(memory), np.float32)
            shares[others] = np.linalg.solve(system, likeness[others]) * _deviation(clipped)
            residual = residual - shares @ memory
        residual = _standardised(residual)
        evidence = _standardised(residual / np.sqrt(self._variance))
        best = top(evidence)
        new = (likeness < np.where(recent, _SAME_VIEW_LATELY, _SAME_VIEW)).all() and pattern.any()
        if new and self._repeats.admits((best, evidence[best] - evidence[best].min())):
            self._learn(clipped, residual, pattern, likeness)
        return evidence, best

    def _learn(
        self, clipped: np.ndarray, residual: np.ndarray, pattern: np.ndarray, likeness: np.ndarray
    ) -> None:
        held = len(likeness)
        row = held if held < len(self._memory) else int(self._random.integers(held))
        self._memory[row], self._learnt_at[row] = pattern, self._seen
        self._gram[row, :held] = self._gram[:held, row] = likeness
        self._gram[row, row] = 1
        self._seen += 1
        frames = min(self._seen, _HORIZON)
        self._bias += clipped / (frames + _BIAS_PRIOR)
        squares = np.minimum(residual * residual, 4) / _CLIPPED_VARIANCE
        self._variance += (squares - self._variance) / (frames + _VARIANCE_PRIOR)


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


def _deviation(values: np.ndarray) -> float:
    centred = values - values.mean()
    return math.sqrt(float(centred @ centred) / len(values))


def _standardised(values: np.ndarray) -> np.ndarray:
    if values.max() == values.min():
        return np.zeros(len(values), np.float32)
    return np.asarray((values - values.mean()) / max(_deviation(values), 1e-30), np.float32)
