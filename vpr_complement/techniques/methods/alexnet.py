"""A middle layer under a Gaussian random projection (Sunderhauf et al. 2015)."""

import cv2
import numpy as np

from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.backbones import RESNET50_TRUNK, after_trunk
from vpr_complement.techniques.methods.caffe import CAFFE_INPUT, CAFFE_SIDE, equalised
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.preprocessing import planes
from vpr_complement.techniques.technique import Embedding
from vpr_complement.techniques.view import View

_FILE = 'bvlc_alexnet.caffemodel'
_CHECKSUM = 'sha1:9116a64c0fbe4459d18f4bb6b56d647b63920377'
"""From models/bvlc_alexnet/readme.md in Caffe's repository."""
_URL = f'http://dl.caffe.berkeleyvision.org/{_FILE}'
_WEIGHTS = AuthorsFiles('alexnet', 'unrestricted', (PublishedFile(_FILE, _URL, _CHECKSUM),))


class AlexNet(Embedding):
    """As in VPR-Bench, down to its projection matrix."""

    kind = 'alexnet'
    summary = "Random projection of ImageNet AlexNet's conv3"
    size = 1064
    chain = (
        Network(
            'alexnet', _WEIGHTS, builder('caffe.projected_alexnet'), CAFFE_INPUT, quantise=False
        ),
    )

    def prepare(self, view: View) -> np.ndarray:
        """Give equalised RGB from 0 to 1, with no mean taken off."""
        image = cv2.resize(equalised(view), (CAFFE_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)
        return np.asarray(planes(image)[:, ::-1] / 255)


class Projection(Embedding):
    """AlexNet's head on weights that anyone can download."""

    kind = 'projection'
    summary = "AlexNet's random projection, of ResNet-50's third stage"
    size = 1064
    chain = (RESNET50_TRUNK, after_trunk('resnet50_projection'))
