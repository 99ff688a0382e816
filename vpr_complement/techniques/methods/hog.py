"""Histograms of oriented gradients (Dalal and Triggs 2005), with VPR-Bench's settings."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.techniques.methods.gradients import tile_histograms
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View


@dataclass
class Hog(Technique):
    """Blocks of one cell that overlap by half, weighted and normalised as OpenCV 4 does."""

    kind = 'hog'
    summary = 'Gradient histograms over the whole image'
    size = 63 * 63 * 9

    side: int = 512
    cell: int = 16
    bins: int = 9

    def describe(self, view: View) -> np.ndarray:
        """Give every block's histogram, row by row."""
        magnitude, angle = cv2.cartToPolar(*_strongest_gradient(view.resized(self.side, self.side)))
        offsets = np.arange(self.cell) - self.cell / 2
        window = np.exp(-8 * (offsets / self.cell) ** 2) * (1 - np.abs(offsets + 0.5) / self.cell)
        halves = window.astype(np.float32).reshape(2, -1)
        direction = angle * np.float32(self.bins / math.pi) - np.float32(0.5)
        tiles = tile_histograms(magnitude, direction, self.bins, halves)
        rows = tiles[:-1, 0] + tiles[1:, 1]
        blocks = rows[:, :-1, 0] + rows[:, 1:, 1]
        blocks = np.minimum(blocks / (_length(blocks) + 0.1 * self.bins), 0.2)  # L2-Hys
        return unit((blocks / (_length(blocks) + 1e-3)).ravel())


def _length(blocks: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(blocks, axis=-1, keepdims=True))


def _strongest_gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each pixel's gradient in the colour channel where it is largest."""
    best: list[np.ndarray] = []
    for channel in reversed(cv2.split(image)):
        dx = cv2.Sobel(channel, cv2.CV_32F, 1, 0, ksize=1)
        dy = cv2.Sobel(channel, cv2.CV_32F, 0, 1, ksize=1)
        found = [dx, dy, dx * dx + dy * dy]
        if best:
            stronger = (found[2] > best[2]).view(np.uint8)
            best = [cv2.copyTo(new, stronger, old) for new, old in zip(found, best, strict=True)]
        else:
            best = found
    return best[0], best[1]
