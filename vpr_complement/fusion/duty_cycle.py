"""When the unselected techniques may sleep."""

from collections.abc import Iterable
from dataclasses import dataclass

from vpr_complement.core.records import Selection


@dataclass(frozen=True)
class DutyCycleModel:
    """Lengths in frames. A trial is a run of frames that every technique answers."""

    first_trial: int = 40
    """After a cold start: about what it takes to tell a good set from a poor one."""
    trial: int = 8
    """On the schedule: enough for the ranking's CUSUM to notice a much better set."""
    alarm_trial: int = 20
    """When the fused probability falls, or a selected technique goes silent."""
    alarm_rest: int = 30
    """The least sleep between two alarms, so that a hard stretch does not keep everyone awake."""
    fall: float = 0.5
    """The share of its usual level under which the recent fused probability raises the alarm."""


MODEL = DutyCycleModel()


class DutyCycle:
    """Wakes everyone for a short trial on a schedule, and a longer one when confidence falls."""

    def __init__(self, period: int, *, warm: bool) -> None:
        self._period = period
        self._awake_for = 0 if warm else MODEL.first_trial
        self._slept = self._frames = 0
        self._alarmed, self._since_alarm = False, MODEL.alarm_trial + MODEL.alarm_rest
        self._recent = self._usual = 0.0

    def wake(self) -> None:
        """Start a trial now."""
        self._awake_for, self._alarmed = MODEL.alarm_trial, False

    def next(self, selection: Selection, techniques: Iterable[str], confidence: float) -> Selection:
        """Add to this frame's selection who sleeps through the next."""
        self._frames += 1
        self._recent += (confidence - self._recent) / min(self._frames, 5)
        self._usual += (confidence - self._usual) / min(self._frames, 200)
        self._since_alarm += 1
        if not self._awake_for:
            fallen = self._recent < MODEL.fall * self._usual
            self._alarmed = fallen and self._since_alarm >= MODEL.alarm_trial + MODEL.alarm_rest
            if self._alarmed:
                self._awake_for, self._since_alarm = MODEL.alarm_trial, 0
            elif self._slept >= self._period:
                self._awake_for = MODEL.trial
        others = frozenset(techniques) - set(selection.techniques)
        if not self._awake_for:
            self._slept += 1
            return Selection(selection.techniques, selection.reason, asleep=others)
        self._awake_for, self._slept = self._awake_for - 1, 0
        summoned = others if self._alarmed else frozenset()
        return Selection(selection.techniques, selection.reason, summoned=summoned)
