"""Which frames become places."""

import math
from dataclasses import dataclass

from vpr_complement.core.records import Pose
from vpr_complement.core.settings import setting
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.source import Source


@dataclass(frozen=True)
class KeyframePolicy:
    """A frame becomes a place once the robot has moved or turned this much since the last."""

    spacing: float = setting(1.0, 'metres of travel between places; 0 takes every frame')
    turn: float = setting(20.0, 'degrees of turning that also make a place', 1, 360)

    @classmethod
    def default(cls, source: Source, *, exact: bool = False) -> 'KeyframePolicy':
        """Thin out a route, but take every image of a set that is no route.

        Such a set may have several views from one position, with no heading to tell them apart.
        """
        return cls() if source.is_route and not exact else cls(0.0)

    def takes(self, pose: Pose, last: Pose | None) -> bool:
        """Say whether a frame at this pose is the next place."""
        if last is None:
            return True
        moved = math.dist(pose[:3], last[:3]) >= self.spacing - 1e-6
        return moved or math.degrees(abs(wrap(pose.yaw - last.yaw))) >= self.turn - 1e-6
