"""Fusing hypotheses for every team of techniques at once, with weights learnt from truth."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TOP_K, Hypothesis, TechniqueSet
from vpr_complement.core.top_k import among, distinct

MAX_SETS = 6000

_WEIGHT = 2.0
_LEAST_WEIGHT = 0.05
_PRIOR_CURVATURE = 8.0
_FORGETTING = 0.995
_HITS, _HITS_AFTER = 0.6, 150
_LISTED = 0.3
"""The evidence, in deviations, that the last place on a shortlist has over one that is not."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """One frame, as each team sees it. Columns are the places on anyone's shortlist."""

    places: np.ndarray
    features: np.ndarray
    """By technique: each place's evidence above the shortlist's floor."""
    answered: np.ndarray
    """By team: whether every member gave a hypothesis."""
    logits: np.ndarray
    probabilities: np.ndarray

    def best(self) -> np.ndarray:
        """Give each team's best place; -1 if its members listed none."""
        if not len(self.places):
            return np.full(len(self.logits), -1)
        return np.where(self.logits.max(axis=1) > 0, self.places[self.logits.argmax(axis=1)], -1)

    def chances(self, right_places: np.ndarray) -> np.ndarray:
        """Give the share of each team's listed probability that is on the right places."""
        right = self.probabilities @ among(self.places, right_places)
        return right / np.maximum(self.probabilities.sum(axis=1), 1e-300)

    def set_scores(
        self, right_places: np.ndarray, frames: int, chances: np.ndarray | None = None
    ) -> np.ndarray:
        """Score the teams for ranking them, after this many frames, from their chances if known.

        Chances are less noisy than hits, but favour a team that is sure over one that is right more
        often. So hits take over as the frames add up.
        """
        share = _HITS * frames / (frames + _HITS_AFTER)
        hits = among(self.best(), right_places)
        chances = self.chances(right_places) if chances is None else chances
        return (1 - share) * chances + share * hits

    def hypothesis(self, subset: int) -> Hypothesis:
        """Give a team's shortlist, with probabilities for scores."""
        order = np.argsort(-self.logits[subset], kind='stable')[:TOP_K]
        order = order[self.logits[subset, order] > 0]
        scores, evidence = (
            a[subset, order].astype('f4') for a in (self.probabilities, self.logits)
        )
        return Hypothesis(self.places[order].astype(np.uint32), scores, evidence)


class Fuser:
    """A softmax over places of the members' weighted evidence, for each team up to a size.

    Evidence is high only on frames where a technique has a clear match, so a member counts for as
    much as it is sure. Its weight, from a Newton step on each frame's truth, says how far being
    sure has meant being right.
    """

    def __init__(self, places: int, max_size: int = 2, techniques: Iterable[str] = ()) -> None:
        self._places, self._max_size = places, max_size
        self.techniques: list[str] = []
        self.subsets: list[TechniqueSet] = []
        self.members = self.weights = self._curvature = np.zeros((0, 0))
        """Each has a row for each team and a column for each technique."""
        self.admit(techniques)

    def admit(self, techniques: Iterable[str]) -> None:
        """Add techniques, and the teams that they make possible, after those already known."""
        if not (new := sorted(set(techniques) - set(self.techniques))):
            return
        names = self.techniques + new
        sizes = range(1, self._max_size + 1)
        if sum(math.comb(len(names), size) for size in sizes) > MAX_SETS:
            raise VprError(
                f'{len(names)} techniques make more than {MAX_SETS} sets of up to '
                f'{self._max_size}; lower max_techniques'
            )
        possible = (
            subset for size in sizes for subset in itertools.combinations(sorted(names), size)
        )
        self.subsets += [subset for subset in possible if not set(subset).isdisjoint(new)]
        self.techniques = names
        self.members = np.array(
            [[name in subset for name in names] for subset in self.subsets], float
        )
        weights = self.members * _WEIGHT / np.sqrt(self.members.sum(axis=1, keepdims=True))
        curvature = np.full(weights.shape, _PRIOR_CURVATURE)
        old = tuple(map(slice, self.weights.shape))
        weights[old], curvature[old] = self.weights, self._curvature
        self.weights, self._curvature = weights, curvature

    def weights_of(self, subset: TechniqueSet) -> dict[str, float]:
        """Give a team's weights by name."""
        row = self.weights[self.subsets.index(subset)]
        return {name: float(row[self.techniques.index(name)]) for name in subset}

    def adopt(self, weights: Mapping[str, float]) -> None:
        """Start the team of these techniques from weights learnt elsewhere."""
        self.admit(weights)
        row = self.subsets.index(tuple(sorted(weights)))
        self.weights[row] = [weights.get(name, 0.0) for name in self.techniques]
        self._curvature[row] = 10 * _PRIOR_CURVATURE

    def fuse(self, hypotheses: Mapping[str, Hypothesis]) -> Fusion:
        """Fuse one frame. A team's result does not depend on techniques outside it."""
        self.admit(hypotheses)
        lists = {name: _above_floor(hypothesis) for name, hypothesis in hypotheses.items()}
        places = distinct(np.zeros(0, int), *(p for p, _ in lists.values()))
        features = np.zeros((len(self.techniques), len(places)))
        absent = np.ones(len(self.techniques))
        for row, name in enumerate(self.techniques):
            if name in lists:
                features[row, places.searchsorted(lists[name][0])] = lists[name][1]
                absent[row] = 0
        logits = self.weights @ features
        return Fusion(places, features, self.members @ absent == 0, logits, self._softmax(logits))

    def learn(self, fusion: Fusion, right_places: np.ndarray) -> None:
        """Move each answering team's weights towards giving the right places more probability."""
        if not len(right_places):
            return
        features, probabilities = fusion.features.T, fusion.probabilities
        right = among(fusion.places, right_places)
        logits = fusion.logits[:, right]
        peak = logits.max(axis=1, keepdims=True, initial=0)
        wanted = np.exp(logits - peak)
        unlisted = (len(right_places) - right.sum()) * np.exp(-peak)
        wanted /= wanted.sum(axis=1, keepdims=True) + unlisted
        expected = probabilities @ features
        gradient = wanted @ features[right] - expected
        variance = probabilities @ (features * features) - expected * expected
        known = np.flatnonzero(fusion.answered), slice(features.shape[1])
        curvature = _PRIOR_CURVATURE + _FORGETTING * (self._curvature[known] - _PRIOR_CURVATURE)
        self._curvature[known] = curvature + variance[known]
        weights = self.weights[known] + gradient[known] / self._curvature[known]
        self.weights[known] = np.maximum(weights, _LEAST_WEIGHT) * self.members[known]

    def _softmax(self, logits: np.ndarray) -> np.ndarray:
        peak = logits.max(axis=1, keepdims=True, initial=0)
        odds = np.exp(logits - peak)
        unlisted = (self._places - logits.shape[1]) * np.exp(-peak)
        return np.asarray(odds / (odds.sum(axis=1, keepdims=True) + unlisted))


def _above_floor(hypothesis: Hypothesis) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-hypothesis.evidence, kind='stable')[:TOP_K]
    evidence = hypothesis.evidence[order].astype(float)
    return hypothesis.places[order].astype(int), evidence - evidence[-1:] + _LISTED
