"""The networks in PyTorch. Only building a map needs this module; serving one does not."""

from pathlib import Path

import torch
import transformers
from torch import nn

from vpr_complement.techniques.network import SIDE


class GemPooling(nn.Module):
    """Each channel's generalised mean: the mean at an exponent of 1, the maximum in the limit."""

    def __init__(self, exponent: float = 3.0) -> None:
        super().__init__()
        self.exponent = exponent

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Pool a batch of feature maps."""
        return features.clamp(min=1e-6).pow(self.exponent).mean((2, 3)).pow(1 / self.exponent)


class PatchTokens(nn.Module):
    """A vision transformer's last layer, without the class token."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Give the tokens of a batch of images."""
        tokens: torch.Tensor = self.model(images).last_hidden_state
        return tokens[:, 1:]


def resnet50_trunk(weights: Path) -> nn.Module:
    """Build ResNet-50 up to its third stage."""
    model = transformers.ResNetModel.from_pretrained(weights, use_safetensors=True)
    return nn.Sequential(model.embedder, *model.encoder.stages[:3])


def resnet50_gem(weights: Path) -> nn.Module:
    """Build ResNet-50's last stage, pooled."""
    model = transformers.ResNetModel.from_pretrained(weights, use_safetensors=True)
    return nn.Sequential(model.encoder.stages[3], GemPooling())


def dinov2_tokens(weights: Path) -> nn.Module:
    """Build DINOv2 for one image size, so that its position embedding is resized only once."""
    model = transformers.Dinov2Model.from_pretrained(
        weights, use_safetensors=True, attn_implementation='eager'
    )
    embeddings = model.embeddings
    tokens = torch.zeros(1, (SIDE // model.config.patch_size) ** 2 + 1, model.config.hidden_size)
    resized = embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)
    embeddings.position_embeddings = nn.Parameter(resized.detach())
    return PatchTokens(model)
