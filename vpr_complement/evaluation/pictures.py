"""Which frames a run keeps pictures of, so that its report can show what went wrong where."""

import enum
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from vpr_complement.evaluation.areas import Area, Areas
from vpr_complement.evaluation.outcome import FrameRecord, Outcome
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import Map

FRAME, RIGHT_PLACE = '', '*'
"""The keys of the two pictures that are no technique's match."""


class Trouble(enum.IntEnum):
    """The worst thing that befell a frame."""

    NONE = 0
    SOME_MISSED = 1
    NO_POSE = 2
    ALL_MISSED = 3
    WRONG_POSE = 4

    @classmethod
    def of(
        cls, frame: FrameRecord, hits: Mapping[str, bool], pose_is_right: bool | None
    ) -> 'Trouble':
        """Judge a frame by the techniques' hits and by its pose, as far as those are known."""
        if pose_is_right is False:
            return cls.WRONG_POSE
        if hits and not any(hits.values()):
            return cls.ALL_MISSED
        if not (frame.answer and frame.answer.fix and frame.answer.fix.accepted):
            return cls.NO_POSE
        return cls.NONE if all(hits.values()) else cls.SOME_MISSED


def illustrate(place_map: Map, frame: FrameRecord, picture: bytes) -> dict[str, bytes]:
    """Put a frame's thumbnail beside those of each technique's best place, and of a right one."""
    shown = {name: each.best for name, each in frame.hypotheses.items()}
    if (truth := frame.truth) and len(truth.places):
        index = len(truth.places) // 2
        if truth.pose:
            offsets = place_map.places.positions[truth.places] - truth.pose[:3]
            index = int(np.linalg.norm(offsets, axis=1).argmin())
        shown[RIGHT_PLACE] = int(truth.places[index])
    found = {key: place_map.thumbnail(place) for key, place in shown.items() if place is not None}
    return {FRAME: picture, **found}


class PictureChooser:
    """Picks ever fewer frames of each kind, so that a long run's pictures stay few."""

    def __init__(self, places: Places) -> None:
        self._areas = Areas(places)
        self._area: Area | None = None
        self.rescues: Counter[tuple[str, str]] = Counter()
        self.troubles: Counter[tuple[Any, ...]] = Counter()
        """Frames by their area and their trouble."""

    def wants(self, frame: FrameRecord, outcome: Outcome, pose_is_right: bool | None) -> bool:
        """Count a frame, and say whether to keep its pictures.

        They are kept for the 1st, 2nd, 4th, 8th... frame that one technique rescues for another,
        and for the 1st, 32nd, 1024th... frame with each trouble in each area.
        """
        hits = [name for name, hit in outcome.raw.items() if hit]
        rescues = [(name, other) for name, hit in outcome.raw.items() if not hit for other in hits]
        self.rescues.update(rescues)
        wanted = any(self.rescues[rescue].bit_count() == 1 for rescue in rescues)
        # The report may place a frame in hindsight. An untrusted fix is the best guess of where.
        if position := self._areas.position(frame, trusted=False):
            self._area = self._areas.of(position)
        if self._area and frame.hypotheses:
            kind = *self._area, Trouble.of(frame, outcome.raw, pose_is_right).value
            self.troubles[kind] += 1
            count = self.troubles[kind]
            wanted |= count.bit_count() == 1 and count.bit_length() % 5 == 1
        return wanted
