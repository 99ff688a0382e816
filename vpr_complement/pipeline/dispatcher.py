"""The gate's half of the cascade: what is done with each frame, by the plan and by its view."""

from dataclasses import replace
from typing import Any

from vpr_complement.core.records import FrameRequest, Plan, ViewChange
from vpr_complement.core.stamps import Stamp
from vpr_complement.sources.glimpse import ViewMonitor

SAMPLE_PERIOD = 50
"""One in this many frames of a moving robot goes to all techniques, whatever it shows. Only those
count towards recall."""


class Dispatcher:
    """Cuts down the request that a frame would get without the cascade."""

    def __init__(self) -> None:
        self.plan = Plan()
        self._view = ViewMonitor()
        self._checks = self._since_sample = 0
        self._jumped_at: Stamp | None = None
        """The stamp of a frame whose view jumped, until the plan has taken it into account."""

    def follow(self, plan: Plan) -> None:
        """Take the selector's latest plan."""
        self.plan = plan
        if self._jumped_at is not None and plan.stamp >= self._jumped_at:
            self._jumped_at = None

    def amend(
        self, request: FrameRequest, picture: Any, *, may_examine: bool = True
    ) -> FrameRequest | None:
        """Give the frame's request. It is None if the frame needs examining, and may not be."""
        plan, everyone = self.plan, request.expected | request.asleep
        if not plan.active:
            return request if may_examine else None
        view = self._view.see(picture, standing=plan.standing)
        if view is ViewChange.JUMP:
            self._jumped_at = request.stamp
        self._since_sample += not plan.standing
        is_sample = self._since_sample >= SAMPLE_PERIOD
        may_carry = plan.carry and self._jumped_at is None
        if may_carry and not (may_examine and (is_sample or plan.checks != self._checks)):
            nobody: frozenset[str] = frozenset()
            return replace(
                request, expected=nobody, asleep=everyone, summoned=nobody, carried=True, view=view
            )
        if not may_examine:
            return None
        if self._jumped_at is not None:  # The frame that jumped may have been dropped.
            view = ViewChange.JUMP
        self._checks, self._since_sample = plan.checks, 0 if is_sample else self._since_sample
        if is_sample or (view is ViewChange.JUMP and (plan.carry or plan.standing)):
            awake = everyone
        else:
            awake = request.expected if plan.awake is None else everyone & set(plan.awake)
        summoned = frozenset() if is_sample else awake
        return replace(
            request, expected=awake, asleep=everyone - awake, summoned=summoned, view=view
        )
