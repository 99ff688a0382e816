"""Another localiser's pose at any stamp, though it publishes one only now and then."""

import math
from collections import deque

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.trajectory import LiveTrajectory

_MAX_GAP = 3.0
"""Without odometry, its poses are interpolated across at most this many seconds."""
_SIGMAS, _MAX_LEEWAY = 3.0, 1.0
"""Its own doubt counts in its favour, but only up to a metre, since a lost one has much."""


class LocaliserTrack:
    """Keeps the localiser's correction of the odometry, as it does itself in TF."""

    def __init__(self, odometry: LiveTrajectory) -> None:
        self._odometry = odometry
        self._poses = LiveTrajectory(_MAX_GAP)
        self._unmatched: deque[tuple[Stamp, Pose]] = deque(maxlen=64)
        """Its latest poses, until the odometry of their stamps has come."""
        self._correction: Pose | None = None
        self.leeway = 0.0
        """Metres by which it says that it may be out."""

    @property
    def has_pose(self) -> bool:
        """Whether it has ever published a pose."""
        return self._poses.latest is not None

    def add(self, stamp: Stamp, pose: Pose, variance: float) -> None:
        """Take a pose of the base, with the larger of its variances along x and y."""
        self._poses.add(stamp, pose)
        self._unmatched.append((stamp, pose))
        self.leeway = min(_SIGMAS * math.sqrt(variance), _MAX_LEEWAY) if variance > 0 else 0.0
        self.update()

    def update(self) -> None:
        """Match its poses with the odometry that has come by now."""
        latest = self._odometry.latest
        while self._unmatched and latest is not None and self._unmatched[0][0] <= latest:
            stamp, pose = self._unmatched.popleft()
            # AMCL's last pose is latched, so it may be older than all of our odometry. AMCL would
            # have published another one if the robot had moved far since.
            odometry = self._odometry.at(stamp) or self._odometry.at(latest)
            self._correction = None
            if odometry and not math.isnan(pose.yaw):
                self._correction = compose(pose, inverse(odometry))

    def at(self, stamp: Stamp) -> Pose | None:
        """Give where it has the base at a stamp; None if that is not known, or not yet."""
        odometry = self._odometry.at(stamp)
        if self._correction and odometry:
            return compose(self._correction, odometry)
        return self._poses.at(stamp)
