"""A camera's pose from its matches with landmarks, and the covariance that follows from them."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from vpr_complement.core.top_k import distinct
from vpr_complement.geometry.bundle_adjustment import (
    Cameras,
    normal_equations,
    pose_derivatives,
    project,
)


@dataclass(frozen=True)
class PnpModel:
    """Errors are in pixels of the image as the extractor saw it."""

    ransac: float = 5.0
    """The largest error of a match that supports a sample. Samples are rough, so it is wide."""
    iterations: int = 1000
    """Enough to find a pose nearly always, if a sixth of the matches are right."""
    reach: float = 30.0
    """A match with a larger error than this takes no part in the refinement."""
    schedule: tuple[float, ...] = (8, 4, 2, 1.5, 1.5)
    """The error that counts half, in each step of the refinement."""
    inlier: float = 3.0
    """The largest error of a match that supports the refined pose."""
    flat: float = 0.25
    """Points are flat if their thickness is under this share of their extent, and small in view if
    that is under this share of their distance."""
    least_noise: float = 0.5
    """The landmarks' own errors remain, however well a frame fits them."""
    inflation: float = 2.0
    """Keypoints do not err independently, so a pose is this much less sure than they suggest."""
    viewpoint: float = 2.0
    """That factor grows by this much for each radian between the frame's and the map's views of
    the landmarks, since a corner is then no longer found at the same spot."""
    common_depth: float = 1.0
    """All landmarks may be too near or too far together, by this many of their own deviations."""
    map_error: float = 4.0
    """In a view's deviations. Those are measured within a short stretch, and miss slower drift."""


PNP = PnpModel()
_DAMPING = 1e-6 * np.eye(6)


class Correspondences(NamedTuple):
    """A row for each match between one of the frame's keypoints and a landmark."""

    keypoints: np.ndarray
    rays: np.ndarray
    positions: np.ndarray
    spreads: np.ndarray
    """The vector by which a pixel of noise in the map's images moves the landmark."""
    ratios: np.ndarray
    """Lowe's."""
    repeats: np.ndarray
    """The landmark's highest cosine with one that lies elsewhere."""
    views: np.ndarray
    """The row of the view that the landmark belongs to."""
    deviations: np.ndarray
    """How far out that view may be as a whole, in metres and radians."""

    @classmethod
    def joined(cls, parts: list['Correspondences']) -> 'Correspondences':
        """Put the matches with several views together."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> 'Correspondences':
        """Give some of the matches."""
        return Correspondences(*(array[rows] for array in self))


class Solution(NamedTuple):
    """A pose of the camera, and the matches that support it."""

    camera: Cameras
    inliers: Correspondences
    noise: float
    """Their errors' deviation along an axis, in pixels."""

    @property
    def keypoints(self) -> np.ndarray:
        """The keypoints that support it, each once."""
        return distinct(self.inliers.keypoints)

    @property
    def view(self) -> int:
        """The view that most of them matched."""
        return int(np.bincount(self.inliers.views).argmax())

    @property
    def depth(self) -> float:
        """The usual distance of their landmarks."""
        return float(
            np.median(np.linalg.norm(self.inliers.positions - self.camera.centres, axis=1))
        )


def sample_pose(matches: Correspondences, focal: float) -> tuple[Cameras, int] | None:
    """Find the pose that most matches support, by P3P in RANSAC, and count them."""
    if len(matches.rays) < 6:
        return None
    settings = cv2.UsacParams()
    settings.threshold, settings.maxIterations = PNP.ransac, PNP.iterations
    origin = matches.positions.mean(axis=0)  # OpenCV works in single precision.
    points = matches.positions - origin, focal * matches.rays
    with suppress(cv2.error):  # OpenCV fails an assertion on some degenerate sets of points.
        found, _, turn, shift, inliers = cv2.solvePnPRansac(
            *points, np.diag([focal, focal, 1]), None, params=settings
        )
        if found and inliers is not None and np.isfinite(np.r_[turn, shift]).all():
            rotation = cv2.Rodrigues(turn)[0].T
            return Cameras(rotation[None], origin - (rotation @ shift).T), len(inliers)
    return None


def errors(camera: Cameras, matches: Correspondences, focal: float) -> np.ndarray:
    """Give each match's error in pixels, allowing for the doubt about its landmark's depth."""
    return np.hypot(*_whitened(camera, matches, focal)[0].T)


def refine(camera: Cameras, matches: Correspondences, focal: float) -> Solution:
    """Minimise Cauchy's loss, allowing each view's landmarks to be displaced together.

    With H and g a view's normal equations, and S the covariance of its displacement, the view
    contributes (I + H S)^-1 H and (I + H S)^-1 g to those of the camera.
    """
    matches = matches.take(errors(camera, matches, focal) < PNP.reach)
    _, firsts, views = np.unique(matches.views, return_index=True, return_inverse=True)
    variances = np.repeat(matches.deviations[firsts].astype(float) ** 2, 3, axis=1)
    of_view = (views == np.arange(len(firsts))[:, None]).astype(float)
    displacements = np.zeros((len(firsts), 6))
    for outlier in PNP.schedule:
        residuals, jacobians = _whitened(camera, matches, focal)
        squares = _squares(residuals, jacobians, displacements[views])
        weights = 1 / (1 + squares / outlier**2) ** 2
        # Several views may hold one landmark. Its keypoint must still count only once.
        weights /= np.maximum(np.bincount(matches.keypoints, weights), 1)[matches.keypoints]
        hessians, gradients = normal_equations(of_view * weights, jacobians, residuals)
        shares = np.linalg.inv(np.eye(6) + hessians * variances[:, None])
        hessians, gradients = shares @ hessians, (shares @ gradients[:, :, None])[:, :, 0]
        step = np.linalg.solve(hessians.sum(axis=0) + _DAMPING, gradients.sum(axis=0))
        camera, displacements = camera.moved(step[None]), variances * (gradients - hessians @ step)
    squares = _squares(*_whitened(camera, matches, focal), displacements[views])
    fits = squares <= PNP.inlier**2
    noise = math.sqrt(squares[fits].sum() / max(2 * fits.sum() - 6, 1))
    return Solution(camera, matches.take(fits), noise)


def mirrored(solution: Solution) -> Cameras | None:
    """Give the other pose from which inliers look the same, if they are flat and small in view.

    It lies on the other side of their normal.
    """
    points, (rotations, centres) = solution.inliers.positions, solution.camera
    middle = np.median(points, axis=0)
    distances = np.linalg.norm(points - middle, axis=1)
    _, extents, axes = np.linalg.svd(
        points[distances <= np.quantile(distances, 0.8)] - middle, False
    )
    if extents[2] > PNP.flat * extents[0] or np.median(distances) > PNP.flat * solution.depth:
        return None
    sight = (centres[0] - middle) / np.linalg.norm(centres[0] - middle)
    about_normal, about_sight = (2 * np.outer(each, each) - np.eye(3) for each in (axes[2], sight))
    return Cameras(
        about_normal @ about_sight @ rotations, middle + (centres - middle) @ about_normal
    )


def covariances(solution: Solution, focal: float, baseline: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the covariance of a pose relative to its landmarks, and that of those in the map.

    Both are of the camera's step, as `moved` takes it. `baseline` is the camera's distance from
    the views that it matched.
    """
    camera, inliers, noise = solution
    weights = 1 / np.bincount(inliers.keypoints)[inliers.keypoints]
    jacobians = _whitened(camera, inliers, focal)[1]
    changes = (jacobians[:, :, :3] @ inliers.spreads[:, :, None])[:, :, 0]
    hessians, gradients = normal_equations(weights[None], jacobians, changes)
    inverse = np.linalg.inv(hessians[0] + _DAMPING)
    common = PNP.common_depth * inverse @ gradients[0]
    inflation = PNP.inflation + PNP.viewpoint * baseline / solution.depth
    of_map = np.repeat(PNP.map_error * inliers.deviations.mean(axis=0, dtype=float), 3)
    # Errors that are larger than a detector's own come from the lens, blur or the map, which many
    # keypoints share. So the noise counts twice, with a pixel as the usual one.
    return max(noise, PNP.least_noise) ** 4 * (
        inflation**2 * inverse + np.outer(common, common)
    ), np.diag(of_map**2)


def focal_error(solution: Solution, focal: float) -> tuple[float, float]:
    """Give the share by which the inliers would change the focal length, and its deviation.

    Moving along the optical axis hides most of such an error, but not for near and far landmarks
    at once.
    """
    camera, inliers, noise = solution
    weights = 1 / np.bincount(inliers.keypoints)[inliers.keypoints]
    residuals, jacobians = _whitened(camera, inliers, focal)
    weights /= (1 + (residuals**2).sum(axis=1) / PNP.inlier**2) ** 2  # A view may be displaced.
    by_focal = _whitened(camera, inliers._replace(rays=2 * inliers.rays), focal)[0] - residuals
    jacobians = np.concatenate([jacobians, by_focal[:, :, None]], axis=2)
    hessians, gradients = normal_equations(weights[None], jacobians, residuals)
    inverse = np.linalg.inv(hessians[0] + 1e-6 * np.eye(7))
    return float(inverse[6] @ gradients[0]), noise * math.sqrt(inverse[6, 6])


def _squares(residuals: np.ndarray, jacobians: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Give the squared errors that are left after each match's step."""
    return ((residuals - (jacobians @ steps[:, :, None])[:, :, 0]) ** 2).sum(axis=1)


def _whitened(
    camera: Cameras, matches: Correspondences, focal: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give the residuals and their derivatives, shrunk along each landmark's spread."""
    directions = matches.positions - camera.centres
    predicted, derivatives = project(camera.rotations, directions)
    # With g the landmark's spread in the image, (I + g g')^-1/2 = I - g g' / (s (s + 1)).
    spreads = focal * derivatives @ matches.spreads[:, :, None]
    stretch = np.sqrt(1 + (spreads**2).sum(axis=1, keepdims=True))
    whitening = focal * (
        np.eye(2) - spreads * spreads.transpose(0, 2, 1) / (stretch * (stretch + 1))
    )
    residuals = (whitening @ (matches.rays - predicted)[:, :, None])[:, :, 0]
    return residuals, pose_derivatives(whitening @ derivatives, directions)
