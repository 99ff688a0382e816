"""Pose files against their definitions: a camera is placed, written in a format, and read back."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vpr_complement.core.errors import VprError
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.truth import table
from vpr_complement.sources.truth.pose_file import read_pose_file

START = 1_700_000_000 * SECOND
# The columns are a frame's axes, in a body's that has x forward, y left and z up.
FRAMES = {
    'body': np.eye(3),
    'aircraft': np.diag([1.0, -1, -1]),
    'optical': np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]),
    'euroc_imu': np.array([[0.0, 0, 1], [0, -1, 0], [1, 0, 0]]),
}
FORMATS = {
    'tum': ('# any words', '{s} {x} {y} {z} {qx} {qy} {qz} {qw}'),
    'scalar_first': ('# t x y z qw qx qy qz', '{s} {x} {y} {z} {qw} {qx} {qy} {qz}'),
    'numbered': ('# time x y z q1 q2 q3 q4', '{s}\t{x} {y} {z}  {qx} {qy} {qz} {qw} '),
    'euroc': (
        '#timestamp [ns], p_RS_R_x [m],p_RS_R_y[m],  p_RS_R_z  [m], q_RS_w [], q_RS_x [], '
        'q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1]',
        '{ns},{x},{y},{z},{qw},{qx},{qy},{qz},0',
    ),
    'kitti': ('', '{r[0]} {r[1]} {r[2]} {x} {r[3]} {r[4]} {r[5]} {y} {r[6]} {r[7]} {r[8]} {z}'),
}

metres, tilt = st.floats(-50, 50), st.floats(-0.2, 0.2)
upright = st.tuples(metres, metres, st.just(1.5), st.floats(-3, 3), tilt, tilt)


def read(folder, text):
    (folder / 'truth.txt').write_text(text, newline='')
    return read_pose_file(folder / 'truth.txt')


def written(form, positions, matrices, line_end='\n'):
    header, line = FORMATS[form]
    rows = []
    for n, ((x, y, z), matrix) in enumerate(zip(positions, matrices, strict=True)):
        qx, qy, qz, qw = Rotation.from_matrix(matrix).as_quat()
        stamps = {'s': f'{1_700_000_000 + n}.25', 'ns': START + n * SECOND + SECOND // 4}
        place = {'x': x, 'y': y, 'z': z, 'qx': qx, 'qy': qy, 'qz': qz, 'qw': qw}
        rows.append(line.format(r=matrix.ravel(), **stamps, **place))
    return line_end.join([header, *rows])


def assert_poses(poses, positions, yaws):
    assert poses[:, :3] == pytest.approx(positions, abs=1e-9)
    assert wrap(poses[:, 3] - yaws) == pytest.approx(0, abs=1e-9)


@given(
    st.lists(upright, min_size=1, max_size=5).map(np.array),
    st.sampled_from(sorted(FORMATS)),
    st.sampled_from(sorted(FRAMES)),
    st.sampled_from(['\n', '\r\n', '\r']),
)
def test_yaw_is_where_the_camera_looks_in_every_format_and_frame(
    tmp_path_factory, truth, form, frame, line_end
):
    matrices = Rotation.from_euler('ZYX', truth[:, 3:]).as_matrix() @ FRAMES[frame]
    file = read(tmp_path_factory.mktemp('poses'), written(form, truth[:, :3], matrices, line_end))
    assert_poses(file.poses, truth[:, :3], truth[:, 3])
    if form != 'kitti':
        assert file.stamps.tolist() == [START + n * SECOND + SECOND // 4 for n in range(len(truth))]


@given(st.floats(-4, 4), st.integers(2, 15), st.sampled_from(['tum', 'kitti']))
def test_a_world_with_optical_axes_is_turned_to_z_up(tmp_path_factory, turn, bend, form):
    yaws = turn * np.clip(np.arange(40) - bend, 0, 5) / 5
    positions = np.cumsum([np.cos(yaws), np.sin(yaws), np.full(40, 0.01)], axis=1).T
    optical = FRAMES['optical']
    matrices = optical.T @ Rotation.from_euler('Z', yaws[:, None]).as_matrix() @ optical
    file = read(tmp_path_factory.mktemp('poses'), written(form, positions @ optical, matrices))
    assert_poses(file.poses, positions, yaws)


@pytest.mark.parametrize(
    'text',
    [
        ''.join(f'{n} {5 * n} 0 {n} 0 -0.0985 0 0.9951\n' for n in range(9)),
        'stamp,x,y,z\n' + ''.join(f'{n},0,0,{n}\n' for n in range(9)),
    ],
    ids=['a ramp', 'a lift'],
)
def test_a_real_climb_stays_one(tmp_path, text):
    assert read(tmp_path, text).poses[:, 2].tolist() == list(range(9))


@pytest.mark.parametrize('pitch', [-60, 0, 45, 90])
def test_the_quaternions_of_images_are_a_cameras_however_it_is_tilted(tmp_path, pitch):
    body = Rotation.from_euler('ZY', [30, pitch], degrees=True)
    numbers = ','.join(map(str, (body * Rotation.from_matrix(FRAMES['optical'])).as_quat()))
    text = f'image,x,y,yaw,qx,qy,qz,qw\na.png,0,0,,{numbers}\nb.png,1,0,2,{numbers}\nc.png,2,0'
    yaws = read(tmp_path, text).poses[:, 3]
    assert yaws == pytest.approx([math.radians(30), 2, math.nan], nan_ok=True)


def test_the_quaternions_of_real_cameras_agree_with_their_yaws(data, tmp_path):
    for file in [*data.glob('redkitchen/*/poses.csv'), *data.glob('hololens/*/poses.csv')]:
        yaws = read(tmp_path, file.read_text().replace('yaw', 'unused')).poses[:, 3]
        expected = np.loadtxt(file, delimiter=',', skiprows=1, usecols=5)
        assert wrap(yaws - expected) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    'text',
    [
        '# timestamp x y z yaw\n5.0 0 100 0 0.5\n5.5 1 103 0 0.5\n',
        '#timestamp\tx  y z yaw\n  5.0 0\t100 0 0.5\n5.5 1 103 0 0.5 # moved\n',
        '# x and y at each time\n# timestamp, x, y, z, yaw\n5.0 0 100 0 0.5\n5.5 1 103 0 0.5\n',
        'time [ms],x [mm],y [cm],yaw (deg)\n5000,0,10000,28.6479\n5500,1000,10300,28.6479\n',
        '5,0 0,0 100,0 0,0 0,0 0,0 0,247404 0,968912\n5,5 1,0 103,0 0 0 0 0,247404 0,968912\n',
        'nan ' * 8 + '\n5 0 100 0 0 0 .247404 .968912\n5.2' + ' -nan' * 7 + '\n'
        '5.5 1 103 0 0 0 .247404 .968912',
    ],
    ids=['hash', 'spacing', 'comments', 'units', 'decimal commas', 'NaN'],
)
def test_the_same_trajectory_however_it_is_written(tmp_path, text):
    file = read(tmp_path, text)
    assert file.stamps.tolist() == [5 * SECOND, 11 * SECOND // 2]
    assert file.poses == pytest.approx(np.array([[0, 100, 0, 0.5], [1, 103, 0, 0.5]]), abs=1e-5)


@pytest.mark.parametrize(
    'text',
    [
        f'{START},0,0,0,1,0,0,0,1,0,0,\n',
        f'{START},0,0,0,1,0,0,0\n',
        '1700000000000000,0,0,0,0,0,0\n',
        'num,t,x,y,z,qx,qy,qz,qw\n0,1700000000.0,0,0,0,0,0,0,1\n',
        '# id t x y z roll pitch yaw\n0 1700000000.0 0 0 0 0 0 0\n',
        '1700000000.0 0 0 0 0 0 0 1 0 0 0 0\n',
        '',
    ],
)
def test_another_format_is_refused_with_those_that_are_read(tmp_path, text):
    with pytest.raises(VprError, match=r'formats that are read.*TUM.*KITTI.*EuRoC'):
        read(tmp_path, text)


def test_degrees_under_x_and_y_are_refused_but_a_robot_at_rest_is_not(tmp_path):
    def text(offsets):
        return 'stamp,x,y\n' + ''.join(f'{n},{120.4 + d},36.6\n' for n, d in enumerate(offsets))

    with pytest.raises(VprError, match='look like degrees'):
        read(tmp_path, text(np.arange(40) * 1e-4))
    assert len(read(tmp_path, text(np.random.default_rng(0).normal(0, 1e-3, 40))).poses) == 40


def test_a_file_over_the_limits_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    with (tmp_path / 'huge.txt').open('wb') as file:
        file.truncate(2**29 + 1)
    with pytest.raises(VprError, match='limit of 512 MiB'):
        read_pose_file(tmp_path / 'huge.txt')
    with pytest.raises(VprError, match='a line of over'):
        read(tmp_path, ',' * 200_000)
    monkeypatch.setattr(table, 'MAX_LINES', 100)
    with pytest.raises(VprError, match='limit of 100 rows'):
        read(tmp_path, 'no pose\n' * 200)


def test_a_row_takes_a_few_hundred_bytes_at_most(tmp_path):
    rows = 5000
    text = ''.join(f'{n} {n} 0 0 0 0 0 1\n' for n in range(rows))
    (tmp_path / 'truth.txt').write_text(text)
    tracemalloc.start()
    try:
        read_pose_file(tmp_path / 'truth.txt')
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 500 * rows
