"""What every technique is."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.runtime.export import exported, require_packages
from vpr_complement.runtime.network import SIDE, Network
from vpr_complement.runtime.session import Session, Stage
from vpr_complement.runtime.weights import Weights
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.view import View

WHITENING, CENTRE = 'whitening', 'whitening_centre'
EXPOSURE = 'exposure'
"""The fitted grey level that dark images are brightened to. The maps of 0.2.0 have none."""


@dataclass
class Technique(ABC):
    """Turns an image into a descriptor.

    A subclass that has settings is a dataclass too. Its fields are kept in the map.
    """

    kind: ClassVar[str]
    """What a map calls the class and, for one in the registry, what users call the technique."""
    summary: ClassVar[str]
    size: ClassVar[int]
    """How many values a descriptor has, with the default settings and weights."""
    chain: ClassVar[tuple[Network, ...]] = ()
    index: ClassVar[str] = 'vectors'
    """How descriptors are compared; `maps.layout.INDEXES` has the choices."""
    sample: ClassVar[int] = 64
    """How many of the map's images `fit` wants."""
    is_code = False
    """Whether it comes from the user's own Python, so that an edit makes it another technique."""

    def __post_init__(self) -> None:
        self.networks = list(self.chain)
        """What `infer` runs, each on the output of the one before. `fit` may add more."""
        self._stages: Sequence[Stage] = ()
        self.fitted: dict[str, np.ndarray] = {}
        """Whatever `fit` or whitening has learnt; kept in the map."""
        self.trained_on: list[str] | None = None
        """The weights to report, if it was fitted or trained elsewhere and must stay as it is."""
        self.shape: tuple[int, ...] | None = None
        """The shape that its descriptors must have, once it has been loaded from a map."""

    @property
    def stages(self) -> Sequence[Stage]:
        """What runs `networks`. Only a technique that came from `running_on` has any."""
        return self._stages

    @property
    def needs_fitting(self) -> bool:
        """Whether its class learns from a map's images."""
        return type(self).fit is not Technique.fit

    def running_on(self, stages: Iterable[Stage]) -> 'Technique':
        """Give a copy of the technique whose networks are run by these stages."""
        other = copy.copy(self)
        other._stages = tuple(stages)
        other.networks, other.fitted = list(self.networks), dict(self.fitted)
        return other

    def in_fp32(self) -> 'Technique':
        """Give a copy of the technique that runs its networks as exported, on the CPU."""
        return self.running_on(Session(exported(network)) for network in self.networks)

    def is_as_published(self) -> bool:
        """Say whether the user has asked for it by its name alone."""
        own = self.is_code or self.trained_on is not None
        return not own and self.networks == list(self.chain)

    def sources(self) -> list[Weights]:
        """List where its weights come from, without fetching any."""
        return list(dict.fromkeys(network.weights for network in self.networks))

    def check(self) -> None:
        """Refuse, before any work, to build with weights that are out of reach or damaged."""
        for weights in self.sources():
            require_packages(weights)
        for network in self.networks:
            exported(network)

    def weights(self) -> list[str]:
        """Name its weights for maps and reports, each as ORIGIN@HASH."""
        if self.trained_on is not None:
            return self.trained_on
        return sorted({network.weights.label for network in self.networks})

    def fit(self, views: Sequence[View]) -> None:  # noqa: B027
        """Learn from a sample of the map's images. Most techniques need not."""

    @abstractmethod
    def describe(self, view: View) -> np.ndarray:
        """Give the method's descriptor; all zeros if the image shows nothing to go by."""

    def descriptor(self, view: View) -> np.ndarray:
        """Give what is stored and searched: the result of `describe`, whitened if trained."""
        return self._finished(self.describe(view))

    def evidence_of(self, view: View) -> dict[str, np.ndarray]:
        """Give any arrays that `agreement` will need in `fitted` to judge this image."""
        return {}

    def agreement(self, view: View, stored: np.ndarray) -> float:
        """Give the cosine between an image's descriptor and one that was stored for it earlier."""
        return cosine(self.descriptor(view), stored)

    def _finished(self, described: np.ndarray) -> np.ndarray:
        """Check a descriptor's shape, make it zeros unless it is finite, and whiten it."""
        if self.shape and WHITENING not in self.fitted and described.shape != self.shape:
            raise VprError(
                f'{", ".join(self.weights())} gave {described.size} values for an image, '
                f'and {math.prod(self.shape)} for another; descriptors must be of one size'
            )
        if not np.isfinite(described).all():
            described = np.zeros_like(described)
        if WHITENING not in self.fitted:
            return described
        return (
            whiten(unit(described), self.fitted[CENTRE], self.fitted[WHITENING]) * described.any()
        )

    def exposed(self, view: View) -> View:
        """Give the image as its networks see it: brightened, if it is dark and the map says so."""
        return view.brightened(self.fitted[EXPOSURE].item()) if EXPOSURE in self.fitted else view

    def prepare(self, view: View) -> np.ndarray:
        """Give the first network's input."""
        return network_input(view)

    def run(self, view: View) -> np.ndarray:
        """Run the networks on an image, as a batch of one."""
        view = self.exposed(view)
        batch = self.prepare(view)
        for stage in self._stages:
            batch = view.once(stage, partial(stage, batch))
        return batch

    def infer(self, view: View) -> np.ndarray:
        """Give the last network's output for an image, without the batch axis."""
        return np.asarray(self.run(view)[0])


class Embedding(Technique):
    """A technique whose networks give the descriptor itself, so that they can be fine-tuned."""

    def describe(self, view: View) -> np.ndarray:
        """Give the last network's output, at length one."""
        return unit(self.run(view).astype(np.float32, copy=False).ravel())


@dataclass
class ImageNetEmbedding(Embedding):
    """An embedding whose input is RGB, normalised as for ImageNet."""

    height: int = SIDE
    width: int = SIDE

    def prepare(self, view: View) -> np.ndarray:
        """Give the image at this size."""
        return network_input(view, self.height, self.width)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to length one along the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum('...i,...i', vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, np.float32(1e-12)), np.float32)


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """Compare two descriptors. Two empty ones are alike, and two of different shapes are not."""
    if first.shape != second.shape:
        return -1.0
    return 1.0 if (first == second).all() else float(unit(first.ravel()) @ unit(second.ravel()))


def whiten(vectors: np.ndarray, centre: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a learnt whitening."""
    return unit((vectors - centre) @ matrix.T)
