"""CALC's training: from one of an image and its warp, give the other's HOG."""

import cv2
import numpy as np
import torch
from torch import nn

from vpr_complement.techniques.methods.hog import Hog
from vpr_complement.techniques.models.caffe import calc_encoder
from vpr_complement.techniques.view import View

_EPOCHS, _BATCH, _RATE = 6, 8, 3e-4
_TARGET = Hog(side=160)


def train_encoder(images: np.ndarray) -> nn.Module:
    """Train on a batch of grey images from 0 to 1, the same way each time."""
    random = np.random.default_rng(0)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        encoder, usual = calc_encoder(), np.mean([_hog(image) for image in images[:, 0]], axis=0)
        decoder = nn.Sequential(nn.Flatten(), nn.Linear(1064, len(usual), bias=False))
    encoder.relu3 = nn.LeakyReLU(0.1)  # On so few images, a plain ReLU's four channels may all die.
    model = nn.Sequential(encoder, decoder)
    optimiser = torch.optim.Adam(model.parameters(), _RATE)
    order = np.concatenate([random.permutation(len(images)) for _ in range(_EPOCHS)])
    for start in range(0, len(order), _BATCH):
        chosen = images[order[start : start + _BATCH], 0]
        pairs = [random.permutation([image, _warped(image, random)]) for image in chosen]
        shown = torch.from_numpy(np.array([first for first, _ in pairs]))[:, None]
        wanted = torch.from_numpy(np.array([_hog(second) - usual for _, second in pairs]))
        optimiser.zero_grad()
        nn.functional.mse_loss(model(shown), wanted * len(usual) ** 0.5).backward()
        optimiser.step()
    return encoder


def _hog(image: np.ndarray) -> np.ndarray:
    return _TARGET.describe(View((image * 255).astype(np.uint8)))


def _warped(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Stretch a quadrilateral, whose corners lie within a quarter of the image's, to fill it."""
    size = np.array(image.shape[::-1])
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    inner = np.abs(corners - random.uniform(0, 0.25, (4, 2)))
    warp = cv2.getPerspectiveTransform((inner * size).astype('f4'), (corners * size).astype('f4'))
    return cv2.warpPerspective(image, warp, size.tolist())
