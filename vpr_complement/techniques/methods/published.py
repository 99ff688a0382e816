"""Recent trained models, loaded through their authors' own entry points."""

from vpr_complement.runtime.network import Network
from vpr_complement.runtime.torch_hub import TorchHub
from vpr_complement.techniques.technique import ImageNetEmbedding

_RESNET = {'backbone': 'ResNet50', 'fc_output_dim': 2048}


def _chain(name: str, side: int, weights: TorchHub) -> tuple[Network, ...]:
    return (Network(name, weights, input_shape=(1, 3, side, side)),)


class _AtItsOwnSize(ImageNetEmbedding):
    """An embedding that runs at the size that its network is exported for."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.height, self.width = self.chain[0].input_shape[2:]


class MegaLoc(_AtItsOwnSize):
    """Berton and Masone 2025."""

    kind = 'megaloc'
    summary = 'DINOv2-base with optimal-transport aggregation, trained on five data sets'
    size = 8448
    chain = _chain(kind, 322, TorchHub('gmberton/megaloc', 'get_trained_model', 'MIT'))


class EigenPlaces(_AtItsOwnSize):
    """Berton et al. 2023."""

    kind = 'eigenplaces'
    summary = 'ResNet-50 with GeM, trained across viewpoints on San Francisco'
    size = 2048
    chain = _chain(kind, 512, TorchHub('gmberton/eigenplaces', 'get_trained_model', 'MIT', _RESNET))


class CosPlace(_AtItsOwnSize):
    """Berton et al. 2022."""

    kind = 'cosplace'
    summary = 'ResNet-50 with GeM, trained by classification on San Francisco'
    size = 2048
    chain = _chain(kind, 512, TorchHub('gmberton/cosplace', 'get_trained_model', 'MIT', _RESNET))


class BoQ(_AtItsOwnSize):
    """Ali-bey et al. 2024."""

    kind = 'boq'
    summary = 'ResNet-50 with a bag of learnt queries, trained on GSV-Cities'
    size = 16384
    chain = _chain(kind, 384, TorchHub('amaralibey/bag-of-queries', 'get_trained_boq', 'MIT'))


class Salad(_AtItsOwnSize):
    """Izquierdo and Civera 2024."""

    kind = 'salad'
    summary = 'DINOv2-base with optimal-transport aggregation, trained on GSV-Cities'
    size = 8448
    _IMPORTS = (
        'torchvision',
        'pytorch_lightning',
        'pytorch_metric_learning',
        'faiss',
        'prettytable',
    )
    chain = _chain(kind, 322, TorchHub('serizba/salad', 'dinov2_salad', 'GPL-3.0', {}, _IMPORTS))
