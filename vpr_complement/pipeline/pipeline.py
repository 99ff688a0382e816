"""The whole graph in one process: the same objects that the nodes are shells around."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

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
from vpr_complement.evaluation.evaluator import Evaluator, Illustrate
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.pictures import illustrate
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.localization.verification.verifier import Camera, Verifier
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.estimator import Estimator, Verify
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
        verify: Verify | None = None,
    ) -> FrameRecord:
        """Do the part of the gate, the selector node and the evaluator node."""
        asleep, summoned = self._selection.asleep, self._selection.summoned
        awake = frozenset(self.estimator.selector.fuser.techniques) - asleep
        answer = self.estimator.answer(stamp, hypotheses, odometry, verify)
        self._selection = answer.selection
        frame = FrameRecord(FrameRequest(stamp, awake, asleep, summoned), hypotheses, truth, answer)
        self.evaluator.add(frame, pictures)
        self.estimator.learn(stamp, truth)
        return frame


class Matched(NamedTuple):
    """A frame, with all the work done that needs no earlier frame. An unreadable one has none."""

    frame: Frame
    matches: dict[str, Match]
    pictures: Illustrate | None = None
    verify: Verify | None = None


def match_frames(
    place_map: Map,
    matcher: Matcher,
    frames: Iterable[Frame],
    verifier: Verifier | None = None,
    camera: Camera | None = None,
) -> Iterator[Matched]:
    """Match frames on every core, in order, and find their local features for a verifier."""

    def pictures(image: np.ndarray, frame: FrameRecord) -> dict[str, bytes]:
        return illustrate(place_map, frame, thumbnail(image))

    def match(frame: Frame) -> Matched:
        try:
            image = decode(frame.picture)
        except UnreadableImageError:
            return Matched(frame, {})
        verify = partial(verifier.verify, verifier.extract(image), camera) if verifier else None
        return Matched(frame, matcher.match(image), partial(pictures, image), verify)

    return in_parallel(match, frames)
