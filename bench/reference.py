"""The networks as people usually run them: eager fp32 PyTorch, straight from `transformers`."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.functional import adaptive_max_pool2d, normalize, one_hot

from vpr_complement.runtime.session import Stage
from vpr_complement.runtime.weights import HubWeights
from vpr_complement.techniques.backbones import DINOV2_SMALL, RESNET50


@cache
def _model(weights: HubWeights, device: str) -> torch.nn.Module:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    return transformers.AutoModel.from_pretrained(weights.load()).eval().to(device)


def _features(technique: str, batch: np.ndarray, device: str) -> torch.Tensor:
    features = torch.from_numpy(batch).to(device)
    if technique == 'dino_vlad':
        return _model(DINOV2_SMALL, device)(features).last_hidden_state[:, 1:]
    resnet = _model(RESNET50, device)
    for stage in (resnet.embedder, *resnet.encoder.stages[: 4 if technique == 'gem' else 3]):
        features = stage(features)
    if technique == 'gem':
        return features.clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3)
    return features


@torch.inference_mode()
def _run(technique: str, device: str, batch: np.ndarray) -> np.ndarray:
    return _features(technique, batch, device).cpu().numpy()


def torch_stages(technique: str, device: str = 'cpu') -> list[Stage]:
    """Give what stands in for a technique's ONNX sessions."""
    return [partial(_run, technique, device)]


def vocabulary_of(place_map: Path) -> np.ndarray:
    """Give a map's words for dino_vlad."""
    return np.load(place_map / 'techniques/dino_vlad/fitted_vocabulary.npy')


@torch.inference_mode()
def describe_batch(technique: str, batch: np.ndarray, words: np.ndarray, device: str) -> np.ndarray:
    """Give whole descriptors, with the heads in PyTorch too."""
    features = _features(technique, batch, device)
    if technique == 'pyramid':
        grids = [adaptive_max_pool2d(features, n).flatten(2).mT for n in (1, 2, 3, 4)]
        features = torch.cat(grids, dim=1)
    elif technique == 'dino_vlad':
        tokens, centres = normalize(features, dim=2), torch.from_numpy(words).to(device)
        members = one_hot(torch.cdist(tokens, centres).argmin(dim=2), len(words)).mT.float()
        features = normalize(members @ tokens - members.sum(dim=2, keepdim=True) * centres, dim=2)
    return normalize(features.flatten(1)).cpu().numpy()
