"""Truth from bags, and truth that must give no figures."""

import math

import pytest
from recordings import START, TICK, drive, fix, header, make, pose, tf
from support import refusal, summary, vpr

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.trajectory import LiveTrajectory
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions

DEGREE_EAST = 78_847
"""Metres, at a latitude of 45 degrees."""


@pytest.fixture
def bag(street, tmp_path):
    """Records the mapped street again, with some truth."""
    return lambda name, truth, **options: drive(tmp_path / name, street / 'ref', truth, **options)


def in_frame(frame_id):
    return lambda stamp, x: {'/truth': pose(stamp, x, frame_id=frame_id, kind='Odometry')}


def mapped(source):
    vpr('map', source, '--out', source.with_suffix('.map'), '--techniques', 'hog', '--spacing', 0)
    return source.with_suffix('.map')


def recall(place_map, source, *more):
    run = source.with_suffix('.run')
    vpr('evaluate', place_map, source, '--out', run, '--techniques', 'hog', '--overwrite', *more)
    return summary(run)['techniques']['hog']['recall_at_1']


def refused(place_map, source):
    run = source.with_suffix('.run')
    return refusal('evaluate', place_map, source, '--out', run, '--techniques', 'hog')


@pytest.mark.parametrize('kind', ['Odometry', 'PoseStamped', 'PoseWithCovarianceStamped'])
def test_each_type_of_pose_is_truth(bag, kind):
    source = open_source(bag('a', lambda stamp, x: {'/truth': pose(stamp, x, -2, 0.5, kind=kind)}))
    assert source.truth.at(START + 5 * TICK // 2) == pytest.approx((2.5, -2, 0, 0.5))


def test_a_receiver_without_a_fix_gives_no_truth(bag):
    def truth(stamp, x):
        lost = {0: (0, 0, 0), 2: (45, 10, -1), 3: (math.nan, math.nan, 0)}
        return {'/fix': fix(stamp, *lost.get(x, (45, 10 + x / DEGREE_EAST)))}

    poses = [pose for _, pose in open_source(bag('a', truth)).truth.samples()][:6]
    assert [pose and round(pose.x, 3) for pose in poses] == [None, 0, None, None, 3, 4]


def test_a_fix_whose_status_was_never_set_is_truth(bag):
    source = open_source(bag('a', lambda t, x: {'/fix': fix(t, 45, 10 + x / DEGREE_EAST, -2)}))
    assert [round(pose.x) for _, pose in source.truth.known()] == list(range(40))


@pytest.mark.parametrize(('null', 'variance'), [(True, 9999), (True, 0), (False, 9999)])
def test_a_lost_localiser_gives_no_truth(bag, null, variance):
    def truth(stamp, x):
        message = pose(stamp, 100 + x, kind='Odometry')
        if 15 <= x < 25:
            message.pose.covariance[::7] = variance
            if null:
                message.pose.pose.position.x = message.pose.pose.orientation.w = 0.0
        return {'/truth': message}

    known = open_source(bag('a', truth)).truth.known()
    assert [pose.x - 100 for _, pose in known] == [*range(15), *range(25, 40)]


def point(stamp, x):
    where = make('geometry_msgs/Point', x, -2.0, 1.0)
    return make('geometry_msgs/PointStamped', header(stamp, 'world'), where)


def test_a_total_stations_points_are_truth_but_those_clicked_in_rviz_are_not(bag):
    source = open_source(bag('a', lambda *at: {'/leica': point(*at), '/goal_pose': pose(*at)}))
    assert source.truth.at(START + TICK) == pytest.approx((1, -2, 1, math.nan), nan_ok=True)
    both = bag('b', lambda *at: {'/target': point(*at), '/truth': pose(*at)})
    assert open_source(both).truth_name == '/truth'


def test_motion_capture_is_truth_and_its_bodies_are_not_mixed(bag, tmp_path):
    def tracking(*bodies):
        def truth(stamp, x):
            y = x % len(bodies)
            return {'/vicon': tf(stamp, 'world', bodies[y], x, y, 0.5).transforms[0]}

        return truth

    source = open_source(bag('a', tracking('rig')))
    assert (source.frame_id, source.truth.at(START + TICK)) == ('world', (1, 0, 0, 0.5))
    two = bag('b', tracking('rig', 'wand'))
    assert 'tracks rig, wand' in refusal('map', two, '--out', tmp_path / 'map')
    chosen = open_source(two, SourceOptions(base_frame='rig'))
    assert chosen.truth.at(START + TICK) == pytest.approx((1, 0, 0, 0.5))


def test_tf_is_preferred_to_a_topic_and_composed_down_its_chain(bag):
    def truth(stamp, x):
        return {
            '/odom': pose(stamp, x, frame_id='odom'),
            '/tf': tf(stamp, 'map', 'odom', 10, 0, math.pi / 2),
            '/wheels/tf': tf(stamp, 'odom', 'base_footprint', x),
            '/tf_static': tf(0, 'base_footprint', 'base_link', 0, 1),
        }

    source = open_source(bag('a', truth))
    assert source.truth.at(START + 3 * TICK) == pytest.approx((9, 3, 0, math.pi / 2))
    assert (source.frame_id, source.odometry_frame) == ('map', '')


@pytest.mark.parametrize('frame_id', ['odom', 'robot1/odom', 'camera_odom_frame', 'camera_init'])
def test_a_runs_own_odometry_is_refused_unless_its_frame_is_overridden(street, bag, frame_id):
    source = bag('a', in_frame(frame_id))
    assert 'own odometry' in refused(street / 'map', source)
    assert not source.with_suffix('.run').exists()
    assert recall(street / 'map', source, '--truth-frame', 'map') == 1


def test_odometry_is_still_that_under_a_static_map_frame_and_in_a_copy(street, bag, tmp_path):
    def truth(stamp, x):
        return {'/tf_static': tf(0, 'map', 'odom'), '/tf': tf(stamp, 'odom', 'base_link', x)}

    assert 'own odometry' in refused(street / 'map', bag('a', truth))
    vpr('bag', tmp_path / 'a', '--out', tmp_path / 'copy')
    assert 'own odometry' in refused(street / 'map', tmp_path / 'copy')


def test_a_map_in_odometry_scores_only_the_run_that_it_was_built_from(bag):
    place_map = mapped(first := bag('a', in_frame('odom')))
    assert recall(place_map, first) == 1
    later = START + 3600 * SECOND
    assert 'own odometry' in refused(place_map, bag('b', in_frame('odom'), start=later))
    assert 'odometry of its own run' in refused(place_map, bag('c', in_frame('map'), start=later))


def test_another_frame_and_mixed_frames_are_refused(bag):
    place_map = mapped(bag('a', in_frame('map')))
    world = bag('b', in_frame('world'), start=2 * SECOND)
    assert "in the frame 'world'" in refused(place_map, world)
    assert recall(place_map, world, '--truth-frame', 'map') == 1
    mixed = bag('c', lambda stamp, x: in_frame('map' if x % 2 else 'odom')(stamp, x))
    assert 'mixes the frames map, odom' in refused(place_map, mixed)


def test_latitudes_are_taken_about_the_maps_origin_and_metres_about_another_refused(bag, tmp_path):
    def from_place(first):
        return lambda stamp, x: {'/fix': fix(stamp, 45, 10 + x / DEGREE_EAST, -(x < first))}

    place_map, later = mapped(bag('a', from_place(0))), bag('b', from_place(5), start=SECOND)
    assert recall(place_map, later) == 1
    vpr('bag', later, '--out', tmp_path / 'metres')
    assert 'latitude and longitude of its own' in refused(place_map, tmp_path / 'metres')


@pytest.mark.parametrize(('shift', 'turn'), [(7, 0), (0, 0.4), (39, math.pi)])
def test_truth_that_only_the_matches_show_to_be_moved_is_refused(street, bag, shift, turn):
    def truth(stamp, x):
        return {'/truth': pose(stamp, shift + x * math.cos(turn), x * math.sin(turn))}

    assert 'shifted or turned' in refused(street / 'map', bag('a', truth))


def test_poor_matching_is_not_blamed_on_the_truth(street, bag):
    source = bag('a', lambda stamp, x: {'/truth': pose(stamp, 17 * x % 40)})
    assert recall(street / 'map', source) < 0.3


def test_when_stamps_start_over_each_lap_keeps_its_own_poses():
    live = LiveTrajectory()
    for tick in range(0, 600, 2):
        live.add(tick * TICK, Pose(tick, 0))
    live.add(TICK, Pose(-1, 0))
    assert not live.reaches(2 * TICK)
    live.add(3 * TICK, Pose(-3, 0))
    assert (live.at(2 * TICK).x, live.at(597 * TICK).x, live.at(300 * TICK)) == (-2, 597, None)
