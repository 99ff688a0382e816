"""DINOv2, written to export to ONNX Runtime's own attention and GELU kernels."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from vpr_complement.runtime.network import SIDE
from vpr_complement.techniques.models.heads import linear

Tensors = dict[str, torch.Tensor]

MIDDLE_LAYER = 9


def _kernel(name: str, *inputs: torch.Tensor, **attributes: int) -> torch.Tensor:
    like = inputs[0]
    return torch.onnx.ops.symbolic(
        f'com.microsoft::{name}',
        inputs,
        {**attributes},
        dtype=like.dtype,
        shape=like.shape,
        version=1,
    )


def _norm(tensors: Tensors, name: str) -> nn.Module:
    norm = nn.LayerNorm(len(tensors[f'{name}.bias']), eps=1e-6)
    norm.load_state_dict({key: tensors[f'{name}.{key}'] for key in ('weight', 'bias')})
    return norm


class _Block(nn.Module):
    def __init__(self, tensors: Tensors, prefix: str, heads: int) -> None:
        super().__init__()

        def layer(name: str, scale: str = '') -> nn.Linear:
            """Fold the layer scale that follows into the weights."""
            gain = tensors[f'{prefix}.{scale}.lambda1'] if scale else torch.ones(1)
            weight, bias = (tensors[f'{prefix}.{name}.{key}'] for key in ('weight', 'bias'))
            return linear(weight * gain[:, None], bias * gain)

        self.heads = heads
        self.norm1, self.norm2 = (_norm(tensors, f'{prefix}.norm{n}') for n in (1, 2))
        # One kernel for projecting and attending keeps each head's values on one core.
        inputs = [layer(f'attention.attention.{name}') for name in ('query', 'key', 'value')]
        self.weight = nn.Parameter(torch.cat([each.weight.T for each in inputs], dim=1))
        self.bias = nn.Parameter(torch.cat([each.bias for each in inputs]))
        self.output = layer('attention.output.dense', 'layer_scale1')
        self.widen, self.narrow = layer('mlp.fc1'), layer('mlp.fc2', 'layer_scale2')

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        normed = self.norm1(tokens)
        attended = _kernel('Attention', normed, self.weight, self.bias, num_heads=self.heads)
        tokens = tokens + self.output(attended)
        return tokens + self.narrow(_kernel('Gelu', self.widen(self.norm2(tokens))))


class PatchTokens(nn.Module):
    """The last layer without the class token, for one image size. It runs only once exported."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        config = json.loads((weights / 'config.json').read_bytes())
        tensors, patch = load_file(weights / 'model.safetensors'), config['patch_size']
        self.patches = nn.Conv2d(3, config['hidden_size'], patch, patch)
        self.patches.load_state_dict(
            {k: tensors[f'embeddings.patch_embeddings.projection.{k}'] for k in ('weight', 'bias')}
        )
        positions, side = tensors['embeddings.position_embeddings'], config['image_size'] // patch
        grid = positions[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        self.positions = nn.Parameter(
            nn.functional.interpolate(grid, SIDE // patch, mode='bicubic')
        )
        self.first = nn.Parameter(tensors['embeddings.cls_token'] + positions[:, :1])
        blocks = (
            _Block(tensors, f'encoder.layer.{number}', config['num_attention_heads'])
            for number in range(config['num_hidden_layers'])
        )
        self.blocks, self.norm = nn.Sequential(*blocks), _norm(tensors, 'layernorm')

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Give the tokens of a batch of images."""
        return self.norm(self.blocks(self.embedded(images))[:, 1:])

    def embedded(self, images: torch.Tensor) -> torch.Tensor:
        """Give the first layer's input, which starts with the class token."""
        patches = (self.patches(images) + self.positions).flatten(2).transpose(1, 2)
        return torch.cat([self.first.expand(patches.shape[0], -1, -1), patches], dim=1)


class TwoLayers(PatchTokens):
    """The patch tokens of a middle layer and of the last, each standardised."""

    def __init__(self, weights: Path) -> None:
        super().__init__(weights)
        self.norm = nn.LayerNorm(self.patches.out_channels, eps=1e-6)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Give both layers for each image of a batch."""
        middle = self.blocks[:MIDDLE_LAYER](self.embedded(images))
        last = self.blocks[MIDDLE_LAYER:](middle)
        return self.norm(torch.stack([middle[:, 1:], last[:, 1:]], dim=1))
