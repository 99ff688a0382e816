"""Joining score matrices and earlier runs over the same queries into one series of frames."""

import dataclasses
import itertools
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import MAX_TECHNIQUES, Hypothesis, Pose, Truth
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.geometry.places import MAX_PLACES, Places
from vpr_complement.pipeline.scores import Scores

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
    """Frames in the results' own order. Truth is the given one, or else the first run's."""

    def __init__(
        self,
        scores: Sequence[Scores],
        right: Sequence[np.ndarray] | None,
        runs: Sequence[RunLog] = (),
        distances: Collection[str] = (),
        source: str = '',
    ) -> None:
        self._scores, self._runs, self._distances = scores, runs, distances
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
        for run in runs:
            details = {**run.info.techniques, **details}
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
            for frame in frames:
                hypotheses |= frame.hypotheses
            yield (
                frames[0].request.stamp if frames else SECOND + query * SECOND // 10,
                hypotheses,
                truth,
                frames[0].answer.odometry if frames and frames[0].answer else None,
            )

    def _name_techniques(self) -> list[str]:
        origins: dict[str, str] = {}
        named = [(each.name, each.origin) for each in self._scores]
        named += [(name, str(run.path)) for run in self._runs for name in run.techniques()]
        for name, origin in named:
            if name in origins:
                raise VprError(
                    f'{origin} and {origins[name]} both hold a technique {name}; rename one'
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
