"""Poses over time."""

import bisect
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

Stamp = int
"""Nanoseconds."""

SECOND = 1_000_000_000
MAX_GAP = 1.0
"""Seconds. A pose is not interpolated between samples that lie further apart."""
_KEPT_SECONDS = 120
_LAP_END_SECONDS = 10
"""So much of the lap before is kept, for the frames that were still being answered."""

Angle = TypeVar('Angle', float, np.ndarray)


class Pose(NamedTuple):
    """The robot's base in metres and radians, ENU. An unknown yaw is NaN."""

    x: float
    y: float
    z: float = 0.0
    yaw: float = math.nan


NOWHERE = Pose(math.nan, math.nan, math.nan)


def wrap(angle: Angle) -> Angle:
    """Bring an angle into [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    """Give a quaternion's heading; NaN for the zero quaternion, which means no orientation."""
    if x == y == z == w == 0:
        return math.nan
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def quaternion_of(yaw: float) -> tuple[float, float, float, float]:
    """Give the x, y, z, w of a heading; the identity for an unknown one."""
    half = 0.0 if math.isnan(yaw) else yaw / 2
    return 0.0, 0.0, math.sin(half), math.cos(half)


class Trajectory:
    """Samples of a pose, in any order. A sample of None says that the pose was not known then."""

    def __init__(
        self, samples: Iterable[tuple[Stamp, Pose | None]] = (), max_gap: float = MAX_GAP
    ) -> None:
        self.max_gap = max_gap
        self._poses = dict(samples)
        self._stamps = sorted(self._poses)

    def __len__(self) -> int:
        return len(self._stamps)

    def samples(self) -> Iterator[tuple[Stamp, Pose | None]]:
        """Give the samples in order of time."""
        return ((stamp, self._poses[stamp]) for stamp in self._stamps)

    def has_poses(self) -> bool:
        """Say whether any sample holds a pose."""
        return any(pose is not None for pose in self._poses.values())

    def known(self) -> list[tuple[Stamp, Pose]]:
        """List the samples that hold a pose."""
        return [(stamp, pose) for stamp, pose in self.samples() if pose is not None]

    def add(self, stamp: Stamp, pose: Pose | None) -> None:
        """Insert a sample, replacing one with the same stamp."""
        if stamp not in self._poses:
            bisect.insort(self._stamps, stamp)
        self._poses[stamp] = pose

    def keep_near(self, stamp: Stamp, seconds: float) -> None:
        """Forget the samples further than this from a stamp, on either side."""
        first = bisect.bisect_left(self._stamps, stamp - seconds * SECOND)
        last = bisect.bisect_right(self._stamps, stamp + seconds * SECOND)
        for old in self._stamps[:first] + self._stamps[last:]:
            del self._poses[old]
        del self._stamps[last:], self._stamps[:first]

    def reaches(self, stamp: Stamp) -> bool:
        """Say whether a sample at or after the stamp has come, so that waiting adds nothing."""
        return bool(self._stamps) and self._stamps[-1] >= stamp

    def at(self, stamp: Stamp) -> Pose | None:
        """Interpolate. Give None outside the samples and within too long a gap."""
        if stamp in self._poses:
            return self._poses[stamp]
        index = bisect.bisect(self._stamps, stamp)
        if not 0 < index < len(self._stamps):
            return None
        start, end = self._stamps[index - 1], self._stamps[index]
        a, b = self._poses[start], self._poses[end]
        if a is None or b is None or end - start > self.max_gap * SECOND:
            return None
        share = (stamp - start) / (end - start)
        x, y, z = (p + share * (q - p) for p, q in zip(a[:3], b[:3], strict=True))
        return Pose(x, y, z, wrap(a.yaw + share * wrap(b.yaw - a.yaw)))


class Laps:
    """The recent part of a trajectory that arrives live, and whose stamps may start over."""

    def __init__(self, max_gap: float = MAX_GAP) -> None:
        self.latest: Stamp | None = None
        """The stamp of the sample that came last."""
        self._current, self._previous = Trajectory(max_gap=max_gap), Trajectory()

    def add(self, stamp: Stamp, pose: Pose | None) -> None:
        """Take a sample. One from well before the last begins a lap, whose poses are its own."""
        if self.latest is not None and starts_over(self.latest, stamp):
            self._previous, self._current = self._current, Trajectory((), self._current.max_gap)
            self._previous.keep_near(self.latest, _LAP_END_SECONDS)
        self.latest = stamp
        self._current.add(stamp, pose)
        self._current.keep_near(stamp, _KEPT_SECONDS)

    def reaches(self, stamp: Stamp) -> bool:
        """Say whether waiting adds nothing. A stamp from long ago is of a lap that is to come."""
        recent = self.latest is not None and self.latest - stamp <= _KEPT_SECONDS * SECOND
        return recent and self._lap(stamp).reaches(stamp)

    def at(self, stamp: Stamp) -> Pose | None:
        """Interpolate within one lap."""
        return self._lap(stamp).at(stamp)

    def _lap(self, stamp: Stamp) -> Trajectory:
        ahead = stamp - (self.latest or 0) > _LAP_END_SECONDS * SECOND
        return self._previous if ahead and self._previous.at(stamp) else self._current


def starts_over(before: Stamp, after: Stamp) -> bool:
    """Say whether a clock has gone back, further than messages overtake one another."""
    return after < before - SECOND
