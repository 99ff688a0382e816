"""Noticing that the robot has been carried off: the view changes, and no wheel turns."""

import math

import numpy as np

from vpr_complement.core.records import Hypothesis, Pose, TechniqueSet
from vpr_complement.geometry.poses import headings_agree

_METRES, _TURN = 0.02, math.radians(1)
"""Two frames that are no further apart than this, by odometry, show the same view."""
_SHARED = 0.5
"""Such frames' shortlists share more than this part of their places, and unrelated views far less.
In motion, the shortlists of weak techniques change too much for the two to be told apart."""


class ViewChangeDetector:
    """Compares each frame's shortlist with the first one since the wheels stopped.

    A robot that is carried or turned by hand sees little change from one frame to the next.
    """

    def __init__(self) -> None:
        self._stopped_at: Pose | None = None
        self._first: dict[TechniqueSet, np.ndarray] = {}
        """By the techniques that were fused, since others list other places for the same view."""

    def has_changed(
        self, shortlist: Hypothesis, techniques: TechniqueSet, odometry: Pose | None
    ) -> bool:
        """Take a frame, and say whether its view has changed while the wheels stood."""
        if not len(shortlist.places):  # A carried robot may see nothing on the way.
            return False
        if not self._stands_at(odometry):
            self._stopped_at, self._first = odometry, {}
        first = self._first.setdefault(techniques, shortlist.places)
        changed = bool(np.isin(shortlist.places, first).mean() < _SHARED)
        if changed:
            self._first = {techniques: shortlist.places}
        return changed

    def _stands_at(self, odometry: Pose | None) -> bool:
        if odometry is None or (then := self._stopped_at) is None:
            return False
        near = math.dist(then[:2], odometry[:2]) <= _METRES
        return near and headings_agree(then.yaw, odometry.yaw, _TURN)
