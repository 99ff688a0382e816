"""Bundle adjustment: refining cameras and points together, with a prior on each camera's pose.

A point is kept in inverse depth (Civera et al. 2008), which also serves for points that are too far
away to show parallax. With an anchor at c0 that is turned by R0, the point (u, v, rho) lies at

    X = c0 + R0 (u, v, 1) / rho

and a camera at c that is turned by R sees it along R' (R0 (u, v, 1) + rho (c0 - c)). The solver is
Gauss-Newton on Cauchy's loss, with the points eliminated by the Schur complement.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial.transform import Rotation

_DAMPING = 1e-4
"""It keeps a point that nothing constrains where it is."""


class Cameras(NamedTuple):
    """Optical frames in the world."""

    rotations: np.ndarray
    centres: np.ndarray

    @classmethod
    def from_poses(cls, poses: np.ndarray) -> 'Cameras':
        """Take rows of x, y, z, qx, qy, qz and qw."""
        return cls(Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3].copy())

    def poses(self) -> np.ndarray:
        """Give the rows that `from_poses` takes."""
        return np.column_stack([self.centres, Rotation.from_matrix(self.rotations).as_quat()])

    def moved(self, steps: np.ndarray) -> 'Cameras':
        """Add a translation and a rotation vector to each, both along the world's axes."""
        turns = Rotation.from_rotvec(steps[:, 3:]).as_matrix()
        return Cameras(turns @ self.rotations, self.centres + steps[:, :3])

    def steps_from(self, others: 'Cameras') -> np.ndarray:
        """Give the steps that move the others to these."""
        turns = Rotation.from_matrix(self.rotations @ others.rotations.transpose(0, 2, 1))
        return np.column_stack([self.centres - others.centres, turns.as_rotvec()])


class Observations(NamedTuple):
    """A row for each sighting of a point. They are sorted by point."""

    points: np.ndarray
    cameras: np.ndarray
    rays: np.ndarray


def project(rotations: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the rays along which cameras see directions of the world, and their 2 x 3 derivatives.

    A direction that lies behind its camera gets a ray far outside any image.
    """
    seen = np.einsum('...ji,...j->...i', rotations, directions)
    in_front = seen[:, 2:] > 1e-3
    depths = np.where(in_front, seen[:, 2:], 1)
    rays, axes = seen[:, :2] / depths, np.swapaxes(rotations, -1, -2)
    derivatives = (axes[..., :2, :] - rays[:, :, None] * axes[..., 2:, :]) / depths[:, :, None]
    return np.where(in_front, rays, 1e3), derivatives


def pose_derivatives(
    derivatives: np.ndarray, directions: np.ndarray, scales: np.ndarray | float = 1.0
) -> np.ndarray:
    """Give the 2 x 6 derivatives of rays by a camera's step, from those by their directions.

    Each direction is its scale times the vector from the camera to the point.
    """
    by_turning = np.cross(derivatives, directions[:, None])
    return np.concatenate([-derivatives * np.reshape(scales, (-1, 1, 1)), by_turning], axis=2)


class Bundle:
    """Cameras that start at their given poses, and points that start at infinity."""

    def __init__(self, given: Cameras, observations: Observations, focal: float) -> None:
        """`focal` turns rays into pixels."""
        self.cameras, self.observations = given, observations
        self._given, self._focal = given, focal
        points, cameras, rays = observations
        firsts = np.flatnonzero(np.diff(points, prepend=-1))
        middles = firsts + np.bincount(points) // 2
        self._anchors = Cameras(*(each[cameras[middles]] for each in given))
        self._points = np.column_stack([rays[middles], np.zeros(len(middles))])
        self.used = np.ones(len(points), bool)
        """The observations that are not known to be wrong."""
        self._by_point, self._by_camera = (
            _summing(points, len(firsts)),
            _summing(cameras, len(given.centres)),
        )
        self._inverses = np.zeros((len(firsts), 3, 3))

    def step(self, outlier: float, deviations: np.ndarray | None) -> None:
        """Take one step. An error of `outlier` pixels counts half.

        `deviations` are of the given poses, in metres and radians. With None, only points move.
        """
        (points, cameras, _), count = self.observations, len(self._given.centres)
        errors, derivatives, directions, baselines = self._linearised()
        weights = self.used / (1 + (errors**2).sum(axis=1) / outlier**2)
        errors, derivatives = (
            errors * np.sqrt(weights)[:, None],
            derivatives * np.sqrt(weights)[:, None, None],
        )
        axes = np.concatenate([self._anchors.rotations[points, :, :2], baselines[..., None]], 2)
        of_points = derivatives @ axes
        hessians, gradients = normal_equations(self._by_point, of_points, errors)
        self._inverses = np.linalg.inv(hessians + _DAMPING * np.eye(3))
        if deviations is not None:
            of_cameras = pose_derivatives(derivatives, directions, self._points[points, 2])
            blocks, pulls = normal_equations(self._by_camera, of_cameras, errors)
            prior = np.repeat(np.power(deviations, -2.0), 3)
            pulls -= prior * self.corrections()
            # With V^-1 = L L', the Schur complement is U - (L' W)' (L' W).
            roots = np.linalg.cholesky(self._inverses).transpose(0, 2, 1)
            by_pair = np.zeros((len(roots), 3, count, 6))
            by_pair[points, :, cameras] = roots[points] @ of_points.transpose(0, 2, 1) @ of_cameras
            coupling = by_pair.reshape(-1, 6 * count)
            reduced = -(coupling.T @ coupling)
            own = np.arange(count)
            reduced.reshape(count, 6, count, 6)[own, :, own] += blocks + np.diag(prior)
            whitened = (roots @ gradients[..., None]).ravel()
            steps = np.linalg.solve(reduced, pulls.ravel() - whitened @ coupling).reshape(-1, 6)
            self.cameras = self.cameras.moved(steps)
            explained = (of_cameras @ steps[cameras, :, None])[..., 0]
            gradients -= self._by_point @ np.einsum('nij,ni->nj', of_points, explained)
        self._points += (self._inverses @ gradients[..., None])[..., 0]

    def errors(self) -> np.ndarray:
        """Give each observation's error in pixels."""
        return np.hypot(*self._linearised()[0].T)

    def corrections(self) -> np.ndarray:
        """Give each camera's step from its given pose."""
        return self.cameras.steps_from(self._given)

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the points, and the relative error of each one's depth for a pixel of noise."""
        inverse_depths = np.maximum(self._points[:, 2], 1e-9)
        positions = self._anchors.centres + self._bearings() / inverse_depths[:, None]
        return positions, np.sqrt(self._inverses[:, 2, 2]) / inverse_depths

    def behind(self) -> np.ndarray:
        """Mark the points that clearly lie behind the cameras, as if those had gone backwards."""
        return np.asarray(self._points[:, 2] < -2 * np.sqrt(self._inverses[:, 2, 2]))

    def _bearings(self) -> np.ndarray:
        axes = self._anchors.rotations
        return (axes[:, :, :2] @ self._points[:, :2, None])[..., 0] + axes[:, :, 2]

    def _linearised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        points, cameras, rays = self.observations
        baselines = self._anchors.centres[points] - self.cameras.centres[cameras]
        directions = self._bearings()[points] + self._points[points, 2:] * baselines
        predicted, derivatives = project(self.cameras.rotations[cameras], directions)
        return self._focal * (rays - predicted), self._focal * derivatives, directions, baselines


def _summing(groups: np.ndarray, count: int) -> csr_matrix:
    """Give the matrix that adds up the rows of each group."""
    rows = np.arange(len(groups))
    return csr_matrix((np.ones(len(groups)), (groups, rows)), (count, len(groups)))


def normal_equations(
    summing: csr_matrix, jacobians: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give J'J and J'e for each group of observations that a row of `summing` adds up."""
    width = jacobians.shape[2]
    squares = (jacobians.transpose(0, 2, 1) @ jacobians).reshape(-1, width**2)
    gradients = summing @ np.einsum('nij,ni->nj', jacobians, errors)
    return (summing @ squares).reshape(-1, width, width), gradients
