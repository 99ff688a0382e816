"""Which team leads, without flapping between near-equals or clinging to one that has failed."""

import math

import numpy as np

_FORGETTING = 0.998
_MARGIN = 1.0
"""A challenger needs a lead of this many times what chance alone would give it."""
_SETTLING = 30
_SLACK, _ALARM = 0.15, 4.0
"""Page's test for a change: a lead of more than the slack a frame, adding up to the alarm."""
_ALARM_PER_VARIANCE = 50.0
"""The alarm is higher for a team whose results often differ from the leader's either way."""
_HEAD_START = 0.3
"""Frames won, for each member: until there is evidence, more techniques are the safer guess."""
_DOUBT = 0.5
"""Frames won. A team that trails by this much is e times less likely to be the best."""


class Ranking:
    """Each team's lead, in frames won, counted only where it answered beside the team in use."""

    def __init__(self) -> None:
        self.lead = np.zeros(0)
        self._cusum = self._squares = np.zeros(0)
        self._frames = 0.0
        self.leader: int | None = None
        """The team to use whenever it is eligible."""
        self._used: int | None = None
        self._reason = 'no evidence yet'

    def extend(self, sizes: np.ndarray) -> None:
        """Make room for new teams, which start level with the middle of the field."""
        if len(new := sizes[len(self.lead) :]):
            middle = float(np.median(self.lead)) if len(self.lead) else 0.0
            self.lead = np.append(self.lead, middle + _HEAD_START * new)
            self._cusum, self._squares = (
                np.pad(a, (0, len(new))) for a in (self._cusum, self._squares)
            )

    def seat(self, subset: int, reason: str) -> None:
        """Start from a team that an earlier run has chosen."""
        self.leader, self._reason = subset, reason
        self.lead[subset] = self.lead.max() + _ALARM / 2

    def record(self, set_scores: np.ndarray, answered: np.ndarray, used: int) -> None:
        """Count one frame. Merits lie between 0 and 1."""
        if not answered[used]:
            return
        gains, subsets = (
            np.where(answered, set_scores - set_scores[used], 0),
            slice(len(set_scores)),
        )
        self.lead *= _FORGETTING
        self.lead[subsets] += gains
        self._squares *= _FORGETTING
        self._squares[subsets] += gains * gains
        self._frames = self._frames * _FORGETTING + 1
        if used == self._used:
            self._cusum[subsets] = np.maximum(0, self._cusum[subsets] + gains - _SLACK * answered)

    def credence(self, eligible: np.ndarray) -> np.ndarray:
        """Give each team's odds of being the best, against the eligible team with most lead."""
        lead = np.where(eligible, self.lead, -np.inf)
        return np.asarray(np.exp((lead - lead.max()) / _DOUBT))

    def choose(self, eligible: np.ndarray) -> tuple[int, str]:
        """Give the team to use, of which one at least must be eligible, and the reason."""
        best = int(np.where(eligible, self.lead, -np.inf).argmax())
        if self.leader is None:
            self.leader = best
        standing_in = not eligible[self.leader]
        holder = self._used if standing_in else self.leader
        alarms = np.maximum(
            _ALARM, _ALARM_PER_VARIANCE * self._squares / max(self._frames, _SETTLING)
        )
        surging = int(np.where(eligible, self._cusum / alarms, -np.inf).argmax())
        margin = _MARGIN * min(1, self._frames / _SETTLING) * math.sqrt(self._squares[best])
        if holder is None or not eligible[holder]:
            subset = best
        elif self._cusum[surging] > alarms[surging] and surging != best and not standing_in:
            subset, self._reason = surging, 'conditions changed'
            self.lead = self._cusum.copy()
            self._squares *= min(1, _SETTLING / self._frames)
            self._frames = min(self._frames, _SETTLING)
        elif self.lead[best] - self.lead[holder] > margin:
            subset, self._reason = best, 'highest score'
        else:
            subset = holder
            if best == holder and self._frames >= _SETTLING:
                self._reason = 'highest score'
        if subset != self._used:
            self._cusum[:] = 0
            if self._used is not None:  # The spread between two teams is the same from either side.
                self._squares[[subset, self._used]] = self._squares[[self._used, subset]]
        self._used = subset
        if standing_in:
            return subset, 'the best choice is unavailable'
        self.leader = subset
        return subset, self._reason
