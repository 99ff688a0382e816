"""Fusing hypotheses for every set of techniques at once, with weights learnt from truth.

docs/fusion.md has the equations, in the symbols that the comments here use.
"""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TOP_K, Hypothesis, TechniqueSet
from vpr_complement.core.top_k import among, distinct
from vpr_complement.fusion.repeats import RepeatFilter

MAX_SETS = 6000


@dataclass(frozen=True)
class FusionModel:
    """The constants of fusing. Weights are in logits per standard deviation of evidence."""

    weight: float = 2.0
    """A lone technique's first weight. A set of n starts at this over the root of n."""
    least_weight: float = 0.05
    """Above zero, so that a technique that has failed still has a gradient to recover by."""
    prior_curvature: float = 8.0
    """Damps the Newton steps, as about eight informative frames would."""
    forgetting: float = 0.995
    """Per frame. The weights then follow the last 200 frames or so."""
    listed: float = 0.3
    """The evidence that the last place on a shortlist has over a place that is not on it."""
    hit_share: float = 0.6
    """The share of a set's score that comes from its hits in the end. See `Fusion.set_scores`."""
    hit_frames: int = 150
    """Frames after which hits have half of that share."""


MODEL = FusionModel()


@dataclass(frozen=True, eq=False)
class Fusion:
    """One frame, as each set sees it. Columns are the places on anyone's shortlist."""

    places: np.ndarray
    features: np.ndarray
    """f: a row for each technique, with each place's evidence above the shortlist's last."""
    answered: np.ndarray
    """By set: whether every member gave a hypothesis."""
    logits: np.ndarray
    """L = w f, with a row for each set."""
    probabilities: np.ndarray
    """P, the softmax of each row over all of the map's places."""

    def best(self) -> np.ndarray:
        """Give each set's best place; -1 if its members listed none."""
        if not len(self.places):
            return np.full(len(self.logits), -1)
        return np.where(self.logits.max(axis=1) > 0, self.places[self.logits.argmax(axis=1)], -1)

    def chances(self, right_places: np.ndarray) -> np.ndarray:
        """Give the share of each set's listed probability that is on the right places."""
        right = self.probabilities @ among(self.places, right_places)
        return right / np.maximum(self.probabilities.sum(axis=1), 1e-300)

    def set_scores(self, right_places: np.ndarray, frames: int) -> np.ndarray:
        """Score each set on this frame, from 0 to 1, given how many frames came before.

        The probability on the right places is less noisy than a hit, but favours a set that is sure
        over one that is right more often. So hits take over as the frames add up.
        """
        share = MODEL.hit_share * frames / (frames + MODEL.hit_frames)
        return (1 - share) * self.chances(right_places) + share * among(self.best(), right_places)

    def hypothesis(self, subset: int) -> Hypothesis:
        """Give a set's shortlist, with probabilities for scores."""
        order = np.argsort(-self.logits[subset], kind='stable')[:TOP_K]
        order = order[self.logits[subset, order] > 0]
        scores, evidence = (
            a[subset, order].astype('f4') for a in (self.probabilities, self.logits)
        )
        return Hypothesis(self.places[order].astype(np.uint32), scores, evidence)


class Fuser:
    """A softmax over places of the members' weighted evidence, for each set up to a size.

    Evidence is high only on frames where a technique has a clear match, so each member counts by
    how sure it is. Its weight says how far being sure has meant being right. The selector, the
    evaluator and the report all fuse with this class, so their weights agree frame by frame.
    """

    def __init__(self, places: int, max_size: int = 2, techniques: Iterable[str] = ()) -> None:
        self._places, self._max_size = places, max_size
        self.techniques: list[str] = []
        self.subsets: list[TechniqueSet] = []
        self.members = self.weights = self._curvature = np.zeros((0, 0))
        """Each has a row for each set and a column for each technique."""
        self._repeats = RepeatFilter(alike=0.999)
        self.admit(techniques)

    def admit(self, techniques: Iterable[str]) -> None:
        """Add techniques, and the sets that they make possible, after those already known."""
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
        weights = self.members * MODEL.weight / np.sqrt(self.members.sum(axis=1, keepdims=True))
        curvature = np.full(weights.shape, MODEL.prior_curvature)
        old = tuple(map(slice, self.weights.shape))
        weights[old], curvature[old] = self.weights, self._curvature
        self.weights, self._curvature = weights, curvature

    def weights_of(self, subset: TechniqueSet) -> dict[str, float]:
        """Give a set's weights by name."""
        row = self.weights[self.subsets.index(subset)]
        return {name: float(row[self.techniques.index(name)]) for name in subset}

    def adopt(self, weights: Mapping[str, float]) -> None:
        """Start the set of these techniques from weights learnt elsewhere."""
        self.admit(weights)
        row = self.subsets.index(tuple(sorted(weights)))
        self.weights[row] = [weights.get(name, 0.0) for name in self.techniques]
        self._curvature[row] = 10 * MODEL.prior_curvature

    def fuse(self, hypotheses: Mapping[str, Hypothesis]) -> Fusion:
        """Fuse one frame. A set's result does not depend on techniques outside it."""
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

    def learn(self, fusion: Fusion, right_places: np.ndarray) -> bool:
        """Take a Newton step on each answering set's log-likelihood of the right places.

        Return False, and learn nothing, if the same right places show that the robot stands still.
        """
        if not self._repeats.admits((right_places, np.ones(len(right_places)))):
            return False
        if len(right_places):
            self._step(fusion, right_places)
        return True

    def _step(self, fusion: Fusion, right_places: np.ndarray) -> None:
        features, probabilities = fusion.features.T, fusion.probabilities
        right = among(fusion.places, right_places)
        logits = fusion.logits[:, right]
        peak = logits.max(axis=1, keepdims=True, initial=0)
        wanted = np.exp(logits - peak)
        unlisted = (len(right_places) - right.sum()) * np.exp(-peak)
        wanted /= wanted.sum(axis=1, keepdims=True) + unlisted  # Q: P, given a right place.
        expected = probabilities @ features
        gradient = wanted @ features[right] - expected  # g
        variance = probabilities @ (features * features) - expected * expected
        known = np.flatnonzero(fusion.answered), slice(features.shape[1])
        curvature = MODEL.prior_curvature + MODEL.forgetting * (
            self._curvature[known] - MODEL.prior_curvature
        )
        self._curvature[known] = curvature + variance[known]
        weights = self.weights[known] + gradient[known] / self._curvature[known]
        self.weights[known] = np.maximum(weights, MODEL.least_weight) * self.members[known]

    def _softmax(self, logits: np.ndarray) -> np.ndarray:
        peak = logits.max(axis=1, keepdims=True, initial=0)
        odds = np.exp(logits - peak)
        unlisted = (self._places - logits.shape[1]) * np.exp(-peak)
        return np.asarray(odds / (odds.sum(axis=1, keepdims=True) + unlisted))


def _above_floor(hypothesis: Hypothesis) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-hypothesis.evidence, kind='stable')[:TOP_K]
    evidence = hypothesis.evidence[order].astype(float)
    return hypothesis.places[order].astype(int), evidence - evidence[-1:] + MODEL.listed
