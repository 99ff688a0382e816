"""What counts as the right place."""

import math
from dataclasses import dataclass

from vpr_complement.core.records import IDENTITY, Pose, Truth
from vpr_complement.core.settings import setting
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose


@dataclass(frozen=True)
class ScoringSettings:
    """How frames are scored."""

    radius: float | None = setting(
        None,
        'metres from the truth within which a place is right, inclusive; '
        "by default two of the map's place spacings",
    )
    heading: float = setting(
        180.0, 'degrees from the true heading within which a place is right', 0, 180
    )
    window: int = setting(200, 'frames in the recent figures', 1)


class GroundTruthMatcher:
    """Turns a true pose into the places that count as a match."""

    def __init__(
        self, places: Places, settings: ScoringSettings, mounting: Pose = IDENTITY
    ) -> None:
        self._mounting = mounting
        self.places, self.radius = places, places.radius(settings.radius)
        self._heading = math.radians(settings.heading) if settings.heading < 180 else None

    def truth(self, pose: Pose | None) -> Truth | None:
        """Give a frame's truth from the pose of the base; None if that is not known."""
        if pose is None:
            return None
        pose = compose(pose, self._mounting)
        return Truth(self.places.near(pose, self.radius, self._heading), pose)
