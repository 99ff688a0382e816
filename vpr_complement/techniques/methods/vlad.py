"""Vectors of locally aggregated descriptors (Jegou et al. 2010), and their vocabularies."""

from abc import abstractmethod

import cv2
import numpy as np

from vpr_complement.techniques.technique import Technique, cosine
from vpr_complement.techniques.view import View

_ROUNDING = 0.03
"""How far rounding may move a feature towards another word, as a share of the feature's length."""
_MOST_TIES, _PASSES = 512, 3
"""How many near ties `agreement` tries to settle the other way, and in how many rounds."""
_SETTLED = 0.99
"""From this cosine on, what is left of the difference is the features' own rounding."""


class HardVlad(Technique):
    """A technique that assigns each local feature to the one nearest word of its vocabulary."""

    @abstractmethod
    def features(self, view: View) -> np.ndarray:
        """Give an image's local features, one a row."""

    @abstractmethod
    def normalised(self, sums: np.ndarray) -> np.ndarray:
        """Turn each word's summed residuals into the descriptor."""

    def describe(self, view: View) -> np.ndarray:
        """Sum the features' residuals word by word, and normalise them."""
        features, words = self.features(view), self.fitted['vocabulary']
        return self.normalised(residuals(features, words, nearest_words(features, words)))

    def agreement(self, view: View, stored: np.ndarray) -> float:
        """Give the cosine, after settling each near tie between two words as the stored one did.

        A feature that lies midway between two words goes to either, depending on how the
        processor rounds. If it is a word's only feature, that changes a large part of the
        descriptor although neither the code nor the weights have changed.
        """
        features, words = self.features(view), self.fitted['vocabulary']

        def score(assigned: np.ndarray) -> float:
            sums = residuals(features, words, assigned)
            return cosine(self._finished(self.normalised(sums)), stored)

        assigned = nearest_words(features, words)
        best = score(assigned)
        for moved, targets in _moves(assigned, near_ties(features, words)) * _PASSES:
            if best >= _SETTLED:
                break
            other = assigned.copy()
            other[moved] = targets
            if (other != assigned).any() and (found := score(other)) > best:
                assigned, best = other, found
        return best


def vocabulary(features: np.ndarray, words: int, rounds: int = 25) -> np.ndarray:
    """Cluster features, one a row, the same way each time."""
    features = np.resize(features, (max(words, len(features)), features.shape[1]))
    cv2.setRNGSeed(0)
    labels = np.zeros((len(features), 1), np.int32)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, rounds, 0.0
    return np.asarray(cv2.kmeans(features, words, labels, criteria, 1, cv2.KMEANS_PP_CENTERS)[2])


def nearest_words(features: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Give the number of the word that each feature lies nearest to."""
    return np.asarray(_nearness(features, words).argmax(axis=1))


def near_ties(features: np.ndarray, words: np.ndarray) -> np.ndarray:
    """List the (feature, word) pairs where rounding could make that word the nearest instead.

    The closest ties come first.
    """
    nearness = _nearness(features, words)
    nearest = nearness.argmax(axis=1)
    apart = np.array([np.linalg.norm(words - word, axis=1) for word in words])[nearest]
    scale = np.maximum(apart * np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    # The distance from each feature to the plane midway between its word and each other word.
    margins = (nearness.max(axis=1, keepdims=True) - nearness) / scale
    margins[np.arange(len(features)), nearest] = np.inf
    tied = margins < _ROUNDING
    return np.argwhere(tied)[np.argsort(margins[tied])]


def residuals(features: np.ndarray, words: np.ndarray, assigned: np.ndarray) -> np.ndarray:
    """Give, for each word, the summed differences from it of the features assigned to it."""
    members = (assigned == np.arange(len(words))[:, None]).astype(np.float32)
    return np.asarray(members @ features - members.sum(axis=1, keepdims=True) * words)


def _moves(assigned: np.ndarray, ties: np.ndarray) -> list[tuple[list[int], list[int]]]:
    """List the changes of assignment that are worth trying, each as features and their words."""
    counts = np.bincount(assigned, minlength=ties[:, 1].max(initial=0) + 1)
    sizes = counts[ties[:, 1]]
    fullest = dict(ties[np.argsort(sizes, kind='stable')].tolist())
    # A normalised word counts in full until its last feature leaves, so they must go together.
    members = (np.flatnonzero(assigned == word).tolist() for word in np.unique(assigned))
    emptying = [(own, [fullest[n] for n in own]) for own in members if set(own) <= fullest.keys()]
    singles = [([feature], [word]) for feature, word in ties[:_MOST_TIES].tolist()]
    # A move that helps at first may prove wrong after later ones.
    undoing = [([feature], [assigned[feature]]) for feature in fullest]
    return emptying + singles + undoing


def _nearness(features: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Give minus half the squared distances, less a term that is the same for every word."""
    return np.asarray(features @ words.T - (words * words).sum(axis=1) / 2)
