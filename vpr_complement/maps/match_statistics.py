"""What a technique's matches look like on a map, measured from the map's own images."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from vpr_complement.core.records import TOP_K
from vpr_complement.core.top_k import top
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.manifest import MapManifest
from vpr_complement.maps.map import Map, reading
from vpr_complement.maps.place_graph import PlaceGraph
from vpr_complement.maps.search.index import Index


@dataclass(frozen=True)
class MeasurementModel:
    """How the statistics are measured, and what stands in for them."""

    samples: int = 64
    """Places that serve as queries. So a measurement costs as much as searching for 64 frames."""
    far: tuple[float, ...] = (10.0, 20.0, 40.0)
    """Steps. On most maps, a place beyond the first shows another scene. The others are tried in
    turn on a map whose places are denser."""
    far_per_reach: float = 2.0
    """Another scene begins no nearer than this many times the reach."""
    same_scene: float = 1.5
    """In far distances. If the best far place is usually this near, it shows the same scene."""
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
    networks: tuple[str, ...] = ()
    """The networks that the technique runs. Techniques that run the same ones err alike."""

    @classmethod
    def assumed(cls, places: int) -> 'MatchStatistics':
        """Give the statistics for a technique whose descriptors are not in the map."""
        chance = MEASUREMENT.unmeasured_chance * _normal_chance(places)
        return cls(chance, MEASUREMENT.unmeasured_reach)


def far_distance(reach: float) -> float:
    """Give the number of steps beyond which a place shows another scene."""
    return max(MEASUREMENT.far[0], MEASUREMENT.far_per_reach * reach)


def independent_groups(
    names: Iterable[str], statistics: Mapping[str, MatchStatistics]
) -> list[list[str]]:
    """Put techniques that run the same networks together. Only the groups err independently."""
    groups: dict[object, list[str]] = {}
    for name in names:
        networks = statistics[name].networks if name in statistics else ()
        groups.setdefault(networks or name, []).append(name)
    return list(groups.values())


def statistics_of(place_map: Map, names: Iterable[str]) -> dict[str, MatchStatistics]:
    """Give the statistics of those of these techniques that the map holds.

    A map from before they were stored is measured now.
    """
    held = set(names) & set(place_map.records)
    stored: Mapping[str, Any] = place_map.manifest.match_statistics
    with reading(place_map.path):
        known = {name: MatchStatistics(**stored[name]) for name in held & set(stored)}
    return {
        name: replace(each, networks=tuple(place_map.records[name].networks))
        for name, each in (known | _measure_map(place_map, held - set(stored))).items()
    }


def with_statistics(root: Path, manifest: MapManifest) -> MapManifest:
    """Measure every technique of a map that is being written, and give its manifest with that."""
    measured = _measure_map(Map(root, manifest), manifest.techniques)
    stored = {name: {'chance': each.chance, 'reach': each.reach} for name, each in measured.items()}
    return replace(manifest, match_statistics=stored)


def measure(graph: PlaceGraph, similarities: Callable[[int], np.ndarray | None]) -> MatchStatistics:
    """Measure a technique, given a way to score every place against one place's image."""
    everywhere = np.arange(len(graph))
    found: dict[float, list[tuple[float, ...]]] = {far: [] for far in MEASUREMENT.far}
    evenly = np.unique(np.linspace(0, len(graph) - 1, MEASUREMENT.samples, dtype=int))
    for place in graph.order[evenly].tolist():
        if (scores := similarities(place)) is not None:
            pose, height = graph.poses[place], graph.heights[place]
            steps = graph.separation(pose, height, everywhere, graph.stride(place))
            for far, samples in found.items():
                samples.extend(filter(None, [_leave_out(scores, steps, far)]))

    measured = MatchStatistics.assumed(len(graph))
    for far, samples in found.items():
        if samples:
            chance, reach, rival = np.median(samples, axis=0).tolist()
            chance = max(chance, _normal_chance(len(graph)))
            measured = MatchStatistics(round(chance, 2), round(reach, 2))
            if far_distance(reach) <= far and rival > MEASUREMENT.same_scene * far:
                break
    return measured


def _measure_map(place_map: Map, names: Collection[str]) -> dict[str, MatchStatistics]:
    if not names:
        return {}
    records = {name: place_map.records[name] for name in sorted(names)}
    graph, owners = PlaceGraph(place_map.places), place_map.appearances
    # In a renewed map, a place's first appearance stands for it.
    rows = np.unique(owners, return_index=True)[1]

    def similarities(index: Index, place: int) -> np.ndarray | None:
        found = index.compare(index.descriptor(int(rows[place])))
        return None if found is None else found.centred[rows]

    with reading(place_map.path):
        indexes = open_indexes(place_map.path, records, len(owners))
        return {name: measure(graph, partial(similarities, each)) for name, each in indexes.items()}


def _leave_out(scores: np.ndarray, steps: np.ndarray, far: float) -> tuple[float, ...] | None:
    """Give one image's chance level, its reach, and the steps to its best far place.

    There are none if too few places are far from it.
    """
    is_far = (steps > far) & np.isfinite(scores)
    others = scores[is_far]
    if len(others) < TOP_K or others.min() == others.max():
        return None
    best = others[top(others)]
    chance = (best.max() - best.min()) / others.std()
    reach = steps[scores > best.max()].max(initial=0)
    return float(chance), float(reach), float(steps[is_far][others.argmax()])


def _normal_chance(places: int) -> float:
    """Give the chance level of independent normal scores, by Blom's formula for their ranks."""
    count = min(max(places, 2), MEASUREMENT.independent_places)
    first, last = (
        NormalDist().inv_cdf(1 - (rank - 0.375) / (count + 0.25)) for rank in (1, min(TOP_K, count))
    )
    return first - last
