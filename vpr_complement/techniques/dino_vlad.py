"""VLAD over DINOv2's patch tokens, after AnyLoc (Keetha et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.techniques.network import DINOV2_TOKENS
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View
from vpr_complement.techniques.vlad import residuals, vocabulary


@dataclass
class DinoVlad(Technique):
    """The vocabulary is fitted on the map's own images."""

    kind = 'dino_vlad'
    summary = "VLAD over DINOv2-small's patch tokens, with a vocabulary fitted on the map"
    size = 32 * 384
    chain = (DINOV2_TOKENS,)

    words: int = 32

    def fit(self, views: Sequence[View]) -> None:
        """Cluster the sample's tokens."""
        tokens = unit(np.concatenate(list(in_parallel(self.infer, views))))
        self.fitted['vocabulary'] = vocabulary(tokens, self.words)

    def describe(self, view: View) -> np.ndarray:
        """Give each word's summed residuals, normalised word by word."""
        return unit(unit(residuals(unit(self.infer(view)), self.fitted['vocabulary'])).ravel())
