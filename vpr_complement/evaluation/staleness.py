"""Where and since when a route's map has stopped matching, with truth or without."""

import itertools
import math
from collections import deque
from typing import Any

import numpy as np

from vpr_complement.core.stamps import SECOND, Stamp, iso_time
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.geometry.places import Places

_STRETCH, _MOST_STRETCHES = 10, 4000
_ENOUGH, _RECENT, _BASELINE = 8, 12, 40
"""Frames on a stretch: before it is judged, in its recent recall, and in its first one."""
_FALLEN, _RECOVERED, _SIGMAS = 0.5, 0.75, 3.0
_LEAST_EXPECTED = 0.5
_LONGEST_GAP, _LOST = 3000, 300
_NEAR = 3
_LEAST_AGE = 86_400 * SECOND
"""Misses on a map that is under a day old are due to the light or the weather, not its age."""
_HELD_BACK = 30
"""Places. Truth is counted this late, by when the images would have contradicted it."""
_RECORD = np.dtype([('frames', 'i8'), ('recent', 'f8'), ('first', 'f8'), ('since', 'i8')])
_FRESH = -1


class Staleness:
    """Keeps the selected techniques' recall along each stretch of the route.

    A stretch is stale once its recall is surely under half of what it was at first, or of what
    the other stretches have. Without truth, the robot is taken to have passed evenly from one
    trusted fix to the next, and a frame is right if its place follows on from the one before.
    """

    def __init__(self, places: Places) -> None:
        self._places = places
        self._length = max(_STRETCH, math.ceil(len(places) / _MOST_STRETCHES))
        self._stretches = np.zeros(math.ceil(len(places) / self._length), _RECORD)
        self._stretches['since'] = _FRESH
        starts = np.arange(0, len(places), self._length)
        self._newest = np.maximum.reduceat(places.rows['stamp'], starts).tolist()
        self._counted = self._trusted = self._tracked = -1
        self._pace = 1.0
        self._untrusted: deque[tuple[Stamp, int]] = deque(maxlen=_LONGEST_GAP)
        self._held: deque[tuple[Stamp, int, bool]] = deque()
        self._lost = 0, 0
        """Frames in motion since the last trusted fix, and the first one's stamp."""

    def add(self, frame: FrameRecord, *, truth_is_wrong: bool) -> None:
        """Take a frame. A miss against wrong truth says nothing about the map."""
        if truth_is_wrong:
            self._held.clear()
            return
        answer, stamp = frame.answer, frame.request.stamp
        if answer is None or answer.place is None or answer.fix is None:
            return
        if frame.truth:
            self._trusted, self._lost, right = -1, (0, 0), frame.truth.places
            place = int(right[len(right) // 2]) if len(right) else None
            if place is not None and not (self._held and self._held[-1][1] == place):
                self._held.append((stamp, place, answer.place in right))
            self.flush(_HELD_BACK)
            return
        moved, self._tracked = answer.fix.place != self._tracked, answer.fix.place
        if moved or answer.fix.accepted:
            self._untrusted.append((stamp, answer.place))
        if answer.fix.accepted:
            self._close_gap(answer.fix.place)
        elif moved:
            self._lost = self._lost[0] + 1, self._lost[1] or stamp

    def flush(self, keep: int = 0) -> None:
        """Count the frames that were held back, but for the latest few."""
        while len(self._held) > keep:
            self._count(*self._held.popleft())

    def stale(self) -> list[dict[str, Any]]:
        """List the stale parts of the route, as summary.json has them."""
        parts = []
        marks = self._stretches['since'] != _FRESH
        for first, end in (
            np.flatnonzero(np.diff(marks, prepend=0, append=0)).reshape(-1, 2).tolist()
        ):
            ends = first * self._length, min(end * self._length, len(self._places)) - 1
            stretches = self._stretches[first:end]
            part = {'first_place': ends[0], 'last_place': ends[1]}
            if self._places.located:
                part |= {'from': self._position(ends[0]), 'to': self._position(ends[1])}
            recall = round(float(stretches['recent'].mean()), 3)
            parts.append(part | {'recall': recall, 'since': iso_time(stretches['since'].min())})
        return parts

    def problems(self) -> list[str]:
        """Say the same in words that change only when the finding does."""
        problems = [in_words(part) for part in self.stale()]
        if self._lost[0] >= _LOST:
            last = '' if self._trusted < 0 else f', after place {self._trusted}'
            problems.append(
                f'no fix has been trusted since {iso_time(self._lost[1])}{last}: '
                'the robot is off the map, or the map no longer matches there'
            )
        return problems

    def state(self) -> list[Any]:
        """Give what has been counted, as JSON."""
        return list(self._stretches.tolist())

    def restore(self, state: list[Any]) -> None:
        """Go on from that."""
        self._stretches = np.array(list(map(tuple, state)), _RECORD)

    def _position(self, place: int) -> Any:
        return self._places.positions[place, :2].round(1).tolist()

    def _close_gap(self, end: int) -> None:
        start, frames = self._trusted, list(self._untrusted)
        self._trusted, self._lost = end, (0, 0)
        self._untrusted.clear()
        # Any faster, and the robot has been carried or has taken a short cut.
        if start < 0 or abs(end - start) > (2 * self._pace + 1) * len(frames):
            return
        if len(frames) == 1 and end != start:
            self._pace += 0.05 * (abs(end - start) - self._pace)
        passed = np.linspace(start, end, len(frames) + 1)[1:].round().astype(int).tolist()
        steps = itertools.pairwise([start, *(place for _, place in frames)])
        for (stamp, _), place, (before, seen) in zip(frames, passed, steps, strict=True):
            between = min(start, end) - _NEAR <= seen <= max(start, end) + _NEAR
            follows = abs(seen - before) <= _NEAR + self._pace
            self._count(stamp, place, between and (follows or abs(seen - place) <= 1))

    def _count(self, stamp: Stamp, place: int, hit: bool) -> None:
        if place == self._counted:  # A standstill would count one view hundreds of times.
            return
        self._counted, stretch = place, self._stretches[place // self._length]
        frames = stretch['frames'] = stretch['frames'] + 1
        stretch['recent'] += (hit - stretch['recent']) / min(frames, _RECENT)
        if frames <= _BASELINE:
            stretch['first'] += (hit - stretch['first']) / frames
        recall = stretch['recent']
        if frames < _ENOUGH or (recall >= _RECOVERED and stretch['since'] == _FRESH):
            return
        others = self._stretches['first'][self._stretches['frames'] >= _ENOUGH]
        expected = min(0.95, max(stretch['first'], float(np.median(others)), _LEAST_EXPECTED))
        noise = math.sqrt(expected * (1 - expected) / min(frames, 2 * _RECENT))
        if (
            recall >= _RECOVERED * expected
            or abs(stamp - self._newest[place // self._length]) < _LEAST_AGE
        ):
            stretch['since'] = _FRESH
        elif recall < min(_FALLEN * expected, expected - _SIGMAS * noise) and stretch['since'] < 0:
            stretch['since'] = stamp


def in_words(part: dict[str, Any]) -> str:
    """Describe a stale part."""
    where = f', from {tuple(part["from"])} to {tuple(part["to"])}' if 'from' in part else ''
    places = f'places {part["first_place"]} to {part["last_place"]}'
    return f'the map is stale along {places}{where}, since {part["since"]}'
