"""EdgePoint2 (Yao et al. 2025): learnt keypoints, which outlast changes of light and season."""

from pathlib import Path

import cv2
import numpy as np

from vpr_complement.features.extractor import MOST_FEATURES, Extractor
from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.weights import AuthorsFiles

WEIGHTS = PublishedFile(
    'E64.pth',
    'https://raw.githubusercontent.com/HITCSC/EdgePoint2/'
    'c589a5784b3f3fe712e77fad046cc6adf61c1aa7/weights/E64.pth',
    'sha256:968d0bfae2c3f89a11092750160c90862b2b9c5b022e9aef12f97376b61cbdfe',
)
_STRIDE, _CELL = 32, 4
"""Pixels in a cell of the network's coarsest level, and in one of its descriptors."""
_WINDOW, _BORDER = 5, 4
"""The authors' rule: a keypoint scores highest in its window, and lies clear of the border."""
_LEAST_SCORE = -8.0
"""The authors' is -5, which leaves few keypoints on plain walls and in glare."""


def network(weights: Path | None = None) -> Network:
    """Describe the network, on the authors' file or on a copy of it."""
    files = AuthorsFiles('edgepoint2', 'MIT', (WEIGHTS,), weights)
    builder = f'{__name__}_network:EdgePoint2'
    return Network('edgepoint2', files, builder, (1, 1, 96, 128), stride=_STRIDE, outputs=2)


class EdgePoint2(Extractor):
    """Runs the network's ONNX file."""

    stride, same = _STRIDE, 0.92

    def __init__(self, file: Path) -> None:
        self._session = Session(file, cannot_overflow=True)
        self.length = self._session(np.zeros((1, 1, _STRIDE, _STRIDE), np.float32)).shape[1]

    def _detect(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = (float(each[0, 0]) for each in cv2.meanStdDev(grey))
        standard = (grey.astype(np.float32) - mean) / (deviation**2 + 1e-5 * 255**2) ** 0.5
        descriptors, scores = self._session.outputs(standard[None, None])
        pixels = _peaks(scores[0, 0])
        return pixels, _sample(descriptors[0], (pixels + 0.5) / _CELL - 0.5)


def _peaks(scores: np.ndarray) -> np.ndarray:
    """Find the highest peaks, each to a fraction of a pixel by a parabola along either axis."""
    highest = np.maximum(cv2.dilate(scores, np.ones((_WINDOW, _WINDOW))), _LEAST_SCORE)
    inner = (slice(_BORDER, -_BORDER),) * 2
    is_peak = scores[inner] == highest[inner]
    rows, columns = np.add(np.divmod(np.flatnonzero(is_peak), is_peak.shape[1]), _BORDER)
    best = np.argsort(-scores[rows, columns], kind='stable')[:MOST_FEATURES]
    rows, columns = rows[best], columns[best]
    before = np.column_stack([scores[rows, columns - 1], scores[rows - 1, columns]])
    after = np.column_stack([scores[rows, columns + 1], scores[rows + 1, columns]])
    curvature = np.maximum(2 * scores[rows, columns, None] - before - after, 1e-6)
    return np.column_stack([columns, rows]) + (after - before) / (2 * curvature)


def _sample(planes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Interpolate every plane bilinearly, at columns and rows that lie inside them."""
    width, flat = planes.shape[2], planes.reshape(len(planes), -1)
    (columns, rows), (right, down) = cells.T.astype(int), (cells.T % 1).astype(np.float32)
    corner = rows * width + columns
    top, bottom = (
        flat.take(start, axis=1) * (1 - right) + flat.take(start + 1, axis=1) * right
        for start in (corner, corner + width)
    )
    return (top * (1 - down) + bottom * down).T
