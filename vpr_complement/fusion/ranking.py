"""Which set of techniques leads, without switching between equals or keeping one that has failed.

docs/fusion.md has the equations, in the symbols that the comments here use.
"""

import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.fusion.fuser import Fusion


@dataclass(frozen=True)
class RankingModel:
    """The constants of ranking. A lead is a sum of differences in score, so it is in frames won."""

    forgetting: float = 0.998
    """Per frame. A lead then covers the last 500 frames or so."""
    settling: int = 30
    """Frames until a challenger needs its full margin, of one standard deviation of its lead."""
    slack: float = 0.15
    """The gain per frame that the CUSUM test for a change of conditions ignores."""
    alarm: float = 4.0
    """The CUSUM at which conditions have changed. A sudden failure reaches it in about 5 frames."""
    alarm_per_variance: float = 50.0
    """A set whose scores often differ from the leader's, either way, needs a higher CUSUM."""
    head_start: float = 0.3
    """The first lead, for each member. Until there is evidence, more techniques are safer."""
    doubt: float = 0.5
    """A set that trails by this much is e times less likely to be the best."""


MODEL = RankingModel()


class Ranking:
    """Keeps each set's lead D, counted only on frames that it answered beside the set in use."""

    def __init__(self) -> None:
        self.lead = np.zeros(0)
        self._cusum = self._squares = np.zeros(0)
        """C, and V: the sum of squared gains, which is the variance of the lead."""
        self._frames = 0.0
        self.leader: int | None = None
        """The set to use whenever it is eligible."""
        self._used: int | None = None
        self._reason = 'no evidence yet'

    def extend(self, sizes: np.ndarray) -> None:
        """Make room for new sets, which start with the median lead."""
        if len(new := sizes[len(self.lead) :]):
            middle = float(np.median(self.lead)) if len(self.lead) else 0.0
            self.lead = np.append(self.lead, middle + MODEL.head_start * new)
            self._cusum, self._squares = (
                np.pad(a, (0, len(new))) for a in (self._cusum, self._squares)
            )

    def start_from(self, subset: int, reason: str) -> None:
        """Start from a set that an earlier run has chosen."""
        self.leader, self._reason = subset, reason
        self.lead[subset] = self.lead.max() + MODEL.alarm / 2

    def record(self, set_scores: np.ndarray, answered: np.ndarray, used: int) -> None:
        """Count one frame. Scores lie between 0 and 1."""
        if not answered[used]:
            return
        gains, subsets = (
            np.where(answered, set_scores - set_scores[used], 0),
            slice(len(set_scores)),
        )
        self.lead *= MODEL.forgetting
        self.lead[subsets] += gains
        self._squares *= MODEL.forgetting
        self._squares[subsets] += gains * gains
        self._frames = self._frames * MODEL.forgetting + 1
        if used == self._used:
            self._cusum[subsets] = np.maximum(
                0, self._cusum[subsets] + gains - MODEL.slack * answered
            )

    def best_backed(self, fusion: Fusion, eligible: np.ndarray, leader: int) -> int:
        """Let the sets vote on a frame, each by its odds of being the best, and give the winner.

        That is the leader if its place gets the most votes, and otherwise a set whose place does.
        """
        if not len(fusion.places):
            return leader
        lead = np.where(eligible, self.lead, -np.inf)
        odds = np.exp((lead - lead.max()) / MODEL.doubt)
        votes = (odds @ fusion.probabilities)[fusion.logits.argmax(axis=1)]
        votes = np.where((odds > 0) & fusion.logits.any(axis=1), votes, -1)
        if votes[leader] == votes.max():
            return leader
        return int(np.where(votes == votes.max(), odds, -1).argmax())

    def choose(self, eligible: np.ndarray) -> tuple[int, str]:
        """Give the set to use, and the reason. At least one set must be eligible."""
        best = int(np.where(eligible, self.lead, -np.inf).argmax())
        if self.leader is None:
            self.leader = best
        standing_in = not eligible[self.leader]
        current = self._used if standing_in else self.leader
        alarms = np.maximum(
            MODEL.alarm,
            MODEL.alarm_per_variance * self._squares / max(self._frames, MODEL.settling),
        )
        rising = int(np.where(eligible, self._cusum / alarms, -np.inf).argmax())
        margin = min(1, self._frames / MODEL.settling) * math.sqrt(self._squares[best])
        if current is None or not eligible[current]:
            subset = best
        elif self._cusum[rising] > alarms[rising] and rising != best and not standing_in:
            subset, self._reason = rising, 'conditions changed'
            self.lead = self._cusum.copy()
            self._squares *= min(1, MODEL.settling / self._frames)
            self._frames = min(self._frames, MODEL.settling)
        elif self.lead[best] - self.lead[current] > margin:
            subset, self._reason = best, 'highest score'
        else:
            subset = current
            if best == current and self._frames >= MODEL.settling:
                self._reason = 'highest score'
        if subset != self._used:
            self._cusum[:] = 0
            if self._used is not None:  # The spread between two sets is the same from either side.
                self._squares[[subset, self._used]] = self._squares[[self._used, subset]]
        self._used = subset
        if standing_in:
            return subset, 'the best choice is unavailable'
        self.leader = subset
        return subset, self._reason
