"""A causal filter over place and speed along the map's route. It never sees truth."""

import numpy as np

from vpr_complement.core.trajectory import Stamp
from vpr_complement.fusion.calibration import top
from vpr_complement.fusion.repeats import cosine

_PACES = np.array([0.5, 1, 1.5, 2, 3, 4.5, 7, 10])
_SPEEDS = np.concatenate([-_PACES[::-1], [0], _PACES])
"""Places a frame."""
_SPEED_PRIOR = 1 / (1 + np.abs(_SPEEDS)) ** 2
_SPEED_PRIOR /= _SPEED_PRIOR.sum()
_AGILITIES = np.array([0.003, 0.2])
"""The chance a frame that the speed changes, for steady and for erratic driving."""
_CHANGE_OF_STYLE = 0.015
_SLIP = 0.025
_KIDNAP, _LEAVE, _RETURN = 0.02, 2e-3, 0.05
_INFORMATIVE = 0.995
"""The share of frames whose shortlist says something of where the robot is."""
_SHARPNESS = 0.75
"""Neighbouring frames err alike, so each one's evidence counts for less than on its own."""
_STANDING, _NEW_VIEW = 0.002, 0.1
"""A shortlist that has changed less than the first repeats an observation, errors and all, and is
skipped. From the second on, it counts in full."""
_STILL = 0.05
_FOLLOWED = 96
_MODE = 4


def _transitions() -> np.ndarray:
    """Give the chance of each (style, speed) given the one before."""
    count = len(_SPEEDS)
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    change = 0.5 * beside / beside.sum(axis=0) + 0.5 * _SPEED_PRIOR[:, None]
    styles = [(1 - agility) * np.eye(count) + agility * change for agility in _AGILITIES]
    stay, swap = 1 - _CHANGE_OF_STYLE, _CHANGE_OF_STYLE
    return np.block([[stay * styles[0], swap * styles[0]], [swap * styles[1], stay * styles[1]]])


_TRANSITIONS = _transitions()
_STATE_SPEEDS = np.tile(_SPEEDS, len(_AGILITIES))
_STATE_PRIOR = np.tile(_SPEED_PRIOR, len(_AGILITIES)) / len(_AGILITIES)


class Tracker:
    """Follows the likeliest places. The rest of the belief is anywhere on the map, or off it.

    Its cost does not grow with the map. A kidnapping, or a turn onto another pass of the route,
    is found again from the belief that is anywhere.
    """

    def __init__(self, places: int) -> None:
        self._count = places
        self.places = np.zeros(0, int)
        self._belief = np.zeros((len(_STATE_SPEEDS), 0))
        self._anywhere, self.off_map = 0.9, 0.1
        self._stamp: Stamp | None = None
        self._period = self._travelled = 0.0
        self._previous = np.zeros(0, int), np.zeros(0)

    @property
    def posterior(self) -> np.ndarray:
        """The probability of each of `places`."""
        return np.asarray(self._belief.sum(axis=0))

    def best(self) -> int:
        """Give the place at the centre of the belief's highest peak."""
        posterior = self.posterior
        near = np.abs(self.places - self.places[posterior.argmax()]) <= _MODE
        return round(float(np.average(self.places[near], weights=posterior[near])))

    def update(
        self, stamp: Stamp, places: np.ndarray, logits: np.ndarray, travel: float | None = None
    ) -> float:
        """Move on to a frame, weigh its shortlist, and say how far it was news, from 0 to 1.

        `travel` is odometry, in places forward.
        """
        frames, change = self._elapsed(stamp), 1 - cosine((places, logits), self._previous)
        self._travelled += travel or 0.0
        if change < _STANDING and abs(self._travelled) < _STILL:
            return 0.0
        self._previous = places, logits
        steps = (
            _STATE_SPEEDS * frames if travel is None else np.sign(_STATE_SPEEDS) * self._travelled
        )
        self._travelled = 0.0
        self._predict(steps, places)
        odds = np.exp(np.minimum(_SHARPNESS * logits, 50))
        evenly = (odds.sum() + self._count - len(places)) / self._count
        novelty = min(1.0, change / _NEW_VIEW)
        unlisted = (1 - _INFORMATIVE + _INFORMATIVE / evenly) ** novelty
        ratios = np.full(len(self.places), unlisted)
        listed = (1 - _INFORMATIVE + _INFORMATIVE * odds / evenly) ** novelty
        ratios[self.places.searchsorted(places)] = listed
        self._belief *= ratios
        self._anywhere *= unlisted
        total = self._belief.sum() + self._anywhere + self.off_map
        kept = np.sort(top(self.posterior, _FOLLOWED))
        self.places, self._belief = self.places[kept], self._belief[:, kept] / total
        self.off_map /= total
        self._anywhere = max(0.0, 1 - self._belief.sum() - self.off_map)
        return max(novelty, 1e-9)

    def _elapsed(self, stamp: Stamp) -> float:
        """Give the time since the last frame, in usual intervals."""
        interval = 0 if self._stamp is None else stamp - self._stamp
        self._stamp = stamp
        if interval <= 0:
            return 1.0
        self._period = self._period or float(interval)
        frames = interval / self._period
        self._period *= 1 + 0.1 * (min(frames, 3) - 1)
        return frames

    def _predict(self, steps: np.ndarray, listed: np.ndarray) -> None:
        belief = _TRANSITIONS @ self._belief * (1 - _KIDNAP - _LEAVE)
        followed, off_map, anywhere = self._belief.sum(), self.off_map, self._anywhere
        self.off_map = off_map * (1 - _RETURN) + (followed + anywhere) * _LEAVE
        anywhere = anywhere * (1 - _LEAVE) + followed * _KIDNAP + off_map * _RETURN

        # A step lands between two places, and may slip by one more either way.
        whole = np.floor(np.clip(steps, -self._count, self._count))
        part = (steps - np.floor(steps))[:, None]
        slip = np.array([_SLIP, 1 - 2 * _SLIP, _SLIP])
        spread = (1 - part) * np.append(slip, 0) + part * np.append(0, slip)
        offsets = whole.astype(int)[:, None] + np.arange(-1, 3)
        distinct, which = np.unique(offsets, return_inverse=True)
        targets = np.clip(self.places + distinct[:, None], 0, self._count - 1)
        places = np.union1d(targets, listed)
        columns = places.searchsorted(targets)[which.reshape(offsets.shape)]
        cells = columns + len(places) * np.arange(len(steps))[:, None, None]
        moved = spread[:, :, None] * belief[:, None, :]
        landed = np.bincount(cells.ravel(), moved.ravel(), len(steps) * len(places))
        self._belief = (
            landed.reshape(len(steps), -1) + _STATE_PRIOR[:, None] * anywhere / self._count
        )
        self.places, self._anywhere = places, anywhere * (1 - len(places) / self._count)
