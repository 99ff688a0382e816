"""The whole graph in one process: the same objects that the nodes are shells around."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
from vpr_complement.localization.verification.camera import Camera
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.dispatcher import Dispatcher
from vpr_complement.pipeline.estimator import Estimator, Verify
from vpr_complement.sources.pixels import decode, thumbnail, uncompressed


class Pipeline:
    """Answers a frame, and only then scores it and learns from its truth."""

    def __init__(self, estimator: Estimator, evaluator: Evaluator) -> None:
        self.estimator, self.evaluator = estimator, evaluator
        self._calibrators = Calibrators()
        self._selection = Selection((), '')
        self._dispatcher = Dispatcher()

    def request(self, stamp: Stamp, picture: Any = None) -> FrameRequest:
        """Do the gate's part. Imported scores come without a picture."""
        asleep, summoned = self._selection.asleep, self._selection.summoned
        awake = frozenset(self.estimator.selector.fuser.techniques) - asleep
        self._dispatcher.plan = self.estimator.plan
        if picture:
            self._dispatcher.see(picture)
        request = self._dispatcher.amend(FrameRequest(stamp, awake, asleep, summoned))
        assert request
        return request

    def calibrate(
        self, matches: Mapping[str, Match], request: FrameRequest | None = None
    ) -> dict[str, Hypothesis]:
        """Do the technique nodes' part. The matches of sleeping techniques are not looked at."""
        asleep = (request or self._selection).asleep
        return self._calibrators.hypotheses({n: m for n, m in matches.items() if n not in asleep})

    def step(
        self,
        frame: FrameRequest | Stamp,
        hypotheses: Mapping[str, Hypothesis],
        truth: Truth | None,
        odometry: Pose | None = None,
        pictures: Illustrate | None = None,
        verify: Verify | None = None,
    ) -> FrameRecord:
        """Do the part of the selector node and the evaluator node."""
        request = frame if isinstance(frame, FrameRequest) else self.request(frame)
        answer = self.estimator.answer(request, hypotheses, odometry, verify)
        self._selection = answer.selection
        record = FrameRecord(request, hypotheses, truth, answer)
        self.evaluator.add(record, pictures)
        self.estimator.learn(request.stamp, truth)
        return record


class Matched(NamedTuple):
    """A frame, with all the work done that needs no earlier frame. An unreadable one has none."""

    frame: Frame
    matches: dict[str, Match]
    pictures: Illustrate | None = None
    verify: Verify | None = None
    request: FrameRequest | None = None
    """What the cascade asked for, if it runs."""


@dataclass(frozen=True)
class Examiner:
    """Does the part of the technique nodes and of the verifier that needs only the image."""

    place_map: Map
    matcher: Matcher
    verifier: Verifier | None = None
    camera: Camera | None = None

    def examine(
        self, frame: Frame, names: Iterable[str] | None = None, helper: Executor | None = None
    ) -> Matched:
        """Match a frame by these techniques or by all. A helper finds its features meanwhile."""
        try:
            image = decode(frame.picture)
        except UnreadableImageError:
            return Matched(frame, {})
        verifier, verify = self.verifier, None
        finding = helper.submit(verifier.extract, image) if helper and verifier else None
        matches = self.matcher.match(image, names)
        if verifier:
            features = finding.result() if finding else verifier.extract(image)
            verify = partial(verifier.verify, features, self.camera)
        return Matched(frame, matches, partial(self._pictures, image), verify)

    def every(self, frames: Iterable[Frame]) -> Iterator[Matched]:
        """Examine frames in full on every core, in order."""
        return in_parallel(lambda frame: self.examine(_as_sent(frame)), frames)

    def as_needed(self, frames: Iterable[Frame], pipeline: Pipeline) -> Iterator[Matched]:
        """Examine each frame as the cascade asks, once the pipeline has taken the one before."""
        with ThreadPoolExecutor(1) as helper:
            for frame in map(_as_sent, frames):
                request = pipeline.request(frame.stamp, frame.picture)
                names = sorted(request.expected)
                found = (
                    Matched(frame, {}) if request.carried else self.examine(frame, names, helper)
                )
                yield found._replace(request=request)

    def _pictures(self, image: np.ndarray, frame: FrameRecord) -> dict[str, bytes]:
        return illustrate(self.place_map, frame, thumbnail(image))


def _as_sent(frame: Frame) -> Frame:
    """Give the raw image that the player of a replay sends. The gate must see the same bytes."""
    return replace(frame, picture=uncompressed(frame.picture))
