"""The transform from map to odom, for a robot that has no other localiser."""

import math
from collections import deque

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.trajectory import LiveTrajectory
from vpr_complement.localization.sighting import Sighting, with_heading

_PERIOD = SECOND // 20
"""The transform is given at most this often."""
_AHEAD = SECOND // 2
"""It is dated ahead, as AMCL's is, so that TF can look up the present."""
_REMEMBERED = 1024
"""How many of our own transforms can be recognised when they come back to us."""


class OdometryCorrection:
    """Holds the latest trusted pose's correction of the odometry, until someone else gives one."""

    def __init__(self) -> None:
        self.rival = False
        """Whether another node has given the odometry's frame a parent."""
        self._odometry = LiveTrajectory()
        self._unmatched: deque[Sighting] = deque(maxlen=64)
        self._correction: Pose | None = None
        self._given: deque[tuple[Stamp, float, float]] = deque(maxlen=_REMEMBERED)

    def add_sighting(self, sighting: Sighting) -> None:
        """Take a trusted pose. It counts once the odometry of its stamp has come."""
        if not math.isnan(sighting.fix.pose.yaw):
            self._unmatched.append(sighting)

    def add_odometry(self, stamp: Stamp, pose: Pose | None) -> None:
        """Take the base's pose in the odometry's frame."""
        self._odometry.add(stamp, with_heading(pose))

    def overhear(self, stamp: Stamp, x: float, y: float) -> None:
        """Take the stamp and the shift of a transform to the odometry's frame, as heard on TF."""
        self.rival |= (stamp, x, y) not in self._given

    def due(self) -> tuple[Stamp, Pose] | None:
        """Give the pose of the odometry's frame in the map, if it is time to publish that."""
        while self._unmatched and self._odometry.reaches(self._unmatched[0].stamp):
            sighting = self._unmatched.popleft()
            if odometry := self._odometry.at(sighting.stamp):
                self._correction = compose(sighting.fix.pose, inverse(odometry))
        if self.rival or self._correction is None or self._odometry.latest is None:
            return None
        stamp = self._odometry.latest + _AHEAD
        if self._given and abs(stamp - self._given[-1][0]) < _PERIOD:
            return None
        self._given.append((stamp, self._correction.x, self._correction.y))
        return stamp, self._correction
