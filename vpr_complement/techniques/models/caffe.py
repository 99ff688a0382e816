"""The networks that were published for Caffe, layer for layer."""

from collections import OrderedDict
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from torch import nn

from vpr_complement.techniques.methods.caffe import CAFFE_SIDE
from vpr_complement.techniques.models.caffemodel import read_caffemodel
from vpr_complement.techniques.models.heads import Affine, RandomProjection


class _Lrn(nn.Module):
    """Caffe's normalisation across five channels. ONNX Runtime's own kernel is far slower."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        squares = nn.functional.pad(features * features, (0, 0, 0, 0, 2, 2))
        scale = 1 + 1e-4 / 5 * sum(squares[:, n : n + features.shape[1]] for n in range(5))
        root = torch.as_tensor(scale).sqrt()
        return features / (root * root.sqrt())


def _stack(convolutions: list[nn.Conv2d], *, norm_first: bool = False) -> nn.Sequential:
    """Put a ReLU after each convolution, and pool and normalise after the first two."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, convolution in enumerate(convolutions, 1):
        layers[f'conv{number}'], layers[f'relu{number}'] = convolution, nn.ReLU()
        between = [('pool', nn.MaxPool2d(3, 2, ceil_mode=True)), ('norm', _Lrn())]
        for name, layer in between[:: -1 if norm_first else 1] if number <= 2 else ():
            layers[f'{name}{number}'] = layer
    return nn.Sequential(layers)


def _caffenet(depth: int) -> list[nn.Conv2d]:
    return [
        nn.Conv2d(3, 96, 11, stride=4),
        nn.Conv2d(96, 256, 5, padding=2, groups=2),
        nn.Conv2d(256, 384, 3, padding=1),
        nn.Conv2d(384, 384, 3, padding=1, groups=2),
        nn.Conv2d(384, 256, 3, padding=1, groups=2),
    ][:depth]


def _filled(network: nn.Sequential, path: Path) -> nn.Sequential:
    """Load a .caffemodel, or the tensors of the same names in an ONNX file."""
    if path.suffix.lower() == '.onnx':
        tensors = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    else:
        tensors = read_caffemodel(path)
    for name, parameter in network.state_dict().items():
        if name not in tensors:
            raise ValueError(f'it has no {name}')
        if tensors[name].squeeze().shape != parameter.squeeze().shape:
            raise ValueError(f'its {name} is {tensors[name].shape}, not {tuple(parameter.shape)}')
        parameter.copy_(torch.tensor(tensors[name]).reshape(parameter.shape))
    return network


def calc_encoder() -> nn.Sequential:
    """Build CALC's encoder, untrained."""
    return _stack([nn.Conv2d(1, 64, 5, 2, 4), nn.Conv2d(64, 128, 4, 1, 2), nn.Conv2d(128, 4, 3)])


def calc(files: list[Path]) -> nn.Module:
    """Build CALC's encoder with its authors' weights."""
    return _filled(calc_encoder(), files[0])


def projected_alexnet(files: list[Path]) -> nn.Module:
    """Build AlexNet up to conv3, and the projection."""
    network = _filled(_stack(_caffenet(3), norm_first=True), files[0])
    return nn.Sequential(network, RandomProjection(384 * 13 * 13))


def places365(files: list[Path]) -> nn.Module:
    """Build CaffeNet up to conv3."""
    return _filled(_stack(_caffenet(3)), files[0])


def amosnet(files: list[Path]) -> nn.Module:
    """Build CaffeNet up to conv5, behind its mean image."""
    network = _filled(_stack(_caffenet(5)), files[0])
    blue, green, red = np.load(files[1], allow_pickle=False).astype(np.float32)
    mean = [cv2.resize(plane, (CAFFE_SIDE, CAFFE_SIDE)) for plane in (blue, green, red)]
    return nn.Sequential(Affine(np.array(mean)), network)
