"""Recordings that have been matched against maps, and the ways to drive them again."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from bench.data import CACHE, DATA, RADII, Scored, cached, image_map
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import IDENTITY, Answer, Match, Pose, Truth
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.poses import is_right
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.selector import Selector
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.match_statistics import MatchStatistics, measure, statistics_of
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.place_graph import PlaceGraph
from vpr_complement.pipeline.estimator import Estimator, Verify
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site

SETS = RADII | {'gardens_night': 2.0, 'london': 25.0, 'hololens': None, 'redkitchen': None}
"""Every image set, with its radius; None is the map's default."""
_FRONT, _REAR = '/front/image_raw/compressed', '/rear/image_raw/compressed'
_SITE_MAPS = {'site_front': _FRONT, 'site_both': f'{_FRONT},{_REAR}'}
_FOREIGN_FRAMES = 200


@dataclass(frozen=True)
class Drive:
    """A recording's similarities with a map, and all else that the localizer or the score needs."""

    data: Scored
    statistics: dict[str, MatchStatistics]
    stamps: Sequence[Stamp]
    odometry: Sequence[Pose | None]
    mounting: Pose = IDENTITY
    preset: str = 'default'
    """The techniques that the map was built with."""

    def in_order(self, order: Iterable[int]) -> 'Drive':
        """Give these queries at ten frames a second, without odometry."""
        order = list(order)
        return self.showing([self.data.matches(each) for each in order], order)

    def showing(self, matches: Sequence[dict[str, Match]], queries: Sequence[int]) -> 'Drive':
        """Give frames with these matches, taken where these queries were."""
        blank = np.full((2, len(self.data.places)), np.nan, np.float32)
        matrices = {
            name: np.stack([each[name].similarities or blank for each in matches], axis=1)
            for name in self.data.matrices
        }
        data = replace(self.data, truths=[self.data.truths[q] for q in queries], matrices=matrices)
        stamps = [SECOND + number * SECOND // 10 for number in range(len(queries))]
        return replace(self, data=data, stamps=stamps, odometry=[None] * len(queries))

    def keeping(self, kept: np.ndarray) -> 'Drive':
        """Give the same frames on a map of these places, which is measured afresh."""
        data, whole = self.data.keeping(kept), stored_map(self.data.name, self.preset)
        graph = PlaceGraph(data.places)
        statistics = {
            name: measure(
                graph, lambda p, i=index: (s := i.compare(i.descriptor(kept[p]))) and s[1][kept]
            )
            for name, index in open_indexes(whole.path, whole.records, len(whole.places)).items()
        }
        statistics = {
            name: replace(each, networks=self.statistics[name].networks)
            for name, each in statistics.items()
        }
        return replace(self, data=data, statistics=statistics)


class Result(NamedTuple):
    """A flag for each frame of a drive."""

    posed: np.ndarray
    right: np.ndarray
    """Whether it has a pose that is within the radius and faces the right way."""
    selected: np.ndarray
    """Whether the selector's place, from that frame alone, is right."""
    tracked: np.ndarray
    faults: np.ndarray

    @classmethod
    def joined(cls, results: Iterable['Result']) -> 'Result':
        """Put several drives together."""
        return cls(*map(np.concatenate, zip(*results, strict=True)))


def localize(
    drive: Drive, techniques: Sequence[str], *, teach: bool = False, verify: Sequence[Verify] = ()
) -> Result:
    """Answer every frame from a cold start. With `teach`, the selector then gets its truth."""
    data, calibrators, flags = drive.data, Calibrators(), []
    estimator = Estimator(
        Selector(len(data.places), techniques),
        data.places,
        data.radius,
        route=data.route,
        mounting=drive.mounting,
        statistics=drive.statistics,
    )
    for number, (stamp, truth) in enumerate(zip(drive.stamps, data.truths, strict=True)):
        matches = {name: each for name, each in data.matches(number).items() if name in techniques}
        hypotheses, check = calibrators.hypotheses(matches), verify[number] if verify else None
        answer = estimator.answer(stamp, hypotheses, drive.odometry[number], check)
        flags.append([*_score(answer, truth, drive), bool(estimator.localizer.fault)])
        if teach:
            estimator.learn(stamp, truth)
    return Result(*np.array(flags, bool).T)


def _score(answer: Answer, truth: Truth, drive: Drive) -> list[bool]:
    selected, fix = answer.place in truth.places, answer.fix
    if fix is None:
        return [False, False, selected, False]
    true = truth.pose and compose(truth.pose, inverse(drive.mounting))
    right = bool(fix.accepted and true and is_right(fix.pose, true, drive.data.radius))
    return [fix.accepted, right, selected, fix.place in truth.places]


@cache
def stored_map(name: str, preset: str = 'default') -> Map:
    """Give a map of an image set, or one of the synthetic site."""
    if name not in _SITE_MAPS:
        return image_map(name, preset)
    if (cached(name, preset) / MANIFEST).exists():
        return Map(cached(name, preset))
    bags = [queries_of(each).path for each in MAPPING]
    return build_map(
        bags, cached(name, preset), preset, image_topic=_SITE_MAPS[name], features='none'
    )


@cache
def verifiers(name: str, preset: str) -> list[Verify]:
    """Give each of an image set's queries a check by two views, on a map with local features."""
    if not (out := cached(f'{name}_features', preset)).exists():
        shutil.copytree(stored_map(name, preset).path, out)
    if not Map(out).manifest.features:
        build_map([], out, features='edgepoint2')
    verifier, frames = Verifier(Map(out)), queries_of(name).frames()
    found = in_parallel(lambda frame: verifier.extract(decode(frame.picture)), frames)
    return [partial(verifier.verify, features, None) for features in found]


def queries_of(name: str) -> Source:
    """Open an image set's queries, or a drive through the synthetic site."""
    if name in SETS:
        return open_source(DATA / name / 'query')
    bag = CACHE / 'site_bags' / name
    if not (bag / 'metadata.yaml').exists():
        write_bag(bag, Site(), DRIVES[name])
    return open_source(bag, SourceOptions(image_topic=_FRONT))


@cache
def measured(name: str, preset: str) -> dict[str, MatchStatistics]:
    """Give a map's match statistics."""
    return statistics_of(stored_map(name, preset), stored_map(name, preset).records)


def matched(map_name: str, query_name: str, preset: str = 'default') -> Drive:
    """Give a recording against a map. One of another site is cut short, and has no right place."""
    place_map, source = stored_map(map_name, preset), queries_of(query_name)
    foreign = query_name in SETS and query_name != map_name
    file = cached(
        f'{map_name if map_name == query_name else f"{map_name}__{query_name}"}.npz', preset
    )
    if not file.exists():
        frames = islice(source.frames(), _FOREIGN_FRAMES if foreign else None)
        matcher, blank = Matcher(place_map), np.full((2, len(place_map.places)), np.nan, np.float32)
        rows = list(in_parallel(lambda frame: matcher.match(decode(frame.picture)), frames))
        np.savez(
            file, **{t: np.stack([r[t].similarities or blank for r in rows], 1) for t in rows[0]}
        )
    matrices = {t: m[:, : _FOREIGN_FRAMES if foreign else None] for t, m in np.load(file).items()}
    stamps = source.stamps().tolist()[: next(iter(matrices.values())).shape[1]]

    mounting = place_map.mounting_for(source.mounting, source.camera)
    judge = GroundTruthMatcher(place_map.places, ScoringSettings(SETS.get(map_name)), mounting)
    nowhere = Truth(np.zeros(0, int))
    truths = [nowhere if foreign else judge.truth(source.truth.at(each)) for each in stamps]
    data = Scored(map_name, place_map.places, judge.radius, place_map.is_route, truths, matrices)
    odometry = [source.odometry.at(each) for each in stamps]
    return Drive(data, measured(map_name, preset), stamps, odometry, mounting, preset)
