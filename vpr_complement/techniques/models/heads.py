"""Heads that several networks end in."""

import math

import numpy as np
import torch
from torch import nn


class GemPooling(nn.Module):
    """Each channel's generalised mean: the mean at an exponent of 1, the maximum in the limit."""

    def __init__(self, exponent: float | torch.Tensor = 3.0) -> None:
        super().__init__()
        self.exponent = nn.Parameter(torch.as_tensor(exponent).reshape(-1).float())
        self._maximum = bool(self.exponent[0] == math.inf)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Pool a batch of feature maps."""
        if self._maximum:
            return features.amax((2, 3))
        features = features.float().clamp(min=1e-6)
        peaks = features.amax((2, 3), keepdim=True)  # The powers themselves would overflow fp16.
        powers = (features / peaks).pow(self.exponent[:, None, None])
        return powers.mean((2, 3)).pow(1 / self.exponent) * peaks.flatten(1)


class RandomProjection(nn.Module):
    """A Gaussian projection to 1,064 values, drawn as VPR-Bench draws it."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        random = np.random.RandomState(0)
        matrix = np.array([random.randn(inputs).astype(np.float32) for _ in range(1064)])
        # The scale changes no cosine, and keeps the sums within fp16's range.
        self.register_buffer('matrix', torch.from_numpy(matrix.T / math.sqrt(inputs)).contiguous())

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Project a batch of feature maps."""
        return features.flatten(1) @ self.get_buffer('matrix')


class Affine(nn.Module):
    """Takes a mean off its input, and scales it."""

    def __init__(self, mean: np.ndarray, scale: np.ndarray | float = 1.0) -> None:
        super().__init__()
        self.register_buffer('mean', torch.tensor(mean, dtype=torch.float32))
        self.register_buffer('scale', torch.tensor(scale, dtype=torch.float32))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Shift and scale a batch."""
        return (values - self.get_buffer('mean')) * self.get_buffer('scale')


class Unit(nn.Module):
    """Scales each vector to length one."""

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        """Normalise a batch."""
        return nn.functional.normalize(vectors)


def linear(weight: np.ndarray | torch.Tensor, bias: np.ndarray | torch.Tensor) -> nn.Linear:
    """Make a layer of an output-by-input matrix and its bias."""
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({'weight': torch.as_tensor(weight), 'bias': torch.as_tensor(bias)})
    return layer
