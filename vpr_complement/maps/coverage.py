"""How much route a map covers, and which of it has been seen in one direction only."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import headings_agree
from vpr_complement.maps.place_graph import GRAPH, PlaceGraph

_OPPOSITE = math.radians(135)
"""Two views face opposite ways if their headings differ by more than this."""


@dataclass(frozen=True)
class OneWayStretch:
    """Places that were passed in turn, none of which has a view the other way beside it."""

    recording: int
    start: tuple[float, float]
    end: tuple[float, float]
    metres: float

    def as_json(self) -> dict[str, Any]:
        """Give it with the keys that a run's stale stretches have."""
        ends = {'from': self.start, 'to': self.end}
        return {'recording': self.recording, **ends, 'metres': self.metres}


@dataclass(frozen=True)
class Coverage:
    """The route of a map. What was driven several times counts once."""

    metres: float
    one_way_metres: float
    one_way: np.ndarray
    """For each place, whether no place within the default radius faces the other way."""
    stretches: list[OneWayStretch]
    """The longest first. Those no longer than twice the radius, as at junctions, are left out."""


def coverage_of(places: Places) -> Coverage:
    """Follow each recording of a map that has poses, as it was driven."""
    graph, radius = PlaceGraph(places), places.default_radius
    order, yaws = graph.order, graph.poses[:, 2]
    steps = np.linalg.norm(np.diff(places.positions[order], axis=0), axis=1)
    longest = GRAPH.longest_link * np.maximum(graph.steps[order[1:]], graph.spacing)
    linked = np.r_[False, (np.diff(places.recordings[order]) == 0) & (steps <= longest)]
    steps = np.r_[0, steps] * linked
    along = np.empty(len(places))
    along[order] = np.cumsum(np.where(linked, steps, 4 * radius))

    one_way, is_first = np.zeros((2, len(places)), bool)
    for place in range(len(places)):
        near = places.around(place, radius)
        one_way[place] = headings_agree(yaws[near], yaws[place], _OPPOSITE).all()
        # A road that merely crosses an earlier one does not repeat it.
        is_parallel = np.abs(np.cos(yaws[near] - yaws[place])) > abs(math.cos(_OPPOSITE))
        is_first[place] = not (is_parallel & (along[near] < along[place] - 2 * radius)).any()
    steps *= is_first[order]

    stretches, counted = [], (one_way & is_first)[order]
    cuts = np.flatnonzero(~linked[1:] | (counted[1:] != counted[:-1])) + 1
    for run in np.split(np.arange(len(order)), cuts):
        if counted[run[0]] and (metres := float(steps[run[1:]].sum())) > 2 * radius:
            start, end = (tuple(places.positions[order[run[n]], :2].tolist()) for n in (0, -1))
            stretches.append(
                OneWayStretch(int(places.recordings[order[run[0]]]), start, end, metres)
            )
    stretches.sort(key=lambda each: -each.metres)
    return Coverage(float(steps.sum()), float(steps[counted].sum()), one_way, stretches)
