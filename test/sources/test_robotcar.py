import math
import random
import shutil

import cv2
import numpy as np
import pytest
from support import figures, refusal, summary, vpr
from traversals import PERIOD, START, log_rows, mosaic, scene, true_pose, write_traversal

from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.robotcar.poses import read_pose_log
from vpr_complement.sources.source import SourceOptions

FIRST = int(START.timestamp()) * 10**6


def errors(poses):
    """Give each frame's error in metres and in radians; NaN where it has no pose."""
    rows = []
    for metres, pose in enumerate(poses):
        east, north, heading = true_pose(metres)
        away = pose and math.dist(pose[:2], (east - 620_000, north - 5_735_000))
        rows.append((away, abs(wrap(pose.yaw - heading))) if pose else (math.nan, math.nan))
    return np.array(rows).T


def poses_of(path, **options):
    source = open_source(path, SourceOptions(**options))
    return [source.truth.at(frame.stamp) for frame in source.frames()]


def test_the_real_frames_are_demosaiced_by_their_own_pattern(data):
    source = open_source(data / 'robotcar/2014-05-06-12-54-54')
    images = [decode(frame.picture) for frame in source.frames()]
    assert (len(images), source.camera, images[0].shape) == (5, 'stereo/centre', (960, 1280, 3))
    raw = cv2.imread(str(min((source.path / source.camera).iterdir())), cv2.IMREAD_GRAYSCALE)
    inner = np.s_[2:-2, 2:-2]
    assert (mosaic(images[0], 'gbrg')[inner] == raw[inner]).all()
    greens = np.abs(np.diff(images[0][..., 1].astype(int), axis=1)).mean()
    assert greens < np.abs(np.diff(raw.astype(int), axis=1)).mean() / 2
    assert 'of which 5 are here' in source.faults[0]
    assert 'has no poses: put one of rtk.csv' in refusal('map', source.path, '--out', '/none')


def test_the_real_gps_log_with_its_padded_stamps(data):
    pose = read_pose_log(data / 'robotcar/radar_sample_gps.csv', 1.0).at(1547131010602707000)
    assert pose[:2] == pytest.approx((619890.1169 - 620_000, 5736000.1349 - 5_735_000), abs=1e-3)
    assert math.isnan(pose.yaw)


@pytest.mark.parametrize('camera', ['mono_left', 'mono_rear', 'stereo/centre'])
def test_each_camera_gets_its_pattern_from_the_traversal_or_its_own_folder(tmp_path, camera):
    folder = write_traversal(tmp_path, metres=3, camera=camera)
    original = cv2.resize(scene(3, 1).view(0), (128, 96)).mean(axis=(0, 1))
    for path in (folder, folder / camera):
        image = decode(next(open_source(path).frames()).picture)
        assert image.mean(axis=(0, 1)) == pytest.approx(original, abs=2)
    write_traversal(tmp_path, metres=3, camera='stereo/left')
    assert f'give --image-topic: {camera}, stereo/left' in refusal(
        'bag', folder, '--out', tmp_path / 'b'
    )
    assert open_source(folder, SourceOptions(image_topic='stereo/left')).camera == 'stereo/left'


def test_undistortion_follows_the_users_table(tmp_path):
    folder = write_traversal(tmp_path, metres=3, camera='stereo/centre')
    rows, columns = np.mgrid[:96, :128].astype(float)
    table = tmp_path / 'stereo_narrow_left_distortion_lut.bin'
    np.array([127 - columns, rows // 2]).tofile(table)
    plain, undistorted = (
        decode(next(open_source(folder, SourceOptions(camera_models=models)).frames()).picture)
        for models in ('', str(tmp_path))
    )
    assert (undistorted == plain[np.arange(96) // 2, ::-1]).all()
    table.write_bytes(table.read_bytes()[:-8])
    command = 'bag', folder, '--out', tmp_path / 'bag', '--camera-models'
    assert 'not a whole table for images of 128x96' in refusal(*command, tmp_path)
    assert 'there is no' in refusal(*command, folder)


def test_rtk_is_preferred_and_its_yaw_is_turned_to_the_direction_of_travel(tmp_path):
    folder = write_traversal(tmp_path, metres=20)
    (folder / 'gps/ins.csv').write_text('\n'.join(log_rows(FIRST + 3 * PERIOD, 20)))
    (folder / 'rtk.csv').write_text('\n'.join(log_rows(FIRST, 20, 'rtk')))
    assert errors(poses_of(folder)).max() < 1e-3
    moved = (folder / 'rtk.csv').rename(tmp_path / 'elsewhere.csv')
    assert errors(poses_of(folder, truth=str(moved))).max() < 1e-3
    assert np.nanmin(errors(poses_of(folder))[0]) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize('seed', range(3))
def test_disorder_bad_rows_and_jumps_give_the_right_pose_or_none(tmp_path, seed):
    folder, dice = write_traversal(tmp_path, metres=40), random.Random(seed)
    header, *rows = log_rows(FIRST, 40)

    def moved(row, metres):
        cells = row.split(',')
        return ','.join([*cells[:5], str(float(cells[5]) + metres), *cells[6:]])

    rows[60:64] = [moved(row, 30) for row in rows[60:64]]
    for index in dice.sample(range(70, len(rows) - 12), 20):
        bad = moved(rows[index], 0.5).replace('INS_SOLUTION_GOOD', 'INS_BAD_GPS_AGREEMENT')
        rows[index] = dice.choice(
            [bad, rows[index][:70], '', rows[index].replace('5735', 'x'), header]
        )
    rows += rows[20:25]
    dice.shuffle(rows)
    (folder / 'gps/ins.csv').write_text('\n'.join([header, *rows]))
    away, turned = errors(poses_of(folder))
    assert np.nanmax([away, turned]) < 0.01
    assert np.isnan(away).tolist() == [metres == 10 for metres in range(40)]


def test_poses_that_miss_the_images_or_the_map_are_named(tmp_path):
    reference, query = (write_traversal(tmp_path, day, metres=10) for day in (0, 1))
    vpr('map', reference, '--out', tmp_path / 'map', '--techniques', 'hog')
    command = 'evaluate', tmp_path / 'map', query, '--out', tmp_path / 'run'
    log = (query / 'gps/ins.csv').read_text()
    shutil.copy(reference / 'gps/ins.csv', query / 'gps')
    assert 'ins.csv has no pose from the time of the images' in refusal(*command)
    (query / 'gps/ins.csv').write_text(log.replace('GOOD', 'BAD'))
    assert 'ins.csv has no usable row' in refusal(*command)
    (query / 'gps/ins.csv').write_text(log.replace(',5735', ',5739'))
    assert 'in range of any place' in refusal(*command)


@pytest.mark.graph
def test_a_traversal_scores_alike_from_its_folder_its_bag_and_the_live_graph(tmp_path):
    reference = write_traversal(tmp_path, metres=30)
    query = write_traversal(tmp_path, 9, metres=30, rebuilt=range(10, 18))
    for image in sorted((query / 'mono_left').iterdir())[-4:]:  # A chunk that was not downloaded.
        image.unlink()
    vpr('map', reference, '--out', tmp_path / 'map', '--techniques', 'hog,cohog', '--spacing', 0.9)
    vpr('bag', query, '--out', tmp_path / 'bag')
    assert next(open_source(tmp_path / 'bag').frames()).picture.encoding == 'bayer_rggb8'
    runs = {
        'folder': ('evaluate', query),
        'bagged': ('evaluate', tmp_path / 'bag'),
        'live': ('replay', query),
    }
    for name, (command, source) in runs.items():
        vpr(command, tmp_path / 'map', source, '--out', tmp_path / name)
        assert figures(tmp_path / name) == figures(tmp_path / 'folder')
        # The log holds the pose of the camera, which looks 71° to the left.
        cameras = [frame.truth.pose for frame in RunLog(tmp_path / name)]
        cars = [pose._replace(yaw=pose.yaw - math.radians(71)) for pose in cameras]
        assert errors(cars).max() < 0.01
    assert summary(tmp_path / 'live')['queries'] == 26
    assert 18 / 26 <= summary(tmp_path / 'live')['techniques']['hog']['recall_at_1'] < 1
