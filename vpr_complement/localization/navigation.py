"""Handing a fix to a navigation stack's localiser, when asked or when that is lost."""

import math
from dataclasses import replace

from vpr_complement.core.records import Fix, Pose
from vpr_complement.core.stamps import Stamp

_LOST_AFTER = 10
"""Trusted fixes in a row that disagree with the localiser."""
_SIGMAS, _LEAST_GAP = 4, 2.0
_FRESH_SECONDS = 2.0


class Relocalizer:
    """Decides when a fix may be given to a localiser such as AMCL, which drops all it knew."""

    def __init__(self) -> None:
        self._latest: tuple[Stamp, Fix] | None = None
        self._localiser: Pose | None = None
        self._disagreements = 0

    def heard(self, pose: Pose | None) -> None:
        """Take the localiser's own estimate. It publishes one only when the robot has moved."""
        self._localiser = pose

    def observe(self, stamp: Stamp, fix: Fix | None) -> bool:
        """Take a frame's fix, and say whether the localiser has just proved to be lost.

        That is said once, and not again until the two have agreed.
        """
        if fix is None or not fix.accepted:
            # A view that has not changed gives no new pose, but takes nothing from the last one.
            same = self._latest and fix and self._latest[1] == replace(fix, accepted=True)
            self._latest = (stamp, self._latest[1]) if same and self._latest else None
            return False
        self._latest = stamp, fix
        if self._localiser is None:
            return False
        gap = max(_LEAST_GAP, _SIGMAS * math.sqrt(fix.position_variance))
        far = math.dist(fix.pose[:2], self._localiser[:2]) > gap
        self._disagreements = self._disagreements + 1 if far else 0
        return self._disagreements == _LOST_AFTER

    def offer(self, age: float) -> tuple[Stamp, Fix] | str:
        """Give the fix to send, or the reason why there is none. `age` is the last frame's."""
        if self._latest is None:
            return 'the latest frame gave no trusted fix'
        if age > _FRESH_SECONDS:
            return 'no frame has been answered in the last two seconds'
        if math.isnan(self._latest[1].pose.yaw):
            return 'the map has no heading at this place'
        return self._latest
