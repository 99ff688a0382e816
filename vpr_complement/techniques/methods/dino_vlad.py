"""VLAD over DINOv2's patch tokens, after AnyLoc (Keetha et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.techniques.backbones import DINOV2_TOKENS
from vpr_complement.techniques.methods.vlad import HardVlad, vocabulary
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View


@dataclass
class DinoVlad(HardVlad):
    """The vocabulary is fitted on the map's own images."""

    kind = 'dino_vlad'
    summary = "VLAD over DINOv2-small's patch tokens, with a vocabulary fitted on the map"
    size = 32 * 384
    chain = (DINOV2_TOKENS,)

    words: int = 32

    def fit(self, views: Sequence[View]) -> None:
        """Cluster the sample's tokens."""
        tokens = np.concatenate(list(in_parallel(self.features, views)))
        self.fitted['vocabulary'] = vocabulary(tokens, self.words)

    def features(self, view: View) -> np.ndarray:
        """Give the patch tokens, each at length one."""
        return unit(self.infer(view))

    def normalised(self, sums: np.ndarray) -> np.ndarray:
        """Normalise word by word, and then as a whole."""
        return unit(unit(sums).ravel())
