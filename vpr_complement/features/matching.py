"""Matching descriptors between two images."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np


class Matches(NamedTuple):
    """Pairs of rows, each of which is the other's nearest neighbour."""

    first: np.ndarray
    second: np.ndarray
    ratios: np.ndarray
    """Lowe's ratio: the pair's distance, over that from `second` to its next nearest."""


def unit(descriptors: np.ndarray) -> np.ndarray:
    """Turn stored descriptors into vectors of length one."""
    vectors = descriptors.astype(np.float32)
    return vectors / np.sqrt(np.maximum(np.einsum('ij,ij->i', vectors, vectors), 1))[:, None]


def match(first: np.ndarray, second: np.ndarray, ratio: float) -> Matches:
    """Match unit vectors, and keep the pairs whose ratio is at most this."""
    if not (len(first) and len(second)):
        return Matches(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    cosines, rows = second @ first.T, np.arange(len(second))
    nearest = cosines.argmax(axis=1)
    best = cosines[rows, nearest]
    is_mutual = best >= cosines.max(axis=0)[nearest]
    cosines[rows, nearest] = -1
    ratios = np.sqrt(np.maximum(1 - best, 0) / np.maximum(1 - cosines.max(axis=1), 1e-6))
    kept = is_mutual & (ratios <= ratio)
    return Matches(nearest[kept], rows[kept], ratios[kept])


def epipolar_inliers(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """Mark the pairs of points that one motion of the camera explains, in the points' own units."""
    mask = None
    if len(first) >= 12:
        a, b = (np.ascontiguousarray(each / tolerance, np.float32) for each in (first, second))
        with suppress(cv2.error):  # OpenCV fails an assertion on some degenerate sets of points.
            mask = cv2.findFundamentalMat(a, b, cv2.USAC_DEFAULT, 1.0, 0.99, 500)[1]
    return np.zeros(len(first), bool) if mask is None else mask.ravel() > 0
