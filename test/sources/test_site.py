"""The synthetic site, against OpenCV's projection, SciPy's rotations and closed forms."""

import math
from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.interfaces import QosDurability
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support import read_csv, summary, vpr

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.camera import read_camera_info
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.synthetic import textures
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT, REAR
from vpr_complement.sources.synthetic.drive import NO_DRIFT, Drift, Drive
from vpr_complement.sources.synthetic.floor_plan import (
    FLOOR_CELLS,
    TWIN_SHIFT,
    cast_rays,
    is_on_floor,
)
from vpr_complement.sources.synthetic.folder_writer import write_folder
from vpr_complement.sources.synthetic.light import DAY, DUSK, FOG, GLARE, LAMPS
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site, is_ambiguous

SHORT = Drive((33 + 0j, 39 + 0j, 39 + 4j), rate=2, odometry_start=Pose(5.0, -3.0, 0.0, 1.0))


@pytest.fixture(scope='module')
def site():
    return Site()


@pytest.fixture(scope='module')
def chequered():
    """The site with squares of half a metre on every wall and on the floor."""

    def squares(rows, columns):
        parity = (np.indices((rows, columns), np.int16) // (textures.TEXELS_PER_METRE // 2)).sum(0)
        return cv2.merge([(40 + 180 * (parity % 2)).astype(np.uint8)] * 4)

    side, wall = textures.PERIOD * textures.TEXELS_PER_METRE, squares(textures.WALL_ROWS, 5000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textures, 'paint_floor', lambda _: squares(side, side))
        patch.setattr(
            textures, 'paint_wall', lambda w, _: wall[:, : w.length * textures.TEXELS_PER_METRE]
        )
        return Site()


def rows(drive, field='truth'):
    return np.array([getattr(sample, field) for sample in drive.samples()])


def matrix(translation, quaternion):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_quat(quaternion).as_matrix(), translation
    return transform


def camera_in_world(row):
    return matrix([float(row[key]) for key in 'xyz'], [float(row[f'q{key}']) for key in 'xyzw'])


def read_bag(path):
    topics = {}
    with AnyReader([path]) as reader:
        for link, _, raw in reader.messages():
            topics.setdefault(link.topic, []).append(reader.deserialize(raw, link.msgtype))
        return topics, {link.topic: link.ext.offered_qos_profiles for link in reader.connections}


@pytest.mark.parametrize('camera', [FRONT, REAR], ids=lambda camera: camera.name)
def test_corners_appear_where_opencv_projects_them(chequered, camera, tmp_path):
    # The camera looks obliquely at the hall's north wall, which lies at y = 9.
    drive = Drive((30.3 + 6.1j, 30.5 + 6.6j), rate=1)
    write_folder(
        tmp_path / 'out', chequered, drive if camera is FRONT else drive.reversed(), camera
    )
    row = read_csv(tmp_path / 'out/poses.csv')[0]
    lens = read_camera_info(tmp_path / 'out/camera.yaml')
    corners = [(x, 9, z) for x in (30, 31, 32, 33) for z in (0.5, 1, 1.5)]
    corners += [(31, 8.5, 0), (31.5, 8.5, 0)]
    world = np.linalg.inv(camera_in_world(row))
    intrinsics = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    expected = cv2.projectPoints(
        np.array(corners), cv2.Rodrigues(world[:3, :3])[0], world[:3, 3], intrinsics, None
    )[0]
    image = cv2.imread(str(tmp_path / 'out' / row['image']), cv2.IMREAD_GRAYSCALE)
    until = cv2.TERM_CRITERIA_COUNT, 40, 0
    found = cv2.cornerSubPix(image, (expected + 1).astype(np.float32), (5, 5), (-1, -1), until)
    errors = found.reshape(-1, 2) - expected.reshape(-1, 2)
    assert np.abs(errors).max() < 0.3
    assert np.abs(errors.mean(axis=0)).max() < 0.1


def test_rays_measure_the_corridors_and_never_escape():
    assert cast_rays(5 + 0.25j, np.array([1, 1j, -1, -1j])).distance == pytest.approx(
        [35, 0.75, 6, 1.25]
    )
    rays = np.exp(1j * np.radians(np.arange(0, 360, 45)))  # Many of these meet a corner exactly.
    assert all(cast_rays(cell, rays).distance.max() < 41 for cell in FLOOR_CELLS)


def test_the_twins_look_the_same_exactly_where_they_are_called_ambiguous(site):
    for camera in FRONT, REAR:
        drive = Drive((3 + 12j, 3 + 18j, 15 + 18j, 15 + 24j), rate=1, offset=0.3)
        ambiguous = 0
        for sample, light in zip(drive.samples(), 5 * (DAY, DUSK, LAMPS, FOG, GLARE), strict=False):
            west, east = sample.truth, sample.truth._replace(x=sample.truth.x + TWIN_SHIFT)
            difference = cv2.absdiff(*(site.render(pose, camera, light) for pose in (west, east)))
            assert is_ambiguous(west, camera) == is_ambiguous(east, camera)
            assert is_ambiguous(west, camera) == (difference.max() <= 2)  # Rounding may differ.
            ambiguous += is_ambiguous(west, camera)
        assert 14 <= ambiguous <= 19


def test_the_seeds_decide_the_walls_and_the_noise(site):
    pose = Pose(5.0, 0.0, 0.0, 0.0)
    clean, noisy = site.render(pose, light=FOG), site.render(pose, light=FOG, seed=[1])
    assert np.array_equal(noisy, Site().render(pose, light=FOG, seed=[1]))
    assert not np.array_equal(noisy, site.render(pose, light=FOG, seed=[2]))
    assert np.std(noisy - clean.astype(float)) == pytest.approx(FOG.noise, rel=0.1)
    assert cv2.absdiff(site.render(pose), Site(1).render(pose)).mean() > 10


def test_distant_surfaces_do_not_flicker_as_the_robot_moves(site):
    frames = np.array([site.render(Pose(2 + step / 100, 0.2, 0.0, 0.05)) for step in range(12)])
    flicker = np.abs(np.diff(frames[:, 100:170, 140:200].astype(int), n=2, axis=0))
    assert flicker.mean() < 1  # Without mipmaps it is over 3 grey levels.


def test_a_drive_keeps_its_speed_offset_and_stops_and_blends_its_light():
    drive = Drive((0j, 10 + 0j, 10 + 10j), 0.5, 4, 0.5, stops=[(3, 2)], lights=(DAY, DUSK))
    samples, poses = drive.samples(), rows(drive)
    steps = np.diff(poses[:, 0] + 1j * poses[:, 1])
    assert set(np.diff([sample.stamp for sample in samples])) == {SECOND // 4}
    assert np.abs(steps[24:32]) == pytest.approx(0)
    assert np.delete(np.abs(steps), range(24, 32)) == pytest.approx(0.125, rel=0.01)
    assert np.abs(wrap(np.angle(steps) - poses[1:, 3])).max() < 0.13
    assert poses[0] == pytest.approx([0, 0.5, 0, 0])
    assert poses[-1] == pytest.approx([9.5, 10, 0, math.pi / 2], abs=0.125)
    assert (samples[0].light, samples[-1].light) == (DAY, DUSK)
    assert (np.diff(rows(drive, 'light')[:, 0]) < 0).all()


def test_odometry_without_drift_is_the_truth_from_another_origin():
    drive = replace(SHORT, drift=NO_DRIFT)
    truth, odometry = rows(drive), rows(drive, 'odometry')
    moved = Rotation.from_euler('z', 1).apply(truth[:, :3] - truth[0, :3]) + np.array([5, -3, 0])
    assert odometry[:, :3] == pytest.approx(moved)
    assert odometry[:, 3] == pytest.approx(truth[:, 3] + 1)


def test_scale_and_yaw_bias_bend_a_straight_line_into_an_arc():
    end = rows(Drive((0j, 30 + 0j), drift=Drift(0.1, 0.01, 0, 0)), 'odometry')[-1]
    assert end == pytest.approx([110 * math.sin(0.3), 110 * (1 - math.cos(0.3)), 0, 0.3], abs=0.02)


@pytest.mark.parametrize('rate', [0.2, 1])
def test_odometry_noise_grows_with_the_root_of_the_distance(rate):
    drive = Drive((0j, 25 + 0j), rate=rate, drift=Drift(0, 0, 0.02, 0.001))
    ends = np.array([replace(drive, seed=seed).samples()[-1].odometry for seed in range(150)])
    assert ends.std(axis=0)[[0, 3]] == pytest.approx([0.1, 0.005], rel=0.2)


def test_the_mapping_drives_cover_the_site_one_way_and_the_query_follows_them():
    mapped = np.concatenate([rows(DRIVES[name]) for name in MAPPING])
    tree = KDTree(mapped[:, :2])
    assert tree.query([(cell.real, cell.imag) for cell in FLOOR_CELLS])[0].max() < 2.6

    def share_along_the_map(name):
        poses = rows(DRIVES[name])
        near = tree.query_ball_point(poses[:, :2], 1)
        turns = [wrap(mapped[close, 3] - pose[3]) for close, pose in zip(near, poses, strict=True)]
        return np.mean([np.abs(turn).min() < 0.8 for turn in turns])

    assert {share_along_the_map(name) for name in ('query', 'twin_start', 'twin_through')} == {1}
    assert share_along_the_map('query_reversed') < 0.05


def test_the_named_drives_stay_on_the_floor_and_meet_the_twins_as_they_say():
    phases = {}
    for name, drive in DRIVES.items():
        poses = [sample.truth for sample in replace(drive, rate=2).samples()]
        eyes = [camera.pose(pose) for pose in poses for camera in (FRONT, REAR)]
        assert all(is_on_floor(complex(eye.x, eye.y)) for eye in eyes)
        phases[name] = [key for key, _ in groupby(map(is_ambiguous, poses))]
    assert phases['query'] == phases['query_reversed'] == [False]
    assert phases['twin_start'] == [True, False]
    assert phases['twin_through'] == [False, True, False]


def test_what_cannot_be_driven_or_seen_is_refused(site):
    for changes, reason in (
        ({'speed': 0}, 'speed'),
        ({'offset': 1}, 'offset'),
        ({'waypoints': [0j, 0j]}, 'two waypoints'),
        ({'waypoints': [0j, 5 + 0j, 0j]}, 'no room'),
        ({'stops': [(99, 1)]}, 'cannot stop'),
    ):
        with pytest.raises(ValueError, match=reason):
            replace(SHORT, **changes).samples()
    with pytest.raises(ValueError, match='outside the corridors'):
        site.render(Pose(5.0, 3.0, 0.0, 0.0))


def test_a_bags_tf_and_a_folders_table_agree(site, tmp_path):
    write_bag(tmp_path / 'bag', site, SHORT)
    write_folder(tmp_path / 'rear', site, SHORT, REAR)
    topics, qos = read_bag(tmp_path / 'bag')
    row = read_csv(tmp_path / 'rear/poses.csv')[-1]
    latest = {}
    for message in topics['/tf_static'] + topics['/tf']:
        for link in message.transforms:
            t, q = link.transform.translation, link.transform.rotation
            pair = link.header.frame_id, link.child_frame_id
            latest[pair] = matrix([t.x, t.y, t.z], [q.x, q.y, q.z, q.w])
    image, info = topics['/rear/image_raw/compressed'][-1], topics['/rear/camera_info'][-1]
    in_odom = latest['odom', 'base_link'] @ latest['base_link', 'rear_link']
    in_odom = in_odom @ latest['rear_link', image.header.frame_id]
    assert latest['map', 'odom'] @ in_odom == pytest.approx(camera_in_world(row), abs=1e-5)
    odometry = [*in_odom[:2, 3], math.atan2(in_odom[1, 2], in_odom[0, 2])]
    assert odometry == pytest.approx([float(row[f'odom_{key}']) for key in ('x', 'y', 'yaw')])
    assert topics['/odom'][-1].pose.pose.position.x == latest['odom', 'base_link'][0, 3]
    assert image.data.tobytes() == (tmp_path / 'rear' / row['image']).read_bytes()
    assert info.k == pytest.approx(REAR.matrix.ravel())
    assert qos['/tf_static'][0].durability == QosDurability.TRANSIENT_LOCAL


def test_truth_can_be_left_out(site, tmp_path):
    drive = replace(SHORT, rate=0.2)
    write_folder(tmp_path / 'folder', site, drive, truth=False)
    write_bag(tmp_path / 'bag', site, drive, [REAR], truth=False)
    assert ','.join(read_csv(tmp_path / 'folder/poses.csv')[0]) == (
        'image,stamp,odom_x,odom_y,odom_yaw'
    )
    topics, _ = read_bag(tmp_path / 'bag')
    assert {message.transforms[0].header.frame_id for message in topics['/tf']} == {'odom'}
    assert not any('front' in topic for topic in topics)


@pytest.mark.parametrize('form', ['folder', 'bag'])
def test_the_commands_read_both_forms(site, tmp_path, form):
    query = replace(SHORT, offset=0.05, seed=1, start=SHORT.start + 60 * SECOND)
    for name, drive in ('ref', SHORT), ('query', query):
        if form == 'bag':
            write_bag(tmp_path / name, site, drive, [FRONT])
        else:
            write_folder(tmp_path / name, site, drive)
    vpr(
        'map', tmp_path / 'ref', '--out', tmp_path / 'map', '--techniques', 'relief', '--spacing', 0
    )
    vpr('evaluate', tmp_path / 'map', tmp_path / 'query', '--out', tmp_path / 'run', '--radius', 1)
    assert summary(tmp_path / 'run')['techniques']['relief']['recall_at_1'] > 0.8
