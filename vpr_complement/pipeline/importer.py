"""Joining score matrices and earlier runs over the same queries into one series of frames."""

import dataclasses
import itertools
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import MAX_TECHNIQUES, Hypothesis, Pose, Truth, normalised
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.geometry.places import MAX_PLACES, Places
from vpr_complement.pipeline.scores import Scores, technique_name

_CHECKED = 200


def is_route(right: Sequence[np.ndarray]) -> bool:
    """Say whether truth reads as a route: most queries share a right place with the next."""
    shared = [not set(a.tolist()).isdisjoint(b.tolist()) for a, b in itertools.pairwise(right)]
    return sum(shared) > len(right) / 2


def common_shape(scores: Sequence[Scores], runs: Sequence[RunLog] = ()) -> tuple[int, int]:
    """Give the number of queries and places, refusing results that differ in either."""
    shapes = [(str(run.path), (len(run), len(run.places))) for run in runs]
    (first, shape), *others = shapes + [(each.origin, each.shape) for each in scores]
    for origin, other in others:
        if other != shape:
            raise VprError(
                f'{origin} has {other[0]} queries by {other[1]} places, '
                f'but {first} has {shape[0]} by {shape[1]}'
            )
    if shape[1] > MAX_PLACES:
        raise VprError(f'{first} has {shape[1]} places, and the limit is {MAX_PLACES}')
    return shape


class Imported:
    """Frames in the results' own order. Truth is the given one, or else the first run's.

    `rename` gives techniques new names. `distances` may use either name.
    """

    def __init__(
        self,
        scores: Sequence[Scores],
        right: Sequence[np.ndarray] | None,
        runs: Sequence[RunLog] = (),
        distances: Collection[str] = (),
        source: str = '',
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self._scores, self._runs = list(scores), runs
        self._names = [{name: name for name in run.techniques()} for run in runs]
        """By run: each technique's name here, by its name there."""
        self._distances = self._rename(rename or {}, set(map(technique_name, distances)))
        scores = self._scores
        self.queries, places = common_shape(scores, runs)
        self.places = runs[0].places if runs else Places.without_poses(places)
        self.techniques = self._name_techniques()
        if right is None:
            self._truths = [frame.truth for frame in runs[0]]
            for run in runs[1:]:
                self._check_same_queries(run)
        else:
            self._truths = [Truth(listed) for listed in right]
        for each in scores:
            self._check_direction(each)

        details: dict[str, dict[str, Any]] = {
            each.name: {'weights': [], 'descriptor_bytes': each.descriptor_bytes} for each in scores
        }
        for run, names in zip(runs, self._names, strict=True):
            details |= {new: run.info.techniques.get(old, {}) for old, new in names.items()}
        if right is None:
            # No map holds the merged techniques, so there is none to launch them with.
            self.info = dataclasses.replace(
                runs[0].info, source=source, techniques=details, map_path='', map_bytes=None
            )
        else:
            identity = zlib.crc32(np.concatenate([[places], *right]).astype('<u4').tobytes())
            map_id = runs[0].info.map_id if runs else identity
            self.info = RunInfo(map_id, source, None, 180.0, is_route(right), details)

    def __iter__(self) -> Iterator[tuple[Stamp, dict[str, Hypothesis], Truth | None, Pose | None]]:
        calibrators = Calibrators()
        for query, (truth, *frames) in enumerate(zip(self._truths, *self._runs, strict=True)):
            matches = {
                s.name: s.match(query, distances=s.name in self._distances) for s in self._scores
            }
            hypotheses = calibrators.hypotheses(matches)
            for frame, names in zip(frames, self._names, strict=True):
                hypotheses |= {names[name]: each for name, each in frame.hypotheses.items()}
            yield (
                frames[0].request.stamp if frames else SECOND + query * SECOND // 10,
                hypotheses,
                truth,
                frames[0].answer.odometry if frames and frames[0].answer else None,
            )

    def technique(self, name: str) -> str:
        """Give our name for a technique that the user may have written as its file is named."""
        return name if name in self.techniques else technique_name(name)

    def _rename(self, rename: Mapping[str, str], distances: set[str]) -> set[str]:
        """Rename techniques, and give the new names of those that are distances.

        Of two with one name, the last of the scores is renamed, or else that of the last run.
        """
        given = [each.name for each in self._scores]
        for old, new in rename.items():
            known, name = technique_name(old), normalised(new)
            holders = [names for names in self._names if known in names or old in names]
            if known in given:
                index = len(given) - 1 - given[::-1].index(known)
                self._scores[index] = dataclasses.replace(self._scores[index], name=name)
            elif holders:
                holders[-1][old if old in holders[-1] else known] = name
            else:
                held = {*given, *itertools.chain(*self._names)}
                raise VprError(f'--rename names {old}; choices: {choices(held)}')
        renamed = zip(given, self._scores, strict=True)
        return (distances - set(given)) | {new.name for old, new in renamed if old in distances}

    def _name_techniques(self) -> list[str]:
        origins: dict[str, str] = {}
        named = [(each.name, each.origin) for each in self._scores]
        for run, names in zip(self._runs, self._names, strict=True):
            named += [(name, str(run.path)) for name in names.values()]
        for name, origin in named:
            if name in origins:
                raise VprError(
                    f'{origin} and {origins[name]} both hold a technique {name}; rename one, '
                    f'as with --rename {name}={name}_2'
                )
            origins[name] = origin
        if len(origins) > MAX_TECHNIQUES:
            raise VprError(
                f'there are {len(origins)} techniques, and the limit is {MAX_TECHNIQUES}'
            )
        if unknown := set(self._distances) - {each.name for each in self._scores}:
            raise VprError(f'--distances names {choices(unknown)}; choices: {choices(origins)}')
        return sorted(origins)

    def _check_same_queries(self, run: RunLog) -> None:
        def listed(truth: Truth | None) -> list[int] | None:
            return truth.places.tolist() if truth else None

        if any(listed(f.truth) != listed(t) for f, t in zip(run, self._truths, strict=True)):
            raise VprError(
                f'{run.path} and {self._runs[0].path} differ in their truth; '
                'merge runs of the same queries and radius, or give --truth'
            )

    def _check_direction(self, scores: Scores) -> None:
        """Refuse distances taken for similarities, which would score nothing and look valid."""
        highest = lowest = 0
        for query in range(0, self.queries, max(1, self.queries // _CHECKED)):
            truth = self._truths[query]
            raw = scores.row(query).raw * (-1 if scores.name in self._distances else 1)
            if truth and np.isfinite(raw).any():
                highest += np.nanargmax(raw) in truth.places
                lowest += np.nanargmin(raw) in truth.places
        if lowest >= 4 * highest + 8:
            remedy = 'drop it from' if scores.name in self._distances else 'add it to'
            raise VprError(
                f'{scores.origin} ranks the right places last, so {scores.name} is upside down; '
                f'{remedy} --distances'
            )
