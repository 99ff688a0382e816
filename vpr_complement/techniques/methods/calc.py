"""CALC (Merrill and Huang 2018): an encoder that has learnt to give HOG from a warped view."""

from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import AuthorsFiles, InMemory, Weights
from vpr_complement.techniques.methods.caffe import equalised
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.technique import Embedding
from vpr_complement.techniques.view import View, luma

_INPUT = (1, 1, 120, 160)
_TRAINED = 'trained on the map'
_FILE = PublishedFile('calc.caffemodel', 'http://udel.edu/~nmerrill/calc.tar.gz')
_WEIGHTS = AuthorsFiles('calc', 'BSD-3-Clause', (_FILE,))


class Calc(Embedding):
    """The authors' weights, from Places."""

    kind = 'calc'
    summary = 'A small convolutional encoder, trained without labels on Places'
    size = 1064
    chain: ClassVar[tuple[Network, ...]] = (
        Network('calc', _WEIGHTS, builder('caffe.calc'), _INPUT, quantise=False),
    )

    def prepare(self, view: View) -> np.ndarray:
        """Give equalised luma from 0 to 1."""
        small = cv2.resize(luma(equalised(view)), _INPUT[:1:-1], interpolation=cv2.INTER_CUBIC)
        return small.reshape(_INPUT) / np.float32(255)


class Autoencoder(Calc):
    """The same network and training, on the map's own images."""

    kind = 'autoencoder'
    summary = "CALC's encoder, trained without labels on the map's own images"
    chain = ()
    sample = 256

    def sources(self) -> list[Weights]:
        """Before it is trained, give stand-in weights, so that a missing PyTorch is reported."""
        return super().sources() or [InMemory(None, _TRAINED)]

    def fit(self, views: Sequence[View]) -> None:
        """Train the encoder."""
        from vpr_complement.techniques.models.autoencoder import train_encoder

        encoder = train_encoder(np.concatenate(list(map(self.prepare, views))))
        weights = InMemory(encoder, _TRAINED)
        self.networks = [Network(self.kind, weights, input_shape=_INPUT, quantise=False)]
