"""When the unselected techniques may sleep."""

from collections.abc import Iterable

from vpr_complement.core.records import Selection

FIRST_TRIAL = 40
"""Frames that every technique answers after a cold start."""
_TRIAL = 8
_ALARM_TRIAL, _ALARM_REST = 20, 30
_FALL = 0.5
"""Recent confidence below this share of the usual means that conditions have changed."""


class DutyCycle:
    """Wakes everyone for a short trial on a schedule, and a longer one when confidence falls."""

    def __init__(self, period: int, *, warm: bool) -> None:
        self._period = period
        self._awake_for = 0 if warm else FIRST_TRIAL
        self._slept = self._frames = 0
        self._alarmed, self._since_alarm = False, _ALARM_TRIAL + _ALARM_REST
        self._recent = self._usual = 0.0

    def wake(self) -> None:
        """Start a trial now."""
        self._awake_for, self._alarmed = _ALARM_TRIAL, False

    def next(self, selection: Selection, techniques: Iterable[str], confidence: float) -> Selection:
        """Add to this frame's selection who sleeps through the next."""
        self._frames += 1
        self._recent += (confidence - self._recent) / min(self._frames, 5)
        self._usual += (confidence - self._usual) / min(self._frames, 200)
        self._since_alarm += 1
        if not self._awake_for:
            fallen = self._recent < _FALL * self._usual
            self._alarmed = fallen and self._since_alarm >= _ALARM_TRIAL + _ALARM_REST
            if self._alarmed:
                self._awake_for, self._since_alarm = _ALARM_TRIAL, 0
            elif self._slept >= self._period:
                self._awake_for = _TRIAL
        others = frozenset(techniques) - set(selection.techniques)
        if not self._awake_for:
            self._slept += 1
            return Selection(selection.techniques, selection.reason, asleep=others)
        self._awake_for, self._slept = self._awake_for - 1, 0
        summoned = others if self._alarmed else frozenset()
        return Selection(selection.techniques, selection.reason, summoned=summoned)
