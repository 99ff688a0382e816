"""The whole graph in one process: the same objects that the nodes are shells around."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import (
    Frame,
    FrameRequest,
    Hypothesis,
    Match,
    Pose,
    Selection,
    Truth,
)
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.evaluator import Evaluator, Illustrate, illustrate
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.sources.pixels import decode, thumbnail


class Pipeline:
    """Answers a frame, and only then scores it and learns from its truth."""

    def __init__(self, estimator: Estimator, evaluator: Evaluator) -> None:
        self.estimator, self.evaluator = estimator, evaluator
        self._calibrators = Calibrators()
        self._selection = Selection((), '')

    def calibrate(self, matches: Mapping[str, Match]) -> dict[str, Hypothesis]:
        """Do the technique nodes' part. The matches of sleeping techniques are not looked at."""
        asleep = self._selection.asleep
        return self._calibrators.hypotheses({n: m for n, m in matches.items() if n not in asleep})

    def step(
        self,
        stamp: Stamp,
        hypotheses: Mapping[str, Hypothesis],
        truth: Truth | None,
        odometry: Pose | None = None,
        pictures: Illustrate | None = None,
    ) -> FrameRecord:
        """Do the part of the gate, the selector node and the evaluator node."""
        asleep, summoned = self._selection.asleep, self._selection.summoned
        awake = frozenset(self.estimator.selector.fuser.techniques) - asleep
        answer = self.estimator.answer(stamp, hypotheses, odometry)
        self._selection = answer.selection
        frame = FrameRecord(FrameRequest(stamp, awake, asleep, summoned), hypotheses, truth, answer)
        self.evaluator.add(frame, pictures)
        self.estimator.learn(stamp, truth)
        return frame


def match_frames(
    place_map: Map, matcher: Matcher, frames: Iterable[Frame]
) -> Iterator[tuple[Frame, dict[str, Match], Illustrate | None]]:
    """Match frames on every core, in order. An unreadable frame has no matches."""

    def pictures(image: np.ndarray, frame: FrameRecord) -> dict[str, bytes]:
        return illustrate(place_map, frame, thumbnail(image))

    def match(frame: Frame) -> tuple[Frame, dict[str, Match], Illustrate | None]:
        try:
            image = decode(frame.picture)
        except UnreadableImageError:
            return frame, {}, None
        return frame, matcher.match(image), partial(pictures, image)

    return in_parallel(match, frames)
