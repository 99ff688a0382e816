"""The layouts of public data sets, written around a camera whose path is known."""

import cv2
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from support import vpr

from vpr_complement.core.errors import VprError
from vpr_complement.core.stamps import SECOND
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions

FRAMES = 6
STAMPS = [1_400_000_000 * SECOND + n * SECOND // 10 for n in range(FRAMES)]
PATH = np.array([[n, 0.1 * n * n, 0.02 * n, 0.2 * n] for n in range(FRAMES)])
"""The camera's x, y, z and yaw, with z up."""


def transform(matrix, position):
    return np.block([[matrix, np.reshape(position, (3, 1))], [np.zeros(3), 1]])


def camera(x, y, z, yaw):
    """Give the pose of an optical frame, whose axes are right, down and ahead."""
    axes = [[np.sin(yaw), -np.cos(yaw), 0], [0, 0, -1], [np.cos(yaw), np.sin(yaw), 0]]
    return transform(np.transpose(axes), (x, y, z))


def quaternion(pose):
    return Rotation.from_matrix(pose[:3, :3]).as_quat()


def write(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(''.join(f'{line}\n' for line in lines))


def write_images(folder, stems):
    folder.mkdir(parents=True)
    for stem in stems:
        cv2.imwrite(str(folder / f'{stem}.png'), np.zeros((6, 8), np.uint8))


def opened(path, expected=PATH, **options):
    """Open a source, and check the pose of each of its frames."""
    source = open_source(path, SourceOptions(**options))
    poses = [source.truth.at(frame.stamp) for frame in source.frames()]
    assert np.array(poses) == pytest.approx(expected, abs=1e-6)
    assert source.is_route
    return source


@pytest.fixture
def kitti(tmp_path):
    root = tmp_path / 'dataset/sequences/04'
    for name in ('image_0', 'image_1'):
        write_images(root / name, (f'{n:06}' for n in range(FRAMES)))
    write(root / 'times.txt', (f'{n * 0.104:e}' for n in range(FRAMES)))
    projection = 'P{}: 700 0 600 {} 0 710 180 0 0 0 1 0'
    write(root / 'calib.txt', [projection.format(0, 0), projection.format(1, -350)])
    poses = (np.linalg.inv(camera(*PATH[0])) @ camera(*pose) for pose in PATH)
    write(root.parent.parent / 'poses/04.txt', (' '.join(map(str, p[:3].flat)) for p in poses))
    return root


def test_kitti(kitti):
    source = opened(kitti)
    assert [frame.stamp for frame in source.frames()][:3] == [1, 104_000_000, 208_000_000]
    lens = source.calibration
    assert (source.camera, lens.fx, lens.fy, lens.cx, lens.cy) == ('image_0', 700, 710, 600, 180)
    yaws = PATH[:, 3]
    right = PATH + 0.5 * np.transpose([np.sin(yaws), -np.cos(yaws), 0 * yaws, 0 * yaws])
    opened(kitti, right, image_topic='image_1')
    opened(kitti / 'image_1', right)
    assert 'Mounting: position 0.5 0 0 m' in vpr('inspect', kitti / 'image_1')
    with pytest.raises(VprError, match='choices: image_0, image_1'):
        opened(kitti, image_topic='image_2')


def test_kitti_with_parts_missing(kitti):
    for name in ('image_0/000002.png', 'times.txt', 'calib.txt'):
        (kitti / name).unlink()
    poses = (kitti.parent.parent / 'poses/04.txt').rename(kitti.parent / '04.txt')
    opened(kitti, np.delete(PATH, 2, axis=0))
    write(poses, poses.read_text().splitlines()[1:])
    with pytest.raises(VprError, match=r'each of the 6 frames .* but it has 5'):
        open_source(kitti)


def test_a_table_of_images_stands_before_the_layout(kitti, tmp_path):
    write(tmp_path / 'own.csv', ['image,x,y,yaw', '000001.png,7,8,1', '000002.png,9,8,1'])
    opened(kitti / 'image_0', np.array([[7, 8, 0, 1], [9, 8, 0, 1]]), truth=f'{tmp_path}/own.csv')


@pytest.mark.parametrize('kind', ['euroc', 'tum_vi'])
def test_euroc_and_tum_vi_follow_the_camera_on_its_mounting(tmp_path, kind):
    turn = Rotation.from_euler('xyz', [-1.2, 0.3, 2.5])
    mounting = transform(turn.as_matrix(), (0.1, -0.2, 0.3))
    lens = {'intrinsics': [458, 457, 4, 3], 'resolution': [8, 6], 'camera_model': 'pinhole'}
    write_images(tmp_path / 'mav0/cam0/data', STAMPS)
    if kind == 'euroc':
        truth, model = 'state_groundtruth_estimate0', 'plumb_bob'
        lens['T_BS'] = {'cols': 4, 'rows': 4, 'data': mounting.ravel().tolist()}
        lens |= {'distortion_model': 'radial-tangential', 'distortion_coefficients': [1, 2, 3, 4]}
        write(tmp_path / 'mav0/cam0/sensor.yaml', ['%YAML:1.0', yaml.dump(lens)])
    else:
        truth, model = 'mocap0', 'equidistant'
        lens['T_cam_imu'] = np.linalg.inv(mounting).tolist()
        lens |= {'distortion_model': 'equidistant', 'distortion_coeffs': [1, 2, 3, 4]}
        write(tmp_path / 'dso/camchain.yaml', [yaml.dump({'cam0': lens})])
    rows = ['#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], ']
    rows[0] += 'q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []'
    for stamp, pose in zip(STAMPS, PATH, strict=True):
        imu = camera(*pose) @ np.linalg.inv(mounting)
        rows.append(','.join(map(str, [stamp, *imu[:3, 3], *np.roll(quaternion(imu), 1)])))
    write(tmp_path / 'mav0' / truth / 'data.csv', rows)

    for part in ('.', 'mav0', 'mav0/cam0', 'mav0/cam0/data'):
        source = opened(tmp_path / part)
        assert [frame.stamp for frame in source.frames()] == STAMPS
    found = source.calibration
    assert (found.fx, found.distortion_model, found.distortion) == (458, model, (1, 2, 3, 4))
    assert found.mounting.position == pytest.approx((0.1, -0.2, 0.3))
    assert (Rotation.from_quat(found.mounting.quaternion) * turn.inv()).magnitude() < 1e-9


def test_tum_rgbd(tmp_path):
    seconds = [f'1400000000.{n}00000' for n in range(FRAMES)]
    for name in ('rgb', 'depth'):
        write_images(tmp_path / name, seconds)
    title = "# file: 'rgbd_dataset_freiburg2_desk.bag'"
    write(tmp_path / 'rgb.txt', [title, *(f'{stamp} rgb/{stamp}.png' for stamp in seconds)])
    rows = [
        ' '.join(map(str, [stamp, *pose[:3], *quaternion(camera(*pose))]))
        for stamp, pose in zip(seconds, PATH, strict=True)
    ]
    write(tmp_path / 'groundtruth.txt', [title, '# timestamp tx ty tz qx qy qz qw', *rows])
    for path in (tmp_path, tmp_path / 'rgb'):
        source = opened(path)
        assert [frame.stamp for frame in source.frames()] == STAMPS
        assert (source.calibration.fx, source.calibration.size) == (520.9, (640, 480))
