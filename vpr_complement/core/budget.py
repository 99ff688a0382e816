"""Holding the graph to a share of a core, by examining fewer frames."""

import math

_SAVED = 2.0
"""Seconds. Unused budget is saved for this long, so that a short burst of work is not held up."""
_OWED = 10.0
"""Seconds. No more budget than this is owed."""
_FIRST_COST = 0.1
"""The CPU seconds that an examined frame is taken to cost, until the nodes have said."""
_LONGEST_WAIT = 2.0
"""Seconds. A frame is examined after this long in any case, as idling alone may use the budget."""


class CpuBudget:
    """A token bucket. It is charged an estimate at once, and put right as the nodes report.

    Times are seconds of any steady clock.
    """

    def __init__(self, share: float) -> None:
        self._share, self._balance = share, share * _SAVED
        self._used: dict[str, float] = {}
        """The CPU seconds that each node has reported."""
        self._at = self._settled_at = self._examined_at = -math.inf
        self._cost = _FIRST_COST
        self._frames, self._reported = 0, 0.0
        """The frames examined, and the CPU seconds reported, since the last settlement."""

    def report(self, node: str, cpu_seconds: float, now: float) -> None:
        """Take the CPU time that a node has used since it started. Its start-up is not charged."""
        self._reported += max(0.0, cpu_seconds - self._used.get(node, cpu_seconds))
        self._used[node] = cpu_seconds
        if now - self._settled_at >= 1:  # Each node reports once a second.
            self._balance += self._frames * self._cost - self._reported
            self._balance = max(self._balance, -self._share * _OWED)
            if self._frames and self._reported:
                self._cost += (self._reported / self._frames - self._cost) / 2
            self._frames, self._reported, self._settled_at = 0, 0.0, now

    def allows(self, now: float) -> bool:
        """Say whether a frame may be examined."""
        earned, self._at = self._share * min(now - self._at, _SAVED), now
        self._balance = min(self._balance + earned, self._share * _SAVED)
        return self._balance > 0 or now - self._examined_at >= _LONGEST_WAIT

    def spend(self, now: float) -> None:
        """Charge for an examined frame."""
        self._balance -= self._cost
        self._frames, self._examined_at = self._frames + 1, now
