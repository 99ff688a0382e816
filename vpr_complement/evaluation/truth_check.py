"""Checking truth against the images, stretch by stretch.

Where a place has changed, its matches scatter over the map. Where the truth is wrong, they still
follow a route, but not the true one. Both signs are summed over frames as in a CUSUM test.
"""

import bisect
import dataclasses
import math
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Hypothesis, Match, Pose
from vpr_complement.core.stamps import Stamp, iso_time
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.fuser import Fuser
from vpr_complement.geometry.places import Places


@dataclass(frozen=True)
class _Model:
    """Scores are in places: a match that supports a finding adds at most 1."""

    to_confirm: int = 8
    """Distinct places that must match where the truth says. Chance matches a few in a row."""
    to_contradict: int = 14
    """Distinct places that must match elsewhere, in order. Look-alikes have reached 12."""
    least_weight: float = 0.35
    """What a match counts for if it stands out no more than the best of the map does by chance."""
    full_weight_at: float = 2.0
    """Standard deviations above that, from which a match counts in full."""
    miss_cost: float = 0.25
    """What a place without a supporting match costs, so that a recall of over 0.2 is enough."""
    agreement_cost: float = 3.0
    """What a match at the true place costs a contradiction."""
    lookback: int = 12
    """Matches that may be missed between two that follow one another."""
    twin_share: float = 0.8
    """A match is only a look-alike if the true place has this share of its votes."""
    wrong_share: float = 0.05
    """Figures are refused once the truth of more than this share of the frames is wrong."""


MODEL = _Model()
CAUSES = (
    'the images follow another part of the map, so the localiser was lost, or the truth is shifted '
    "or turned from the map's frame, or it is on another clock than the camera"
)


@dataclass
class Stretch:
    """Consecutive frames, by their numbers from 0, with the stamps of the first and the last."""

    first: int
    last: int
    since: Stamp
    until: Stamp


class _Chain(NamedTuple):
    """Matches that follow one another away from the truth, as of the latest of them."""

    true: np.ndarray
    matched: np.ndarray
    score: float
    cost: float
    """The costs that all frames until this one had added up to."""
    cells: tuple[bytes, ...]
    """Where its latest matches were, so that none counts twice."""


class TruthCheck:
    """Finds the stretches of a recording whose truth the images confirm, and those they contradict.

    Truth that has been contradicted counts as wrong from the last confirmed frame to the next one.
    """

    def __init__(self, places: Places, radius: float) -> None:
        self.confirmed: list[Stretch] = []
        self.wrong: list[Stretch] = []
        self._places, self._fuser = places, Fuser(len(places), max_size=1)
        self._frames = 0
        self._latest: np.ndarray | None = None
        self._unconfirmed: Stretch | None = None
        """The frames since the last confirmed one."""
        self._support, self._supported = 0.0, Stretch(0, 0, 0, 0)
        self._supporting: deque[bytes] = deque(maxlen=4 * MODEL.to_confirm)
        self._chains: deque[_Chain] = deque(maxlen=MODEL.lookback)
        self._cost = 0.0
        if places.located:
            self._step = places.default_radius / 2
            self._tolerance = max(radius, places.default_radius) + 1e-6
            self._sample = places.positions[:: 1 + len(places) // 256]
            cells = len(set(map(self._cell, self._sample)))
            self._to_confirm = min(MODEL.to_confirm, MODEL.least_weight * cells / 2)
            self._chance_peak = NormalDist().inv_cdf((len(places) - 0.375) / (len(places) + 0.25))

    @property
    def contradicted(self) -> bool:
        """Whether the latest truth is wrong."""
        return bool(self.wrong) and self.wrong[-1] is self._unconfirmed

    def add(self, stamp: Stamp, pose: Pose | None, hypotheses: Mapping[str, Hypothesis]) -> bool:
        """Take the next frame, with its true pose if any. Say whether it matches at that pose."""
        here, self._frames = Stretch(self._frames, self._frames, stamp, stamp), self._frames + 1
        if pose is None or not self._places.located:
            return False
        fusion = self._fuser.fuse(hypotheses)
        if not len(fusion.places):
            return False
        self._unconfirmed = self._unconfirmed or dataclasses.replace(here)
        self._unconfirmed.last, self._unconfirmed.until = here.last, stamp
        true, positions = np.array(pose[:3]), self._places.positions[fusion.places]
        votes, errors = fusion.features.sum(axis=0), np.linalg.norm(positions - true, axis=1)
        best, near = votes.argmax(), errors <= self._tolerance
        travel = 0.0 if self._latest is None else math.dist(true, self._latest) / self._step
        self._latest = true
        weight = self._weight(fusion.places[best], hypotheses)
        if near[best]:
            self._cost += MODEL.agreement_cost
            self._agree(here, positions[best], weight)
            return True
        # Truth that stands still may be a stuck localiser, so such frames cost a little too.
        cost = MODEL.miss_cost * (min(travel, 1) if travel > 0.02 else 0.1)
        self._support -= cost
        if votes[near].max(initial=0) < MODEL.twin_share * votes[best]:
            self._disagree(true, positions[best], weight, cost)
        self._cost += cost
        return False

    def jump(self) -> None:
        """Note that the truth has jumped, so that what confirmed it so far no longer counts."""
        self._support = 0.0

    def is_wrong(self, frame: int) -> bool:
        """Say whether the truth of the frame with this number is wrong."""
        index = bisect.bisect(self.wrong, frame, key=lambda stretch: stretch.first)
        return index > 0 and frame <= self.wrong[index - 1].last

    def findings(self) -> list[str]:
        """Name each stretch whose truth is wrong."""
        return [
            f'the truth is wrong for frames {each.first + 1} to {each.last + 1}, '
            f'from {iso_time(each.since)} to {iso_time(each.until)}'
            for each in self.wrong
        ]

    def require_sound(self, recording: object) -> None:
        """Refuse a recording whose truth is wrong for more than a small share of its frames."""
        if (
            sum(each.last - each.first + 1 for each in self.wrong)
            > MODEL.wrong_share * self._frames
        ):
            others = f', and along {len(self.wrong) - 1} more stretches' * (len(self.wrong) > 1)
            raise VprError(f'{recording}: {self.findings()[0]}{others}: {CAUSES}')

    def _weight(self, place: int, hypotheses: Mapping[str, Hypothesis]) -> float:
        """Say how much a match counts. Views overlap, so weak look-alikes come in long rows."""
        evidence = sum(each.evidence[each.places == place].sum() for each in hypotheses.values())
        excess = evidence / math.sqrt(len(hypotheses)) - self._chance_peak
        return min(max(float(excess) / MODEL.full_weight_at, MODEL.least_weight), 1.0)

    def _cell(self, position: np.ndarray) -> bytes:
        return np.rint(position / self._step).astype(int).tobytes()

    def _agree(self, here: Stretch, matched: np.ndarray, weight: float) -> None:
        if self._support <= 0:
            self._support, self._supported = 0.0, here
            self._supporting.clear()
        if (cell := self._cell(matched)) not in self._supporting:
            self._supporting.append(cell)
            self._support = min(self._support + weight, self._to_confirm + 1)
        if self._support >= self._to_confirm:
            self._supported.last, self._supported.until = here.last, here.until
            if self.contradicted:
                self.wrong[-1].last = self._supported.first - 1
                self.wrong[-1].until = self._supported.since
            if not (self.confirmed and self.confirmed[-1] is self._supported):
                self.confirmed.append(self._supported)
            self._unconfirmed = None

    def _disagree(self, true: np.ndarray, matched: np.ndarray, weight: float, cost: float) -> None:
        """Add a match to the best chain that it follows on from, or start a chain with it."""
        cell = self._cell(matched)
        best = _Chain(true, matched, weight, self._cost + cost, (cell,))
        for chain in self._chains:
            score = chain.score - max(0.0, self._cost - chain.cost)
            if score + 1 > best.score and self._follows(chain, true, matched[None])[0]:
                # On a small map, most matches follow on from any other by chance.
                chance = max(self._follows(chain, true, self._sample).mean(), 1e-3)
                score += 0 if cell in chain.cells else min(weight, math.log(0.5 / chance))
                if score > best.score:
                    cells = (*chain.cells[-4 * MODEL.to_contradict :], cell)
                    best = best._replace(score=min(score, MODEL.to_contradict), cells=cells)
        self._chains.append(best)
        if best.score >= MODEL.to_contradict and self._unconfirmed and not self.contradicted:
            self.wrong.append(self._unconfirmed)
            self._support = 0.0

    def _follows(self, chain: _Chain, true: np.ndarray, matched: np.ndarray) -> np.ndarray:
        """Mark matches that lie next to a chain's last, or as far from it as truth has moved."""
        moved = np.linalg.norm(matched - chain.matched, axis=1)
        as_truth = np.abs(moved - math.dist(true, chain.true)) <= 1.5 * self._step
        return np.asarray(as_truth | (moved <= 3 * self._step))


def check_frames(places: Places, radius: float, frames: Iterable[FrameRecord]) -> TruthCheck:
    """Check the frames of a run."""
    check = TruthCheck(places, radius)
    for frame in frames:
        check.add(frame.request.stamp, frame.truth.pose if frame.truth else None, frame.hypotheses)
    return check


def check_matches(
    places: Places, radius: float, frames: Iterable[tuple[Stamp, Pose | None, Mapping[str, Match]]]
) -> TruthCheck:
    """Check frames that have been compared with the places, but not yet calibrated."""
    check, calibrators = TruthCheck(places, radius), Calibrators()
    for stamp, pose, matches in frames:
        check.add(stamp, pose, calibrators.hypotheses(matches))
    return check
