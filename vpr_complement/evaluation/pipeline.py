"""The whole graph in one process: the same objects that the nodes are shells around."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import Frame, FrameRequest, Hypothesis, Match, Selection, Truth
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.evaluator import Evaluator, Illustrate, illustrate
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.selector import Selector
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.sources.pixels import decode, thumbnail


class Pipeline:
    """Answers a frame, and only then scores it and learns from its truth."""

    def __init__(self, selector: Selector, evaluator: Evaluator) -> None:
        self.selector, self.evaluator = selector, evaluator
        self._calibrators = Calibrators()
        self._selection = Selection((), '')

    def step(
        self,
        stamp: Stamp,
        matches: Mapping[str, Match],
        truth: Truth | None,
        pictures: Illustrate | None = None,
    ) -> FrameRecord:
        """Take a frame's similarities. Those of sleeping techniques are not looked at."""
        awake = {
            name: match for name, match in matches.items() if name not in self._selection.asleep
        }
        return self.step_with(stamp, self._calibrators.hypotheses(awake), truth, pictures)

    def step_with(
        self,
        stamp: Stamp,
        hypotheses: Mapping[str, Hypothesis],
        truth: Truth | None,
        pictures: Illustrate | None = None,
    ) -> FrameRecord:
        """Take a frame's hypotheses."""
        asleep, summoned = self._selection.asleep, self._selection.summoned
        request = FrameRequest(
            stamp, frozenset(self.selector.fuser.techniques) - asleep, asleep, summoned
        )
        answer = self.selector.answer(stamp, hypotheses)
        self._selection = answer.selection
        frame = FrameRecord(request, hypotheses, truth, answer)
        self.evaluator.add(frame, pictures)
        self.selector.learn(stamp, truth)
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
