"""From the base's poses in the odometry frame to the camera's motion between frames."""

import math

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.planar import compose, inverse

_BRIDGED = SECOND // 2
"""A live graph may lack odometry for a frame or two. Speed changes little in this time."""


class CameraOdometry:
    """Gives each frame's motion, and bridges a short gap in the odometry at the last speed."""

    def __init__(self, mounting: Pose) -> None:
        self._mounting = mounting
        self._camera: Pose | None = None
        """The camera's pose in the odometry frame, at the frame before."""
        self._stamp = self._heard_at = 0
        self._velocity: np.ndarray | None = None

    def motion(self, stamp: Stamp, base: Pose | None) -> np.ndarray | None:
        """Give the camera's change of x, y and yaw in its previous frame; None if unknown."""
        before, interval, self._stamp = self._camera, stamp - self._stamp, stamp
        if interval < 0:  # The recording has started over, and so has its odometry.
            before = self._velocity = None
        if base is not None and math.isfinite(base.x + base.y + base.yaw):
            self._camera, self._heard_at = compose(base, self._mounting), stamp
        elif before and self._velocity is not None and stamp - self._heard_at <= _BRIDGED:
            x, y, yaw = (self._velocity * interval).tolist()
            self._camera = compose(before, Pose(x, y, 0.0, yaw))
        else:
            self._camera = self._velocity = None
        if before is None or self._camera is None:
            return None
        x, y, _, yaw = compose(inverse(before), self._camera)
        motion = np.array([x, y, yaw])
        if interval > 0:
            self._velocity = motion / interval
        return motion
