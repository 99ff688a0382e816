"""VLAD over DINOv2's patch tokens, after AnyLoc (Keetha et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.techniques.network import DINOV2_TOKENS
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View


@dataclass
class DinoVlad(Technique):
    """The vocabulary is fitted on the map's own images."""

    name = 'dino_vlad'
    summary = "VLAD over DINOv2-small's patch tokens, with a vocabulary fitted on the map"
    networks = (DINOV2_TOKENS,)

    words: int = 32

    def fit(self, views: Sequence[View]) -> None:
        """Cluster the sample's tokens, the same way each time."""
        tokens = unit(np.concatenate(list(in_parallel(self.infer, views))))
        cv2.setRNGSeed(0)
        labels = np.zeros((len(tokens), 1), np.int32)
        rounds = (cv2.TERM_CRITERIA_MAX_ITER, 25, 0.0)
        _, _, words = cv2.kmeans(tokens, self.words, labels, rounds, 1, cv2.KMEANS_PP_CENTERS)
        self.fitted['vocabulary'] = words

    def describe(self, view: View) -> np.ndarray:
        """Give each word's summed residuals, normalised word by word."""
        tokens, words = unit(self.infer(view)), self.fitted['vocabulary']
        nearest = (tokens @ words.T - (words * words).sum(axis=1) / 2).argmax(axis=1)
        members = (nearest == np.arange(len(words))[:, None]).astype(np.float32)
        residuals = members @ tokens - members.sum(axis=1, keepdims=True) * words
        return unit(unit(residuals).ravel())
