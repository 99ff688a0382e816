"""A straight line through recall against age, and the day on which it falls too low."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

LEAST_OF_USE = 0.2
"""A Recall@1 below which a map is of no use, however it started."""
KEPT_SHARE = 0.8
"""By default, a map is due for renewal once it has only this share of its first recall."""
_REACH = 1.5
"""A line is followed up to this many times the age of its oldest query."""


class Crossing(NamedTuple):
    """The age in days at which recall falls to a floor, with its 95% interval.

    Each is None if it lies beyond the line's horizon.
    """

    day: int | None
    earliest: int | None
    latest: int | None


@dataclass(frozen=True)
class Trend:
    """Slopes are in points per 100 days, with their 95% interval."""

    intercept: float
    slope: float
    low: float
    high: float
    mean_age: float
    margin: float
    """Half the width of the line's 95% interval at that age."""
    horizon: int
    """The greatest age that the queries still say something of."""

    def at(self, days: np.ndarray | float, side: int = 0) -> np.ndarray:
        """Give the recall expected at an age; with a side of -1 or 1, an end of its interval."""
        half = np.hypot(self.margin, (days - self.mean_age) * (self.high - self.slope) / 1e4)
        return np.clip(self.intercept + self.slope * days / 1e4 + side * half, 0, 1)

    def floor(self, given: float | None) -> float:
        """Give the floor that was set, or else one that leaves most of the fresh map's recall."""
        return max(LEAST_OF_USE, KEPT_SHARE * float(self.at(0))) if given is None else given

    def crossing(self, floor: float) -> Crossing:
        """Find where the line meets a floor. Unless it surely falls, only `earliest` is given."""
        days = np.arange(self.horizon + 1)
        below = (days[self.at(days, side) <= floor].tolist() for side in (0, -1, 1))
        day, earliest, latest = (each[0] if each else None for each in below)
        return Crossing(day, earliest, latest) if self.high < 0 else Crossing(None, earliest, None)


def fit_trend(days: Sequence[int], values: Sequence[float]) -> Trend | None:
    """Fit by least squares. An interval takes three points, of at least two ages."""
    if len(days) < 3 or len(set(days)) < 2:
        return None
    mean_age, horizon = float(np.mean(days)), round(_REACH * max(days))
    if not np.ptp(values):
        return Trend(values[0], 0.0, 0.0, 0.0, mean_age, 0.0, horizon)
    line = stats.linregress(days, values)
    half = float(line.stderr * stats.t.ppf(0.975, len(days) - 2))
    slope, low, high = (1e4 * float(line.slope + sign * half) for sign in (0, -1, 1))
    margin = half * float(np.std(days))
    return Trend(float(line.intercept), slope, low, high, mean_age, margin, horizon)
