"""NetVLAD (Arandjelovic et al. 2016): VLAD with soft assignment, over VGG-16's conv5_3."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import SIDE, Network
from vpr_complement.runtime.weights import AuthorsFiles, HubWeights, InMemory
from vpr_complement.techniques.methods.vlad import vocabulary
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.preprocessing import planes
from vpr_complement.techniques.technique import Embedding, unit
from vpr_complement.techniques.view import View

_FILE = 'Pitts30K_struct.mat'
_PITTS30K = AuthorsFiles(
    'netvlad', 'MIT', (PublishedFile(_FILE, f'https://cvg-data.inf.ethz.ch/hloc/netvlad/{_FILE}'),)
)
_VGG16 = HubWeights(
    'timm/vgg16.tv_in1k', 'b8d8aa2dd860af9233c8c67385a8097fd6c35d3f', 'BSD-3-Clause'
)
_HEIGHT, _WIDTH = 480, 640


class NetVlad(Embedding):
    """Trained on Pittsburgh 30k, with 64 words and whitening."""

    kind = 'netvlad'
    summary = 'VGG-16 with a trained VLAD layer and whitening, from Pittsburgh 30k'
    size = 4096
    chain = (
        Network('netvlad', _PITTS30K, builder('netvlad.from_matlab'), (1, 3, _HEIGHT, _WIDTH)),
    )

    def prepare(self, view: View) -> np.ndarray:
        """Give RGB from 0 to 255. The network takes the mean off."""
        image = view.resized(_HEIGHT, _WIDTH, cv2.INTER_CUBIC)
        return np.ascontiguousarray(planes(image)[:, ::-1])


@dataclass
class VggVlad(Embedding):
    """NetVLAD as it stands before training: ImageNet's VGG-16, and words from clustering."""

    kind = 'vgg_vlad'
    summary = "NetVLAD's head on ImageNet VGG-16, with a vocabulary fitted on the map"
    size = 64 * 512
    chain = (Network('vgg16', _VGG16, builder('backbones.imagenet_vgg16'), half=True),)

    words: int = 64

    def fit(self, views: Sequence[View]) -> None:
        """Cluster the sample's features, and make the head of them."""
        from vpr_complement.techniques.models.netvlad import SoftVlad

        maps = np.array(list(in_parallel(self.infer, views)))
        features = unit(maps.transpose(0, 2, 3, 1).reshape(-1, maps.shape[1]))
        head = SoftVlad.from_words(vocabulary(features, self.words), features)
        weights, shape = InMemory(head, 'fitted on the map'), (1, 512, SIDE // 16, SIDE // 16)
        self.networks.append(Network('soft_vlad', weights, input_shape=shape, quantise=False))
