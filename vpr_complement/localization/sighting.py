"""One of our trusted poses, with its stamp and its grounds, as it is shown to a localiser."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vpr_complement.core.records import Answer, Fix, Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import headings_agree


@dataclass(frozen=True)
class Tolerance:
    """How far another pose must be from ours to contradict it."""

    metres: float
    degrees: float
    sigmas: float = 4.0
    """It must also lie beyond this many of our pose's standard deviations."""


VERIFIED, TRACKED = Tolerance(1.0, 20.0), Tolerance(2.0, 45.0)
_DRIFT = 0.05
"""The standard deviation of odometry, in metres and in radians, after one metre or one radian."""


@dataclass(frozen=True)
class Sighting:
    """Where the camera put the robot's base at one moment."""

    stamp: Stamp
    fix: Fix
    verified: bool = False
    """Whether geometry gave the pose from this one image. Otherwise it was tracked."""
    view: int | None = None
    """The place that this image matched on its own, if that bears the pose out."""
    odometry: Pose | None = None

    @classmethod
    def of(cls, stamp: Stamp, answer: Answer, places: Places) -> 'Sighting | None':
        """Give the pose in the selector's answer, if that is trusted."""
        fix = answer.fix
        if not (fix and fix.accepted and places.located):
            return None
        borne_out = answer.place in places.around(fix.place, places.default_radius).tolist()
        view = answer.place if borne_out else None
        return cls(stamp, fix, fix.verified, view, with_heading(answer.odometry))

    def contradicts(self, pose: Pose, leeway: float = 0.0) -> bool:
        """Say whether another pose of the same moment is too far off, given metres of leeway."""
        return self.is_beyond(VERIFIED if self.verified else TRACKED, pose, leeway)

    def is_beyond(self, limit: Tolerance, pose: Pose, leeway: float = 0.0) -> bool:
        """Say whether another pose of the same moment lies outside a tolerance."""
        fix = self.fix
        metres = max(limit.metres, limit.sigmas * math.sqrt(fix.position_variance)) + leeway
        turn = max(math.radians(limit.degrees), limit.sigmas * math.sqrt(fix.yaw_variance))
        far = math.dist(fix.pose[:2], pose[:2]) > metres
        return far or not headings_agree(fix.pose.yaw, pose.yaw, turn)

    def carried(self, stamp: Stamp, odometry: Pose | None) -> 'Sighting':
        """Give the pose at another moment, or this one if odometry does not join the two."""
        before = self.fix.pose
        if odometry is None or self.odometry is None or math.isnan(before.yaw):
            return self
        motion = compose(inverse(self.odometry), odometry)._replace(z=0.0)
        after = compose(before, motion)
        jacobian = np.eye(3)
        jacobian[:2, 2] = before.y - after.y, after.x - before.x
        covariance = jacobian @ np.reshape(self.fix.covariance, (3, 3)) @ jacobian.T
        covariance += _DRIFT**2 * (math.hypot(motion.x, motion.y) + abs(motion.yaw)) * np.eye(3)
        fix = replace(self.fix, pose=after, covariance=tuple(covariance.ravel().tolist()))
        return replace(self, stamp=stamp, fix=fix, odometry=odometry)

    def distance_to(self, other: 'Sighting') -> float:
        """Give the metres between two sightings, by odometry if both have it."""
        if self.odometry and other.odometry:
            return math.dist(self.odometry[:2], other.odometry[:2])
        return math.dist(self.fix.pose[:2], other.fix.pose[:2])


def with_heading(odometry: Pose | None) -> Pose | None:
    """Give odometry back if it has a heading, without which it can carry no pose."""
    return odometry if odometry and not math.isnan(odometry.yaw) else None
