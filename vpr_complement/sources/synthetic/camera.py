"""The synthetic robot's cameras."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.planar import compose


@dataclass(frozen=True)
class Camera:
    """A level pinhole camera without distortion. Pixel centres are whole numbers, as in OpenCV."""

    name: str
    mounting: Pose
    """The camera's position and heading in the frame of the robot's base."""
    width: int = 320
    height: int = 240
    field_of_view: float = 77.0
    """Degrees from the image's left edge to its right."""

    @property
    def focal_length(self) -> float:
        """Give the focal length in pixels, which are square."""
        return self.width / 2 / math.tan(math.radians(self.field_of_view) / 2)

    @property
    def calibration(self) -> Calibration:
        """Give the intrinsics, with the principal point in the middle of the image."""
        focal, cx, cy = self.focal_length, (self.width - 1) / 2, (self.height - 1) / 2
        return Calibration(focal, focal, cx, cy, size=(self.width, self.height))

    @property
    def matrix(self) -> np.ndarray:
        """Give the intrinsic matrix, K."""
        return self.calibration.matrix

    def pose(self, base: Pose) -> Pose:
        """Give the camera's position and heading, in whichever frame the base's are given."""
        return compose(base, self.mounting)

    def slopes(self, pixels: int) -> np.ndarray:
        """Give the tangent of each pixel's angle from the optical axis, along one image axis."""
        return (np.arange(pixels) - (pixels - 1) / 2) / self.focal_length

    def rays(self, yaw: float) -> np.ndarray:
        """Give each column's ray in the floor plan, scaled to advance one metre in depth."""
        return cmath.rect(1, yaw) * (1 - 1j * self.slopes(self.width))


FRONT = Camera('front', Pose(0.2, 0.03, 1.0, 0.0))
REAR = Camera('rear', Pose(-0.25, -0.03, 1.0, math.pi))


def optical_quaternion(yaw: float) -> tuple[float, float, float, float]:
    """Give the x, y, z, w of a level camera's optical frame: x right, y down and z ahead."""
    cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
    return -(cos + sin) / 2, (cos - sin) / 2, (sin - cos) / 2, (cos + sin) / 2
