"""Truth that the robot makes itself, and how far figures that rest on it can be believed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from vpr_complement.evaluation.bridging import Bridge, OwnPose
from vpr_complement.evaluation.figures import EstimateFigures
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.geometry.places import Places

LEAST_COVERAGE = 0.5
"""Frames without an own pose are mostly hard ones, so the others flatter every technique. Under
this share of frames with one, no recall is given."""


class SelfTruth:
    """Passes a run's frames on in order. One without truth may wait, and get an estimate of it."""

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
        """Give the frames that are waiting, as they are."""
        return [frame for frame, _ in self._bridge.flush()]

    def over(self, frames: Iterable[FrameRecord]) -> Iterator[FrameRecord]:
        """Do a whole run."""
        for frame in frames:
            yield from self.add(frame)
        yield from self.flush()

    def _with_truth(self, frame: FrameRecord, own: OwnPose | None) -> FrameRecord:
        if own is None:
            return frame
        return replace(frame, truth=self._matcher.truth(own.pose), estimated=True)


def estimate_of(covered: int, answered: int) -> EstimateFigures | None:
    """Describe an estimate from so many of the answered frames; None if there are none."""
    if not covered:
        return None
    return {'coverage': covered / answered, 'withheld': covered < LEAST_COVERAGE * answered}


def recall_bounds(hits: int, covered: int, answered: int) -> list[float] | None:
    """Give a recall over all answered frames, if every uncovered one is a miss, and if a hit."""
    return [hits / answered, (hits + answered - covered) / answered] if answered else None
