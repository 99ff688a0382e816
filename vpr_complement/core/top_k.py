"""Picking the best of many scores, and handling short lists of places."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr_complement.core.records import TOP_K

_LONG = 2**14
"""From this many values on, discarding most of them first is quicker than partitioning all."""


def top(values: np.ndarray, count: int = TOP_K) -> np.ndarray:
    """Give the indices of the highest values, in no order. Of equal values, the first win."""
    if len(values) <= count:
        return np.arange(len(values))
    if len(values) >= max(_LONG, 64 * count):
        # The 48th highest of a sample is a threshold that about max(1500, 3 * count) values reach.
        # If too few or too many do, the sample was misleading, and all values are partitioned.
        sample = values[:: max(32, count // 16)]
        likely = np.flatnonzero(values >= np.partition(sample, -48)[-48])
        if count <= len(likely) < len(values) // 2:
            return likely[top(values[likely], count)]
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.concatenate([above, np.flatnonzero(values == least)[: count - len(above)]])


def distinct(*lists: np.ndarray) -> np.ndarray:
    """Give the values in any of these, sorted. On short lists, np.unique is far slower."""
    values = np.sort(np.concatenate(lists, axis=None))
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return np.asarray(values[first])


def among(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Mark the values that are wanted. On short lists, np.isin is far slower."""
    wanted = np.sort(wanted)
    return np.asarray(wanted.searchsorted(values) < wanted.searchsorted(values, 'right'))


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """Pick up to this many items, evenly from first to last."""
    count = min(most, len(items))
    return [items[round(index)] for index in np.linspace(0, len(items) - 1, count)]
