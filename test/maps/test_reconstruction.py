"""Triangulation and pose refinement, on points whose true positions are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from vpr_complement.maps.landmarks.reconstruction import Sighting, reconstruct

FOCAL = 300


def scene(seed, metres=0.0, degrees=0.0, focal_error=1.0):
    """Give a camera's sightings on an arc through a room, its true poses, and their points."""
    random = np.random.default_rng(seed)
    points = random.uniform((-7, -2, 3), (12, 2, 9), (900, 3)) + 1e6  # As far out as UTM is.
    descriptors = random.integers(-127, 127, (len(points), 32)).astype(np.int8)
    frames, poses, shown = [], [], []
    for n in range(30):
        turn = Rotation.from_euler('y', 3 * n - 45, degrees=True)
        centre = np.array([0.15 * n, 0, 0.02 * n]) + 1e6
        seen = turn.inv().apply(points - centre)
        rays = seen[:, :2] / seen[:, 2:]
        rows = np.flatnonzero((seen[:, 2] > 0) & (np.abs(rays) < 0.7).all(axis=1))
        rays = rays[rows] + random.normal(0, 0.4 / FOCAL, (len(rows), 2))
        rays[::12] = random.uniform(-0.7, 0.7, rays[::12].shape)  # Wrong matches.
        error = Rotation.from_rotvec(random.normal(0, degrees, 3), degrees=True)
        given = np.r_[centre + random.normal(0, metres, 3), (error * turn).as_quat()]
        frames.append(Sighting(given, rays / focal_error, descriptors[rows]))
        poses.append(np.r_[centre, turn.as_quat()])
        shown.append(points[rows])
    return frames, np.array(poses), shown


@pytest.mark.parametrize('seed', range(3))
def test_exact_poses_stay_and_points_lie_within_their_stated_errors(seed):
    frames, poses, shown = scene(seed)
    found = reconstruct(frames, FOCAL)
    assert np.abs(found.anchored.centres - poses[:, :3]).max() < 0.003
    rows, kept = found.points[15], found.points[15] >= 0
    assert kept.mean() > 0.7
    assert kept[::12].mean() < 0.15
    errors = np.linalg.norm(found.positions[rows[kept]] - shown[15][kept], axis=1)
    depths = np.linalg.norm(shown[15][kept] - poses[15, :3], axis=1)
    assert np.mean(errors < 3 * depths * (0.4 * found.depth_errors[rows[kept]] + 1e-3)) > 0.95
    assert found.turn_ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(('metres', 'degrees'), [(0.05, 1), (0.2, 2)])
def test_jitter_is_taken_out_of_the_poses_without_leaving_their_frame(metres, degrees):
    frames, poses, _ = scene(5, metres, degrees)
    found = reconstruct(frames, FOCAL)
    assert np.sqrt(np.mean((found.anchored.centres - poses[:, :3]) ** 2)) < metres / 2
    turns = Rotation.from_matrix(found.anchored.rotations) * Rotation.from_quat(poses[:, 3:]).inv()
    assert np.degrees(np.sqrt(np.mean(turns.as_rotvec() ** 2))) < degrees / 2
    assert metres / 20 < found.deviations[0] < metres


def test_a_wrong_focal_length_shows_in_how_far_the_images_turn():
    assert not 0.7 < reconstruct(scene(0, focal_error=2)[0], FOCAL).turn_ratio < 1.4


def test_a_standstill_gives_no_landmarks():
    frame = scene(0)[0][0]
    found = reconstruct([frame] * 8, FOCAL)
    assert found is None or (np.concatenate(found.points) < 0).all()
