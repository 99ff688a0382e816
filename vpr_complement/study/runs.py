"""Reading runs for the study, under their own radius or another."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TechniqueSet
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.figures import EstimateFigures, PoseFigures
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.poses import PoseCounts
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.evaluation.self_truth import SelfTruth, estimate_of
from vpr_complement.evaluation.truth_check import check_frames
from vpr_complement.fusion.fuser import Fuser
from vpr_complement.fusion.selection_file import SelectionFile
from vpr_complement.study.dataset import Dataset, usual_period

_SETS = 300
_TIMED_FRAMES = 200


def set_size(techniques: int) -> int:
    """Give the default size of the largest sets: up to four, while they number a few hundred."""
    fits = (n for n in (4, 3) if sum(math.comb(techniques, k + 1) for k in range(n)) <= _SETS)
    return next(fits, 2)


class Run:
    """A run's frames, scored again if a radius or a heading tolerance is given.

    A run whose truth is wrong is refused. A short stretch of wrong truth counts as no truth.
    A run with no truth at all is scored by the robot's own poses.
    """

    def __init__(
        self, path: Path, radius: float | None = None, heading: float | None = None
    ) -> None:
        self.log = RunLog(path)
        self.info = self.log.info
        self._ground_truth: GroundTruthMatcher | None = None
        checked_at = max(radius or 0, self.log.places.radius(self.info.radius))
        self._check = check_frames(self.log.places, checked_at, self.log)
        self._check.require_sound(f'the run {path}')
        if radius is None and heading is None:
            return
        if self.info.radius is None:
            raise VprError(
                f'the run {path} was scored by a truth file, so it takes no radius or heading'
            )
        stored = {'radius': self.info.radius, 'heading': self.info.heading}
        given = {'radius': radius, 'heading': heading}
        scoring = make_settings(
            ScoringSettings, stored | {k: v for k, v in given.items() if v is not None}
        )
        self.info = dataclasses.replace(self.info, radius=scoring.radius, heading=scoring.heading)
        self._ground_truth = GroundTruthMatcher(
            self.log.places, scoring
        )  # The log has the camera's pose.

    def __iter__(self) -> Iterator[FrameRecord]:
        if self._is_measured:
            return self._with_real_truth()
        return SelfTruth(self.log.places, self.info).over(self._with_real_truth())

    @cached_property
    def _is_measured(self) -> bool:
        return any(frame.truth and frame.hypotheses for frame in self._with_real_truth())

    @cached_property
    def estimate(self) -> EstimateFigures | None:
        """How much of a run without truth its own poses cover; None if it has truth, or no pose."""
        if self._is_measured:
            return None
        uncovered = [frame.uncovered for frame in self if frame.truth and frame.fair]
        return estimate_of(sum(uncovered), len(uncovered))

    def _with_real_truth(self) -> Iterator[FrameRecord]:
        for number, frame in enumerate(self.log):
            if self._check.is_wrong(number):
                frame = dataclasses.replace(frame, truth=None)
            if self._ground_truth and frame.truth:
                frame = dataclasses.replace(frame, truth=self._ground_truth.truth(frame.truth.pose))
            yield frame

    def can_be_scored(self) -> bool:
        """Say whether it has truth, or enough poses of its own."""
        return self._is_measured or bool(self.estimate and not self.estimate['withheld'])

    def poses(self) -> PoseFigures:
        """Count the published poses, and their errors where there is truth."""
        counts = PoseCounts()
        for frame in self._with_real_truth():
            counts.add(frame, self.info.radius, self.info.mounting)
        return counts.figures()

    def frame_period(self) -> float:
        """Give the usual seconds between the recording's first frames; 0 if that is not known."""
        stamps = [frame.request.stamp for frame in itertools.islice(self.log, _TIMED_FRAMES)]
        return usual_period(np.array(stamps), np.arange(len(stamps)), self.info)

    def dataset(
        self, name: str, max_size: int | None = None, radii: Sequence[float] = ()
    ) -> Dataset:
        """Turn the frames into arrays. Its name labels an estimate in every table and figure."""
        name += ' (estimated)' * bool(self.estimate)
        techniques = self.log.techniques()
        size = max_size or set_size(len(techniques))
        return Dataset(name, self.info, self.log.places, techniques, self, size, radii)


def dataset_names(paths: Sequence[Path]) -> list[str]:
    """Name runs by the shortest ends of their paths that tell them apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        twice = next(path for index, path in enumerate(paths) if parts[index] in parts[:index])
        raise VprError(f'the run {twice} is given twice')
    depth = 1
    while len({each[-depth:] for each in parts}) < len(parts):
        depth += 1
    # A folder's name need not be valid UTF-8, but the text of a page or a figure must.
    return [os.fsencode('/'.join(each[-depth:])).decode(errors='replace') for each in parts]


def learn_weights(runs: Sequence[Run], subset: TechniqueSet) -> SelectionFile:
    """Learn the weights of a set of techniques from runs on one map."""
    fuser = Fuser(len(runs[0].log.places), len(subset), subset)
    for frame in itertools.chain(*runs):
        if frame.truth and set(subset) <= set(frame.hypotheses):
            fusion = fuser.fuse({name: frame.hypotheses[name] for name in subset})
            fuser.learn(fusion, frame.truth.places)
    return SelectionFile(runs[0].info.map_id, subset, fuser.weights_of(subset))
