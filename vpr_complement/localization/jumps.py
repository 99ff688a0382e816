"""Telling a jump of the view that may be a kidnap from one between frames that lie far apart."""

from vpr_complement.core.records import Pose
from vpr_complement.localization.camera_faults import stood

_RATE = 0.1
"""The share of views that jump follows about the last ten frames."""
_USUAL = 0.25
"""From this share on, the camera is too slow for the robot, and its views jump all the time."""


class Jumps:
    """Follows how often the view jumps."""

    def __init__(self) -> None:
        self._share = 0.0
        self._odometry: Pose | None = None

    def surprises(self, odometry: Pose | None, *, jumped: bool) -> bool:
        """Take a frame, and say whether it jumped where views do not, or while the wheels stood."""
        is_calm = self._share < _USUAL or stood(self._odometry, odometry)
        self._share += _RATE * (jumped - self._share)
        self._odometry = odometry
        return jumped and is_calm
