"""Cutting a recording into stretches of frames, each of which is reconstructed on its own."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.source import Source

STRETCH = 24
"""Places. More average out the errors of given poses better, at a cost that grows as the cube."""
_SHARE, _FARTHEST = 1 / 3, 0.5
"""A place is triangulated with frames this share of the way to its neighbours, or these metres."""
_METRES_A_RADIAN = 1.0
"""Indoors, a turn by a radian changes a view about as much as this much travel does."""


class Stretch(NamedTuple):
    """Frames by their numbers in the recording, in order. The ends overlap other stretches."""

    frames: list[int]
    places: list[int]
    """Those that this stretch gives keypoints for."""


def stretches(
    source: Source, stamps: np.ndarray, places: list[int], *, between: bool
) -> Iterator[Stretch]:
    """Cover these frames, of a recording with these stamps. `between` adds frames around each."""
    for start in range(0, len(places), STRETCH):
        own = places[start : start + STRETCH]
        frames = set(own)
        if between:
            # A short last stretch reaches further back, to be as well tied down as the others.
            wider = places[max(0, min(start, len(places) - STRETCH) - 1) : start + STRETCH + 1]
            for first, last in pairwise(wider):
                frames.update([first, last], _between(source, stamps, first, last))
        yield Stretch(sorted(frames), own)


def _between(source: Source, stamps: np.ndarray, first: int, last: int) -> list[int]:
    """Pick a frame after one place and a frame before the next. A standstill counts for nothing."""
    posed = {
        n: pose for n in range(first, last + 1) if (pose := source.camera_pose(int(stamps[n])))
    }
    if len(posed) < 3:
        return []
    numbers, poses = list(posed), np.array(list(posed.values()))

    def first_beyond(start: np.ndarray, end: np.ndarray, way: list[int]) -> int:
        def length(pose: np.ndarray) -> float:
            return math.dist(pose[:3], start[:3]) + _METRES_A_RADIAN * abs(wrap(pose[3] - start[3]))

        wanted = min(_SHARE * length(end), _FARTHEST) - 1e-6
        return next((numbers[i] for i in way if length(poses[i]) >= wanted), numbers[way[-1]])

    inner = list(range(1, len(numbers) - 1))
    return [
        first_beyond(poses[0], poses[-1], inner),
        first_beyond(poses[-1], poses[0], inner[::-1]),
    ]
