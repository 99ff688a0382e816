"""One image as the techniques see it."""

import time
from collections.abc import Callable, Hashable

import cv2
import numpy as np

_BRIGHTEST = 99
"""The percentile of an image's grey levels that counts as its brightest. Lamps lie above it."""
_MOST_GAIN = 16.0
"""An image that needs more than this has too few grey levels to show anything but noise."""


class View:
    """An image, and what has been computed from it, so that techniques share the work."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = image
        self._reused = 0.0
        self._brightened: dict[float, View | None] = {}
        self._results: dict[Hashable, tuple[np.ndarray, float]] = {}

    @property
    def reused(self) -> float:
        """Seconds saved by sharing so far. Adding them back gives a technique's cost alone."""
        return self._reused + sum(each.reused for each in self._brightened.values() if each)

    def brightened(self, level: float) -> 'View':
        """Give the image amplified until its brightest parts reach a grey level, if they do not."""
        if level not in self._brightened:
            step = max(1, min(self.image.shape[:2]) // 64)
            grey = luma(np.ascontiguousarray(self.image[::step, ::step]))
            gain = level / max(float(np.percentile(grey, _BRIGHTEST)), level / _MOST_GAIN)
            amplified = View(cv2.convertScaleAbs(self.image, alpha=gain)) if gain > 1 else None
            self._brightened[level] = amplified
        return self._brightened[level] or self

    def once(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Compute something, unless it has been computed under this key already."""
        if key in self._results:
            self._reused += self._results[key][1]
        else:
            start = time.thread_time() + self.reused
            result = compute()
            self._results[key] = result, time.thread_time() + self.reused - start
        return self._results[key][0]

    def resized(self, height: int, width: int, enlarge: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Give the image, grey or BGR as it came, stretched to a size."""
        return self.once(
            ('resized', height, width, enlarge), lambda: _resize(self.image, height, width, enlarge)
        )

    def grey(self, side: int) -> np.ndarray:
        """Give the image's luma, stretched to a square."""
        if self.image.ndim == 2:
            return self.resized(side, side)
        return _resize(luma(self.image), side, side)


def luma(image: np.ndarray) -> np.ndarray:
    """Give a grey or BGR image in grey."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def _resize(
    image: np.ndarray, height: int, width: int, enlarge: int = cv2.INTER_LINEAR
) -> np.ndarray:
    smaller = image.shape[0] >= height and image.shape[1] >= width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if smaller else enlarge)
