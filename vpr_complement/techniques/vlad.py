"""Vectors of locally aggregated descriptors (Jegou et al. 2010), and their vocabularies."""

import cv2
import numpy as np


def vocabulary(features: np.ndarray, words: int, rounds: int = 25) -> np.ndarray:
    """Cluster features, one a row, the same way each time."""
    features = np.resize(features, (max(words, len(features)), features.shape[1]))
    cv2.setRNGSeed(0)
    labels = np.zeros((len(features), 1), np.int32)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, rounds, 0.0
    return np.asarray(cv2.kmeans(features, words, labels, criteria, 1, cv2.KMEANS_PP_CENTERS)[2])


def nearest_words(features: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Give the number of the word that each feature lies nearest to."""
    return np.asarray((features @ words.T - (words * words).sum(axis=1) / 2).argmax(axis=1))


def residuals(features: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Give, for each word, the summed differences from it of the features nearest to it."""
    members = (nearest_words(features, words) == np.arange(len(words))[:, None]).astype(np.float32)
    return np.asarray(members @ features - members.sum(axis=1, keepdims=True) * words)
