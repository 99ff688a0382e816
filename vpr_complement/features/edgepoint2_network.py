"""EdgePoint2's network in PyTorch. It is imported only to build a map.

The encoder has three levels, at a half, an eighth and a thirty-second of the image's size. One head
turns them into a descriptor for every fourth pixel, and the other into a score for every pixel.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class EdgePoint2(nn.Module):
    """Takes a grey image of zero mean and unit variance. The widths follow from the weights."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__()
        self._tensors = torch.load(files[0], 'cpu', weights_only=True)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Give the descriptors and the scores."""
        fine = F.relu(self._convolve(image, 'block1.0.layer.0', 'block1.0.layer.1', stride=2))
        fine = F.relu(self._convolve(fine, 'block1.1.layer.0', 'block1.1.layer.1'))
        fine = self._residual(fine, 'block1.2')
        pooled = F.avg_pool2d(fine, 2)
        middle = self._residual(F.avg_pool2d(pooled, 2), 'block2')
        coarse = self._residual(F.avg_pool2d(middle, 4), 'block3')

        # The paper enlarges the levels and then mixes them. Both steps are linear, and mixing
        # first is a tenth of the work.
        widths = [level.shape[1] for level in (pooled, middle, coarse)]
        first, second, third = self._tensors['desc_head.0.weight'].split(widths, dim=1)
        mixed = F.conv2d(pooled, first, self._tensors['desc_head.0.bias'])
        mixed = mixed + _enlarge(F.conv2d(middle, second), 2) + _enlarge(F.conv2d(coarse, third), 8)
        mixed = F.relu(self._convolve(mixed, 'desc_head.1.layer.0', 'desc_head.1.layer.1'))
        descriptors = self._convolve(mixed, 'desc_head.2')

        scores = self._convolve(fine, 'conv1') + _enlarge(self._convolve(middle, 'conv2'), 4)
        scores = scores + _enlarge(self._convolve(coarse, 'conv3'), 16)
        for name in ('score_head.0', 'score_head.2'):
            scores = F.relu(self._convolve(scores, name))
        return descriptors, F.pixel_shuffle(self._convolve(scores, 'score_head.4'), 2)

    def _residual(self, x: Tensor, name: str) -> Tensor:
        inner = F.relu(self._convolve(x, f'{name}.layer.0', f'{name}.layer.1'))
        skip = self._convolve(x, f'{name}.skip') if f'{name}.skip.weight' in self._tensors else x
        return F.relu(self._convolve(inner, f'{name}.layer.3', f'{name}.layer.4') + skip)

    def _convolve(self, x: Tensor, name: str, norm: str = '', stride: int = 1) -> Tensor:
        """Apply a convolution, with the batch normalisation that follows it folded in."""
        weight, bias = self._tensors[f'{name}.weight'], self._tensors.get(f'{name}.bias')
        if norm:
            keys = 'running_mean', 'running_var', 'weight', 'bias'
            mean, variance, gain, shift = (self._tensors[f'{norm}.{key}'] for key in keys)
            gain = gain / (variance + 1e-5).sqrt()
            weight, bias = weight * gain[:, None, None, None], shift - mean * gain
        padding, groups = (weight.shape[-1] - 1) // 2, x.shape[1] // weight.shape[1]
        return F.conv2d(x, weight, bias, stride, padding, groups=groups)


def _enlarge(x: Tensor, factor: int) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode='bilinear')
