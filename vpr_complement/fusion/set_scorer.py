"""Scoring each set of techniques on a frame, for the ranking."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vpr_complement.fusion.fuser import Fuser, Fusion

CRITERIA = ('fused_recall', 'mape', 'complementarity')


@dataclass(frozen=True)
class ScoringModel:
    """The constants of scoring. Costs are in recall."""

    member_cost: float = 0.005
    """What one more technique must add to be worth running."""
    failed_cost: float = 0.25
    """A failed member costs up to this more, since its low weight hides it from the recall."""
    failed_below: float = 0.15
    """A technique has failed if its recent probability is under this share of the best one's."""
    recent_rate: float = 0.15
    """The share of that recent probability which the latest frame makes up."""
    strongest_vote: float = 0.8
    """The share of a place's strongest vote that a consensus leaves out, so that one technique
    cannot win by being sure."""


MODEL = ScoringModel()


def consensus(fusion: Fusion) -> int | None:
    """Give the place that the techniques agree on most. It stands in for absent truth."""
    if not len(fusion.places):
        return None
    votes = fusion.features.sum(axis=0) - MODEL.strongest_vote * fusion.features.max(axis=0)
    return int(fusion.places[votes.argmax()])


class SetScorer:
    """Gives each set its score, less what its members cost."""

    def __init__(self, fuser: Fuser) -> None:
        self._fuser = fuser
        self._frames = 0
        self._recent: dict[str, float] = {}
        """The probability that each technique, alone, has lately given to the right places."""

    def score(
        self,
        criterion: str,
        fusion: Fusion,
        raw_best: Mapping[str, int | None],
        right_places: np.ndarray,
    ) -> np.ndarray:
        """Score one frame. `raw_best` is each technique's best place before calibration."""
        self._frames += 1
        members, techniques = self._fuser.members[: len(fusion.answered)], self._fuser.techniques
        if criterion == 'fused_recall':
            scores = fusion.set_scores(right_places, self._frames)
        else:
            # Beside a fixed primary technique, complementarity ranks the pairs as MAPE does.
            right = set(right_places.tolist())
            scores = members @ [raw_best.get(name) in right for name in techniques] > 0
        chances = fusion.chances(right_places)
        for subset in np.flatnonzero((members.sum(axis=1) == 1) & fusion.answered).tolist():
            (name,) = self._fuser.subsets[subset]
            before = self._recent.get(name, 0.5)
            self._recent[name] = before + MODEL.recent_rate * (float(chances[subset]) - before)
        recent = np.array([self._recent.get(name, 0.5) for name in techniques])
        failed = np.maximum(0, 1 - recent / (MODEL.failed_below * recent.max() + 1e-9))
        return scores - members @ (MODEL.member_cost + MODEL.failed_cost * failed)
