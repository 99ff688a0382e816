"""A mixture of Gaussians over the camera's planar pose and its speed."""

from typing import NamedTuple

import numpy as np

from vpr_complement.maps.place_graph import difference

POSE, SPEED = slice(3), 3
"""Where the state has x, y and yaw, and where it has the speed along the place's tangent."""


class Mixture(NamedTuple):
    """Each array has a row for each component."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    places: np.ndarray
    """The place that the component is at. Its speed is along that place's tangent."""
    agility: np.ndarray
    """The share of its recent frames on which its speed changed."""
    lineage: np.ndarray
    """The share of its weight that descends from the previous frame's track."""

    @classmethod
    def empty(cls) -> 'Mixture':
        """Make a mixture without components."""
        none = np.zeros(0)
        return cls(none, np.zeros((0, 4)), np.zeros((0, 4, 4)), np.zeros(0, int), none, none)

    @classmethod
    def joined(cls, *mixtures: 'Mixture') -> 'Mixture':
        """Put the components of several mixtures together."""
        return cls(*map(np.concatenate, zip(*mixtures, strict=True)))

    def take(self, rows: np.ndarray) -> 'Mixture':
        """Give a copy of some components."""
        return Mixture(*(array[rows] for array in self))

    def scaled(self, factors: np.ndarray | float) -> 'Mixture':
        """Multiply the weights."""
        return self._replace(weights=self.weights * factors)

    def merged(self, keys: np.ndarray, count: int) -> 'Mixture':
        """Merge the components that share a key, and keep at most so many of the heaviest.

        Merging keeps the weight, the mean and the covariance. Equal keys must be at one place.
        """
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(groups, self.weights)
        kept = np.argsort(-weights, kind='stable')[:count]
        kept = kept[weights[kept] > 0]
        shares = (groups == kept[:, None]) * self.weights / weights[kept, None]
        # Offsets from one member keep the yaw continuous, and the squares small.
        offsets = difference(self.means, self.means[firsts[groups]])
        means = shares @ offsets
        squares = shares @ (self.covariances + outer(offsets)).reshape(-1, 16)
        return Mixture(
            weights[kept],
            self.means[firsts[kept]] + means,
            squares.reshape(-1, 4, 4) - outer(means),
            self.places[firsts[kept]],
            shares @ self.agility,
            shares @ self.lineage,
        )


def outer(vectors: np.ndarray) -> np.ndarray:
    """Give each vector's outer product with itself."""
    return np.asarray(vectors[..., :, None] * vectors[..., None, :])
