"""Generalised-mean pooling (Radenovic et al. 2018), and its two limiting cases."""

from dataclasses import dataclass

from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.backbones import RESNET50_TRUNK, after_trunk
from vpr_complement.techniques.models import builder
from vpr_complement.techniques.technique import ImageNetEmbedding

_CHECKPOINT = 'gl18-tl-resnet50-gem-w-83fdc30.pth'
_URL = f'http://cmp.felk.cvut.cz/cnnimageretrieval/data/networks/gl18/{_CHECKPOINT}'
_CIRTORCH = AuthorsFiles('cirtorch', 'MIT', (PublishedFile(_CHECKPOINT, _URL),))
_CIRTORCH_SIDE = 362  # What the authors train at.


class Gem(ImageNetEmbedding):
    """GeM with ImageNet weights and an exponent of 3."""

    kind = 'gem'
    summary = "Generalised mean of ResNet-50's last stage"
    size = 2048
    chain = (RESNET50_TRUNK, after_trunk('resnet50_gem'))


class Mac(Gem):
    """GeM with an infinite exponent, which is the maximum."""

    kind = 'mac'
    summary = "Maximum of ResNet-50's last stage"
    chain = (RESNET50_TRUNK, after_trunk('resnet50_mac'))


class Spoc(Gem):
    """GeM with an exponent of 1, which is the mean."""

    kind = 'spoc'
    summary = "Mean of ResNet-50's last stage"
    chain = (RESNET50_TRUNK, after_trunk('resnet50_spoc'))


@dataclass
class Cirtorch(ImageNetEmbedding):
    """One of the authors' own checkpoints, with its exponent and its whitening."""

    kind = 'cirtorch'
    summary = "GeM as its authors trained it, from any of cirtorch's ResNet or VGG-16 checkpoints"
    size = 2048
    chain = (
        Network(
            'cirtorch', _CIRTORCH, builder('cirtorch.build'), (1, 3, _CIRTORCH_SIDE, _CIRTORCH_SIDE)
        ),
    )

    height: int = _CIRTORCH_SIDE
    width: int = _CIRTORCH_SIDE
