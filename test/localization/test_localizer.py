"""Poses on maps with junctions, twins and rear cameras, in a world whose truth is known exactly."""

import math

import numpy as np
import pytest

from vpr_complement.core.records import IDENTITY, TOP_K, Hypothesis, Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.places import Places
from vpr_complement.localization.camera_faults import COVERED, FROZEN
from vpr_complement.localization.localizer import Localizer, LocalizerSettings
from vpr_complement.localization.support import Support
from vpr_complement.maps.place_graph import PlaceGraph

RADIUS = 2.0


def road(start, end, step=1.0, turned=0.0):
    """Give x, y and yaw along a straight line between two complex points."""
    course = np.angle(end - start)
    points = start + np.exp(1j * course) * np.arange(0, abs(end - start), step)
    return [(point.real, point.imag, course + turned) for point in points]


def mapped(*drives):
    """Make a map with a recording for each drive."""
    poses = [Pose(x, y, 0.0, yaw) for drive in drives for x, y, yaw in drive]
    recordings = [number for number, drive in enumerate(drives) for _ in drive]
    return Places.from_poses(poses, [SECOND * row for row in range(len(poses))], recordings)


STREET = mapped(road(0, 300))
CROSSING = mapped(road(0, 120), road(60 - 60j, 60 + 60j))


def scores_at(places, view, random, strength=7.0):
    """Give normal noise, with a hump on the places that are near a view and face its way."""
    scores = random.standard_normal(len(places))
    if view is not None:
        squares = ((places.positions[:, :2] - view[:2]) ** 2).sum(axis=1)
        scores += strength * np.exp(-squares / 2 + 8 * (np.cos(places.yaws - view[2]) - 1))
    return scores


def hypothesis(scores):
    best = np.argsort(-scores, kind='stable')[:TOP_K]
    return Hypothesis(best.astype(np.uint32), *[scores[best].astype(np.float32)] * 2)


def frames_at(places, views, seed=0):
    random = np.random.default_rng(seed)
    return [hypothesis(scores_at(places, view, random)) for view in views]


def odometry_of(path, scale=1.02):
    """Give a path in a frame of its own, turned and moved, from wheels that are too large."""
    points = np.array([complex(x, y) for x, y, _ in path]) * scale * 1j + 500
    return [
        Pose(p.real, p.imag, 0.0, at[2] + math.pi / 2) for p, at in zip(points, path, strict=True)
    ]


def localize(places, frames, odometry=None, route=True, mounting=IDENTITY):
    """Give each frame's fix and fault."""
    localizer = Localizer(places, RADIUS, LocalizerSettings(), route=route, mounting=mounting)
    fixes, faults = [], []
    for number, frame in enumerate(frames):
        logits = 2 * (frame.evidence - frame.evidence[-1:] + 0.3)
        fused, wheels = (
            Hypothesis(frame.places, frame.scores, logits),
            odometry and odometry[number],
        )
        fixes.append(
            localizer.locate(
                localizer.observe(number * SECOND // 10, fused, {'a': frame}, ('a',), wheels)
            )
        )
        faults.append(localizer.fault)
    return fixes, faults


def posed(fixes):
    return np.array([bool(fix and fix.accepted) for fix in fixes])


def errors(fixes, path):
    """Give the x, y and yaw by which each published pose is out."""
    pairs = [(fix.pose, at) for fix, at in zip(fixes, path, strict=True) if fix and fix.accepted]
    rows = [(p.x - x, p.y - y, math.remainder(p.yaw - yaw, math.tau)) for p, (x, y, yaw) in pairs]
    return np.reshape(rows, (-1, 3))


def all_right(fixes, path):
    x, y, yaw = errors(fixes, path).T
    return (np.hypot(x, y) <= RADIUS).all() and (np.abs(yaw) <= math.radians(30)).all()


@pytest.mark.parametrize('wheels', [False, True])
def test_a_turn_that_no_recording_took_is_followed(wheels):
    corner = [(58 + 2 * math.sin(a), 2 - 2 * math.cos(a), a) for a in np.arange(0, 1.5, 0.25)]
    path = road(20, 58, 0.5) + corner + road(60 + 2j, 60 + 40j, 0.5)
    fixes, _ = localize(CROSSING, frames_at(CROSSING, path), (wheels and odometry_of(path)) or None)
    assert all_right(fixes, path)
    assert posed(fixes)[10:].mean() >= (1 if wheels else 0.8)


def test_poses_lie_between_places_and_within_their_covariance():
    path = road(10.13, 60, 0.3)
    fixes, _ = localize(STREET, frames_at(STREET, path), odometry_of(path))
    out = errors(fixes, path)
    assert np.sqrt(np.mean(out[:, 0] ** 2)) < 0.2  # The nearest place would be out by 0.29.
    covariances = np.reshape([fix.covariance for fix in fixes if fix.accepted], (-1, 3, 3))
    assert (np.linalg.eigvalsh(covariances) > 0).all()
    assert np.einsum('ni,nij,nj->n', out, np.linalg.inv(covariances), out).max() < 7.8


def test_odometry_does_no_harm_where_places_are_unevenly_spaced():
    along = np.cumsum(np.random.default_rng(0).uniform(0.3, 2.0, 200))
    places, path = mapped([(x, 0.0, 0.0) for x in along]), road(20, 120, 0.7)
    fixes, _ = localize(places, frames_at(places, path), odometry_of(path))
    assert all_right(fixes, path)
    assert posed(fixes).mean() > 0.9


def test_a_rear_camera_gives_the_pose_of_the_base():
    places, path = mapped(road(0, 200, turned=math.pi)), road(20, 70, 0.5)
    views = [(x - 1.5, y, math.pi) for x, y, _ in path]
    fixes, _ = localize(
        places, frames_at(places, views), odometry_of(path), mounting=Pose(-1.5, 0, 1, math.pi)
    )
    assert posed(fixes).mean() > 0.85
    assert np.abs(errors(fixes, path)).max() < 0.6
    assert {fix.pose.z for fix in fixes} == {-1}


def test_a_road_mapped_by_a_rear_camera_serves_a_robot_that_drives_the_other_way():
    places, path = mapped(road(0, 200), road(0, 200, turned=math.pi)), road(150, 90)
    fixes, _ = localize(places, frames_at(places, path))
    assert all_right(fixes, path)
    assert posed(fixes).mean() > 0.8


@pytest.mark.parametrize('seed', range(3))
def test_the_order_of_the_rows_changes_nothing(seed):
    random, path = np.random.default_rng(seed), road(30, 90, 0.6 + seed / 2)
    rows = [scores_at(CROSSING, view, random, 5) for view in path]
    order = random.permutation(len(CROSSING))
    plain, _ = localize(CROSSING, map(hypothesis, rows))
    shuffled, _ = localize(Places(CROSSING.rows[order]), [hypothesis(row[order]) for row in rows])
    assert [order[fix.place] for fix in shuffled] == [fix.place for fix in plain]
    assert (posed(shuffled) == posed(plain)).all()
    assert np.allclose([fix.pose for fix in shuffled], [fix.pose for fix in plain])


@pytest.mark.parametrize('length', [1, 5])
def test_a_road_that_was_recorded_in_shuffled_pieces_is_still_one_road(length):
    pieces = np.random.default_rng(0).permutation(np.reshape(road(0, 300), (-1, length, 3)))
    places, path = mapped(pieces.reshape(-1, 3).tolist()), road(20, 100)
    fixes, _ = localize(places, frames_at(places, path))
    assert all_right(fixes, path)
    assert posed(fixes).mean() > 0.85


@pytest.mark.parametrize('seed', range(4))
def test_no_pose_is_given_off_the_map_even_if_one_scene_keeps_matching(seed):
    random = np.random.default_rng(seed)
    views = [None] * 60 + [(100 + random.normal(0, 0.3), 0, 0) for _ in range(90)]
    wheels = odometry_of(road(0, 75, 0.5)) if seed % 2 else None
    assert not posed(localize(STREET, frames_at(STREET, views, seed), wheels)[0]).any()


def test_odometry_carries_a_pose_off_the_map_with_growing_covariance_and_then_stops():
    places, path = mapped(road(0, 60), road(100j, 200 + 100j)), road(20, 90, 0.5)
    fixes, _ = localize(places, frames_at(places, path), odometry_of(path))
    carried = [fix for fix in fixes if fix.accepted and fix.pose.x > 61]
    assert 4 < carried[-1].pose.x - 59 < 10
    assert (np.diff([fix.position_variance for fix in carried]) > 0).all()
    assert all_right(fixes, path)


def twins(path, favour):
    """Give frames in which x from 50 to 80 also matches 150 m further on, and better."""
    random, frames = np.random.default_rng(0), []
    for x, y, yaw in path:
        scores = scores_at(STREET, (x, y, yaw), random, 8)
        if 50 <= x < 80:
            scores[190:240] = scores_at(STREET, (x + 150, y, yaw), random, 8 * favour)[190:240]
        frames.append(hypothesis(scores))
    return frames


@pytest.mark.parametrize('wheels', [False, True])
def test_twins_give_no_pose_until_they_are_told_apart(wheels):
    path = road(52, 100, 0.25)
    fixes, _ = localize(STREET, twins(path, 1.1), (wheels and odometry_of(path)) or None)
    assert not posed(fixes)[: 4 * 28].any()
    assert all_right(fixes, path)
    assert posed(fixes)[-30:].mean() > 0.8


@pytest.mark.parametrize('wheels', [False, True])
def test_an_established_track_does_not_jump_to_a_look_alike(wheels):
    path = road(20, 100)
    fixes, _ = localize(STREET, twins(path, 1.25), (wheels and odometry_of(path)) or None)
    assert max(abs(fix.pose.x - at[0]) for fix, at in zip(fixes, path, strict=True)) < RADIUS
    assert posed(fixes)[30:60].mean() > 0.8


@pytest.mark.parametrize('wheels', [False, True])
def test_a_kidnapped_robot_gets_no_wrong_pose_and_is_found_again(wheels):
    path = road(20, 50) + road(200, 230)
    fixes, _ = localize(
        STREET, frames_at(STREET, path), (wheels and odometry_of(road(20, 80))) or None
    )
    assert all_right(fixes, path)
    assert posed(fixes)[-15:].all()


@pytest.mark.parametrize('wheels', [False, True])
@pytest.mark.parametrize(('buffers', 'fault'), [(0, COVERED), (1, FROZEN), (2, FROZEN)])
def test_a_faulty_camera_gives_no_pose_and_is_named_until_it_recovers(buffers, fault, wheels):
    path = road(20, 110)
    frames = frames_at(STREET, path)
    frames[30:60] = (frames[30 - buffers : 30] or [Hypothesis()]) * (30 // max(buffers, 1))
    fixes, faults = localize(STREET, frames, (wheels and odometry_of(path)) or None)
    assert faults == [''] * 30 + [fault] * 30 + [''] * 30
    assert posed(fixes)[[29, -1]].all()
    assert not posed(fixes)[30:60].any()
    assert all_right(fixes, path)


def test_a_parked_robot_keeps_its_pose_in_spite_of_sensor_noise():
    random, path = np.random.default_rng(0), road(20, 50)
    rows = [scores_at(STREET, view, random) for view in path]
    rows += [rows[-1] + 0.15 * random.standard_normal(len(STREET)) for _ in range(200)]
    fixes, faults = localize(STREET, map(hypothesis, rows))
    assert all_right(fixes, path + path[-1:] * 200)
    assert posed(fixes)[-190:].all()
    assert not any(faults)


def test_the_track_does_not_coast_on_over_a_broad_match_when_the_robot_parks():
    random, path = np.random.default_rng(0), road(20, 60)
    humps = [7 * np.exp(-(((np.arange(300) - x) / 6) ** 2)) for x, _, _ in path]
    rows = [hump + 0.2 * random.standard_normal(300) for hump in humps]
    rows += [rows[-1] + 0.02 * random.standard_normal(300) for _ in range(30)]
    fixes, _ = localize(STREET, map(hypothesis, rows))
    assert fixes[39].accepted
    assert max(abs(fix.pose.x - 59) for fix in fixes[39:]) < 1.5


def test_odometry_that_is_missing_now_and_then_costs_no_pose():
    path = road(20, 60, 0.4)
    odometry = [None if n % 7 in (3, 4) else each for n, each in enumerate(odometry_of(path))]
    fixes, _ = localize(STREET, frames_at(STREET, path), odometry)
    assert all_right(fixes, path)
    assert posed(fixes)[15:].all()


def test_floors_above_each_other_are_kept_apart():
    poses = [Pose(float(x), 0.0, z, 0.0) for z in (0.0, 4.0) for x in range(100)]
    places, random = Places.from_poses(poses, None, [0] * 100 + [1] * 100), np.random.default_rng(0)
    rows = random.standard_normal((40, 200)) + 8 * np.eye(40, 200, 120)
    fixes, _ = localize(places, map(hypothesis, rows))
    assert posed(fixes).mean() > 0.8
    assert {fix.pose.z for fix in fixes} == {4.0}


def test_a_route_without_poses_is_tracked_by_its_places():
    fixes, _ = localize(Places.without_poses(300), frames_at(STREET, road(20, 60)))
    assert [fix.place for fix in fixes[5:]] == list(range(25, 60))
    assert fixes[-1].accepted
    assert math.isnan(fixes[-1].pose.x)
    assert np.isfinite(fixes[-1].covariance).all()


def test_on_an_unordered_set_only_a_match_that_stands_far_out_gives_a_pose():
    random = np.random.default_rng(0)
    rows = random.standard_normal((300, 300)) + 9 * np.diag(np.arange(300) < 20)
    places = Places.from_poses([Pose(1000.0 * row, 0.0) for row in range(300)])
    fixes, _ = localize(places, map(hypothesis, rows), route=False)
    assert posed(fixes).tolist() == [True] * 20 + [False] * 280
    assert [fix.pose.x for fix in fixes[:20]] == [1000.0 * row for row in range(20)]


@pytest.mark.parametrize('seed', range(12))
def test_any_small_map_and_any_input_give_finite_fixes(seed):
    random = np.random.default_rng(seed)
    poses = random.normal(0, 10.0 ** random.integers(-2, 3), (1 + seed % 6, 4)) * (seed != 7)
    poses[:, 3] = math.nan if seed % 3 == 0 else poses[:, 3]
    places = Places.from_poses([Pose(*pose) for pose in poses])
    localizer = Localizer(places, seed % 2 * RADIUS, LocalizerSettings(), route=True)
    for _ in range(25):
        frame = hypothesis(random.normal(0, 30, len(places))[: random.integers(7)])
        wheels = Pose(*random.normal(0, 5, 4)) if random.random() < 0.6 else None
        stamp = int(random.integers(10**12))
        if fix := localizer.locate(localizer.observe(stamp, frame, {'a': frame}, ('a',), wheels)):
            assert np.isfinite([*fix.pose[:3], *fix.covariance]).all()
            assert 0 <= fix.confidence <= 1


@pytest.mark.parametrize('seed', range(4))
def test_a_hall_whose_best_place_does_not_move_with_the_robot_gives_no_pose(seed):
    """Seen from its other end, a hall matches all of its places a little, in no order."""
    random, frames = np.random.default_rng(seed), []
    for _ in range(70):
        scores = random.standard_normal(len(STREET))
        scores[100:107] += 5.5
        scores[101] += 0.5
        frames.append(hypothesis(scores))
    assert not posed(localize(STREET, frames, odometry_of(road(0, 7, 0.1)))[0]).any()


def test_a_confirmed_place_counts_once_by_its_best_frame():
    support = Support(PlaceGraph(STREET))
    steps = (10, 1.0), (10, 4.0), (10, 2.0), (11, 3.0), (10, 5.0)
    assert [support.confirm(*each) for each in steps] == [True, False, False, True, False]
    assert support.geometric == 4.0 + 3.0
