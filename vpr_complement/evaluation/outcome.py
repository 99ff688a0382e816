"""Who was right about one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vpr_complement.core.records import Answer, FrameRequest, Hypothesis, TechniqueSet, Truth
from vpr_complement.fusion.fuser import Fuser


@dataclass(frozen=True)
class FrameRecord:
    """All that is known of one frame. A run is a list of these."""

    request: FrameRequest
    hypotheses: Mapping[str, Hypothesis]
    truth: Truth | None = None
    answer: Answer | None = None

    @property
    def fair(self) -> dict[str, Hypothesis]:
        """The hypotheses that count towards recall."""
        listed = sorted(self.hypotheses.items())
        return {name: each for name, each in listed if name not in self.request.summoned}


@dataclass(frozen=True)
class Outcome:
    """Hits and misses on one frame. Whoever did not answer it is absent."""

    raw: dict[str, bool] = field(default_factory=dict)
    calibrated: dict[str, bool] = field(default_factory=dict)
    fused: dict[TechniqueSet, bool] = field(default_factory=dict)
    selected: bool | None = None
    tracked: bool | None = None


class OutcomeScorer:
    """Scores frames in order. Each team is fused with weights from earlier frames only."""

    def __init__(self, places: int) -> None:
        self._fuser = Fuser(places)

    def state(self) -> list[dict[str, float]]:
        """Give each team's weights."""
        return [self._fuser.weights_of(subset) for subset in self._fuser.subsets]

    def restore(self, state: list[dict[str, float]]) -> None:
        """Go on from those."""
        for weights in state:
            self._fuser.adopt(weights)

    def score(self, frame: FrameRecord) -> Outcome:
        """Score a frame, and then learn from its truth."""
        if frame.truth is None or not frame.hypotheses:
            return Outcome()
        right = set(frame.truth.places.tolist())
        fair = frame.fair
        fusion = self._fuser.fuse(fair)
        subsets = zip(
            self._fuser.subsets, fusion.best().tolist(), fusion.answered.tolist(), strict=True
        )
        answer = frame.answer if frame.answer and frame.answer.selection.techniques else None
        outcome = Outcome(
            {name: hypothesis.best in right for name, hypothesis in fair.items()},
            {name: hypothesis.calibrated_best in right for name, hypothesis in fair.items()},
            {
                subset: best in right
                for subset, best, answered in subsets
                if answered and len(subset) > 1
            },
            answer.place in right if answer else None,
            (answer.fix is not None and answer.fix.place in right) if answer else None,
        )
        self._fuser.learn(fusion, frame.truth.places)
        return outcome
