"""The robot's own poses in hindsight: verified ones, and odometry's between two of those."""

import math
from collections import deque
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vpr_complement.core.records import Answer, Fix, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.poses import wrap
from vpr_complement.localization.anchor import ANCHOR, Anchor, agree

Item = TypeVar('Item')

_LONGEST = 2 * ANCHOR.metres
"""Metres of a bridge. Each end is carried half of the way."""
_MOST_HELD = 400
"""Frames that may wait for the next verified pose. Older ones go without a pose."""
_MISCLOSURE = 0.5
"""The share of the radius by which odometry may miss the far end of a bridge."""


class OwnPose(NamedTuple):
    """Where the robot's base was at a frame, by its own account."""

    pose: Pose
    tilt: tuple[float, ...]
    """Its roll and pitch."""


class _End(NamedTuple):
    fix: Fix
    odometry: Pose


class Bridge(Generic[Item]):
    """Passes frames on in order, each with its own pose if it has one.

    A verified frame has one at once. The frames after it wait for the next verified frame, and get
    theirs only if odometry leads from the one to the other, which it does not across a kidnap.
    """

    def __init__(self, radius: float) -> None:
        """`radius` is that within which a place is right, so it says how exact poses must be."""
        self._tolerance = _MISCLOSURE * radius
        self._held: deque[tuple[Item, Pose | None]] = deque()
        self._start: _End | None = None
        self._stamp, self._metres = 0, 0.0
        self._odometry: Pose | None = None

    def add(
        self, item: Item, stamp: Stamp, answer: Answer | None
    ) -> list[tuple[Item, OwnPose | None]]:
        """Take a frame with its answer, and give the frames that are now settled."""
        fix, odometry = (answer.fix, answer.odometry) if answer else (None, None)
        if odometry and not math.isfinite(odometry.x + odometry.y + odometry.yaw):
            odometry = None
        if odometry and self._odometry:
            self._metres += math.dist(odometry[:2], self._odometry[:2])
        is_broken = stamp < self._stamp or self._metres > _LONGEST
        settled = self.flush() if is_broken else []
        self._stamp, self._odometry = stamp, odometry or self._odometry
        if fix and fix.verified and fix.accepted:
            end = _End(fix, odometry) if odometry else None
            settled += [*self._settle(end), (item, OwnPose(fix.pose, fix.tilt))]
            self._start = end
            return settled
        self._held.append((item, odometry))
        if len(self._held) > (_MOST_HELD if self._start else 0):
            settled.append((self._held.popleft()[0], None))
        return settled

    def flush(self) -> list[tuple[Item, OwnPose | None]]:
        """Give the waiting frames without poses. The next bridge needs a new start."""
        return self._settle(None)

    def _settle(self, end: _End | None) -> list[tuple[Item, OwnPose | None]]:
        held, start = self._held, self._start
        self._held, self._start, self._metres = deque(), None, 0.0
        between = [odometry for _, odometry in held if odometry]
        poses = iter(_join(start, between, end, self._tolerance) if start and end else ())
        return [(item, next(poses, None) if odometry else None) for item, odometry in held]


def _join(start: _End, between: list[Pose], end: _End, tolerance: float) -> list[OwnPose]:
    """Bend the odometry's path so that it meets both ends; give nothing if it is too far off.

    As in closing a surveyor's traverse, the error of the heading is spread along the path first,
    then that of the scale, and then what is left. This cancels constant errors of the wheels.
    """
    if not between:
        return []
    path = np.array([start.odometry, *between, end.odometry])
    steps = np.diff(path[:, 0] + 1j * path[:, 1])
    # A radian counts as a metre, and a standstill as a little, so that the shares always rise.
    lengths = np.abs(steps) + np.abs(wrap(np.diff(path[:, 3]))) + 1e-6
    shares = np.cumsum(lengths) / lengths.sum()
    driven = np.cumsum(np.abs(steps))
    middle = between[int(np.abs(driven[:-1] - driven[-1] / 2).argmin())]
    # Odometry errs alike forwards and backwards, so the time plays no part.
    onward, back = (Anchor(0, *each).carried(0, middle) for each in (start, end))
    if not (onward and back and agree(onward, back)):
        return []

    first, last = start.fix.pose, end.fix.pose
    turn = first.yaw - start.odometry.yaw
    drift = wrap(last.yaw - end.odometry.yaw - turn)
    halfway = shares - lengths / lengths.sum() / 2
    origin, target = complex(*first[:2]), complex(*last[:2])
    moved = np.cumsum(steps * np.exp(1j * (turn + drift * halfway)))
    misclosure = target - origin - moved[-1]
    if math.hypot(abs(misclosure), max(0, abs(last.z - first.z) - driven[-1])) > tolerance:
        return []
    # A path that comes back near its start says little of the scale, hence the added metre.
    moved *= 1 + (misclosure * moved[-1].conjugate()).real / (abs(moved[-1]) ** 2 + 1)
    points = origin + moved + shares * (target - origin - moved[-1])
    yaws = wrap(path[1:, 3] + turn + drift * shares)
    before, after = (np.array([each.fix.pose.z, *each.fix.tilt]) for each in (start, end))
    rows = np.column_stack(
        [points.real, points.imag, yaws, before + shares[:, None] * (after - before)]
    )
    return [OwnPose(Pose(x, y, z, yaw), tuple(tilt)) for x, y, yaw, z, *tilt in rows[:-1].tolist()]
