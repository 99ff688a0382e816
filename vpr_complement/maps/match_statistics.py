"""What a technique's matches look like on a map, measured from the map's own images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from vpr_complement.core.records import TOP_K
from vpr_complement.core.top_k import top
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import Map, reading
from vpr_complement.maps.place_graph import PlaceGraph
from vpr_complement.maps.search.index import Index


@dataclass(frozen=True)
class MeasurementModel:
    """How the statistics are measured, and what stands in for them."""

    samples: int = 64
    """Places that serve as queries. A median of so many is within a tenth of that of all."""
    far: float = 10.0
    """Steps. A place that is further away than this shows another scene, on most maps."""
    far_per_reach: float = 2.0
    """Where places are dense, another scene begins at this many times the reach."""
    rounds: int = 3
    """How often the far distance may be widened."""
    independent_places: int = 300
    """Calibration makes scores nearly normal. Among more places than this, the tail of normal
    scores is lighter than that of any technique that was measured."""
    unmeasured_chance: float = 1.25
    """In chance levels of normal scores. It is typical of the techniques that were measured."""
    unmeasured_reach: float = 3.0
    """Steps. It is typical of the routes that were measured."""


MEASUREMENT = MeasurementModel()


@dataclass(frozen=True)
class MatchStatistics:
    """How well a wrong place can match, and how far a right match extends."""

    chance: float
    """How far the best place usually stands above the last of the shortlist, in standard
    deviations, when the image's own surroundings are not on the map."""
    reach: float
    """How far from an image, in steps, places usually still match it better than any far one."""

    @classmethod
    def assumed(cls, places: int) -> 'MatchStatistics':
        """Give the statistics for a technique whose descriptors are not in the map."""
        chance = MEASUREMENT.unmeasured_chance * _normal_chance(places)
        return cls(chance, MEASUREMENT.unmeasured_reach)


def far_distance(reach: float) -> float:
    """Give the number of steps beyond which a place shows another scene."""
    return max(MEASUREMENT.far, MEASUREMENT.far_per_reach * reach)


def statistics_of(place_map: Map, names: Iterable[str]) -> dict[str, MatchStatistics]:
    """Measure those of these techniques that the map holds."""
    records = {name: place_map.records[name] for name in names if name in place_map.records}
    graph, owners = PlaceGraph(place_map.places), place_map.appearances
    # In a renewed map, a place's first appearance stands for it.
    rows = np.unique(owners, return_index=True)[1]

    def similarities(index: Index, place: int) -> np.ndarray | None:
        found = index.compare(index.descriptor(rows[place]))
        return None if found is None else found.centred[rows]

    with reading(place_map.path):
        indexes = open_indexes(place_map.path, records, len(owners))
        return {name: measure(graph, partial(similarities, each)) for name, each in indexes.items()}


def measure(graph: PlaceGraph, similarities: Callable[[int], np.ndarray | None]) -> MatchStatistics:
    """Measure a technique, given a way to score every place against one place's image."""
    everywhere, samples = np.arange(len(graph)), []
    for place in graph.order[
        np.unique(np.linspace(0, len(graph) - 1, MEASUREMENT.samples, dtype=int))
    ]:
        if (scores := similarities(int(place))) is not None:
            pose, height = graph.poses[place], graph.heights[place]
            steps = graph.separation(pose, height, everywhere, graph.stride(place))
            samples.append((scores, steps.astype(np.float32)))

    measured, far = MatchStatistics.assumed(len(graph)), MEASUREMENT.far
    for _ in range(MEASUREMENT.rounds):
        found = [each for scores, steps in samples if (each := _leave_out(scores, steps, far))]
        if not found:
            break
        chance, reach = np.median(found, axis=0).tolist()
        measured = MatchStatistics(max(chance, _normal_chance(len(graph))), reach)
        if far_distance(reach) <= far:
            break
        far = far_distance(reach)
    return measured


def _leave_out(scores: np.ndarray, steps: np.ndarray, far: float) -> tuple[float, float] | None:
    """Give one image's chance level and reach; None if too few places are far from it."""
    others = scores[(steps > far) & np.isfinite(scores)]
    if len(others) < TOP_K or others.min() == others.max():
        return None
    best = others[top(others)]
    chance = (best.max() - best.min()) / others.std()
    return float(chance), float(steps[scores > best.max()].max(initial=0))


def _normal_chance(places: int) -> float:
    """Give the chance level of independent normal scores, by Blom's formula for their ranks."""
    count = min(max(places, 2), MEASUREMENT.independent_places)
    first, last = (
        NormalDist().inv_cdf(1 - (rank - 0.375) / (count + 0.25)) for rank in (1, min(TOP_K, count))
    )
    return first - last
