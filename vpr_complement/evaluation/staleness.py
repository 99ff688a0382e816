"""Where and since when a route's map has stopped matching, with truth or without."""

import itertools
import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from vpr_complement.core.records import Answer, Fix, Truth
from vpr_complement.core.stamps import SECOND, Stamp, iso_time
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import headings_agree


@dataclass(frozen=True)
class StalenessModel:
    """A stretch is a few places that were recorded one after another."""

    stretch: int = 10
    """Places. On a large map a stretch is longer, so that there are at most `most_stretches`."""
    most_stretches: int = 4000
    enough: int = 8
    """Frames that a stretch needs before it is judged: about one pass."""
    recent: int = 12
    """Frames in a stretch's recent recall."""
    baseline: int = 40
    """Frames in the recall that it had at first."""
    least_expected: float = 0.5
    """The recall that any stretch is expected to have."""
    fallen: float = 0.5
    """A stretch is stale under this share of its expected recall, if also `sigmas` below it."""
    sigmas: float = 3.0
    recovered: float = 0.75
    """It is fresh again from this share. The gap keeps it from changing back and forth."""
    least_age: Stamp = 86_400 * SECOND
    """Misses within a day of the recording are due to the light or the weather, not to age."""
    held_back: int = 30
    """Places. Truth is counted this late, by when the images would have contradicted it."""
    near: int = 3
    """Places by which a match may differ from where the robot is taken to be, without truth."""
    longest_gap: int = 3000
    """Frames between two trusted fixes that are kept, to be counted once the second has come."""
    lost: int = 300
    """Frames in motion without a trusted fix, after which the diagnostic says so."""


MODEL = StalenessModel()
_STRETCH = np.dtype([('frames', 'i8'), ('recent', 'f8'), ('first', 'f8'), ('since', 'i8')])
_FRESH = -1


class Staleness:
    """Keeps the selected techniques' recall along each stretch of the map.

    A stretch is stale once its recall is surely under half of what it was at first, or of what the
    other stretches have. Here a place goes by its rank in the order of recording, not by its row.
    """

    def __init__(self, places: Places) -> None:
        self._places = places
        self._order = np.lexsort((places.stamps, places.recordings))
        self._rank = np.argsort(self._order)
        self._length = max(MODEL.stretch, math.ceil(len(places) / MODEL.most_stretches))
        self._stretches = np.zeros(math.ceil(len(places) / self._length), _STRETCH)
        self._stretches['since'] = _FRESH
        self._held: deque[tuple[Stamp, int, bool]] = deque()
        self._counted = self._trusted = self._tracked = -1
        """The ranks of the last place that was counted, the last trusted fix and the last fix."""
        self._pace = 1.0
        """The usual number of places from one frame to the next."""
        self._since_trusted: deque[tuple[Stamp, int]] = deque(maxlen=MODEL.longest_gap)
        self._lost_frames = self._lost_since = 0

    def add(self, frame: FrameRecord, *, truth_is_wrong: bool) -> None:
        """Take a frame. A miss against wrong truth says nothing about the map."""
        answer, stamp = frame.answer, frame.request.stamp
        truth = None if frame.uncovered else frame.truth
        if truth_is_wrong:
            self._held.clear()
        elif answer and answer.place is not None and truth and frame.estimated:
            self._add_with_estimate(stamp, answer.place, truth)
        elif answer and answer.place is not None and truth:
            self._add_with_truth(stamp, answer, truth)
        elif answer and answer.place is not None and answer.fix:
            self._add_without_truth(stamp, int(self._rank[answer.place]), answer.fix)

    def flush(self, keep: int = 0) -> None:
        """Count the frames that were held back, but for the latest few."""
        while len(self._held) > keep:
            self._count(*self._held.popleft())

    def stale(self) -> list[dict[str, Any]]:
        """List the stale parts of the map, as summary.json has them."""
        parts = []
        edges = np.flatnonzero(np.diff(self._stretches['since'] != _FRESH, prepend=0, append=0))
        for first, end in edges.reshape(-1, 2):
            places = self._order[first * self._length : end * self._length][[0, -1]]
            part = dict(zip(('first_place', 'last_place'), places.tolist(), strict=True))
            if self._places.located:
                part['from'], part['to'] = self._places.positions[places, :2].round(1).tolist()
            stretches = self._stretches[first:end]
            recall = round(float(stretches['recent'].mean()), 3)
            parts.append(part | {'recall': recall, 'since': iso_time(stretches['since'].min())})
        return parts

    def problems(self) -> list[str]:
        """Give the findings in words that change only when a finding does."""
        problems = [in_words(part) for part in self.stale()]
        if self._lost_frames >= MODEL.lost:
            last = '' if self._trusted < 0 else f', after place {self._order[self._trusted]}'
            problems.append(
                f'no fix has been trusted since {iso_time(self._lost_since)}{last}: '
                'the robot is off the map, or the map no longer matches there'
            )
        return problems

    def state(self) -> list[Any]:
        """Give what has been counted, as JSON."""
        return list(self._stretches.tolist())

    def restore(self, state: list[Any]) -> None:
        """Go on from what `state` gave."""
        self._stretches = np.array(list(map(tuple, state)), _STRETCH)

    def _add_with_truth(self, stamp: Stamp, answer: Answer, truth: Truth) -> None:
        self._trusted, self._lost_frames, rank = -1, 0, self._rank_of(truth)
        if rank >= 0 and not (self._held and self._held[-1][1] == rank):
            self._held.append((stamp, rank, answer.place in truth.places))
        self.flush(MODEL.held_back)

    def _add_with_estimate(self, stamp: Stamp, matched: int, truth: Truth) -> None:
        """Count a frame, and the frames before it that were too far from a pose to be bridged."""
        if (rank := self._rank_of(truth)) >= 0:
            if self._since_trusted:
                self._count_between(self._trusted, rank, list(self._since_trusted))
            self._count(stamp, rank, matched in truth.places)
        self._trusted, self._tracked, self._lost_frames = rank, rank, 0
        self._since_trusted.clear()

    def _rank_of(self, truth: Truth) -> int:
        """Give the middle one of the right places that face the camera's way; -1 if none does."""
        facing = truth.places
        if truth.pose:  # A place that looks the other way cannot be expected to match.
            facing = facing[headings_agree(self._places.yaws[facing], truth.pose.yaw)]
        return int(np.sort(self._rank[facing])[len(facing) // 2]) if len(facing) else -1

    def _add_without_truth(self, stamp: Stamp, matched: int, fix: Fix) -> None:
        before, self._tracked = self._tracked, int(self._rank[fix.place])
        if fix.accepted or before != self._tracked:
            self._since_trusted.append((stamp, matched))
        if fix.accepted:
            self._count_between(self._trusted, self._tracked, list(self._since_trusted))
            self._trusted, self._lost_frames = self._tracked, 0
            self._since_trusted.clear()
        elif before != self._tracked:
            self._lost_since = self._lost_since if self._lost_frames else stamp
            self._lost_frames += 1

    def _count_between(self, start: int, end: int, frames: list[tuple[Stamp, int]]) -> None:
        """Take the robot to have passed evenly from one trusted fix to the next.

        A frame then counts as right if its match lies on the way, and follows on from the last.
        """
        # Any faster, and the robot has been carried, or has turned onto another part of the map.
        if start < 0 or abs(end - start) > (2 * self._pace + 1) * len(frames):
            return
        if len(frames) == 1 and end != start:
            self._pace += 0.05 * (abs(end - start) - self._pace)
        passed = np.linspace(start, end, len(frames) + 1)[1:].round().astype(int).tolist()
        steps = itertools.pairwise([start, *(matched for _, matched in frames)])
        for (stamp, _), rank, (before, matched) in zip(frames, passed, steps, strict=True):
            on_the_way = min(start, end) - MODEL.near <= matched <= max(start, end) + MODEL.near
            follows = abs(matched - before) <= MODEL.near + self._pace
            self._count(stamp, rank, on_the_way and (follows or abs(matched - rank) <= 1))

    def _count(self, stamp: Stamp, rank: int, hit: bool) -> None:
        if rank == self._counted:  # A standstill would count one view hundreds of times.
            return
        self._counted, stretch = rank, self._stretches[rank // self._length]
        frames = stretch['frames'] = stretch['frames'] + 1
        stretch['recent'] += (hit - stretch['recent']) / min(frames, MODEL.recent)
        if frames <= MODEL.baseline:
            stretch['first'] += (hit - stretch['first']) / frames
        recall, is_fresh = stretch['recent'], stretch['since'] == _FRESH
        is_young = abs(stamp - self._places.stamps[self._order[rank]]) < MODEL.least_age
        if is_young or frames < MODEL.enough or (is_fresh and recall >= MODEL.recovered):
            return
        others = self._stretches['first'][self._stretches['frames'] >= MODEL.enough]
        expected = min(0.95, max(stretch['first'], float(np.median(others)), MODEL.least_expected))
        noise = math.sqrt(expected * (1 - expected) / min(frames, 2 * MODEL.recent))
        if recall >= MODEL.recovered * expected:
            stretch['since'] = _FRESH
        elif is_fresh and recall < min(MODEL.fallen * expected, expected - MODEL.sigmas * noise):
            stretch['since'] = stamp


def in_words(part: dict[str, Any]) -> str:
    """Describe a stale part."""
    where = f', from {tuple(part["from"])} to {tuple(part["to"])}' if 'from' in part else ''
    places = f'places {part["first_place"]} to {part["last_place"]}'
    return f'the map is stale along {places}{where}, since {part["since"]}'
