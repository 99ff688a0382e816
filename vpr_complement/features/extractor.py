"""Local features, and what every kind of extractor has in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import cv2
import numpy as np

LONGEST_SIDE = 640
"""Pixels. A larger image is shrunk to this, which bounds the cost of a frame."""
SHORTEST_SIDE = 128
"""Pixels. An image with a shorter side has too few features for geometry."""
MOST_FEATURES = 1024


class Features(NamedTuple):
    """An image's keypoints, the strongest first."""

    pixels: np.ndarray
    """Their columns and rows in the image as it was given. Pixel centres are whole numbers."""
    descriptors: np.ndarray
    """A row of 8-bit integers for each. They are compared by cosine."""
    size: tuple[int, int]
    """The image's width and height."""

    @property
    def pixel(self) -> float:
        """How many of the image's pixels make one of those that the extractor saw."""
        return max(1.0, max(self.size) / LONGEST_SIDE)


def is_large_enough(size: tuple[int, int]) -> bool:
    """Say whether images of this width and height have features."""
    return min(size) * min(1.0, LONGEST_SIDE / max(size)) >= SHORTEST_SIDE


def quantised(descriptors: np.ndarray) -> np.ndarray:
    """Scale each row to fill 8 bits, which leaves its cosines as they are."""
    peaks = np.abs(descriptors).max(axis=1, keepdims=True, initial=1e-9)
    return np.rint(descriptors * (127 / peaks)).astype(np.int8)


class Extractor(ABC):
    """Finds and describes keypoints. Threads may share one."""

    length: int
    """How many values a descriptor has."""
    same: float
    """The cosine above which two of them look the same."""
    stride = 1
    """The sides of the image that `_detect` takes are multiples of this."""

    def __call__(self, image: np.ndarray) -> Features:
        """Give the features of a grey or BGR image. A tiny one has none."""
        size = image.shape[1], image.shape[0]
        pixels, descriptors = np.zeros((0, 2)), np.zeros((0, self.length))
        if is_large_enough(size):
            shrunk = np.multiply(size, min(1.0, LONGEST_SIDE / max(size)))
            seen = np.rint(shrunk / self.stride).astype(int) * self.stride
            grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            how = cv2.INTER_AREA if (size > 1.2 * seen).all() else cv2.INTER_LINEAR
            pixels, descriptors = self._detect(cv2.resize(grey, seen.tolist(), interpolation=how))
            pixels = (pixels + 0.5) * (size / seen) - 0.5
        return Features(pixels.astype(np.float32), quantised(descriptors), size)

    @abstractmethod
    def _detect(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the pixels and descriptors of at most `MOST_FEATURES` keypoints, strongest first."""
