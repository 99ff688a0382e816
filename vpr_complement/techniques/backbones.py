"""The pretrained networks that several techniques share."""

from vpr_complement.runtime.network import SIDE, Network
from vpr_complement.runtime.weights import HubWeights
from vpr_complement.techniques.models import builder

RESNET50 = HubWeights(
    'microsoft/resnet-50', '34c2154c194f829b11125337b98c8f5f9965ff19', 'Apache-2.0'
)
DINOV2_SMALL = HubWeights(
    'facebook/dinov2-small', 'ed25f3a31f01632728cabb09d1542f84ab7b0056', 'Apache-2.0'
)
RESNET50_TRUNK = Network('resnet50_trunk', RESNET50, builder('backbones.resnet50_trunk'), half=True)
DINOV2_TOKENS = Network('dinov2_tokens', DINOV2_SMALL, builder('dinov2.PatchTokens'), half=True)


def after_trunk(name: str) -> Network:
    """Describe a head on ResNet-50's third stage, which `backbones` builds under this name."""
    return Network(
        name, RESNET50, builder(f'backbones.{name}'), (1, 1024, SIDE // 16, SIDE // 16), half=True
    )
