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
    estimated: bool = False
    """Whether the truth comes from the robot's own poses, so that it must not score them."""

    @property
    def uncovered(self) -> bool:
        """Whether the robot found no pose for it even in hindsight, so that it counts as a miss."""
        return self.estimated and not (self.truth and self.truth.pose)

    @property
    def unsampled(self) -> bool:
        """Whether the cascade chose who answered it, if anyone, by how easy or hard it was."""
        if self.hypotheses:
            return self.hypotheses.keys() <= self.request.summoned
        return self.request.needs_no_technique

    @property
    def fair(self) -> dict[str, Hypothesis]:
        """The hypotheses that count towards recall: not those woken because frames were hard."""
        listed = sorted(self.hypotheses.items())
        return {name: each for name, each in listed if name not in self.request.summoned}


@dataclass(frozen=True)
class Outcome:
    """Hits and misses on one frame. A technique that did not answer it is absent."""

    raw: dict[str, bool] = field(default_factory=dict)
    calibrated: dict[str, bool] = field(default_factory=dict)
    fused: dict[TechniqueSet, bool] = field(default_factory=dict)
    selected: bool | None = None
    tracked: bool | None = None
    pose: bool | None = None
    """Whether the published pose is right, heading included; None if there is none."""


class OutcomeScorer:
    """Scores frames in order. Each set is fused as the selector would, with its weights so far."""

    def __init__(self, places: int) -> None:
        self.fuser = Fuser(places)

    def score(self, frame: FrameRecord) -> Outcome:
        """Score a frame, and then learn from its truth."""
        if frame.truth is None or not (frame.hypotheses or frame.unsampled):
            return Outcome()
        right = set(frame.truth.places.tolist())
        if frame.unsampled:  # Only the track is scored, since that answers every frame.
            fix = frame.answer.fix if frame.answer else None
            return Outcome(tracked=None if frame.estimated else bool(fix and fix.place in right))
        fair, fusion = frame.fair, self.fuser.fuse(frame.hypotheses)
        self.fuser.learn(fusion, frame.truth.places)
        best = zip(self.fuser.subsets, fusion.best().tolist(), strict=True)
        answer = frame.answer if frame.answer and frame.answer.selection.techniques else None
        tracked = None if frame.estimated else answer
        return Outcome(
            {name: hypothesis.best in right for name, hypothesis in fair.items()},
            {name: hypothesis.calibrated_best in right for name, hypothesis in fair.items()},
            {s: place in right for s, place in best if len(s) > 1 and fair.keys() >= set(s)},
            answer.place in right if answer else None,
            (tracked.fix is not None and tracked.fix.place in right) if tracked else None,
        )
