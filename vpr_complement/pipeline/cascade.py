"""The selector's half of the cascade: the cheapest means that keep the pose, frame by frame.

Only a verified pose lets all techniques sleep. A tracked one rests on the evidence of those that
are selected: on Nordland, a cheap stand-in cost a sixth of the poses, and gave wrong ones.
"""

import math
from dataclasses import dataclass, replace

from vpr_complement.core.records import Fix, Plan, Pose, TechniqueSet, ViewChange
from vpr_complement.core.settings import setting
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.poses import wrap
from vpr_complement.localization.anchor import Anchor
from vpr_complement.localization.camera_faults import stood
from vpr_complement.localization.sighting import with_heading


@dataclass(frozen=True)
class CascadeSettings:
    """Whether work is saved."""

    cascade: bool = setting(True, 'while the pose is sure, confirm it by the cheapest means')


@dataclass(frozen=True)
class CascadeModel:
    """When the track counts as sure, and how often it is then confirmed."""

    steady_frames: int = 3
    """Techniques may sleep once so many frames in a row have had a pose."""
    studied_frames: int = 200
    """Under a tracked pose, the unselected ones sleep once all have answered so many such frames.
    Sooner, the selector would keep a poorer pair."""
    doubtful_frames: int = 5
    """They wake once such a track has gone this many frames without a steady pose."""
    settled_frames: int = 8
    settled_seconds: float = 0.65
    """Odometry carries it after so many, over so long, since the view last jumped. By then, a lost
    localiser has been shown its mistake."""
    verified_metres: float = 2.0
    """A verified pose is checked after this far. Odometry adds a few centimetres meanwhile."""
    slipping_metres: float = 0.2
    """It is checked after this far if the view stays still, as it does when the wheels slip."""
    tracked_metres: float = 0.05
    """A tracked pose is carried only at a standstill, and checked after this far."""
    metres_a_radian: float = 2.0
    """A turn counts as this much travel."""
    seconds: float = 3.0
    """A moving robot's pose is checked after this long."""
    seconds_parked: float = 10.0
    """A parked robot's is, after this long. Its view is watched far more closely."""
    overdue: float = 3.0
    """Carrying stops at this many times those limits, if the check has not come."""
    standing_seconds: float = 0.3
    """The robot stands once its wheels have for this long."""
    lost_frames: int = 20
    """A robot that has stood for so many frames without a pose will get none from this view."""


CASCADE = CascadeModel()


class Cascade:
    """Carries the last examined frame's pose, and plans the next frames."""

    def __init__(self) -> None:
        self.plan = Plan()
        self._anchor: Anchor | None = None
        self._examined: tuple[Stamp, Pose | None] = 0, None
        self._limit = CASCADE.tracked_metres
        """How far the anchor may be carried before it is checked, in metres."""
        self._is_due = False
        self._posed = self._stood_for = 0
        self._studied, self._doubtful = 0, math.inf
        self._calm = self._calm_since = 0
        """How many of the frames with a pose came since the view last jumped, and from when."""
        self._rest: tuple[Stamp, Pose | None] = 0, None
        """Since when the wheels have stood, and where."""
        self._new_image_at: Pose | None = None
        self._new_view_at: Pose | None = None

    def is_frozen(self, view: ViewChange, odometry: Pose | None) -> bool:
        """Take a frame, and say whether it repeats an image although the wheels have moved on."""
        if view is not ViewChange.REPEAT:
            self._new_image_at = odometry
            return False
        return not stood(self._new_image_at, odometry)

    def passed_over(self, stamp: Stamp, odometry: Pose | None, view: ViewChange) -> Fix | None:
        """Give the pose of a frame that the verifier was too busy to check, and ask again."""
        self._is_due = False
        if with_heading(odometry) is None and 0 <= stamp - self._examined[0] < SECOND:
            return None
        return self.carry(stamp, odometry, view, doubt=False, checked=False)

    def unsettle(self) -> None:
        """Note that the view has jumped, as it keeps doing while the robot is carried."""
        self._calm = self._stood_for = 0

    def carry(
        self, stamp: Stamp, odometry: Pose | None, view: ViewChange, *, doubt: bool, checked: bool
    ) -> Fix | None:
        """Give the pose of a frame that nothing has confirmed, unless there is `doubt` of it.

        `checked` says that geometry has looked at the frame in vain.
        """
        odometry, plan = with_heading(odometry), self.plan
        if view is not ViewChange.STILL:
            self._new_view_at = odometry
        slipped = _way(self._new_view_at, odometry) / CASCADE.slipping_metres
        share = max(self._share_of_limit(stamp, odometry), slipped)
        may_carry = not doubt and share <= CASCADE.overdue
        fix = self._anchor.carried(stamp, odometry) if self._anchor and may_carry else None
        standing = self._is_standing(stamp, odometry)
        if checked or not may_carry or not (fix or standing):
            self.plan = replace(plan, stamp=stamp, awake=None, carry=False, standing=standing)
            self._anchor, self._posed = (self._anchor, self._posed) if fix else (None, 0)
            return fix
        # On stopping, the techniques see the view, so that they can tell a later kidnap from it.
        stopped = standing and not plan.standing
        if stopped or (share >= 1 and not self._is_due):
            plan = replace(plan, checks=plan.checks + 1, awake=None if stopped else plan.awake)
            self._is_due = True
        self.plan = replace(plan, stamp=stamp, standing=standing)
        return fix

    def examined(
        self, stamp: Stamp, odometry: Pose | None, fix: Fix | None, selected: TechniqueSet
    ) -> None:
        """Plan on from a frame that was looked at, and for which these techniques were fused."""
        model, odometry = CASCADE, with_heading(odometry)
        trusted = fix if fix and fix.accepted else None
        self._anchor = Anchor(stamp, trusted, odometry) if trusted else None
        self._examined, self._is_due, self._new_view_at = (stamp, odometry), False, odometry
        self._posed = self._posed + 1 if trusted else 0
        self._calm = min(self._calm + 1, self._posed)
        self._calm_since = min(self._calm_since, stamp) if self._calm > 1 else stamp
        standing = self._is_standing(stamp, odometry)
        self._stood_for = self._stood_for + 1 if standing else 0

        verified = bool(trusted and trusted.verified)
        self._limit = model.verified_metres if verified else model.tracked_metres
        awake = self._needed(selected, verified=verified)
        lasted = stamp - self._calm_since >= model.settled_seconds * SECOND
        settled = lasted and self._calm >= model.settled_frames and (verified or standing)
        carry = settled or (not trusted and self._stood_for >= model.lost_frames)
        carry = carry and odometry is not None
        can_save = carry or awake is not None
        self.plan = Plan(
            stamp, self.plan.active or can_save, awake, carry, self.plan.checks, standing
        )

    def _needed(self, selected: TechniqueSet, *, verified: bool) -> TechniqueSet | None:
        """Name the techniques that the next frame needs; None for all of them."""
        is_steady = self._posed >= CASCADE.steady_frames
        if verified:
            self._doubtful = math.inf
            return () if is_steady else None
        self._studied += is_steady
        self._doubtful = 0 if is_steady else self._doubtful + 1
        is_studied = self._studied >= CASCADE.studied_frames
        return selected if is_studied and self._doubtful <= CASCADE.doubtful_frames else None

    def _share_of_limit(self, stamp: Stamp, odometry: Pose | None) -> float:
        """Say how much of the way or the time to the next check has gone."""
        then, there = self._examined
        if stamp < then:
            return math.inf
        seconds = CASCADE.seconds_parked if stood(there, odometry) else CASCADE.seconds
        return max(_way(there, odometry) / self._limit, (stamp - then) / SECOND / seconds)

    def _is_standing(self, stamp: Stamp, odometry: Pose | None) -> bool:
        since, where = self._rest
        if not stood(where, odometry) or stamp < since:
            self._rest = stamp, odometry
        return stamp - self._rest[0] >= CASCADE.standing_seconds * SECOND


def _way(start: Pose | None, end: Pose | None) -> float:
    """Give the travel and the turn between two poses of odometry, together, in metres."""
    if start is None or end is None:
        return math.inf
    return math.dist(start[:2], end[:2]) + CASCADE.metres_a_radian * abs(wrap(end.yaw - start.yaw))
