"""Features in a grid of cells, each cell reduced to the main axes that it has on the map."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from vpr_complement.core.top_k import spread
from vpr_complement.techniques.backbones import (
    DINOV2_LAYERS,
    RESNET50_TRUNK,
    less_common_part,
)
from vpr_complement.techniques.heads import (
    WHITENING_MODEL,
    Head,
    Neighbours,
    mean_of,
    principal_axes,
)
from vpr_complement.techniques.methods.pyramid import even_spans, maxima
from vpr_complement.techniques.methods.relief import Relief
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View

_AXES_IMAGES = 512
"""The axes are fitted on the cells of this many images."""
_BLUR = 0.45
"""Cells. A Gaussian of this deviation weighs a cell's tokens, so that a shift changes little."""


@dataclass
class Grid(Head):
    """It keeps where things are, so it suits a robot that keeps to its line, in any season."""

    # On a route, damping finds no more places once scores are calibrated. It only lets the map's
    # look-alikes stand out more, which raises the level that a pose must beat.
    damps_routes = False
    balances_cells: ClassVar[bool] = True
    """Whether each cell is whitened and normalised, so that none outweighs the others."""

    cells: int = 0
    """Along each side."""
    values: int = 0
    """For each cell."""

    def fit_pooling(self, features: np.ndarray, neighbours: Neighbours) -> None:
        """Find each cell's mean, and the axes that all cells share."""
        sample = features[spread(range(len(features)), _AXES_IMAGES)].astype(np.float32)
        self.fitted['cell_means'] = mean_of(sample)
        rows = (sample - self.fitted['cell_means']).reshape(-1, sample.shape[-1])
        power = WHITENING_MODEL.power * self.balances_cells
        self.fitted['axes'] = principal_axes(rows, self.values, power)

    def pool(self, features: np.ndarray) -> np.ndarray:
        """Give the reduced cells, row by row."""
        cells = (features - self.fitted['cell_means']) @ self.fitted['axes']
        return unit((unit(cells) if self.balances_cells else cells).ravel())


@dataclass
class ResNetGrid(Grid):
    """The finest level of `pyramid`, made finer and fitted on the map."""

    kind = 'resnet_grid'
    summary = "Maxima of ResNet-50's third stage in a grid, reduced and whitened on the map"
    size = 5 * 5 * 176
    chain = (RESNET50_TRUNK,)

    cells: int = 5
    values: int = 176

    def extract(self, view: View) -> np.ndarray:
        """Give each cell's maxima."""
        features = self.infer(view)
        cells = maxima(features, [even_spans(features.shape[-1], self.cells)])
        return less_common_part(cells.reshape(self.cells**2, -1))


@dataclass
class DinoGrid(Grid):
    """A middle layer says more about shape and less about meaning than the last."""

    kind = 'dino_grid'
    summary = "DINOv2-small's ninth layer in a grid, reduced and whitened on the map"
    size = 6 * 6 * 88
    chain = (DINOV2_LAYERS,)

    cells: int = 6
    values: int = 88

    def extract(self, view: View) -> np.ndarray:
        """Give each cell's mean token."""
        tokens = self.infer(view)[0]
        return less_common_part(_cell_weights(math.isqrt(len(tokens)), self.cells) @ tokens)


@dataclass
class ReliefGrid(Grid):
    """`relief` in a quarter of the values."""

    kind = 'relief_grid'
    summary = 'Local contrast and edge direction in a thumbnail, reduced and whitened on the map'
    size = 8 * 8 * 48
    balances_cells = False  # A cell of empty sky would count as much as one with edges.

    cells: int = 8
    values: int = 48

    def extract(self, view: View) -> np.ndarray:
        """Give each cell's pixels, in all three planes."""
        relief = Relief()
        pixels = relief.side // self.cells
        planes = relief.describe(self.exposed(view))
        planes = planes.reshape(-1, self.cells, pixels, self.cells, pixels)
        return planes.transpose(1, 3, 0, 2, 4).reshape(self.cells**2, -1)


@cache
def _cell_weights(side: int, cells: int) -> np.ndarray:
    """Give, for each cell, the weight of each token of a square of this side."""
    centres = (np.arange(cells) + 0.5) * side / cells - 0.5
    along = np.exp(-(((np.arange(side) - centres[:, None]) / (_BLUR * side / cells)) ** 2) / 2)
    along /= along.sum(axis=1, keepdims=True)
    return np.kron(along, along).astype(np.float32)
