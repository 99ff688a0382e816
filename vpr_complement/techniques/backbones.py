"""The pretrained networks that several techniques share."""

import numpy as np

from vpr_complement.runtime.network import SIDE, Network
from vpr_complement.runtime.weights import HubWeights
from vpr_complement.techniques.models import builder

RESNET50 = HubWeights(
    'microsoft/resnet-50', '34c2154c194f829b11125337b98c8f5f9965ff19', 'Apache-2.0'
)
DINOV2_SMALL = HubWeights(
    'facebook/dinov2-small', 'ed25f3a31f01632728cabb09d1542f84ab7b0056', 'Apache-2.0'
)
DINOV2_BASE = HubWeights(
    'facebook/dinov2-base', 'f9e44c814b77203eaa57a6bdbbd535f21ede1415', 'Apache-2.0'
)
RESNET50_TRUNK = Network('resnet50_trunk', RESNET50, builder('backbones.resnet50_trunk'), half=True)
DINOV2_TOKENS = Network('dinov2_tokens', DINOV2_SMALL, builder('dinov2.PatchTokens'), half=True)
DINOV2_LAYERS = Network('dinov2_layers', DINOV2_SMALL, builder('dinov2.TwoLayers'), half=True)
DINOV2_BASE_LAYERS = Network(
    'dinov2_base_layers', DINOV2_BASE, builder('dinov2.TwoLayers'), half=True
)

_COMMON_SHARE = np.float32(0.7)


def less_common_part(features: np.ndarray) -> np.ndarray:
    """Take most of their mean off an image's features, since it shows the light and the camera."""
    return np.asarray(features - _COMMON_SHARE * features.mean(axis=0))


def after_trunk(name: str) -> Network:
    """Describe a head on ResNet-50's third stage, which `backbones` builds under this name."""
    return Network(
        name, RESNET50, builder(f'backbones.{name}'), (1, 1024, SIDE // 16, SIDE // 16), half=True
    )
