"""A straight line through recall against age."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Trend:
    """Slopes are in points per 100 days, with their 95% interval."""

    intercept: float
    slope: float
    low: float
    high: float

    def at(self, days: float) -> float:
        """Give the recall that the line expects at an age."""
        return self.intercept + self.slope * days / 1e4

    def crossing(self, floor: float, start: date) -> date | None:
        """Give the day on which the line falls to a floor; None unless it surely falls."""
        if self.high >= 0:
            return None
        days = max(0.0, 1e4 * (floor - self.intercept) / self.slope)
        return start + timedelta(round(min(days, (date.max - start).days)))


def fit_trend(days: Sequence[int], values: Sequence[float]) -> Trend | None:
    """Fit by least squares. An interval takes three points, of at least two ages."""
    if len(days) < 3 or len(set(days)) < 2:
        return None
    if not np.ptp(values):
        return Trend(values[0], 0.0, 0.0, 0.0)
    line = stats.linregress(days, values)
    half = line.stderr * stats.t.ppf(0.975, len(days) - 2)
    slopes = (1e4 * float(line.slope + sign * half) for sign in (0, -1, 1))
    return Trend(float(line.intercept), *slopes)
