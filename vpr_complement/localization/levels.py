"""A frame's evidence in units of what chance gives on this map, and what one match is worth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import TOP_K, Hypothesis
from vpr_complement.maps.match_statistics import MatchStatistics, independent_groups


@dataclass(frozen=True)
class MatchModel:
    """When a match stands out. At a level of 1, it is as good as the usual best wrong place."""

    set_power: float = 0.25
    """Techniques seldom pick the same wrong place, so the chance level of their sum grows more
    slowly than their number, by this power of it. Heads on one network count as one."""
    least_level: float = 0.7
    """A match must stand above this, however weak its rivals are. It is under 1 because chance may
    pick any place, whereas a track must name its place beforehand."""
    rival_ratio: float = 1.4
    """It must also stand this many times higher than its best rival, which a twin does not."""
    gain: float = 8.0
    """Nats for each unit of level by which it does so."""


MATCH = MatchModel()


class Levels(NamedTuple):
    """One frame's listed places, and how high each stands."""

    places: np.ndarray
    levels: np.ndarray
    reach: float
    """The techniques' mean reach, in steps."""
    least_reach: float

    @classmethod
    def of(
        cls, hypotheses: Mapping[str, Hypothesis], statistics: Mapping[str, MatchStatistics]
    ) -> 'Levels':
        """Sum the techniques' evidence above their shortlists' floors. No weight is learnt."""
        listed, heights = [], []
        for hypothesis in hypotheses.values():
            best = np.argsort(-hypothesis.evidence, kind='stable')[:TOP_K]
            listed.append(hypothesis.places[best].astype(int))
            heights.append(hypothesis.evidence[best] - hypothesis.evidence[best[-1:]])
        places, columns = np.unique(np.concatenate(listed), return_inverse=True)
        measured = [statistics[name] for name in hypotheses]
        groups = len(independent_groups(hypotheses, statistics))
        chance = sum(each.chance for each in measured) / groups**MATCH.set_power
        reaches = [each.reach for each in measured]
        levels = np.bincount(columns, np.concatenate(heights)) / chance
        return cls(places, levels, sum(reaches) / len(reaches), min(reaches))


def log_ratio(level: float, rival: float) -> float:
    """Give the log likelihood ratio between a real match and a chance one."""
    return MATCH.gain * (level - max(MATCH.least_level, MATCH.rival_ratio * rival))
