"""The checkpoints of cirtorch, the code of GeM's authors."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from vpr_complement.techniques.models.backbones import vgg16
from vpr_complement.techniques.models.heads import Affine, GemPooling, Unit, linear
from vpr_complement.techniques.preprocessing import IMAGENET_MEAN, IMAGENET_STD

_DEPTHS = {'resnet50': [3, 4, 6, 3], 'resnet101': [3, 4, 23, 3], 'resnet152': [3, 8, 36, 3]}


def build(files: list[Path]) -> nn.Module:
    """Build a checkpoint's network, with the whitening that it holds as a layer or as a matrix."""
    rebuild = np.zeros(0).__reduce__()[0]
    arrays: list[Any] = [rebuild, (rebuild, 'numpy.core.multiarray._reconstruct'), np.ndarray]
    arrays += [np.dtype, type(np.dtype('f4')), type(np.dtype('f8'))]
    with torch.serialization.safe_globals(arrays):
        checkpoint = torch.load(files[0], 'cpu', weights_only=True, encoding='latin-1')
    meta, tensors = checkpoint['meta'], checkpoint['state_dict']
    if meta.get('regional') or meta.get('local_whitening') or meta['pooling'] == 'rmac':
        raise ValueError('regional pooling and local whitening are not supported')
    mean, deviation = (np.reshape(meta[key], (3, 1, 1)) for key in ('mean', 'std'))
    exponent = {'mac': math.inf, 'spoc': 1.0}.get(meta['pooling']) or tensors['pool.p']
    layers = [
        Affine((mean - IMAGENET_MEAN) / IMAGENET_STD, IMAGENET_STD / deviation),
        _backbone(meta['architecture'], tensors),
        GemPooling(exponent),
        Unit(),
    ]
    if meta.get('whitening'):
        layers.append(linear(tensors['whiten.weight'], tensors['whiten.bias']))
    elif meta.get('Lw'):
        learnt = meta['Lw'][max(meta['Lw'], key=lambda name: '120k' in name)]['ss']
        layers.append(linear(learnt['P'], -(learnt['P'] @ learnt['m']).ravel()))
    return nn.Sequential(*layers)


def _backbone(architecture: str, tensors: dict[str, torch.Tensor]) -> nn.Module:
    if architecture == 'vgg16':
        network = vgg16().append(nn.ReLU())
        network.load_state_dict({key: tensors[f'features.{key}'] for key in network.state_dict()})
        return network
    if architecture not in _DEPTHS:
        raise ValueError(f'its architecture is {architecture}, not vgg16 or {", ".join(_DEPTHS)}')
    import transformers

    model = transformers.ResNetModel(transformers.ResNetConfig(depths=_DEPTHS[architecture]))
    network = nn.Sequential(model.embedder, *model.encoder.stages)
    wanted = (key for key in network.state_dict() if not key.endswith('num_batches_tracked'))
    network.load_state_dict({key: tensors[_torchvision(key)] for key in wanted}, strict=False)
    return network


def _torchvision(key: str) -> str:
    """Give cirtorch's name for one of our ResNet's tensors."""
    *_, part, tensor = key.split('.')
    norm = int(part == 'normalization')
    if not (block := re.match(r'(\d)\.layers\.(\d+)\.(?:shortcut|layer\.(\d))', key)):
        return f'features.{norm}.{tensor}'
    layer = f'{("conv", "bn")[norm]}{int(block[3]) + 1}' if block[3] else f'downsample.{norm}'
    return f'features.{int(block[1]) + 3}.{block[2]}.{layer}.{tensor}'
