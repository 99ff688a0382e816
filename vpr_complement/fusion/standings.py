"""Which team leads, without flapping between near-equals or clinging to one that has failed."""

import math

import numpy as np

_FORGETTING = 0.998
_MARGIN = 0.1
"""A challenger needs this lead for each square root of a frame, which is about chance's spread."""
_SETTLING = 30
_SLACK, _ALARM = 0.15, 4.0
"""Page's test for a change: a lead of more than the slack a frame, adding up to the alarm."""


class Standings:
    """Each team's lead, in frames won, counted only where it answered beside the team in use."""

    def __init__(self) -> None:
        self.lead = np.zeros(0)
        self._surge = np.zeros(0)
        self._frames = 0.0
        self._leader: int | None = None
        self._used: int | None = None
        self._reason = 'no evidence yet'

    def extend(self, teams: int) -> None:
        """Make room for new teams, which start level with the middle of the field."""
        if new := teams - len(self.lead):
            middle = float(np.median(self.lead)) if len(self.lead) else 0.0
            self.lead = np.append(self.lead, [middle] * new)
            self._surge = np.append(self._surge, [0.0] * new)

    def seat(self, team: int, reason: str) -> None:
        """Start from a team that an earlier run has chosen."""
        self._leader, self._reason, self._frames = team, reason, 100.0

    def record(self, merits: np.ndarray, answered: np.ndarray, used: int) -> None:
        """Count one frame. Merits lie between 0 and 1."""
        if not answered[used]:
            return
        gains, teams = np.where(answered, merits - merits[used], 0), slice(len(merits))
        self.lead *= _FORGETTING
        self.lead[teams] += gains
        self._frames = self._frames * _FORGETTING + 1
        if used == self._used:
            self._surge[teams] = np.maximum(0, self._surge[teams] + gains - _SLACK * answered)

    def choose(self, eligible: np.ndarray, sizes: np.ndarray) -> tuple[int, str]:
        """Give the team to use, of which one at least must be eligible, and the reason."""
        # Among equals, as at the start, more techniques are the safer guess.
        best = int(np.where(eligible, self.lead + 1e-9 * sizes, -np.inf).argmax())
        if self._leader is None:
            self._leader = best
        standing_in = not eligible[self._leader]
        holder = self._used if standing_in else self._leader
        surging = int(np.where(eligible, self._surge, -np.inf).argmax())
        margin = _MARGIN * min(1, self._frames / _SETTLING) * math.sqrt(self._frames)
        if holder is None or not eligible[holder]:
            team = best
        elif self._surge[surging] > _ALARM and surging != best and not standing_in:
            team, self._reason = surging, 'conditions changed'
            self.lead, self._frames = self._surge.copy(), _ALARM / _SLACK / 2
        elif self.lead[best] - self.lead[holder] > margin:
            team, self._reason = best, 'highest score'
        else:
            team = holder
            if best == holder and self._frames >= _SETTLING:
                self._reason = 'highest score'
        if team != self._used:
            self._surge[:] = 0
        self._used = team
        if standing_in:
            return team, 'the best choice is unavailable'
        self._leader = team
        return team, self._reason
