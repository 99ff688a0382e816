"""What a robot gets: how often it has a pose and, given truth, how far off that is."""

import bisect
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.evaluation.complementarity import share
from vpr_complement.evaluation.figures import ErrorFigures, PoseFigures
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import headings_agree, quaternion_of, wrap


def is_right(pose: Pose, true: Pose, radius: float) -> bool:
    """Say whether a pose is within the radius of the truth, and faces the same way."""
    return math.dist(pose[:3], true[:3]) <= radius + 1e-6 and bool(
        headings_agree(pose.yaw, true.yaw)
    )


def tum_line(frame: FrameRecord) -> str:
    """Give a frame's line of trajectory.tum, or nothing if no pose was published for it."""
    fix = frame.answer.fix if frame.answer else None
    if not (fix and fix.accepted) or math.isnan(fix.pose.x):
        return ''
    numbers = (
        f'{number:.6f}' for number in (*fix.pose[:3], *quaternion_of(fix.pose.yaw, *fix.tilt))
    )
    return '{}.{:09} {}\n'.format(*divmod(frame.request.stamp, SECOND), ' '.join(numbers))


@dataclass
class _Errors:
    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0
    histogram: dict[str, int] = field(default_factory=dict)
    """How often each error occurred, to three digits, so that it stays small however long a run."""

    def add(self, error: float) -> None:
        if math.isfinite(error):
            self.count, self.largest = self.count + 1, max(self.largest, error)
            self.total, self.squares = self.total + error, self.squares + error * error
            rounded = f'{round(error, 4):.3g}'
            self.histogram[rounded] = self.histogram.get(rounded, 0) + 1

    def figures(self) -> ErrorFigures | None:
        if not self.count:
            return None
        mean, rmse = self.total / self.count, math.sqrt(self.squares / self.count)
        return {
            'mean': round(mean, 4),
            'median': self._median(),
            'rmse': round(rmse, 4),
            'max': round(self.largest, 4),
        }

    def _median(self) -> float | None:
        errors = sorted(self.histogram, key=float)
        if not (so_far := list(itertools.accumulate(self.histogram[each] for each in errors))):
            return None  # An older checkpoint has only the sums.
        middle = (so_far[-1] - 1) // 2, so_far[-1] // 2
        return round(sum(float(errors[bisect.bisect(so_far, rank)]) for rank in middle) / 2, 4)


@dataclass
class PoseCounts:
    """Running sums over a run's frames. A checkpoint stores these fields."""

    frames: int = 0
    poses: int = 0
    verified: int = 0
    judged: int = 0
    """Poses whose frame has truth."""
    right: int = 0
    stamp: Stamp | None = None
    gap: Stamp = 0
    """Nanoseconds since the last pose, or since the first frame."""
    to_first: Stamp | None = None
    longest_gap: Stamp = 0
    metres: _Errors = field(default_factory=_Errors)
    degrees: _Errors = field(default_factory=_Errors)

    def add(
        self, frame: FrameRecord, radius: float | None, mounting: Pose = IDENTITY
    ) -> bool | None:
        """Count a frame. Say whether its pose is right, if it has both a pose and real truth."""
        stamp, truth = frame.request.stamp, frame.truth
        fix = frame.answer.fix if frame.answer else None
        self.gap += 0 if self.stamp is None else max(0, stamp - self.stamp)  # A bag may loop.
        self.frames, self.stamp = self.frames + 1, stamp
        if self.poses:
            self.longest_gap = max(self.longest_gap, self.gap)
        if not (fix and fix.accepted):
            return None
        self.to_first = self.to_first if self.poses else self.gap
        self.poses, self.gap = self.poses + 1, 0
        self.verified += fix.verified
        if truth is None or frame.estimated:
            return None
        right = fix.place in truth.places
        if truth.pose and radius is not None:
            true = compose(truth.pose, inverse(mounting))
            right = is_right(fix.pose, true, radius)
            self.metres.add(math.dist(fix.pose[:3], true[:3]))
            self.degrees.add(math.degrees(abs(wrap(fix.pose.yaw - true.yaw))))
        self.judged, self.right = self.judged + 1, self.right + right
        return right

    def figures(self) -> PoseFigures:
        """Give the `poses` of summary.json."""
        return {
            'n': self.poses,
            'share': share(self.poses, self.frames),
            'verified': share(self.verified, self.frames),
            'seconds_to_first': None if self.to_first is None else self.to_first / SECOND,
            'longest_gap_seconds': self.longest_gap / SECOND if self.poses else None,
            'right': share(self.right, self.judged),
            'error_metres': self.metres.figures(),
            'error_degrees': self.degrees.figures(),
        }

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> 'PoseCounts':
        """Make counts of what `dataclasses.asdict` gave."""
        errors: Any = {key: _Errors(**fields[key]) for key in ('metres', 'degrees') if fields}
        return cls(**fields | errors)
