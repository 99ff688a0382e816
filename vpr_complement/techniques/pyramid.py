"""A spatial pyramid of maxima (Chen et al. 2017) over ResNet-50's third stage."""

import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.techniques.network import RESNET50_TRUNK
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View


@dataclass
class Pyramid(Technique):
    """Each channel's maximum in every cell of grids from 1x1 to `levels` x `levels`."""

    name = 'pyramid'
    summary = "Spatial pyramid of maxima over ResNet-50's third stage"
    networks = (RESNET50_TRUNK,)

    levels: int = 4

    def describe(self, view: View) -> np.ndarray:
        """Give the cells' maxima, coarsest grid first."""
        features = np.ascontiguousarray(self.infer(view).transpose(1, 2, 0))
        side = len(features)
        cells = []
        for grid in range(1, self.levels + 1):
            spans = [slice(i * side // grid, math.ceil((i + 1) * side / grid)) for i in range(grid)]
            for rows in spans:
                strip = features[rows].max(axis=0)
                cells += [strip[columns].max(axis=0) for columns in spans]
        return unit(np.concatenate(cells))
