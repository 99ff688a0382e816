"""Which verified poses are believed, and how far odometry carries one."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support import line

from vpr_complement.core.records import Fix, Pose, Verification
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.planar import compose
from vpr_complement.localization.anchor import Anchor, Anchoring

TIGHT, COARSE = (tuple(np.diag([v, v, v / 10]).flat) for v in (1e-4, 0.25))
NOTHING = Verification(solvable=True)


def at(x, unique=True):
    return Fix(0, float(unique), unique, Pose(x, 0, 0, 0), TIGHT, verified=True)


def seen(*fixes):
    return Verification(fixes, solvable=True)


def drive(frames, odometry=True, tracked=None, places=None):
    """Drive along x at 1 m/s and 10 Hz, and give the x of each published pose."""
    anchoring, published = Anchoring(places or line(50)), []
    for n, found in enumerate(frames):
        wheels = compose(Pose(7, 3, 0, 1), Pose(n / 10, 0, 0, 0)) if odometry else None
        fix = anchoring.decide(n * SECOND // 10, wheels, found, tracked)
        published.append(round(fix.pose.x, 2) if fix and fix.accepted else None)
    return published


@pytest.mark.parametrize('odometry', [True, False])
def test_one_frame_gives_a_first_pose_but_it_takes_two_to_move_a_track(odometry):
    frames = [seen(at(x)) for x in (0, 0.1, 30, 0.3, 20.4, 20.5, 20.6)]
    assert drive(frames, odometry) == [0, 0.1, None, 0.3, None, 20.5, 20.6]


@pytest.mark.parametrize('odometry', [True, False])
def test_only_a_track_chooses_between_twins(odometry):
    twins = [seen(at(18 + x, False), at(x, False)) for x in (0.1, 0.2)]
    assert drive([NOTHING, *twins], odometry) == [None] * 3
    assert drive([seen(at(0)), *twins], odometry) == [0, 0.1, 0.2]
    assert drive([seen(at(0)), seen(at(0.05, False), at(0.15, False))], odometry) == [0, None]


def test_odometry_carries_a_pose_only_while_the_tracker_trusts_the_frame():
    frames, tracked = [seen(at(0)), NOTHING, None], Fix(0, 0.99, True, Pose(0.4, 0, 0, 0), COARSE)
    assert drive(frames, tracked=tracked) == [0, 0.1, 0.2]
    assert drive(frames, tracked=replace(tracked, accepted=False)) == [0, None, None]


def test_a_hand_held_camera_gets_no_tracked_pose_once_it_could_have_a_verified_one():
    places, tracked = line(50), Fix(0, 0.99, True, Pose(0.4, 0, 0, 0), COARSE)
    assert drive([NOTHING], False, tracked, places) == [0.4]
    pitches = np.radians(90 + 20 * np.sin(np.arange(50)))
    places.optical_poses[:] = 0
    places.optical_poses[:, 3], places.optical_poses[:, 6] = (
        np.sin(pitches / 2),
        np.cos(pitches / 2),
    )
    assert drive([Verification(), NOTHING], False, tracked, places) == [0.4, None]


def test_a_carried_covariance_covers_drifting_odometry_and_then_lapses():
    anchor, inside = Anchor(0, at(0), Pose(0, 0, 0, 0)), []
    random = np.random.default_rng(0)
    for scale, bias in random.normal(0, (0.02, 0.005), (200, 2)):
        wheels = Pose(5 * (1 + scale), 5**2 * bias / 2, 0, 5 * bias)
        fix = anchor.carried(5 * SECOND, wheels)
        error = np.array([fix.pose.x - 5, fix.pose.y])
        inside.append(
            error @ np.linalg.solve(np.reshape(fix.covariance, (3, 3))[:2, :2], error) < 6
        )
    assert np.mean(inside) > 0.93
    assert math.sqrt(fix.position_variance) < 0.2
    assert not fix.verified
    assert anchor.carried(20 * SECOND, Pose(20, 0, 0, 0)) is None
    assert anchor.carried(2 * SECOND, None) is None
