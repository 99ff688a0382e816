"""From the axes that a pose file uses to ours: z up, and a yaw that says where the camera looks.

Files disagree on two things. The world has z up or, in visual SLAM and KITTI, the optical axes of
the first camera: x right, y down and z forward. The thing that moves is a robot's body, which looks
along x, or a camera's optical frame, which looks along z.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vpr_complement.core.records import Pose

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

_Y_DOWN_TO_Z_UP = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_BATCH = 100_000
"""Rows are converted in batches of this size, to bound the memory."""
_SAMPLED = 10_000
"""About this many rows, spread over the file, decide which axes it has."""
_SEGMENTS = 100
"""Travel is measured in at most this many segments, so that noise does not add up."""
_STEEP = math.sin(math.radians(80))
"""An optical axis that rises or falls more steeply than this gives no usable heading."""


class Mounting(NamedTuple):
    """The pose of a camera's optical frame in the frame that the truth tracks."""

    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    quaternion: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0)
    """x, y, z and w."""

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> 'Mounting':
        """Take a 4x4 transform from the camera's coordinates to the tracked frame's."""
        quaternion = rotations(matrix[:3, :3].reshape(1, 9)).as_quat()[0]
        return cls(tuple(matrix[:3, 3].tolist()), tuple(quaternion.tolist()))

    def matrix(self) -> np.ndarray:
        """Give the transform that `from_matrix` takes."""
        matrix = np.eye(4)
        matrix[:3, :3] = rotations(np.array([self.quaternion])).as_matrix()[0]
        matrix[:3, 3] = self.position
        return matrix

    def planar(self) -> Pose:
        """Give the camera's position, and the yaw of its optical axis."""
        x, y, z = self.position
        yaw = float(_headings(self.matrix()[None, :3, :3])[0])
        return Pose(x, y, z, yaw if abs(yaw) > 1e-12 else 0.0)  # Straight ahead is exactly 0.


BODY = Mounting(quaternion=(-0.5, 0.5, -0.5, 0.5))
"""A camera that looks along the x axis of a body whose z axis is up."""


def optical_frame_of(link: Mounting) -> Mounting | None:
    """Give the optical frame of a camera, from a frame that is either that or the camera's body.

    However a camera is pitched, the rows of its image stay level. They run along x in an optical
    frame, and along y in a body. With z straight down both are level, so there is no telling.
    """
    x_rise, y_rise, z_rise = link.matrix()[2, :3]
    if z_rise < -_STEEP:
        return None
    if z_rise < _STEEP and abs(y_rise) > abs(x_rise):
        return link
    return Mounting.from_matrix(link.matrix() @ BODY.matrix())


class Axes(NamedTuple):
    """What a file's positions and orientations mean."""

    mounting: Mounting
    y_down: bool = False
    """Whether the world has optical axes, instead of z up."""


def guess_axes(
    positions: np.ndarray, orientations: np.ndarray, *, z_up: bool, of_images: bool
) -> Axes:
    """Work out the axes from what stays level, given that robots and cameras stay upright.

    `z_up` says that the world's axes are known already. Something whose z axis points straight
    down is a camera if the rows are those of images, and otherwise the body of an aircraft.
    """
    rows = np.flatnonzero(has_orientation(orientations) & np.isfinite(positions[:, 0]))
    if not len(rows):
        return Axes(BODY)
    rows = rows[:: 1 + len(rows) // _SAMPLED]
    matrices = rotations(orientations[rows]).as_matrix()
    if not z_up and _is_y_down(positions[rows], matrices):
        return Axes(Mounting(), y_down=True)
    # How far the moving frame's y and z axes point upwards, on average, from -1 to 1.
    _, y_rise, z_rise = matrices[:, 2].mean(axis=0)
    upright = z_rise > 0.7 or (z_rise < -0.9 and not of_images)
    return Axes(BODY if upright and abs(y_rise) < 0.35 else Mounting())


def _is_y_down(positions: np.ndarray, matrices: np.ndarray) -> bool:
    """Say whether y is the vertical: all turning is about it, and the travel is across it."""
    _, y, z = np.ptp(positions, axis=0)
    if matrices[:, 1, 1].mean() < 0.9 or z < max(3 * y, 0.5):
        return False
    every = 1 + len(positions) // _SEGMENTS
    segments = np.diff(positions[::every], axis=0)
    along_x, _, along_z = np.abs(np.einsum('ni,nij->nj', segments, matrices[::every][:-1])).sum(0)
    turns = np.unwrap(np.arctan2(matrices[:, 0, 2], matrices[:, 2, 2]))
    # If z were up, this robot would travel towards its own roof, or tumble forwards.
    return bool(along_z > along_x or np.ptp(turns) > math.radians(75))


def camera_poses(
    positions: np.ndarray, orientations: np.ndarray, axes: Axes
) -> tuple[np.ndarray, np.ndarray]:
    """Give rows of the camera's x, y, z and yaw, and the quaternions of its body, with x ahead.

    An orientation is a quaternion's x, y, z and w, or the nine numbers of a matrix, row by row.
    Without one, the yaw is NaN and the quaternion is zeros.
    """
    quaternions = np.zeros((len(positions), 4), np.float32)
    poses = np.full((len(positions), 4), math.nan)
    poses[:, :3] = positions
    world = _Y_DOWN_TO_Z_UP if axes.y_down else np.eye(3)
    mounted, forward = rotations(np.array([axes.mounting.quaternion, BODY.quaternion]))
    upright = rotations(world.reshape(1, 9))[0]
    for start in range(0, len(poses), _BATCH):
        batch, given = poses[start : start + _BATCH], orientations[start : start + _BATCH]
        if axes.y_down:
            batch[:, :3] = batch[:, :3] @ world.T
        if (rows := has_orientation(given)).any():
            tracked = upright * rotations(given[rows])
            batch[rows, :3] += tracked.apply(axes.mounting.position)
            batch[rows, 3] = _headings((tracked * mounted).as_matrix())
            bodies = tracked * (mounted * forward.inv())
            quaternions[start : start + _BATCH][rows] = bodies.as_quat()
    return poses, quaternions


def _headings(cameras: np.ndarray) -> np.ndarray:
    """Give the yaw of each optical axis or, if that is near vertical, of the image's y axis."""
    down, ahead = cameras[:, :, 1], cameras[:, :, 2]
    facing = np.where(np.abs(ahead[:, 2:]) > _STEEP, down * ahead[:, 2:], ahead)
    return np.arctan2(facing[:, 1], facing[:, 0])


def has_orientation(orientations: np.ndarray) -> np.ndarray:
    """Say which rows have an orientation. Writers put zeros or NaN where there is none."""
    squares = np.einsum('ij,ij->i', orientations, orientations)
    return np.isfinite(squares) & (squares > 1e-12)


def rotations(orientations: np.ndarray) -> 'Rotation':
    """Take rows of a quaternion's four numbers, or of a matrix's nine."""
    from scipy.spatial.transform import Rotation  # Slow to import.

    if orientations.shape[1] == 4:
        return Rotation.from_quat(orientations)
    return Rotation.from_matrix(orientations.reshape(-1, 3, 3))
