"""The gate's half of the cascade: what is done with each frame, by the plan and by its view."""

from dataclasses import replace
from typing import Any

from vpr_complement.core.records import FrameRequest, Plan, ViewChange
from vpr_complement.sources.glimpse import ViewMonitor

SAMPLE_PERIOD = 50
"""One in this many frames of a moving robot goes to all techniques, whatever it shows. Only those
count towards recall."""


class Dispatcher:
    """Notes how each view follows on from the last, and cuts its request down by the plan."""

    def __init__(self) -> None:
        self.plan = Plan()
        """The selector's latest."""
        self._monitor, self._view = ViewMonitor(), ViewChange.SMOOTH
        self._checks = self._since_sample = 0

    def see(self, picture: Any) -> None:
        """Take each frame of the camera. A jump is remembered until a frame is examined."""
        view = self._monitor.see(picture, standing=self.plan.standing)
        self._view = self._view if self._view is ViewChange.JUMP else view
        self._since_sample += self.plan.active and not self.plan.standing

    def amend(self, request: FrameRequest, *, may_examine: bool = True) -> FrameRequest | None:
        """Give the latest frame's request, or None if it needs examining and may not be.

        Frames may be carried while an earlier one is being examined: the selector takes them in
        order, and gives them no pose if that one loses the track.
        """
        plan, view, everyone = self.plan, self._view, request.expected | request.asleep
        is_sample, has_jumped = self._since_sample >= SAMPLE_PERIOD, view is ViewChange.JUMP
        is_due = is_sample or plan.checks != self._checks
        if plan.carry and not has_jumped and not (may_examine and is_due):
            nobody: frozenset[str] = frozenset()
            return replace(
                request, expected=nobody, asleep=everyone, summoned=nobody, carried=True, view=view
            )
        if not may_examine:
            return None
        self._view, self._checks = ViewChange.SMOOTH, plan.checks
        if not plan.active:
            return replace(request, view=view)
        self._since_sample = 0 if is_sample else self._since_sample
        # A track that rests on techniques has them look at each view, whether or not it jumps.
        if is_sample or (has_jumped and (plan.carry or not plan.awake)):
            awake = everyone
        else:
            awake = request.expected if plan.awake is None else everyone & set(plan.awake)
        summoned = frozenset() if is_sample else awake
        return replace(
            request, expected=awake, asleep=everyone - awake, summoned=summoned, view=view
        )
