"""The networks as people usually run them: eager fp32 PyTorch, straight from `transformers`."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from transformers import AutoModel

from vpr_complement.techniques.network import DINOV2_SMALL, RESNET50
from vpr_complement.techniques.session import Stage


def _stage(forward: Callable[[torch.Tensor], torch.Tensor]) -> Stage:
    def run(batch: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return forward(torch.from_numpy(batch)).numpy()

    return run


@cache
def _stages() -> dict[str, list[Stage]]:
    resnet, dino = (
        AutoModel.from_pretrained(each.load()).eval() for each in (RESNET50, DINOV2_SMALL)
    )
    stages = resnet.encoder.stages
    trunk = _stage(torch.nn.Sequential(resnet.embedder, *stages[:3]))
    gem = _stage(lambda x: stages[3](x).clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3))
    tokens = _stage(lambda x: dino(x).last_hidden_state[:, 1:])
    return {'pyramid': [trunk], 'gem': [trunk, gem], 'dino_vlad': [tokens]}


def torch_stages(technique: str) -> list[Stage]:
    """Give what stands in for a technique's ONNX sessions."""
    return _stages()[technique]
