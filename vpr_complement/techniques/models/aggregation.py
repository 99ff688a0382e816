"""Learning `dino_last`: an image must be more like its neighbour than like far images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from vpr_complement.techniques.heads import Neighbours, whitened_tokens
from vpr_complement.techniques.methods.dino_heads import EMPTY_WORD
from vpr_complement.techniques.methods.vlad import vocabulary
from vpr_complement.techniques.technique import unit


@dataclass(frozen=True)
class LearningModel:
    """The constants of learning. They were chosen on the western half of London's queries."""

    axes: int = 384
    """Principal axes of the tokens that the head may use."""
    clustered_axes: int = 128
    """Those that the first words are clustered on."""
    sharpness: float = 20.0
    """Logits for each unit of cosine. A token then goes almost wholly to one word."""
    epochs: int = 12
    """How often an image is drawn to be set beside a neighbour. More fit the map's own light."""
    least_steps: int = 80
    """On a small map, those epochs would be over before Adam has moved anything."""
    stretches: int = 8
    stretch_images: int = 8
    """A batch has this many images from each of that many stretches, and a neighbour of each.
    Negatives from the same stretch keep the head from telling images apart by camera or day."""
    gaps: tuple[int, int] = (3, 14)
    """The range of places from one image of a stretch to the next."""
    tokens: int = 96
    """Tokens drawn from each image. Leaving the others out saves time, and acts as occlusion."""
    temperature: float = 0.03
    learning_rate: float = 1e-3
    """Adam's, for the first half of the steps. It then falls to zero."""
    gain_rate: float = 4.0
    """How many times faster than the rest the logarithms of the words' gains are learnt."""
    least_pairs: int = 16
    """With fewer images that have a neighbour, the first words stay as they are."""


LEARNING = LearningModel()


class SoftAggregation(nn.Module):
    """The head, on tokens that have been projected onto their principal axes."""

    def __init__(self, tokens: np.ndarray, words: int, values: int) -> None:
        """Start as VLAD on these tokens' leading axes."""
        super().__init__()
        leading = np.ascontiguousarray(tokens[:, : LEARNING.clustered_axes])
        length = float(np.linalg.norm(leading, axis=1).mean())
        centres = torch.from_numpy(vocabulary(unit(leading), words, rounds=10))
        projection = torch.eye(tokens.shape[1], values + words)
        projection[:, values:] = 0
        projection[: centres.shape[1], values:] = centres.T
        self.projection = nn.Parameter(projection)
        self.bias = nn.Parameter(-length * centres.square().sum(dim=1) / 2)
        self.centres = nn.Parameter(length * centres[:, :values])
        self.log_gains = nn.Parameter(torch.zeros(words))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """Give a unit vector for each image of a batch."""
        values, logits = (tokens @ self.projection).split(self.centres.shape[::-1], dim=2)
        shares = (LEARNING.sharpness * (logits + self.bias)).softmax(dim=2).transpose(1, 2)
        residuals = shares @ values - shares.sum(dim=2, keepdim=True) * self.centres
        lengths = residuals.norm(dim=2, keepdim=True) + EMPTY_WORD * tokens.shape[1]
        return normalize((residuals / lengths * self._gains()[:, None]).flatten(1))

    @torch.no_grad()
    def arrays(self, mean: np.ndarray, axes: np.ndarray) -> dict[str, np.ndarray]:
        """Give what `DinoLast.pool` needs, with the tokens' mean and axes folded in."""
        words, values = self.centres.shape
        scales = np.repeat(np.array([1, LEARNING.sharpness], np.float32), [values, words])
        projection = axes @ self.projection.detach().numpy() * scales
        bias = np.pad(self.bias.detach().numpy(), (values, 0)) * scales - mean @ projection
        centres, gains = self.centres.detach().numpy(), self._gains().numpy()
        return {'projection': projection, 'bias': bias, 'centres': centres, 'gains': gains}

    def _gains(self) -> torch.Tensor:
        return (LEARNING.gain_rate * self.log_gains).exp()


def learn(
    features: np.ndarray, neighbours: Neighbours, words: int, values: int
) -> dict[str, np.ndarray]:
    """Give a head's arrays, from each image's tokens. They are the same on any number of cores."""
    mean, axes, sample = whitened_tokens(features, LEARNING.axes)
    length = np.linalg.norm(sample, axis=1).mean() + np.float32(1e-12)
    head, axes = SoftAggregation(sample / length, words, values), axes / length
    if neighbours.near.any(axis=1).sum() >= LEARNING.least_pairs:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            _train(head, _projected(features, mean, axes), neighbours)
        finally:
            torch.set_num_threads(threads)
    return head.arrays(mean, axes)


def _projected(features: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> torch.Tensor:
    tokens = torch.empty((*features.shape[:2], axes.shape[1]), dtype=torch.float16)
    for number, image in enumerate(features):
        tokens[number] = torch.from_numpy((torch.tensor(image).float().numpy() - mean) @ axes)
    return tokens


def _train(head: SoftAggregation, tokens: torch.Tensor, neighbours: Neighbours) -> None:
    random, anchors = np.random.default_rng(0), np.flatnonzero(neighbours.near.any(axis=1))
    steps = LEARNING.epochs * len(anchors) // (LEARNING.stretches * LEARNING.stretch_images)
    steps = max(steps, LEARNING.least_steps)
    optimiser = torch.optim.Adam(head.parameters())
    for step in range(steps):
        optimiser.param_groups[0]['lr'] = LEARNING.learning_rate * min(1, 2 * (1 - step / steps))
        images = _batch(anchors, neighbours.near, random)
        drawn = random.random((len(images), tokens.shape[1])).argsort(axis=1)[:, : LEARNING.tokens]
        rows = torch.from_numpy(images[:, None] * tokens.shape[1] + drawn)
        batch = nn.functional.embedding(rows, tokens.flatten(0, 1)).float()
        optimiser.zero_grad()
        far = torch.from_numpy(neighbours.far[np.ix_(images, images)])
        contrast(head(batch), far).backward()
        optimiser.step()


def _batch(anchors: np.ndarray, near: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Give the images of some stretches, followed by a neighbour of each."""
    gaps = random.integers(*LEARNING.gaps, (LEARNING.stretches, LEARNING.stretch_images))
    starts = random.integers(len(anchors), size=(LEARNING.stretches, 1))
    first = anchors[(starts + gaps.cumsum(axis=1)).ravel() % len(anchors)]
    return np.concatenate([first, [random.choice(np.flatnonzero(near[n])) for n in first]])


def contrast(descriptors: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """Give the InfoNCE loss. An image's neighbour is half a batch away, and its rivals are far."""
    centred = normalize(descriptors - descriptors.mean(dim=0))
    partners = torch.arange(len(centred)).roll(len(centred) // 2)
    counted = far.scatter(1, partners[:, None], True)
    logits = centred @ centred.T / LEARNING.temperature
    return cross_entropy(logits.masked_fill(~counted, -torch.inf), partners)
