"""From pixels to rays, through the lens models of ROS's CameraInfo."""

import dataclasses
import math

import cv2
import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.geometry.camera import Calibration

_COEFFICIENTS = {'plumb_bob': 5, 'rational_polynomial': 8, 'equidistant': 4}
"""How many distortion coefficients each model has. With none, a lens is a pinhole."""
_WIDEST = math.tan(math.radians(70))
"""Further from the axis than this, a fisheye's pixel covers too much of the image plane."""
_SAME_SHAPE = 0.01
"""The share by which rounding a scaled image's sides may change its aspect."""
_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6


def fitted_to(lens: Calibration, size: tuple[int, int]) -> Calibration:
    """Scale a calibration to images of this width and height, or refuse it."""
    model = lens.distortion_model
    if model not in _COEFFICIENTS and any(lens.distortion):
        raise VprError(f'the lens model {model} is not one of {choices(_COEFFICIENTS)}')
    across, down = np.divide(size, lens.size or size).tolist()
    if abs(across / down - 1) > _SAME_SHAPE:
        raise VprError(
            'the calibration is for images of {}x{}, which do not scale to {}x{}'.format(
                *lens.size or size, *size
            )
        )
    cx, cy = (lens.cx + 0.5) * across - 0.5, (lens.cy + 0.5) * down - 0.5
    fx, fy = lens.fx * across, lens.fy * down
    return dataclasses.replace(lens, fx=fx, fy=fy, cx=cx, cy=cy, size=size)


def rays(lens: Calibration, pixels: np.ndarray) -> np.ndarray:
    """Give x / z and y / z in the optical frame for each pixel; NaN where the model has no ray."""
    centre, focal = (lens.cx, lens.cy), (lens.fx, lens.fy)
    distorted = (pixels.astype(float) - centre) / focal
    fisheye = lens.distortion_model == 'equidistant'
    if not len(pixels) or not (fisheye or any(lens.distortion)):
        return distorted
    coefficients = np.zeros(4 if fisheye else 14)
    coefficients[: len(lens.distortion)] = lens.distortion[: len(coefficients)]

    def distort(points: np.ndarray) -> np.ndarray:
        if fisheye:
            return cv2.fisheye.distortPoints(points[None], np.eye(3), coefficients)[0]
        in_space, zero = np.column_stack([points, np.ones(len(points))]), np.zeros(3)
        return cv2.projectPoints(in_space, zero, zero, np.eye(3), coefficients)[0][:, 0]

    undistort = cv2.fisheye.undistortPoints if fisheye else _undistort
    found = undistort(distorted[None], np.eye(3), coefficients).reshape(-1, 2)
    # A polynomial folds over outside the part of the image that it was fitted to.
    is_sound = np.abs((distort(found) - distorted) * focal).max(axis=1) < 0.1
    return np.where((is_sound & (np.hypot(*found.T) < _WIDEST))[:, None], found, np.nan)


def _undistort(points: np.ndarray, matrix: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Iterate until it converges. OpenCV's default of five steps leaves pixels of error."""
    iterate = getattr(cv2, 'undistortPointsIter', cv2.undistortPoints)  # OpenCV 5 merged the two.
    return np.asarray(iterate(points, matrix, coefficients, R=None, P=None, criteria=_CRITERIA))
