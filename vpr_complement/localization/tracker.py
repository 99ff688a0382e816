"""A causal filter over place and speed along the map's route. It never sees truth."""

import numpy as np

from vpr_complement.core.stamps import Stamp
from vpr_complement.core.top_k import distinct, top
from vpr_complement.fusion.repeats import Shortlist, cosine

_PACES = np.array([0.5, 1, 1.5, 2, 3, 4.5, 7, 10])
_SPEEDS = np.concatenate([-_PACES[::-1], [0], _PACES])
"""Places a frame."""
_SPEED_PRIOR = 1 / (1 + np.abs(_SPEEDS)) ** 2
_SPEED_PRIOR /= _SPEED_PRIOR.sum()
_AGILITIES = np.array([0.003, 0.2])
"""The chance a frame that the speed changes, for steady and for erratic driving."""
_CHANGE_OF_STYLE = 0.015
_SLIP = 0.025
_KIDNAP, _LEAVE, _RETURN = 0.01, 2e-3, 0.05
_INFORMATIVE = 0.995
"""The share of frames whose shortlist says something of where the robot is."""
_SHARPNESS = 0.7
"""Neighbouring frames err alike, so each one's evidence counts for less than on its own."""
_SHARED = 0.97
"""The share of their errors that two frames with the same shortlist have in common."""
_STANDING, _NEW_VIEW = 0.002, 0.1
"""A shortlist that has changed less than the first is no news. From the second on, it all is."""
_STILL = 0.05
_FOLLOWED = 48
_MODE = 4


def _transitions() -> np.ndarray:
    """Give the chance of each (style, speed) given the one before."""
    count = len(_SPEEDS)
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    change = 0.7 * beside / beside.sum(axis=0) + 0.3 * _SPEED_PRIOR[:, None]
    styles = [(1 - agility) * np.eye(count) + agility * change for agility in _AGILITIES]
    stay, swap = 1 - _CHANGE_OF_STYLE, _CHANGE_OF_STYLE
    return np.block([[stay * styles[0], swap * styles[0]], [swap * styles[1], stay * styles[1]]])


_TRANSITIONS = _transitions()
_STATE_SPEEDS = np.tile(_SPEEDS, len(_AGILITIES))
_STATE_PRIOR = np.tile(_SPEED_PRIOR, len(_AGILITIES))[:, None] / len(_AGILITIES)
# A step lands between two places, and may slip by one more either way.
_LANDINGS = np.arange(-1, 3)
_SHORT = np.array([_SLIP, 1 - 2 * _SLIP, _SLIP, 0])
_LONG = _SHORT[::-1]


class Tracker:
    """Follows the likeliest places. The rest of the belief is anywhere on the map, or off it.

    Its cost does not grow with the map. A kidnapping, or a turn onto another pass of the route,
    is found again from the belief that is anywhere.

    Frames that look alike err alike. So a frame replaces as much of the last one's evidence as
    their shortlists share, and a view counts once however long it lasts. Adding it up instead would
    halt the track at whichever place looks most like a tunnel.
    """

    def __init__(self, places: int) -> None:
        self._count = places
        self.places = np.zeros(0, int)
        self.posterior = np.zeros(0)
        """The probability of each of `places`."""
        self._belief = np.zeros((len(_STATE_SPEEDS), 0))
        self._anywhere, self.off_map = 0.9, 0.1
        self._stamp: Stamp | None = None
        self._period = self._travelled = 0.0
        self._previous: Shortlist = np.zeros(0, int), np.zeros(0)
        self._news = self._previous
        self._ratios, self._unlisted = np.zeros(0), 1.0
        """What the previous frame made of each of `places`, and of any other."""

    def best(self) -> int:
        """Give the place at the centre of the belief's highest peak."""
        near = np.abs(self.places - self.places[self.posterior.argmax()]) <= _MODE
        weights = self.posterior[near]
        return round(float(self.places[near] @ weights / weights.sum()))

    def update(
        self, stamp: Stamp, shortlist: Shortlist, travel: float | None, *, repeated: bool
    ) -> float:
        """Move on to a frame, weigh its logits, and say how far it was news, from 0 to 1.

        `travel` is odometry, in places forward. `repeated` says that the image is the last one.
        """
        frames, likeness = self._elapsed(stamp), cosine(shortlist, self._previous)
        # Measured from the last news, so that slow driving adds up to some.
        change = 1 - (likeness if self._news is self._previous else cosine(shortlist, self._news))
        self._travelled += travel or 0.0
        stale = (repeated or change < _STANDING) and abs(self._travelled) < _STILL
        if stale and (repeated or travel is not None):
            return 0.0
        steps = (
            _STATE_SPEEDS * frames if travel is None else np.sign(_STATE_SPEEDS) * self._travelled
        )
        self._previous, self._travelled = shortlist, 0.0
        shared = _SHARED * likeness
        self._take_back(shared)
        self._predict(steps, shortlist[0], _KIDNAP * (1 - shared))
        self._weigh(*shortlist)
        if stale:
            return 0.0
        self._news = shortlist
        return min(1.0, max(change / _NEW_VIEW, 1e-9))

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

    def _take_back(self, share: float) -> None:
        """Undo a share of the previous frame's evidence. The belief no longer adds up to one."""
        self._belief *= self._ratios**-share
        self._anywhere *= self._unlisted**-share

    def _predict(self, steps: np.ndarray, listed: np.ndarray, kidnap: float) -> None:
        whole = np.floor(steps)
        part = (steps - whole)[:, None]
        spread = ((1 - part) * _SHORT + part * _LONG) * (1 - kidnap - _LEAVE)
        offsets = np.clip(whole, -self._count, self._count).astype(int)[:, None] + _LANDINGS
        moves = distinct(offsets)
        targets = self.places + moves[:, None]
        places = distinct(targets, listed)
        columns = places.searchsorted(targets)[moves.searchsorted(offsets)]
        cells = columns + len(places) * np.arange(len(steps))[:, None, None]
        moved = spread[:, :, None] * (_TRANSITIONS @ self._belief)[:, None, :]
        landed = np.bincount(cells.ravel(), moved.ravel(), len(steps) * len(places))
        # What drives past an end of the route is lost, like what is kidnapped.
        on_map = slice(*places.searchsorted([0, self._count]))
        belief = landed.reshape(len(steps), -1)[:, on_map]
        followed, off_map = self._belief.sum(), self.off_map
        self.off_map = off_map * (1 - _RETURN) + (followed + self._anywhere) * _LEAVE
        lost = followed * (1 - _LEAVE) - belief.sum()
        anywhere = self._anywhere * (1 - _LEAVE) + lost + off_map * _RETURN
        self.places, self._belief = places[on_map], belief + _STATE_PRIOR * (anywhere / self._count)
        self._anywhere = anywhere * (1 - len(self.places) / self._count)

    def _weigh(self, listed: np.ndarray, logits: np.ndarray) -> None:
        odds = np.exp(np.minimum(_SHARPNESS * logits, 50))
        evenly = (odds.sum() + self._count - len(listed)) / self._count
        self._unlisted = 1 - _INFORMATIVE + _INFORMATIVE / evenly
        ratios = np.full(len(self.places), self._unlisted)
        ratios[self.places.searchsorted(listed)] = 1 - _INFORMATIVE + _INFORMATIVE * odds / evenly
        posterior = self._belief.sum(axis=0) * ratios
        total = posterior.sum() + self._anywhere * self._unlisted + self.off_map
        kept = np.sort(top(posterior, _FOLLOWED))
        self.places, self.posterior = self.places[kept], posterior[kept] / total
        self._ratios = ratios[kept]
        self._belief = self._belief[:, kept] * (self._ratios / total)
        self.off_map /= total
        self._anywhere = max(0.0, 1 - self.posterior.sum() - self.off_map)
