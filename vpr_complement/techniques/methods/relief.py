"""A thumbnail with its lighting taken out, after SeqSLAM's (Milford and Wyeth 2012)."""

from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

_NOISE = 2.0
"""Grey levels. Contrast as faint as this is not brought up to that of the rest."""


@dataclass
class Relief(Technique):
    """It keeps the fine layout that networks pool away, so it fails on other frames than they."""

    kind = 'relief'
    summary = "Each pixel's local contrast and edge direction, in a thumbnail"
    size = 3 * 64 * 64

    side: int = 64
    reach: float = 3.0
    """The deviation, in pixels, of the Gaussian that contrast is measured over."""

    def describe(self, view: View) -> np.ndarray:
        """Give the shading, and then the edges' two planes, each half at the same length."""
        grey = view.grey(self.side).astype(np.float32)
        grey -= grey[0, 0]  # So that rounding leaves no pattern on a blank image.
        detail = grey - self._around(grey)
        shading = detail / (np.sqrt(self._around(detail * detail)) + _NOISE)

        dx, dy = (cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, ksize=1) for x in (1, 0))
        strength = np.sqrt(dx * dx + dy * dy)
        # At twice its angle, an edge is the same whichever side is the lighter, as after dark.
        edges = np.stack([dx * dx - dy * dy, 2 * dx * dy])
        edges /= (strength + 1e-6) * (self._around(strength) + _NOISE)
        return unit(np.concatenate([unit(shading.ravel()), unit(edges.ravel())]))

    def _around(self, values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), self.reach)
