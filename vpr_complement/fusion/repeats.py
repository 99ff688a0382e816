"""Telling from shortlists alone that the view has not changed."""

import math
from collections import deque

import numpy as np

Shortlist = tuple[np.ndarray, np.ndarray]
"""Distinct places, and a positive weight for each."""

_ADMITTED = 4
"""Alike frames that still count, since neighbouring places look alike even to a moving robot."""


def cosine(first: Shortlist, second: Shortlist) -> float:
    """Compare two shortlists: 1 if they are in proportion, 0 if they share no place."""
    lengths = math.sqrt((first[1] @ first[1]) * (second[1] @ second[1]))
    if not lengths:
        return 0.0
    order = second[0].argsort()
    there = order.take(second[0].searchsorted(first[0], sorter=order), mode='clip')
    return float((first[1] * (second[0][there] == first[0])) @ second[1][there]) / lengths


class RepeatFilter:
    """Keeps a standstill from counting one frame's luck hundreds of times.

    Two frames are alike if their shortlists' cosine exceeds `alike`. After a few such frames, only
    one in `leak` is admitted, until the view changes.
    """

    def __init__(self, alike: float = 0.5, leak: float = math.inf) -> None:
        self._alike, self._leak = alike, leak
        self._admitted: deque[Shortlist] = deque(maxlen=_ADMITTED)
        self._refused = 0

    def admits(self, shortlist: Shortlist) -> bool:
        """Say whether a frame is worth learning from."""
        is_full = len(self._admitted) == _ADMITTED
        if is_full and all(cosine(shortlist, old) > self._alike for old in self._admitted):
            self._refused += 1
            return self._refused % self._leak == 0
        self._admitted.append(shortlist)
        return True
