"""CoHOG (Zaffar et al. 2020): HOG of the informative regions, each matched anywhere."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vpr_complement.techniques.methods.gradients import tile_histograms
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

_ENTROPY_SIDE = 100
_ENTROPY_RADIUS = 5


@dataclass
class CoHog(Technique):
    """Regions of 2x2 cells. A query uses those whose entropy reaches a share of 8 bits."""

    kind = 'cohog'
    summary = 'Gradient histograms of informative regions, matched anywhere in the image'
    size = 31 * 31 * 32
    index = 'regions'

    side: int = 512
    cell: int = 16
    bins: int = 8
    min_entropy: float = 0.4

    def describe(self, view: View) -> np.ndarray:
        """Give a row for each region: its histogram, then 1 if it is informative."""
        grey = view.grey(self.side)
        root = np.sqrt(grey, dtype=np.float32)
        dx = cv2.Sobel(root, cv2.CV_32F, 1, 0, ksize=5)
        dy = cv2.Sobel(root, cv2.CV_32F, 0, 1, ksize=5)
        direction = cv2.phase(dx, dy) * np.float32(self.bins / math.tau)
        # The authors' magnitude is the gradient's mean component, not its length.
        magnitude = np.abs(dx + dy) / 2
        magnitude[magnitude < 1e-3] = 0  # Rounding in a flat region must not count as texture.
        evenly = np.ones((1, self.cell), np.float32)
        cells = tile_histograms(magnitude, direction, self.bins, evenly)[:, 0, :, 0]
        histograms = unit(np.concatenate(_corners(cells), axis=-1))

        small = cv2.resize(grey, (_ENTROPY_SIDE, _ENTROPY_SIDE))
        entropy = cv2.resize(_local_entropy(small), (self.side, self.side))
        by_cell = cv2.resize(entropy, cells.shape[:2], interpolation=cv2.INTER_AREA)
        informative = np.mean(_corners(by_cell), axis=0) / 8 >= self.min_entropy
        regions = np.concatenate([histograms, informative[..., None]], axis=-1, dtype=np.float32)
        return regions.reshape(-1, regions.shape[-1])


def _corners(cells: np.ndarray) -> list[np.ndarray]:
    return [cells[:-1, :-1], cells[:-1, 1:], cells[1:, :-1], cells[1:, 1:]]


def _local_entropy(grey: np.ndarray) -> np.ndarray:
    """Give the entropy in bits of the grey levels in a disc around each pixel."""
    radius, outside = _ENTROPY_RADIUS, 256
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disc = x * x + y * y <= radius * radius
    padded = np.pad(grey.astype(np.int16), radius, constant_values=outside)
    levels = np.sort(sliding_window_view(padded, disc.shape)[:, :, disc].reshape(grey.size, -1))
    # A level's k-th occurrence in a disc adds k log k - (k-1) log (k-1) to the sum of n log n.
    counts = np.arange(levels.shape[1] + 1)
    gains = np.diff(counts * np.log2(np.maximum(counts, 1)), prepend=0).astype(np.float32)
    columns = np.ascontiguousarray(levels.T)
    occurrence, total = np.zeros(grey.size, np.int16), np.zeros(grey.size, np.float32)
    for previous, level in zip(np.roll(columns, 1, axis=0), columns, strict=True):
        occurrence = (occurrence * (level == previous) + 1) * (level != outside)
        total += gains.take(occurrence)
    inside = (columns != outside).sum(axis=0)
    return np.asarray(np.log2(inside) - total / inside, np.float32).reshape(grey.shape)
