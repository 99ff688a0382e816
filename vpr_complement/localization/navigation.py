"""Between fixes and a navigation stack: its odometry, and whether its localiser is lost."""

import math
from dataclasses import replace

from vpr_complement.core.records import Fix, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.poses import wrap
from vpr_complement.geometry.trajectory import Trajectory

_KEPT_SECONDS = 30
_LOST_AFTER = 10
"""Trusted fixes in a row that disagree with the localiser."""
_SIGMAS, _LEAST_GAP = 4, 2.0
_FRESH_SECONDS = 2.0


class Odometer:
    """How far the robot has gone from one frame to the next."""

    def __init__(self, metres_per_radian: float) -> None:
        """A map has places along turns too, so turning counts as travel at this rate."""
        self._metres_per_radian = metres_per_radian
        self._poses = Trajectory()
        self._last: Pose | None = None

    def add(self, stamp: Stamp, pose: Pose | None) -> None:
        """Take a sample of odometry."""
        self._poses.add(stamp, pose)
        self._poses.keep_near(stamp, _KEPT_SECONDS)

    def travel(self, stamp: Stamp) -> float | None:
        """Give metres since the last call, negative in reverse; None if either end is unknown."""
        start, end = self._last, self._poses.at(stamp)
        self._last = end
        if start is None or end is None or math.isnan(start.yaw + end.yaw):
            return None
        moved = math.dist(start[:3], end[:3])
        turned = abs(wrap(end.yaw - start.yaw)) * self._metres_per_radian
        ahead = math.cos(start.yaw) * (end.x - start.x) + math.sin(start.yaw) * (end.y - start.y)
        return turned if turned > moved else math.copysign(moved, ahead)


class Relocalizer:
    """Decides when a fix may be given to a localiser such as AMCL, which drops all it knew."""

    def __init__(self) -> None:
        self._latest: tuple[Stamp, Pose, Fix] | None = None
        self._localiser: Pose | None = None
        self._disagreements = 0

    def heard(self, pose: Pose | None) -> None:
        """Take the localiser's own estimate. It publishes one only when the robot has moved."""
        self._localiser = pose

    def observe(self, stamp: Stamp, pose: Pose | None, fix: Fix | None) -> bool:
        """Take a frame's fix, and say whether the localiser has just proved to be lost.

        That is said once, and not again until the two have agreed.
        """
        if pose is None or fix is None or not fix.accepted:
            # A view that has not changed gives no new pose, but takes nothing from the last one.
            same = self._latest and fix and self._latest[2] == replace(fix, accepted=True)
            self._latest = (stamp, *self._latest[1:]) if same and self._latest else None
            return False
        self._latest = stamp, pose, fix
        if self._localiser is None:
            return False
        gap = max(_LEAST_GAP, _SIGMAS * math.sqrt(fix.position_variance))
        far = math.dist(pose[:2], self._localiser[:2]) > gap
        self._disagreements = self._disagreements + 1 if far else 0
        return self._disagreements == _LOST_AFTER

    def offer(self, age: float) -> tuple[Stamp, Pose, Fix] | str:
        """Give the fix to send, or the reason why there is none. `age` is the last frame's."""
        if self._latest is None:
            return 'the latest frame gave no trusted fix'
        if age > _FRESH_SECONDS:
            return 'no frame has been answered in the last two seconds'
        if math.isnan(self._latest[1].yaw):
            return 'the map has no heading at this place'
        return self._latest
