"""Noticing that the robot has been carried off: the view changes at once, and no wheel turns."""

import math

import numpy as np

from vpr_complement.core.records import Hypothesis, Pose
from vpr_complement.geometry.poses import headings_agree

_METRES, _TURN = 0.02, math.radians(1)
"""Two frames that are no further apart than this, by odometry, show the same view."""
_SHARED = 0.5
"""Such frames' shortlists share more than this part of their places, and unrelated views far less.
In motion, the shortlists of weak techniques change too much for the two to be told apart."""


class ViewChangeDetector:
    """Compares each frame's shortlist with the one before."""

    def __init__(self) -> None:
        self._before: tuple[np.ndarray, Pose] | None = None

    def is_sudden(self, shortlist: Hypothesis, odometry: Pose | None) -> bool:
        """Take a frame, and say whether its view has changed by more than the motion explains."""
        if not len(shortlist.places):  # A carried robot may see nothing on the way.
            return False
        before, self._before = self._before, odometry and (shortlist.places, odometry)
        if before is None or odometry is None:
            return False
        places, then = before
        near = math.dist(then[:2], odometry[:2]) <= _METRES
        still = near and headings_agree(then.yaw, odometry.yaw, _TURN)
        return bool(still and np.isin(shortlist.places, places).mean() < _SHARED)
