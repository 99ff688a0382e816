"""What a recording says of its robot: odometry, calibration, mounting, and the camera's pose."""

import json
import math

import cv2
import numpy as np
import pytest
from recordings import START, TICK, header, image, make, pose, record, tf
from scipy.spatial.transform import Rotation
from support import refusal, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import IDENTITY
from vpr_complement.geometry.camera import Calibration
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import open_queries
from vpr_complement.sources.bags import tf as bag_tf
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions

PIXELS = np.arange(48, dtype=np.uint8).reshape(6, 8)
THIRD = START + 2 * TICK
OPTICAL = Rotation.from_euler('xyz', (-90, 0, -90), degrees=True)
"""REP 103's optical frame in its camera's body, as every URDF writes it."""


def link(stamp, parent, child, position=(0, 0, 0), turn=None):
    shift = make('geometry_msgs/Vector3', *map(float, position))
    quaternion = (0.0, 0.0, 0.0, 1.0) if turn is None else turn.as_quat()
    move = make('geometry_msgs/Transform', shift, make('geometry_msgs/Quaternion', *quaternion))
    stamped = make('geometry_msgs/TransformStamped', header(stamp, parent), child, move)
    return make('tf2_msgs/TFMessage', [stamped])


def body(roll=0, pitch=0, yaw=0):
    return Rotation.from_euler('xyz', (roll, pitch, yaw), degrees=True)


def info(stamp, fx, frame='eye', binning=0, roi=(0, 0, 0, 0)):
    k = np.array([fx, 0, 4, 0, fx, 3, 0, 0, 1.0]) * bool(fx)
    p = np.array([fx - 1, 0, 5, 0, 0, fx - 1, 2, 0, 0, 0, 1.0, 0]) * bool(fx)
    region = make('sensor_msgs/RegionOfInterest', *roi, False)
    lens = 6, 8, 'plumb_bob', np.full(5, 0.5), k, np.eye(3).ravel(), p, binning, binning, region
    return make('sensor_msgs/CameraInfo', header(stamp, frame), *lens)


def odometry(stamp, x, frame='odom', child='base_link', yaw=0.0):
    message = pose(stamp, float(x), yaw=yaw, frame_id=frame, kind='Odometry')
    message.child_frame_id = child
    return message


@pytest.fixture
def bag(tmp_path):
    """Record four frames of each camera, and the pairs of topic and message of `others`."""

    def write(others, cameras=(('/camera/image_raw', 'eye'),)):
        messages = []
        for x in range(4):
            stamp = START + x * TICK
            for topic, frame in cameras:
                picture = image(stamp, PIXELS)
                picture.header.frame_id = frame
                messages.append((topic, stamp, picture))
            messages += [(topic, stamp, message) for topic, message in others(stamp, x / 4)]
        return record(tmp_path / f'bag{len(list(tmp_path.iterdir()))}', messages)

    return write


def opened(path, read_truth=True, **options):
    return open_source(path, SourceOptions(**options), read_truth=read_truth)


def driven(path, read_truth=True, **options):
    """Give the odometry's x at the third frame."""
    found = opened(path, read_truth, **options).odometry.at(THIRD)
    return found and round(found.x, 6)


def localised(stamp, x):
    return [('/tf', tf(stamp, 'map', 'odom', 10)), ('/tf', tf(stamp, 'odom', 'base_link', x))]


def test_odometry_comes_from_tf_or_a_topic_whether_or_not_truth_is_read(bag):
    from_topic = bag(lambda t, x: [('/ground_truth', pose(t, 10 + x)), ('/odom', odometry(t, x))])
    for path in bag(localised), from_topic:
        assert opened(path).truth.at(THIRD).x == pytest.approx(10.5)
        assert not len(opened(path, False).truth)
        assert driven(path) == driven(path, False) == 0.5


def test_what_is_or_may_be_truth_is_never_odometry(bag):
    for topic, frame in ('/odometry/filtered', 'map'), ('/ground_truth', 'odom'):
        path = bag(lambda t, x, topic=topic, frame=frame: [(topic, odometry(t, x, frame))])
        assert driven(path) is driven(path, False) is None
    both = bag(lambda t, x: [('/odom', odometry(t, x)), ('/tf', tf(t, 'odom', 'base_link', x))])
    assert driven(both, truth_frame='map') is driven(both, truth_topic='/tf') is None
    assert driven(both, False) == 0.5


def test_a_second_parent_of_the_base_does_not_leak_into_its_odometry(bag):
    path = bag(lambda t, x: [*localised(t - 1, x), ('/tf', tf(t, 'map', 'base_link', 10.2 + x))])
    assert driven(path, False) == 0.5


def test_truth_that_is_ambiguous_or_damaged_refuses_only_those_who_read_it(bag, tmp_path):
    several = bag(lambda t, x: [('/a', pose(t, x)), ('/b', pose(t, x)), ('/odom', odometry(t, x))])
    cv2.imwrite(str(tmp_path / 'a.png'), PIXELS)
    (tmp_path / 'poses.csv').write_text(
        f'image,stamp,x,y,odom_x,odom_y,odom_yaw\na.png,{THIRD},lost,1,0.5,0,0'
    )
    for path in several, tmp_path:
        with pytest.raises(VprError, match=r'several truth topics|lost'):
            opened(path)
        assert driven(path, False) == 0.5


@pytest.mark.parametrize('topics', [['/odom'], ['/imu/odometry', '/odom', '/wheels/odometry']])
def test_a_bag_whose_only_poses_are_odometry_is_replayed_without_truth(bag, street, topics):
    path = bag(lambda t, x: [(name, odometry(t, x + (name != '/odom'))) for name in topics])
    source = open_queries(Map(street / 'map'), path, SourceOptions(), need_truth=False)
    assert (len(source.truth), source.odometry.at(THIRD).x) == (0, 0.5)
    with pytest.raises(VprError, match=r'odometry|several truth topics'):
        open_queries(Map(street / 'map'), path, SourceOptions())


def test_each_robot_has_its_own_odometry_and_mounting(bag):
    def shared_tf(t, x):
        for n in 1, 2:
            yield '/tf', tf(t, f'r{n}/odom', f'r{n}/base_link', n + x)
            yield '/tf_static', tf(t, f'r{n}/base_link', f'r{n}/eye', n)

    def own_topics(t, x):
        for n in 1, 2:
            yield f'/r{n}/odom', odometry(t, n + x)
            yield f'/r{n}/tf_static', tf(t, 'base_link', f'r{n}/eye', n)

    for robots in shared_tf, own_topics:
        path = bag(robots, [(f'/r{n}/image', f'r{n}/eye') for n in (1, 2)])
        for n in 1, 2:
            source = opened(path, False, image_topic=f'/r{n}/image')
            assert (source.odometry.at(THIRD).x, source.mounting.x) == (n + 0.5, n)
        assert driven(bag(robots), False) is None  # This camera could be on either.


def test_the_odometry_of_a_sensor_is_moved_to_the_base(bag):
    sensor = tf(0, 'base_link', 'tracker', 0.3, 0, math.pi)
    path = bag(lambda t, x: [('/vio', odometry(t, x, child='tracker')), ('/tf_static', sensor)])
    x, y, _, yaw = opened(path, False).odometry.at(THIRD)
    assert (x, y, abs(yaw)) == pytest.approx((0.8, 0, math.pi))


def test_too_much_tf_does_not_refuse_a_bag_whose_truth_is_a_topic(bag, monkeypatch):
    monkeypatch.setattr(bag_tf, 'MAX_TRANSFORMS', 6)
    mounted = '/tf_static', tf(0, 'base_link', 'eye', 2)
    path = bag(lambda t, x: [*localised(t, x), mounted, ('/p', pose(t, x)), ('/o', odometry(t, x))])
    source = opened(path, truth_topic='/p')
    assert (source.odometry_name, source.mounting.x) == ('/o', 2)


@pytest.mark.parametrize('pitch', [0, 60, -30])
@pytest.mark.parametrize('frame', ['eye_optical_frame', 'eye', 'eye_link', 'lone_link'])
def test_the_mounting_is_the_optical_axis_whichever_frame_the_image_names(bag, frame, pitch):
    turn, at = body(pitch=pitch, yaw=100), (0.2, -0.1, 1)
    links = (
        link(0, 'base_link', 'eye_link', at, turn),
        link(0, 'eye_link', 'eye_optical_frame', turn=OPTICAL),
        link(0, 'base_link', 'lone_link', at, turn),
        link(0, 'base_link', 'eye', at, turn * OPTICAL),
    )
    source = opened(bag(lambda t, x: [('/tf_static', each) for each in links], [('/i', frame)]))
    assert source.mounting == pytest.approx((*at, math.radians(100)))
    found = Rotation.from_quat(source.optical_mounting.quaternion)
    assert (found.inv() * turn * OPTICAL).magnitude() < 1e-9


def test_a_camera_that_pans_or_is_not_in_tf_has_no_mounting(bag):
    assert opened(bag(localised)).mounting is opened(bag(localised)).optical_pose(THIRD) is None
    assert opened(bag(lambda t, x: [('/tf', tf(t, 'base_link', 'eye', yaw=x))])).mounting is None
    repeated = bag(lambda t, x: [('/tf', tf(t, 'base_link', 'eye', yaw=1))])
    assert opened(repeated).mounting == pytest.approx((0, 0, 0, 1))


def climbing(stamp, x):
    """Drive north while the nose rises by 8° a frame, with a camera that looks to the left."""
    return [
        ('/tf', link(stamp, 'map', 'odom', (10, 0, 0), body(yaw=90))),
        ('/tf', link(stamp, 'odom', 'base_link', (x, 0, 0), body(pitch=-32 * x))),
        ('/tf_static', link(0, 'base_link', 'eye', (0, 0, 1), body(yaw=90) * OPTICAL)),
        ('/camera/camera_info', info(stamp, 7)),
    ]


def assert_same_pose(found, position, turn):
    assert found[:3] == pytest.approx(position, abs=1e-6)
    assert (Rotation.from_quat(found[3:]).inv() * turn).magnitude() < 1e-6


def test_the_optical_pose_is_interpolated_with_the_roll_and_pitch_of_the_base(bag):
    source, stamp, rise = opened(bag(climbing)), THIRD + TICK // 2, math.radians(20)
    turn = body(pitch=-20, yaw=90) * body(yaw=90) * OPTICAL
    assert_same_pose(source.optical_pose(stamp), (10, 0.625 - math.sin(rise), math.cos(rise)), turn)
    x, y, z, yaw = source.camera_pose(stamp)
    assert (x, y, z, abs(yaw)) == pytest.approx((10, 0.625, 1, math.pi))
    assert source.optical_pose(START - 1) is source.camera_pose(START - 1) is None


def test_each_camera_gets_its_own_calibration(bag):
    cameras = [(f'/{name}/image_raw', name) for name in ('a', 'b', 'c', 'd')]
    cameras += [('/a/image_rect_color', 'a'), ('/elsewhere', 'a')]

    def infos(t, x):
        yield '/a/camera_info', info(t, 7, 'a')
        yield '/b/camera_info', info(t, 8, 'b', binning=2, roi=(2, 1, 4, 6))
        yield '/c/camera_info', info(t, 0, 'c')

    path, bent = bag(infos, cameras), ('plumb_bob', (0.5,) * 5)
    assert [opened(path, image_topic=topic).calibration for topic, _ in cameras] == [
        Calibration(7, 7, 4, 3, *bent, (8, 6)),
        Calibration(4, 4, 1, 1, *bent, (3, 2)),
        None,
        None,
        Calibration(6, 6, 5, 2, size=(8, 6)),
        Calibration(7, 7, 4, 3, *bent, (8, 6)),
    ]


def folder(path, columns, *rows):
    path.mkdir(exist_ok=True)
    lines = [f'image,stamp{columns}']
    for number, row in enumerate(rows):
        cv2.imwrite(str(path / f'{number}.png'), PIXELS)
        lines.append(','.join(map(str, [f'{number}.png', THIRD + number * TICK, *row])))
    (path / 'poses.csv').write_text('\n'.join(lines))
    return path


def test_a_folder_is_its_own_base_only_if_it_gives_the_optical_frame(tmp_path):
    turn = body(10, 25, 40)
    for columns, row in (
        ('', ()),
        (',x,y,yaw', (1, 2, 0.5)),
        (',x,y,qx,qy,qz,qw', (1, 2, 0, 0, 0, 1)),
    ):
        source = opened(folder(tmp_path, columns, row))
        assert source.mounting is source.optical_pose(THIRD) is None
        assert source.camera_pose(THIRD) == source.truth.at(THIRD)
    path = folder(tmp_path, ',x,y,z,qx,qy,qz,qw', (1, 2, 3, *(turn * OPTICAL).as_quat()))
    assert opened(path).mounting == opened(path, False).mounting == IDENTITY
    assert_same_pose(opened(path).optical_pose(THIRD), (1, 2, 3), turn * OPTICAL)


@pytest.mark.parametrize('name', ['redkitchen', 'hololens'])
def test_measured_poses_keep_their_roll_and_pitch(data, name):
    source = opened(data / name / 'ref')
    columns = 2, 3, 4, 6, 7, 8, 9
    rows = np.loadtxt(data / name / 'ref/poses.csv', delimiter=',', skiprows=1, usecols=columns)
    for stamp, row in zip(source.stamps().tolist(), rows, strict=True):
        assert_same_pose(source.optical_pose(stamp), row[:3], Rotation.from_quat(row[3:]))


def test_a_table_gives_odometry_in_its_own_units_and_whole(tmp_path):
    columns = ',Odom X [mm],odometry_y [mm],odom_yaw (deg)'
    source = opened(folder(tmp_path, columns, (500, -20, 90), ('', '', '')))
    assert source.odometry.at(THIRD) == pytest.approx((0.5, -0.02, 0, math.pi / 2))
    assert source.odometry.at(THIRD + TICK) is None
    for columns, row, problem in (
        (',odom_x,odom_y', (1, 2), 'no column odom_yaw'),
        (',odom_x,odom_y,odom_yaw', (1, '', 0), 'line 2: give all of'),
        (',odom_x,odom_y,odom_yaw', (1, 2, 90), 'line 2: odom_yaw is 90; give radians'),
    ):
        with pytest.raises(VprError, match=problem):
            opened(folder(tmp_path, columns, row))


def test_a_file_that_tracks_the_camera_is_not_moved_by_the_mounting_again(bag, tmp_path):
    quaternion = ' '.join(map(str, OPTICAL.as_quat()))
    (tmp_path / 'camera.txt').write_text(f'{THIRD} 1 2 3 {quaternion}')
    source = opened(bag(climbing), truth=str(tmp_path / 'camera.txt'))
    assert source.camera_pose(THIRD) == pytest.approx((1, 2, 3, 0))
    assert source.odometry.at(THIRD) == pytest.approx((0.5, 0, 1, math.pi / 2))


def test_robotcars_left_camera_looks_to_the_left_in_its_bag_too(tmp_path):
    (tmp_path / 'car/mono_left').mkdir(parents=True)
    cv2.imwrite(str(tmp_path / f'car/mono_left/{THIRD // 1000}.png'), PIXELS)
    vpr('bag', tmp_path / 'car', '--out', tmp_path / 'copy')
    # The SDK's extrinsics turn the car's axes, with y right and z down, into the camera's.
    ahead, right, _ = Rotation.from_euler('xyz', (0.2079, -0.2339, 1.2321)).inv().apply((1, 0, 0))
    for name in 'car', 'copy':
        yaw = opened(tmp_path / name).mounting.yaw
        assert yaw == pytest.approx(math.atan2(-right, ahead), abs=0.005)


def test_vpr_bag_carries_everything_over(bag, tmp_path):
    row = 1, 2, 3, *(body(10, 25, 40) * OPTICAL).as_quat(), 0.5, 0.1, 1
    images = folder(tmp_path / 'images', ',x,y,z,qx,qy,qz,qw,odom_x,odom_y,odom_yaw', row)
    for path in bag(climbing), images:
        vpr('bag', path, '--out', tmp_path / 'copy', '--overwrite')
        old, new = opened(path), opened(tmp_path / 'copy')
        assert (new.calibration, new.mounting) == (old.calibration, pytest.approx(old.mounting))
        assert new.truth.at(THIRD) == pytest.approx(old.truth.at(THIRD), abs=1e-12)
        assert new.odometry.at(THIRD) == pytest.approx(old.odometry.at(THIRD))
        optical = old.optical_pose(THIRD)
        assert_same_pose(new.optical_pose(THIRD), optical[:3], Rotation.from_quat(optical[3:]))
    vpr('bag', bag(lambda t, x: [('/vio', odometry(t, x))]), '--out', tmp_path / 'unlocalised')
    assert (driven(tmp_path / 'unlocalised'), driven(tmp_path / 'unlocalised', False)) == (
        None,
        0.5,
    )


def test_a_robots_bag_with_our_own_topics_is_never_overwritten(bag):
    path = bag(lambda t, x: [('/odom', odometry(t, x)), ('/camera/camera_info', info(t, 7))])
    assert 'no bag of ours' in refusal('bag', bag(climbing), '--out', path, '--overwrite')


def test_inspect_shows_the_odometry_and_the_mounting(bag):
    path = bag(climbing)
    printed = vpr('inspect', path)
    assert 'Camera: at 0 0 1 m on the base, with a yaw of 90°' in printed
    assert 'Odometry: 4 poses from TF from odom to base_link, for 100% of the frames' in printed
    found = json.loads(vpr('inspect', path, '--json'))
    assert found['odometry'] == {'from': 'TF from odom to base_link', 'poses': 4, 'coverage': 1}
    assert found['mounting'] == pytest.approx({'x': 0, 'y': 0, 'z': 1, 'yaw': math.pi / 2})
