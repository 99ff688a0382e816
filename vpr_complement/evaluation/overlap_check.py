"""Checking a later recording's truth against the earlier images of a map, where the two overlap."""

from collections.abc import Iterable, Iterator

import numpy as np

from vpr_complement.core.records import Match, Pose, Similarities
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.truth_check import TruthCheck, check_matches
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import HEADING_TOLERANCE
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import Map


def check_overlap(
    place_map: Map, earlier: int, frames: Iterable[tuple[Stamp, int | None]]
) -> tuple[TruthCheck, int]:
    """Check frames against the map's first `earlier` rows, and count those that overlap them.

    Each frame has its stamp, and its row of descriptors if the map holds it. One that looks where
    no earlier place does is left out, since it may rightly resemble another part of the site.
    """
    owners = place_map.appearances.astype(int)
    places = Places(place_map.places.rows[: owners[:earlier].max() + 1])
    indexes = open_indexes(place_map.path, place_map.records, len(owners))
    radius, overlapping = places.default_radius, 0

    def matches(row: int) -> Iterator[tuple[str, Match]]:
        for name, index in indexes.items():
            if found := index.compare(index.descriptor(row)):
                scores = np.full((2, len(places)), np.nan, np.float32)
                for by_place, by_row in zip(scores, found, strict=True):
                    np.fmax.at(by_place, owners[:earlier], by_row[:earlier])
                yield name, Match(Similarities(*scores))

    def matched() -> Iterator[tuple[Stamp, Pose | None, dict[str, Match]]]:
        nonlocal overlapping
        for stamp, row in frames:
            pose = None if row is None else place_map.places.pose(owners[row])
            if row is not None and pose and len(places.near(pose, radius, HEADING_TOLERANCE)):
                overlapping += 1
                yield stamp, pose, dict(matches(row))
            else:
                yield stamp, None, {}

    return check_matches(places, radius, matched()), overlapping
