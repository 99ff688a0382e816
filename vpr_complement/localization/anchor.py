"""The latest verified pose: carrying it by odometry, and weighing the next one against it."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vpr_complement.core.records import Fix, Pose, Verification
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import wrap

MISCALIBRATED = "the camera's focal length does not fit the map's landmarks; calibrate it again"


@dataclass(frozen=True)
class AnchorModel:
    """How far the robot may be from its last verified pose."""

    scale_error: float = 0.02
    """The deviation of odometry's distances, as a share. Such errors add up, and do not average."""
    drift: float = 0.005
    """The deviation of its heading, in radians a metre."""
    turn_error: float = 0.03
    """The deviation of its turns, as a share."""
    speed: float = 1.5
    turn_rate: float = 1.0
    """Without odometry, the deviations of a second's motion, in metres and radians."""
    seconds: float = 1.0
    """Without odometry, a pose says nothing of where the robot is after this long."""
    metres: float = 10.0
    """With odometry, it says nothing after this far."""
    slack: tuple[float, float] = (0.1, math.radians(2))
    """Two poses may also differ with these deviations, as from stamps that are a little off."""
    gate: float = 16.3
    """The squared Mahalanobis distance within which 99.9% of right poses agree."""
    share_rate: float = 0.2
    """The share of frames that were verified follows about the last five."""
    miscalibrated: float = 0.15
    """No pose is verified while this share of those frames ask for another focal length."""
    steady_pitch: float = math.radians(3)
    """The pitch of a camera on wheels has a smaller deviation than this."""


ANCHOR = AnchorModel()


class Anchor:
    """A verified fix, and the odometry's pose at its frame."""

    def __init__(self, stamp: Stamp, fix: Fix, odometry: Pose | None) -> None:
        self.stamp, self._fix, self._odometry = stamp, fix, odometry

    def carried(self, stamp: Stamp, odometry: Pose | None) -> Fix | None:
        """Give the fix at a later frame, as sure as it then is; None once it says nothing."""
        fix, seconds = self._fix, (stamp - self.stamp) / SECOND
        covariance = np.reshape(fix.covariance, (3, 3))
        if (
            odometry
            and self._odometry
            and seconds >= 0
            and math.isfinite(odometry.yaw + self._odometry.yaw)
        ):
            step = compose(inverse(self._odometry), odometry)
            if (metres := math.hypot(step.x, step.y)) > ANCHOR.metres:
                return None
            pose, jacobian = compose(fix.pose, step), np.eye(3)
            jacobian[:2, 2] = fix.pose.y - pose.y, pose.x - fix.pose.x
            turn = ANCHOR.drift * metres + ANCHOR.turn_error * abs(step.yaw)
            shift = math.hypot(ANCHOR.scale_error, turn / 2) * metres
            covariance = jacobian @ covariance @ jacobian.T
        elif 0 <= seconds <= ANCHOR.seconds:
            pose, shift, turn = fix.pose, ANCHOR.speed * seconds, ANCHOR.turn_rate * seconds
        else:
            return None
        covariance = covariance + np.diag([shift**2, shift**2, turn**2])
        return replace(
            fix, pose=pose, covariance=tuple(covariance.ravel().tolist()), verified=False
        )


def agree(first: Fix, second: Fix) -> bool:
    """Say whether two fixes may be of one pose."""
    (x, y, _, yaw), (metres, radians) = np.subtract(first.pose, second.pose), ANCHOR.slack
    offset = np.array([x, y, wrap(yaw)])
    covariance = np.reshape(np.add(first.covariance, second.covariance), (3, 3))
    covariance += np.diag([metres**2, metres**2, radians**2])
    return bool(offset @ np.linalg.solve(covariance, offset) <= ANCHOR.gate)


class Anchoring:
    """Decides between a frame's verified poses, the last one carried on, and the tracker's."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._anchor: Anchor | None = None
        self._challenger: Anchor | None = None
        """A verified pose that contradicted the track, and waits for a second frame."""
        self._solvable = False
        """Whether any frame has had landmarks and a calibration to be solved with."""
        self._verified_share = 0.0
        """Of the latest frames that geometry looked at."""
        self._miscalibrated_share, self._warned = 0.0, False

    @property
    def fault(self) -> str:
        """What is wrong with the camera's calibration, if anything."""
        return MISCALIBRATED if self._miscalibrated_share >= ANCHOR.miscalibrated else ''

    @property
    def disputed(self) -> bool:
        """Whether a verified pose has contradicted the track, and waits for a second frame."""
        return self._challenger is not None

    def expected(self, stamp: Stamp, odometry: Pose | None) -> Fix | None:
        """Give the last verified fix, carried on to a frame."""
        return self._anchor.carried(stamp, odometry) if self._anchor else None

    def decide(
        self, stamp: Stamp, odometry: Pose | None, found: Verification | None, tracked: Fix | None
    ) -> Fix | None:
        """Give a frame's fix, from what geometry `found` in it and from the tracker's."""
        carried, trusted = (
            self.expected(stamp, odometry),
            tracked if tracked and tracked.accepted else None,
        )
        if not (self._challenger and self._challenger.carried(stamp, odometry)):
            self._challenger = None
        if found and found.solvable:
            self._solvable = True
            self._weigh_calibration(found)
            verified = (
                None if self.fault else self._choose(stamp, odometry, found, carried or trusted)
            )
            self._verified_share += ANCHOR.share_rate * (bool(verified) - self._verified_share)
            if verified:
                self._anchor, self._challenger = Anchor(stamp, verified, odometry), None
                return verified
        if not (trusted and self._solvable):
            return tracked
        withheld = replace(trusted, confidence=0.0, accepted=False)
        if self._challenger:
            return withheld
        if carried and odometry and carried.position_variance <= trusted.position_variance:
            return replace(carried, place=trusted.place, confidence=trusted.confidence)
        # A tracked pose is far coarser than a verified one, and knows nothing of roll and pitch.
        return withheld if self._verified_share > 0.5 or self._is_hand_held else trusted

    def _weigh_calibration(self, found: Verification) -> None:
        """Not every frame shows a wrong focal length, so one that does also holds back the next."""
        if found.fixes or found.miscalibrated:
            share = self._miscalibrated_share
            self._miscalibrated_share += ANCHOR.share_rate * (found.miscalibrated - share)
            if self._miscalibrated_share > 0.5 and not self._warned:
                logging.getLogger(__name__).warning('vpr: %s', MISCALIBRATED)
                self._warned = True

    def _choose(
        self, stamp: Stamp, odometry: Pose | None, found: Verification, track: Fix | None
    ) -> Fix | None:
        """Give the verified fix that is to be believed, if any."""
        if fix := found.measurement:
            challenger = self._challenger and self._challenger.carried(stamp, odometry)
            if not track or any(each and agree(fix, each) for each in (track, challenger)):
                return fix
            self._challenger = Anchor(stamp, fix, odometry)
        elif track and not self._challenger:
            # A track may choose between look-alikes, but not between two that are both near it.
            agreeing = [each for each in found.fixes if agree(each, track)]
            if len(agreeing) == 1:
                return replace(agreeing[0], confidence=track.confidence, accepted=True)
        return None

    @cached_property
    def _is_hand_held(self) -> bool:
        """Say whether the camera's tilt changed within a recording, unlike a wheeled robot's."""
        x, y = self._places.optical_poses[:, 3:5].T
        pitches = np.arcsin(np.clip(1 - 2 * (x * x + y * y), -1, 1))
        by_recording = (
            pitches[self._places.recordings == each] for each in np.unique(self._places.recordings)
        )
        return any(each.std() > ANCHOR.steady_pitch for each in by_recording)
