"""What each team has earned on a frame, with truth or without."""

from collections.abc import Mapping

import numpy as np

from vpr_complement.fusion.fuser import Fuser, Fusion

CRITERIA = ('fused_recall', 'mape', 'complementarity')

_MEMBER_COST = 0.005
"""The recall that one more technique must add to be worth running."""
_FAILED_COST, _FAILED_BELOW, _FORM_RATE = 0.25, 0.15, 0.15
"""A technique whose recent chances are under this share of the best one's costs up to this more."""
_LOUDEST = 0.8
"""The share of the strongest vote for a place that is not counted, so that being sure is not
enough to be believed."""


def consensus(fusion: Fusion) -> int | None:
    """Give the place that the techniques corroborate best."""
    votes = fusion.features
    if not len(fusion.places):
        return None
    return int(fusion.places[(votes.sum(axis=0) - _LOUDEST * votes.max(axis=0)).argmax()])


def hedge(fusion: Fusion, credence: np.ndarray, leader: int) -> int:
    """Give a team whose answer is likeliest, over all that may be the best: the leader if it is."""
    if not len(fusion.places):
        return leader
    columns = fusion.logits.argmax(axis=1)
    able = (credence > 0) & fusion.logits.any(axis=1)
    backing = np.where(able, (credence @ fusion.probabilities)[columns], -1)
    if backing[leader] == backing.max():
        return leader
    return int(np.where(backing == backing.max(), credence, -1).argmax())


class SetScorer:
    """Gives each team its merit, less what its members cost."""

    def __init__(self, fuser: Fuser) -> None:
        self._fuser = fuser
        self._frames = 0
        self._form: dict[str, float] = {}

    def set_scores(
        self,
        criterion: str,
        fusion: Fusion,
        raw_best: Mapping[str, int | None],
        right_places: np.ndarray,
    ) -> np.ndarray:
        """Score one frame."""
        self._frames += 1
        members = self._fuser.members[: len(fusion.answered)]
        chances = fusion.chances(right_places)
        if criterion == 'fused_recall':
            set_scores = fusion.set_scores(right_places, self._frames, chances)
        else:
            # Beside a fixed primary, complementarity ranks the pairs as MAPE does.
            right = set(right_places.tolist())
            set_scores = (
                members @ [raw_best.get(name) in right for name in self._fuser.techniques] > 0
            )
        for subset in np.flatnonzero((members.sum(axis=1) == 1) & fusion.answered).tolist():
            (name,), chance = self._fuser.subsets[subset], float(chances[subset])
            self._form[name] = self._form.get(name, 0.5) * (1 - _FORM_RATE) + chance * _FORM_RATE
        # A failed member's weight soon falls so low that its team's recall hardly shows it.
        form = np.array([self._form.get(name, 0.5) for name in self._fuser.techniques])
        failed = np.maximum(0, 1 - form / (_FAILED_BELOW * form.max() + 1e-9))
        return set_scores - members @ (_MEMBER_COST + _FAILED_COST * failed)
