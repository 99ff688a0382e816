"""Techniques that fit a short descriptor on the map, from features that need no fitting."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import spread
from vpr_complement.techniques.technique import Technique, cosine, unit
from vpr_complement.techniques.view import View

_MEAN, _DAMPED, _PROBED = 'mean', 'damped', 'probed'
_VOCABULARY_TOKENS, _VOCABULARY_IMAGES = 25_600, 400
"""Words are clustered from this many tokens of that many images."""


@dataclass(frozen=True)
class WhiteningModel:
    """How a head's features and its descriptor are whitened. Neither needs truth."""

    power: float = 0.25
    """A direction is divided by this power of its variance. At 0.5, noise is magnified."""
    most_damped: int = 256
    """The most principal directions of the descriptor that are damped. More gain nothing."""
    full_sample: int = 876
    """With fewer images, that number falls with their square: to 13 for 200, and 0 for 50. A short
    route's leading directions are those of its places, and damping them makes a track unsteady."""
    floor: float = 0.01
    """The share of the features' mean variance that is added to every direction's, so that one
    which a tiny map lacks is not magnified."""


WHITENING_MODEL = WhiteningModel()


class Neighbours(NamedTuple):
    """How a sample's images lie to one another. Each matrix has a row and a column for each."""

    near: np.ndarray
    """Whether two different images show one place."""
    far: np.ndarray
    """Whether they are too far apart for that."""


class Head(Technique):
    """Its descriptor is pooled from `features`, which are computed once for each image.

    What varies most over a map, such as light or the camera, says least about the place. So the
    descriptor's strongest principal directions are damped. The others are kept as they are, so
    that places which are added later, and lie in none of those directions, lose nothing.
    """

    damps_routes: ClassVar[bool] = True
    """Whether those directions are damped on a route too, and not only on an unordered set."""

    @property
    def needs_fitting(self) -> bool:
        """Every head learns from a map's images."""
        return True

    @abstractmethod
    def extract(self, view: View) -> np.ndarray:
        """Give an image's features, one a row."""

    @abstractmethod
    def fit_pooling(self, features: np.ndarray, neighbours: Neighbours) -> None:
        """Learn what `pool` needs, from the features of many images. They may be on disk."""

    @abstractmethod
    def pool(self, features: np.ndarray) -> np.ndarray:
        """Turn one image's features into a unit vector."""

    def features(self, view: View) -> np.ndarray:
        """Give an image's features in fp16, which is how fitting keeps them."""
        return self.extract(view).astype(np.float16, order='C')

    def describe(self, view: View) -> np.ndarray:
        """Pool the image's features, and whiten the result."""
        return self.from_features(self.features(view))

    def from_features(self, features: np.ndarray) -> np.ndarray:
        """Give the descriptor of an image that has these features."""
        return self._whitened(self._pooled(features))

    def evidence_of(self, view: View) -> dict[str, np.ndarray]:
        """Give the image's features."""
        return {_PROBED: self.features(view)}

    def agreement(self, view: View, stored: np.ndarray) -> float:
        """Check the features and the head apart, since a head magnifies a network's rounding."""
        probed = self.fitted[_PROBED]
        features = cosine(self.features(view).astype(np.float32), probed.astype(np.float32))
        return min(features, cosine(self.from_features(probed), stored))

    def fit_features(self, features: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        """Fit on the features of a map's images, and give those images' descriptors.

        A head that was trained elsewhere keeps its pooling, and is only whitened for this map.
        """
        if self.trained_on is None:
            self.fit_pooling(features, neighbours)
        pooled = np.array(list(in_parallel(self._pooled, features)))
        self.fitted[_MEAN] = mean_of(pooled)
        centred, is_route = pooled - self.fitted[_MEAN], neighbours.near.any()
        self.fitted[_DAMPED] = (
            _damping(centred) if self.damps_routes or not is_route else centred[:0].copy()
        )
        return np.array(list(in_parallel(self._whitened, pooled)))

    def _pooled(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float32)
        if not (values.any() and np.isfinite(values).all()):
            return np.zeros_like(self.pool(np.zeros_like(values)))
        return self.pool(values)

    def _whitened(self, pooled: np.ndarray) -> np.ndarray:
        centred, damped = pooled - self.fitted[_MEAN], self.fitted[_DAMPED]
        return unit(centred - damped @ centred @ damped) if pooled.any() else pooled


def mean_of(rows: np.ndarray) -> np.ndarray:
    """Give the mean of the rows and of one row of zeros, so that a lone row differs from it."""
    return np.asarray(rows.sum(axis=0, dtype=np.float32) / np.float32(len(rows) + 1))


def whitened_tokens(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw tokens from all over a map. Give their mean, their main axes, and them on those axes."""
    random, images = np.random.default_rng(0), spread(range(len(features)), _VOCABULARY_IMAGES)
    each = _VOCABULARY_TOKENS // len(images)
    tokens = np.concatenate([random.permutation(features[n])[:each] for n in images], dtype='f4')
    mean = tokens.mean(axis=0)
    axes = principal_axes(tokens - mean, count, WHITENING_MODEL.power)
    return mean, axes, (tokens - mean) @ axes


def principal_axes(centred: np.ndarray, count: int, power: float) -> np.ndarray:
    """Give the rows' main axes as columns, each divided by a power of its variance."""
    variances, axes = _largest_eigenvalues(centred.T @ centred / len(centred), count)
    variances += WHITENING_MODEL.floor * variances.mean() + 1e-12
    return np.ascontiguousarray(axes * (variances / variances[0]) ** -power, np.float32)


def _damping(centred: np.ndarray) -> np.ndarray:
    """Give B, such that x - B'Bx shrinks each leading principal direction towards the next one."""
    share = min(1, len(centred) / WHITENING_MODEL.full_sample) ** 2
    count = int(share * WHITENING_MODEL.most_damped)
    variances, weights = _largest_eigenvalues(centred @ centred.T, count + 1)
    # On a map of a few views that repeat, the next direction has no variance at all.
    variances += WHITENING_MODEL.floor * variances.mean() + 1e-12
    removed = 1 - (variances[-1] / variances[:-1]) ** WHITENING_MODEL.power
    return np.asarray(np.sqrt(removed)[:, None] * unit(weights[:, :-1].T @ centred), np.float32)


def _largest_eigenvalues(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Give them in falling order, with their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1][:count], 0), vectors[:, ::-1][:, :count].copy()
