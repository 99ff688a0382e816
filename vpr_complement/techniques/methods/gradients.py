"""Histograms of gradient direction, which HOG and CoHOG are both built on."""

from functools import cache

import numpy as np


def tile_histograms(
    magnitude: np.ndarray, direction: np.ndarray, bins: int, weights: np.ndarray
) -> np.ndarray:
    """Sum gradients by direction over each tile of a square image.

    `direction` is in units of bins, and each pixel votes for the two nearest. `weights` has a row
    for each way of weighting the pixels along a tile's side. The result's axes are: tile row,
    its weighting, tile column, its weighting, bin.
    """
    side, (ways, tile) = len(magnitude), weights.shape
    tiles = side // tile
    lower = np.floor(direction)
    upper_vote = (magnitude * (direction - lower)).ravel()
    # Directions from -1 to 2 * bins are looked up, which is much quicker than taking remainders.
    bin_of = np.arange(-1, 2 * bins + 2) % bins
    entry = lower.astype(np.intp).ravel() + 1
    votes = np.zeros(side * side * bins, np.float32)
    start = _pixel_starts(side * side, bins)
    votes[start + bin_of.take(entry)] = magnitude.ravel() - upper_vote
    votes[start + bin_of[1:].take(entry)] = upper_vote
    rows = weights @ votes.reshape(tiles, tile, side * bins)
    cells = weights @ rows.reshape(tiles * ways * tiles, tile, bins)
    return np.asarray(cells.reshape(tiles, ways, tiles, ways, bins))


@cache
def _pixel_starts(pixels: int, bins: int) -> np.ndarray:
    return np.arange(pixels) * bins
