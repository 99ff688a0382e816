"""ResNet and VGG-16, and the hub's ImageNet weights for them."""

import math
from pathlib import Path
from typing import Any

import safetensors
from torch import nn

from vpr_complement.techniques.models.heads import GemPooling, RandomProjection

_VGG16 = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def vgg16() -> nn.Sequential:
    """Build VGG-16 up to conv5_3, before its ReLU, numbered as torchvision numbers it."""
    layers: list[nn.Module] = []
    channels = 3
    for block in _VGG16:
        for width in block:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-2])


def imagenet_vgg16(weights: Path) -> nn.Module:
    """Build VGG-16 with timm's ImageNet weights."""
    network = vgg16()
    with safetensors.safe_open(weights / 'model.safetensors', 'pt') as file:
        network.load_state_dict({k: file.get_tensor(f'features.{k}') for k in network.state_dict()})
    return network


def _resnet50(weights: Path) -> Any:
    import transformers

    return transformers.ResNetModel.from_pretrained(weights, use_safetensors=True)


def resnet50_trunk(weights: Path) -> nn.Module:
    """Build ResNet-50 up to its third stage. Fine-tuning leaves all before that one alone."""
    model = _resnet50(weights)
    trunk = nn.Sequential(model.embedder, *model.encoder.stages[:3])
    trunk[:3].requires_grad_(False)
    return trunk


def resnet50_gem(weights: Path, exponent: float = 3.0) -> nn.Module:
    """Build ResNet-50's last stage, pooled."""
    return nn.Sequential(_resnet50(weights).encoder.stages[3], GemPooling(exponent))


def resnet50_mac(weights: Path) -> nn.Module:
    """Build ResNet-50's last stage, pooled by the maximum."""
    return resnet50_gem(weights, math.inf)


def resnet50_spoc(weights: Path) -> nn.Module:
    """Build ResNet-50's last stage, pooled by the mean."""
    return resnet50_gem(weights, 1.0)


def resnet50_projection(weights: Path) -> nn.Module:
    """Project the third stage, averaged down to about as many values as AlexNet's conv3 has."""
    return nn.Sequential(nn.AvgPool2d(2), RandomProjection(1024 * 7 * 7))
