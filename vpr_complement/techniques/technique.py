"""What every technique is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from vpr_complement.techniques.network import Network, network_input
from vpr_complement.techniques.view import View

Stage = Callable[[np.ndarray], np.ndarray]


@dataclass
class Technique(ABC):
    """Turns an image into a descriptor. A subclass's fields are its settings, kept in the map."""

    name: ClassVar[str]
    summary: ClassVar[str]
    networks: ClassVar[tuple[Network, ...]] = ()
    """The stages that `infer` runs, each on the output of the one before."""
    regional: ClassVar[bool] = False
    """Whether a descriptor has a row for each region, its weight last, instead of one vector."""

    def __post_init__(self) -> None:
        self.stages: Sequence[Stage] = ()
        """What runs each of `networks`; whoever loads the technique sets it."""
        self.fitted: dict[str, np.ndarray] = {}
        """Whatever `fit` learnt; kept in the map."""

    def fit(self, views: Sequence[View]) -> None:  # noqa: B027
        """Learn from a sample of the map's images. Most techniques need not."""

    @abstractmethod
    def describe(self, view: View) -> np.ndarray:
        """Give the descriptor; all zeros if the image shows nothing to go by."""

    def infer(self, view: View) -> np.ndarray:
        """Run the networks on an image."""
        batch = network_input(view)
        for stage in self.stages:
            batch = view.once(stage, partial(stage, batch))
        return np.asarray(batch[0])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors to length one along the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum('...i,...i', vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, np.float32(1e-12)), np.float32)
