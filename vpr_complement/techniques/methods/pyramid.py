"""A spatial pyramid of maxima (Chen et al. 2017): on ResNet-50, and as AMOSNet and HybridNet."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.backbones import RESNET50_TRUNK
from vpr_complement.techniques.methods.caffe import CAFFE_INPUT, CAFFE_SIDE, VPR_BENCH
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.preprocessing import planes
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

Spans = Sequence[tuple[int, int]]
"""Where each cell of a grid starts and stops along a side."""

_VPR_BENCH_GRIDS = (
    [(0, 13)],
    [(0, 6), (7, 12)],
    [(0, 4), (5, 8), (9, 12)],
    [(0, 3), (4, 6), (7, 9), (10, 12)],
)
"""VPR-Bench's cells. They leave gaps, but its published scores come from them."""


def even_spans(side: int, cells: int) -> Spans:
    """Cut a side into cells of one size, which overlap where it does not divide evenly."""
    return [(i * side // cells, math.ceil((i + 1) * side / cells)) for i in range(cells)]


def maxima(features: np.ndarray, grids: Iterable[Spans]) -> np.ndarray:
    """Give each channel's maximum in every cell of every grid."""
    pixels, cells = np.ascontiguousarray(features.transpose(1, 2, 0)), []
    for spans in grids:
        for top, bottom in spans:
            strip = pixels[top:bottom].max(axis=0)
            cells += [strip[left:right].max(axis=0) for left, right in spans]
    return np.concatenate(cells)


@dataclass
class Pyramid(Technique):
    """Grids from 1x1 to `levels` x `levels`, compared by cosine."""

    kind = 'pyramid'
    summary = "AMOSNet's spatial pyramid of maxima, over ResNet-50's third stage"
    size = 30 * 1024
    chain = (RESNET50_TRUNK,)

    levels: int = 4

    def describe(self, view: View) -> np.ndarray:
        """Give the cells' maxima, coarsest grid first."""
        features = self.infer(view)
        grids = (even_spans(features.shape[-1], cells) for cells in range(1, self.levels + 1))
        return unit(maxima(features, grids))


def _conv5(name: str, folder: str) -> Network:
    """Describe CaffeNet up to conv5, with the mean image in this folder of VPR-Bench."""
    mean = f'{name}_mean.npy'
    files = (
        PublishedFile(f'{folder}.caffemodel'),
        PublishedFile(mean, f'{VPR_BENCH}/{folder}/{mean}'),
    )
    return Network(
        name, AuthorsFiles(name, 'ask its authors', files), builder('caffe.amosnet'), CAFFE_INPUT
    )


class AmosNet(Technique):
    """Trained from scratch on SPED, and compared by L1 distance."""

    kind = 'amosnet'
    summary = 'Spatial pyramid of maxima over conv5 of a CaffeNet trained on places'
    size = 30 * 256
    chain = (_conv5('amosnet', 'AmosNet'),)
    index = 'l1'

    def prepare(self, view: View) -> np.ndarray:
        """Give BGR. The network takes the mean image off."""
        return planes(view.resized(CAFFE_SIDE, CAFFE_SIDE))

    def describe(self, view: View) -> np.ndarray:
        """Give the cells' maxima, as they are."""
        return maxima(self.infer(view), _VPR_BENCH_GRIDS)


class HybridNet(AmosNet):
    """The same network, with its training started from ImageNet's CaffeNet."""

    kind = 'hybridnet'
    summary = 'AMOSNet, trained on from ImageNet weights'
    chain = (_conv5('hybridnet', 'HybridNet'),)
