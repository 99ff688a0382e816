"""Supervised whitening (Radenovic et al. 2018), with shrinkage."""

from collections.abc import Callable

import numpy as np

from vpr_complement.core.top_k import spread
from vpr_complement.techniques.technique import unit, whiten
from vpr_complement.training.pairs import Pairs
from vpr_complement.training.parameters import TRAINING


def learn_whitening(
    pairs: Pairs, descriptors_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Give the centre and the matrix that damp what differs within pairs, and their recall."""
    validation = unit(descriptors_of(pairs.validation))
    most = min(TRAINING.whitening_pairs, TRAINING.whitening_values // (2 * validation.shape[1]))
    vectors = unit(descriptors_of(np.ravel(spread(list(pairs.training), most))))
    centre = vectors.mean(axis=0)
    vectors -= centre
    basis = _main_directions(vectors) if vectors.shape[1] > TRAINING.max_unreduced else None
    differences = vectors[::2] - vectors[1::2]
    differences = differences if basis is None else differences @ basis.T
    variances, directions = np.linalg.eigh(differences.T @ differences / len(differences))
    rotation = directions.T if basis is None else directions.T @ basis
    variances = np.maximum(variances, 0) / max(variances.mean(), 1e-30)

    rotated = (validation - centre) @ rotation.T
    gains = [(variances + shrinkage) ** -0.5 for shrinkage in TRAINING.shrinkages]
    best = max(gains, key=lambda gain: pairs.recall(unit(rotated * gain)))
    matrix = (best[:, None] * rotation).astype(np.float32)
    return centre, matrix, pairs.recall(whiten(validation, centre, matrix))


def _main_directions(vectors: np.ndarray) -> np.ndarray:
    weights = np.linalg.eigh(vectors @ vectors.T)[1][:, ::-1]
    return unit(weights[:, : min(TRAINING.reduced_size, len(vectors) - 1)].T @ vectors)
