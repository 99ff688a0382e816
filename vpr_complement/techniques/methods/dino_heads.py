"""Two kinds of VLAD on one DINOv2: a plain one on a middle layer, and a learnt one on the last."""

from dataclasses import dataclass

import numpy as np

from vpr_complement.techniques.backbones import DINOV2_BASE_LAYERS, DINOV2_LAYERS, less_common_part
from vpr_complement.techniques.heads import Head, Neighbours, whitened_tokens
from vpr_complement.techniques.methods.vlad import nearest_words, residuals, vocabulary
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View

EMPTY_WORD = 1e-3
"""e, for each token. It keeps a word that no token is near from being brought up to length one."""


@dataclass
class DinoMiddle(Head):
    """The ninth layer keeps more of shape and texture, which matter most on a small site."""

    kind = 'dino_middle'
    summary = "VLAD of DINOv2-small's ninth layer, reduced and whitened on the map"
    size = 64 * 48
    chain = (DINOV2_LAYERS,)

    words: int = 64
    values: int = 48
    """For each word."""

    def extract(self, view: View) -> np.ndarray:
        """Give the middle layer's tokens."""
        return less_common_part(self.infer(view)[0])

    def fit_pooling(self, features: np.ndarray, neighbours: Neighbours) -> None:
        """Find the tokens' main axes, and cluster the tokens on those."""
        mean, axes, tokens = whitened_tokens(features, self.values)
        words = vocabulary(unit(tokens), self.words, rounds=10)
        self.fitted |= {'token_mean': mean, 'axes': axes, 'vocabulary': words}

    def pool(self, features: np.ndarray) -> np.ndarray:
        """Sum the tokens' residuals word by word, and normalise them."""
        tokens = unit((features - self.fitted['token_mean']) @ self.fitted['axes'])
        words = self.fitted['vocabulary']
        return unit(unit(residuals(tokens, words, nearest_words(tokens, words))).ravel())


@dataclass
class DinoLast(Head):
    """The last layer knows what things are, which finds a street through another camera.

    With t an image's tokens, the values v and the logits l are the two parts of t W + b. Word k is

        g_k r_k / (|r_k| + e),  where  r_k = sum over the tokens of softmax(l)_k (v - c_k)

    as in NetVLAD (Arandjelovic et al. 2016). `models.aggregation` learns W, b, c and g.
    """

    kind = 'dino_last'
    summary = "Soft VLAD of DINOv2-small's last layer, learnt from the map's neighbouring images"
    size = 112 * 64
    chain = (DINOV2_LAYERS,)

    words: int = 112
    values: int = 64
    """For each word."""

    def extract(self, view: View) -> np.ndarray:
        """Give the last layer's tokens."""
        return less_common_part(self.infer(view)[1])

    def fit_pooling(self, features: np.ndarray, neighbours: Neighbours) -> None:
        """Cluster the tokens, and learn on from there where the images have neighbours."""
        from vpr_complement.techniques.models.aggregation import learn

        self.fitted |= learn(features, neighbours, self.words, self.values)

    def pool(self, features: np.ndarray) -> np.ndarray:
        """Sum the tokens' residuals word by word, and normalise them."""
        projected = features @ self.fitted['projection'] + self.fitted['bias']
        values, logits = projected[:, : self.values], projected[:, self.values :]
        # Shares too small to matter are raised, since processors are slow on subnormal numbers.
        shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        sums = shares.T @ values - shares.sum(axis=0)[:, None] * self.fitted['centres']
        lengths = np.linalg.norm(sums, axis=1) + EMPTY_WORD * len(features)
        return unit((sums * (self.fitted['gains'] / lengths)[:, None]).ravel())


@dataclass
class DinoBaseMiddle(DinoMiddle):
    """The same on the larger backbone, with more values."""

    kind = 'dino_base_middle'
    summary = DinoMiddle.summary.replace('small', 'base')
    size = 64 * 96
    chain = (DINOV2_BASE_LAYERS,)

    values: int = 96


@dataclass
class DinoBaseLast(DinoLast):
    """The same on the larger backbone, with more words and values."""

    kind = 'dino_base_last'
    summary = DinoLast.summary.replace('small', 'base')
    size = 160 * 96
    chain = (DINOV2_BASE_LAYERS,)

    words: int = 160
    values: int = 96
