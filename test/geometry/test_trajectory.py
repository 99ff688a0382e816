import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.trajectory import Trajectory

metres = st.integers(-20, 20).map(float)


@given(st.dictionaries(st.integers(0, SECOND), st.floats(0, 1), min_size=2), st.floats(0, 1))
def test_interpolation_matches_numpy(samples, share):
    stamps = sorted(samples)
    stamp = stamps[0] + int(share * (stamps[-1] - stamps[0]))
    trajectory = Trajectory()
    for time, x in samples.items():
        trajectory.add(time, Pose(x, 0.0))
    assert trajectory.at(stamp).x == pytest.approx(
        np.interp(stamp, stamps, [samples[s] for s in stamps])
    )


def test_there_is_no_pose_outside_the_samples_across_a_gap_or_beside_an_unknown_one():
    samples = {1: Pose(0, 0), 2: Pose(1, 0), 5: Pose(4, 0), 6: None}
    trajectory = Trajectory(((s * SECOND, pose) for s, pose in samples.items()), max_gap=1.0)
    known = [trajectory.at(int(s * SECOND)) is not None for s in (0.9, 1.5, 3, 5, 5.5, 7)]
    assert known == [False, True, False, True, False, False]


@given(st.lists(st.tuples(st.integers(0, 20), st.none() | metres)), st.integers(0, 20))
def test_a_trajectory_holds_what_a_dictionary_would_however_it_is_filled(written, middle):
    samples = [(s * SECOND, None if x is None else Pose(x, 1, 2, 3)) for s, x in written]
    rows = np.array([pose or [math.nan] * 4 for _, pose in samples]).reshape(-1, 4)
    live = Trajectory()
    for sample in samples:
        live.add(*sample)
    expected = sorted(dict(samples).items())
    bulk = Trajectory.from_arrays(np.array([stamp for stamp, _ in samples]), rows)
    for trajectory in (live, bulk, Trajectory(samples), Trajectory.from_arrays(*live.arrays())):
        assert list(trajectory.samples()) == expected
        trajectory.keep_near(middle * SECOND, 3)
        kept = [sample for sample in expected if abs(sample[0] / SECOND - middle) <= 3]
        assert list(trajectory.samples()) == kept


def test_late_fixes_at_1_hz_leave_no_gap_but_a_missing_one_does():
    late = np.random.default_rng(0).integers(0, SECOND // 10, 20).tolist()
    stamps = [n * SECOND + late[n] for n in range(20) if n != 10]
    trajectory = Trajectory((stamp, Pose(15 * stamp / SECOND, 0)) for stamp in stamps)
    poses = [trajectory.at(n * SECOND + SECOND // 2) for n in range(19)]
    expected = [None if n in (9, 10) else pytest.approx(15 * n + 7.5) for n in range(19)]
    assert [pose and pose.x for pose in poses] == expected


@pytest.mark.parametrize('at', [0, 7, 18])
def test_a_pose_is_not_interpolated_across_a_jump(at):
    tick = SECOND // 10
    trajectory = Trajectory((n * tick, Pose(2 * n + 39 * (n > at), 0)) for n in range(20))
    assert [n for n in range(19) if not trajectory.at(n * tick + tick // 2)] == [at]


def test_a_car_that_pulls_away_hard_does_not_jump_while_its_fixes_arrive():
    trajectory = Trajectory([(0, Pose(0, 0))])
    for second in range(1, 20):
        trajectory.add(second * SECOND, Pose(2 * max(second - 10, 0) ** 2, 0))
        assert trajectory.at(second * SECOND - 1)


def test_yaw_is_interpolated_the_short_way_round():
    trajectory = Trajectory([(0, Pose(0, 0, 0, 3.0)), (100, Pose(0, 0, 0, -3.0))])
    assert abs(trajectory.at(50).yaw) == pytest.approx(math.pi)
