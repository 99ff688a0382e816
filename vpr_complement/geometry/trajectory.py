"""Poses over time."""

import bisect
import math
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from vpr_complement.core.records import NOWHERE, Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.poses import wrap

MAX_GAP = 1.0
"""Seconds. A pose is not interpolated between samples that lie further apart."""
_JITTER = 1.2
"""A gap may exceed the limit by this factor, since fixes at 1 Hz are never exactly 1 s apart."""
_JUMP_METRES, _JUMP_SPEEDS, _ACCELERATION = 1.0, 4.0, 10.0
"""A step may take 1 m of noise, four times the speed around it, and 10 m/s² of acceleration."""
_NEIGHBOURS = 5
"""The speed around a step is the median over this many steps on either side."""
_BATCH = 100_000
"""Steps are tested for jumps in batches of this size, to bound the memory."""
_KEPT_SECONDS = 120
"""A live trajectory forgets samples that are older than this."""
_PREVIOUS_SECONDS = 10
"""When the clock restarts, this much is kept for frames that are still being answered."""


_WIDTH = len(NOWHERE)


def within_gap(interval: Stamp | np.ndarray, max_gap: float) -> Any:
    """Say whether two samples this many nanoseconds apart may be interpolated between."""
    return interval <= _JITTER * max_gap * SECOND


def find_jumps(stamps: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Give the index of each sample from which the robot cannot have moved to the next one.

    A step is a jump if it is longer than noise, the speed of the steps around it, and hard
    acceleration can explain together. Stamps are in order, and an unknown position is NaN.
    """
    seconds = np.diff(stamps) / SECOND
    metres = np.sqrt(sum(np.diff(axis) ** 2 for axis in positions.T))
    excess = metres - _JUMP_METRES - _ACCELERATION * seconds**2
    speeds = np.pad(metres / seconds, _NEIGHBOURS, constant_values=math.nan)
    suspects, jumps = np.flatnonzero(excess > 0), []
    for steps in np.array_split(suspects, 1 + len(suspects) // _BATCH):
        around = np.sort(speeds[steps[:, None] + np.arange(2 * _NEIGHBOURS + 1)])  # NaN goes last.
        median = around[np.arange(len(steps)), (np.isfinite(around).sum(axis=1) - 1) // 2]
        jumps.append(steps[excess[steps] > _JUMP_SPEEDS * median * seconds[steps]])
    return np.concatenate(jumps)


class Trajectory:
    """Samples of a pose, in any order. A sample of None says that the pose was not known then.

    Of samples with one stamp, the last is kept. Each takes 40 bytes.
    """

    def __init__(
        self, samples: Iterable[tuple[Stamp, Pose | None]] = (), max_gap: float = MAX_GAP
    ) -> None:
        self.max_gap = max_gap
        stamps, poses = array('q'), array('d')
        for stamp, pose in samples:
            stamps.append(stamp)
            poses.extend(pose or NOWHERE)
        self._store(np.asarray(stamps), np.asarray(poses).reshape(-1, _WIDTH))

    @classmethod
    def from_arrays(
        cls, stamps: np.ndarray, poses: np.ndarray, max_gap: float = MAX_GAP
    ) -> 'Trajectory':
        """Take nanoseconds and rows of x, y, z and yaw. A row whose x is NaN is an unknown pose."""
        trajectory = cls(max_gap=max_gap)
        trajectory._store(np.asarray(stamps, np.int64), np.asarray(poses, np.float64))
        return trajectory

    def _store(self, stamps: np.ndarray, poses: np.ndarray) -> None:
        if (stamps[1:] <= stamps[:-1]).any():
            stamps, last = np.unique(stamps[::-1], return_index=True)
            poses = poses[::-1][last]
        # Unlike NumPy's arrays, these grow and shrink in place, which a live trajectory needs.
        self._stamps, self._poses = array('q'), array('d')
        self._stamps.frombytes(stamps.ravel().view(np.uint8).data)
        self._poses.frombytes(poses.ravel().view(np.uint8).data)

    def __len__(self) -> int:
        return len(self._stamps)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Copy the samples out in order of time, in the form that `from_arrays` takes."""
        return np.array(self._stamps), np.array(self._poses).reshape(-1, _WIDTH)

    def known_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Do as `arrays` does, but for only the samples that hold a pose."""
        stamps, poses = self.arrays()
        known = np.isfinite(poses[:, 0])
        return stamps[known], poses[known]

    def samples(self) -> Iterator[tuple[Stamp, Pose | None]]:
        """Give the samples in order of time."""
        return ((stamp, self._pose(index)) for index, stamp in enumerate(self._stamps))

    def has_poses(self) -> bool:
        """Say whether any sample holds a pose."""
        return any(pose is not None for _, pose in self.samples())

    def known(self) -> list[tuple[Stamp, Pose]]:
        """List the samples that hold a pose. `known_arrays` takes less memory."""
        return [(stamp, pose) for stamp, pose in self.samples() if pose is not None]

    def add(self, stamp: Stamp, pose: Pose | None) -> None:
        """Insert a sample, replacing one with the same stamp."""
        first = bisect.bisect_left(self._stamps, stamp)
        last = bisect.bisect_right(self._stamps, stamp, first)
        self._stamps[first:last] = array('q', [stamp])
        self._poses[_WIDTH * first : _WIDTH * last] = array('d', pose or NOWHERE)

    def keep_near(self, stamp: Stamp, seconds: float) -> None:
        """Forget the samples further than this from a stamp, on either side."""
        first = bisect.bisect_left(self._stamps, stamp - seconds * SECOND)
        last = bisect.bisect_right(self._stamps, stamp + seconds * SECOND)
        del self._stamps[last:], self._stamps[:first]
        del self._poses[_WIDTH * last :], self._poses[: _WIDTH * first]

    def reaches(self, stamp: Stamp) -> bool:
        """Say whether a sample at or after the stamp has come, so that waiting adds nothing."""
        return bool(self._stamps) and self._stamps[-1] >= stamp

    def at(self, stamp: Stamp) -> Pose | None:
        """Interpolate. Give None outside the samples, within too long a gap and within a jump."""
        index = bisect.bisect(self._stamps, stamp) - 1
        if index >= 0 and self._stamps[index] == stamp:
            return self._pose(index)
        if not 0 <= index < len(self) - 1:
            return None
        start, end = self._stamps[index : index + 2]
        a, b = self._pose(index), self._pose(index + 1)
        if a is None or b is None or not within_gap(end - start, self.max_gap):
            return None
        if math.dist(a[:3], b[:3]) > _JUMP_METRES and self._jumps_after(index):
            return None
        share = (stamp - start) / (end - start)
        x, y, z = (p + share * (q - p) for p, q in zip(a[:3], b[:3], strict=True))
        return Pose(x, y, z, wrap(a.yaw + share * wrap(b.yaw - a.yaw)))

    def _pose(self, index: int) -> Pose | None:
        x, y, z, yaw = self._poses[_WIDTH * index : _WIDTH * (index + 1)]
        # Poses without a yaw compare equal only if they hold the very same NaN object.
        return None if math.isnan(x) else Pose(x, y, z, math.nan if math.isnan(yaw) else yaw)

    def _jumps_after(self, index: int) -> bool:
        first, last = max(index - _NEIGHBOURS, 0), index + _NEIGHBOURS + 2
        poses = np.array(self._poses[_WIDTH * first : _WIDTH * last]).reshape(-1, _WIDTH)
        return index - first in find_jumps(np.array(self._stamps[first:last]), poses[:, :3])


class LiveTrajectory:
    """The recent part of a trajectory that arrives live.

    The clock may restart, as it does when a bag loops. Poses from before and after a restart are
    kept apart, since their stamps overlap.
    """

    def __init__(self, max_gap: float = MAX_GAP) -> None:
        self.latest: Stamp | None = None
        """The stamp of the sample that came last."""
        self._current, self._previous = Trajectory(max_gap=max_gap), Trajectory()

    def add(self, stamp: Stamp, pose: Pose | None) -> None:
        """Take a sample. One stamped well before the last means that the clock has restarted."""
        if self.latest is not None and starts_over(self.latest, stamp):
            self._previous, self._current = self._current, Trajectory((), self._current.max_gap)
            self._previous.keep_near(self.latest, _PREVIOUS_SECONDS)
        self.latest = stamp
        self._current.add(stamp, pose)
        self._current.keep_near(stamp, _KEPT_SECONDS)

    def reaches(self, stamp: Stamp) -> bool:
        """Say whether a sample at or after the stamp has come.

        A stamp far in the past belongs to a restart of the clock whose samples are yet to come.
        """
        recent = self.latest is not None and self.latest - stamp <= _KEPT_SECONDS * SECOND
        return recent and self._containing(stamp).reaches(stamp)

    def at(self, stamp: Stamp) -> Pose | None:
        """Interpolate, but never across a restart of the clock."""
        return self._containing(stamp).at(stamp)

    def _containing(self, stamp: Stamp) -> Trajectory:
        """Give the samples from before the last restart if the stamp is among them."""
        ahead = stamp - (self.latest or 0) > _PREVIOUS_SECONDS * SECOND
        return self._previous if ahead and self._previous.at(stamp) else self._current


def starts_over(before: Stamp, after: Stamp) -> bool:
    """Say whether the clock has restarted. A step back of under a second is a late message."""
    return after < before - SECOND
