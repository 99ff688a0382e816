"""Frames that one technique gets right and another misses, with their pictures."""

import itertools
from typing import NamedTuple

from vpr_complement.core.records import TechniqueSet
from vpr_complement.study.dataset import Dataset

_SHOWN = 6


class Rescue(NamedTuple):
    """A frame, the wrong place that one technique chose, and the right one that the other did."""

    frame: int
    missed: str
    rescuer: str
    pictures: tuple[bytes, bytes, bytes]


def find_rescues(
    data: Dataset, pictures: dict[int, dict[str, bytes]], subset: TechniqueSet
) -> list[Rescue]:
    """Pick a few from those that the run kept, the recommended techniques' first."""
    rows = {frame: row for row, frame in enumerate(data.frame.tolist())}
    found: dict[tuple[str, str], list[Rescue]] = {}
    for frame, kept in sorted(pictures.items(), reverse=True):
        for pair in itertools.permutations(sorted(set(kept) & set(data.techniques)), 2):
            if frame in rows and data.hit[rows[frame], data.columns(pair)].tolist() == [
                False,
                True,
            ]:
                shown = kept[''], kept[pair[0]], kept[pair[1]]
                found.setdefault(pair, []).append(Rescue(frame + 1, pair[0], pair[1], shown))
    ranked = [
        (turn // 2 - 2 * len(set(pair) & set(subset)), turn, rescue)
        for pair, rescues in sorted(found.items())
        for turn, rescue in enumerate(rescues)
    ]
    chosen: dict[int, Rescue] = {}
    for *_, rescue in sorted(ranked):
        chosen.setdefault(rescue.frame, rescue)
    return list(chosen.values())[:_SHOWN]
