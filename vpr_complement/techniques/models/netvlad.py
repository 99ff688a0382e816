"""NetVLAD's head, and its authors' MATLAB weights."""

import math
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat
from torch import nn

from vpr_complement.techniques.models.backbones import vgg16
from vpr_complement.techniques.models.heads import Affine, linear


class SoftVlad(nn.Module):
    """Sums each unit feature's differences from the words, shared out among them by a softmax."""

    def __init__(self, words: np.ndarray, assignment: np.ndarray, bias: np.ndarray) -> None:
        """Each has a row for each word."""
        super().__init__()
        self.words = nn.Parameter(torch.tensor(words.T, dtype=torch.float32))
        self.assignment = linear(assignment, bias)

    @classmethod
    def from_words(cls, words: np.ndarray, features: np.ndarray) -> 'SoftVlad':
        """Start as the authors do: the nearest word weighs about 100 times the next."""
        bias = -(words * words).sum(axis=1)
        closeness = np.sort(2 * features @ words.T + bias)
        sharpness = math.log(100) / max(float((closeness[:, -1] - closeness[:, -2]).mean()), 1e-3)
        return cls(words, 2 * sharpness * words, sharpness * bias)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """Describe a batch of feature maps, normalising word by word and then as a whole."""
        features = nn.functional.normalize(maps.flatten(2))
        shares = self.assignment(features.transpose(1, 2)).softmax(dim=2)
        residuals = features @ shares - self.words * shares.sum(dim=1, keepdim=True)
        return nn.functional.normalize(nn.functional.normalize(residuals).flatten(1))


def from_matlab(files: list[Path]) -> nn.Module:
    """Build the whole network from a MatConvNet model that was saved as plain structures."""
    net = loadmat(files[0], struct_as_record=False, squeeze_me=True)['net']
    backbone = vgg16()
    tensors: dict[str, torch.Tensor] = {}
    for number, layer in enumerate(backbone):
        if isinstance(layer, nn.Conv2d):
            kernel, bias = map(torch.tensor, net.layers[number].weights)
            tensors |= {f'{number}.weight': kernel.permute(3, 2, 0, 1), f'{number}.bias': bias}
    backbone.load_state_dict(tensors)
    # Then come the normalisation, VLAD with its words negated, two more, and the whitening.
    assignment, negated = net.layers[len(backbone) + 1].weights
    whitening, bias = net.layers[len(backbone) + 4].weights
    return nn.Sequential(
        Affine(net.meta.normalization.averageImage.reshape(-1, 3)[0, :, None, None]),
        backbone,
        SoftVlad(-negated.T, assignment.T, np.zeros(assignment.shape[1])),
        linear(whitening.T, bias),
    )
