"""Generalised-mean pooling (Radenovic et al. 2018) of ResNet-50's last stage."""

from dataclasses import dataclass

import numpy as np

from vpr_complement.techniques.network import RESNET50_GEM, RESNET50_TRUNK
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View


@dataclass
class Gem(Technique):
    """ImageNet weights and an exponent of 3. The pooling is part of the network."""

    name = 'gem'
    summary = "Generalised mean of ResNet-50's last stage"
    networks = (RESNET50_TRUNK, RESNET50_GEM)

    def describe(self, view: View) -> np.ndarray:
        """Give one value a channel."""
        return unit(self.infer(view))
