"""Truth that the robot makes itself, and how far figures that rest on it can be believed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from vpr_complement.core.records import Truth
from vpr_complement.evaluation.bridging import Bridge, OwnPose
from vpr_complement.evaluation.figures import EstimateFigures
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.geometry.places import Places
from vpr_complement.localization.sighting import with_heading

LEAST_COVERAGE = 0.5
"""Under this share of frames with an own pose, geometry itself may be what fails, so no recall is
given."""


class SelfTruth:
    """Passes a run's frames on in order. One without truth may wait, and get an estimate of it.

    Where the robot finds no pose, the techniques nearly always fail too. Leaving such frames out
    would flatter them all, so no place counts as right there.
    """

    def __init__(self, places: Places, info: RunInfo) -> None:
        scoring = ScoringSettings(info.radius, info.heading)
        self._matcher = GroundTruthMatcher(places, scoring, info.mounting)
        self._bridge: Bridge[FrameRecord] = Bridge(self._matcher.radius)

    def add(self, frame: FrameRecord) -> list[FrameRecord]:
        """Take a frame, and give those that are now settled."""
        if frame.truth:
            return [*self.flush(), frame]
        settled = self._bridge.add(frame, frame.request.stamp, frame.answer)
        return [self._with_truth(*each) for each in settled]

    def flush(self) -> list[FrameRecord]:
        """Give the frames that are waiting, as uncovered ones."""
        return [self._with_truth(*each) for each in self._bridge.flush()]

    def over(self, frames: Iterable[FrameRecord]) -> Iterator[FrameRecord]:
        """Do a whole run."""
        for frame in frames:
            yield from self.add(frame)
        yield from self.flush()

    def _with_truth(self, frame: FrameRecord, own: OwnPose | None) -> FrameRecord:
        if own:
            return replace(frame, truth=self._matcher.truth(own.pose), estimated=True)
        # Without odometry, a frame that was passed over could not have been covered, however easy.
        if not frame.answer or (
            frame.answer.passed_over and not with_heading(frame.answer.odometry)
        ):
            return frame
        return replace(frame, truth=Truth(np.zeros(0, int)), estimated=True)


def estimate_of(uncovered: int, queries: int) -> EstimateFigures | None:
    """Describe an estimate from its counts of frames; None if it covers none."""
    if uncovered == queries:
        return None
    coverage = (queries - uncovered) / queries
    return {'coverage': coverage, 'withheld': coverage < LEAST_COVERAGE}
