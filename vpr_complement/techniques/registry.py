"""The techniques by name."""

from vpr_complement.core.errors import VprError
from vpr_complement.techniques.methods import published
from vpr_complement.techniques.methods.alexnet import AlexNet, Projection
from vpr_complement.techniques.methods.calc import Autoencoder, Calc
from vpr_complement.techniques.methods.cohog import CoHog
from vpr_complement.techniques.methods.dino_heads import (
    DinoBaseLast,
    DinoBaseMiddle,
    DinoLast,
    DinoMiddle,
)
from vpr_complement.techniques.methods.dino_vlad import DinoVlad
from vpr_complement.techniques.methods.gem import Cirtorch, Gem, Mac, Spoc
from vpr_complement.techniques.methods.grids import DinoGrid, ReliefGrid, ResNetGrid
from vpr_complement.techniques.methods.hog import Hog
from vpr_complement.techniques.methods.netvlad import NetVlad, VggVlad
from vpr_complement.techniques.methods.pyramid import AmosNet, HybridNet, Pyramid
from vpr_complement.techniques.methods.regionvlad import RegionVlad, ResNetRegions
from vpr_complement.techniques.methods.relief import Relief
from vpr_complement.techniques.plugins.model import OwnModel
from vpr_complement.techniques.plugins.python_class import OwnCode
from vpr_complement.techniques.technique import Technique

_BUILT_IN: tuple[type[Technique], ...] = (
    *(Hog, CoHog, Relief, Gem, Mac, Spoc, Pyramid, DinoVlad),
    *(DinoLast, DinoMiddle, DinoGrid, ResNetGrid, ReliefGrid, DinoBaseLast, DinoBaseMiddle),
    *(Projection, ResNetRegions, VggVlad, Autoencoder),
    *(Calc, AlexNet, AmosNet, HybridNet, NetVlad, RegionVlad, Cirtorch),
    *(published.MegaLoc, published.EigenPlaces, published.CosPlace, published.BoQ, published.Salad),
)
TECHNIQUES = {each.kind: each for each in _BUILT_IN}
_STORABLE: tuple[type[Technique], ...] = (*_BUILT_IN, OwnCode, OwnModel)
DEFAULT_POOL = ('relief_grid', 'resnet_grid', 'dino_middle', 'dino_last')
PRESETS = {
    'light': ('relief_grid', 'resnet_grid'),
    'default': DEFAULT_POOL,
    'accurate': ('relief_grid', 'resnet_grid', 'dino_base_middle', 'dino_base_last'),
}
"""Pools that users may name in place of their techniques."""


def technique_class(kind: str) -> type[Technique]:
    """Look up the class that a map names."""
    for each in _STORABLE:
        if each.kind == kind:
            return each
    raise VprError(f'the technique {kind} is from a newer release of vpr_complement; upgrade')
