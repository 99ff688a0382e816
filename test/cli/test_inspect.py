import json
import os
import re
import shlex

import cv2
import numpy as np
import pytest
from recordings import START, STORE, TICK, compressed, drive, image, pose, record
from rosbags.highlevel import AnyReader
from support import refusal, start_vpr, summary, vpr

from vpr_complement.core.records import Frame, Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation import inspection
from vpr_complement.report.inspection import draw_route
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.source import Source, SourceOptions

GREY = np.arange(48, dtype=np.uint8).reshape(6, 8)


def inspect(*words):
    assert 'Next: ' in vpr('inspect', *words)
    return json.loads(vpr('inspect', *words, '--json'))


def test_topics_rates_encodings_stamp_faults_and_coverage(tmp_path):
    ticks = [0, 1, 2, 2, 3, 5, 4, 6, None, *range(30, 42)]
    messages = [('/pose', START + n * TICK, pose(START + n * TICK, n)) for n in range(0, 31, 2)]
    for number, tick in enumerate(ticks):
        stamp = 0 if tick is None else START + tick * TICK
        picture = image(stamp, GREY if number < 15 else GREY[:4], 'mono8' if number else 'h264')
        messages.append(('/image', START + number * TICK, picture))
    found = inspect(record(tmp_path / 'bag', messages))
    assert found['topics'] == [
        {'name': '/image', 'type': 'sensor_msgs/msg/Image', 'messages': 21, 'hz': 10},
        {'name': '/pose', 'type': 'geometry_msgs/msg/PoseStamped', 'messages': 16, 'hz': 5},
    ]
    assert (found['encodings'], found['unreadable']) == ({'8x6 mono8': 13, '8x4 mono8': 6}, 1)
    assert found['stamps'] == {'zero': 1, 'repeated': 1, 'backwards': 1, 'gaps': 1}
    assert (found['frames'], found['truth']['coverage']) == (20, 9 / 20)
    assert len(found['problems']) == 6


def test_the_suggested_commands_run_and_choose_the_colour_camera_and_the_localiser(
    street, tmp_path, monkeypatch
):
    def more(stamp, x):
        return {
            '/depth/image': compressed(stamp, GREY),
            '/a_odom': pose(stamp, 0, frame_id='odom'),
            '/localiser': pose(stamp, x),
        }

    monkeypatch.chdir(tmp_path)
    drive(tmp_path / 'my drive', street / 'ref', more)
    found = inspect('my drive')
    assert (found['camera'], found['truth']['from']) == ('/image', '/localiser')
    assert '--image-topic: /depth/image, /image' in found['problems'][0]
    vpr(*shlex.split(found['next'])[1:], '--techniques', 'hog')
    vpr(*shlex.split(inspect('my drive', '--map', 'my drive_map')['next'])[1:])
    assert summary('my drive_run')['techniques']['hog']['recall_at_1'] == 1


@pytest.mark.parametrize(
    ('truth', 'overlap', 'problem'),
    [
        (lambda stamp, x: pose(stamp, x + 22), 0.5, None),
        (lambda stamp, x: pose(stamp, x, 50), 0, 'no frame is within 2 m'),
        (lambda stamp, x: pose(stamp, x, frame_id='odom'), None, 'own odometry'),
        (lambda stamp, x: pose(stamp - 3600 * SECOND, x), None, '3596.1 s from the images'),
    ],
)
def test_the_overlap_with_a_map(street, tmp_path, truth, overlap, problem):
    bag = drive(tmp_path / 'bag', street / 'ref', lambda *at: {'/pose': truth(*at)})
    found = inspect(bag, '--map', street / 'map')
    assert (found['map'] and found['map']['overlap']) == overlap
    assert [problem in text for text in found['problems']] == ([True] if problem else [])
    assert bool(found['next']) == (problem is None)


def test_the_plot_is_to_scale_with_y_up():
    route = np.array([[0.0, 0], [71, 0], [71, 4]])
    rows = draw_route(route, np.array([[35.0, 2], [71, 0]]), np.array([0, 1, 0], bool)).splitlines()
    assert rows[:3] == [' ' * 71 + 'o', ' ' * 35 + '.', 'S' + ' ' * 70 + '#']


def test_any_kind_of_source_can_be_inspected(tmp_path, monkeypatch):
    class Minimal(Source):
        def __len__(self):
            return 3

        def frames(self):
            return (Frame(second * SECOND, Raw.of(GREY, 'bayer_rggb8')) for second in (1, 2, 3))

    def opened(*arguments, lenient):
        source = Minimal(*arguments)
        source.truth.add(SECOND, Pose(0, 0))
        source.truth.add(2 * SECOND, Pose(3, 4))
        return source

    monkeypatch.setattr(inspection, 'open_source', opened)
    found = inspect(tmp_path)
    assert (found['hz'], found['encodings']) == (1, {'8x6 bayer_rggb8': 3})
    assert (found['truth']['coverage'], found['truth']['metres']) == (2 / 3, 5)


@pytest.mark.parametrize(
    ('name', 'frames', 'truth', 'problem'),
    [
        ('compressed.bag', 1, None, 'no poses'),
        ('nav2_turtlebot.mcap', 0, 'TF from map to base_link', 'no Image'),
        ('navsat.bag', 0, '/fix', 'several truth topics'),
        ('split_no_camera', 0, None, 'no Image'),
        ('t265.bag', 3, '/camera/odom/sample', 'own odometry'),
        ('tiny_images', 3, None, 'stamped 0'),
    ],
)
def test_other_peoples_bags(data, name, frames, truth, problem):
    path = data / 'bags' / name
    found = inspect(path)
    assert (found['frames'], found['truth']['from']) == (frames, truth)
    assert problem in ' '.join(found['problems'])
    with AnyReader([path], default_typestore=STORE) as reader:
        counts = {topic: info.msgcount for topic, info in reader.topics.items()}
    assert {topic['name']: topic['messages'] for topic in found['topics']} == counts


def test_inspecting_imports_neither_torch_nor_ros(street):
    environment = os.environ | {'PYTHONPROFILEIMPORTTIME': '1'}
    process = start_vpr('inspect', street / 'query', '--map', street / 'map', env=environment)
    out, err = process.communicate()
    assert 'Map: 100%' in out
    assert not re.search(r'\| +(torch|rclpy)$', err, re.MULTILINE)
    assert re.search(r'\| +numpy$', err, re.MULTILINE)


def write_route(folder, xs, hz=10):
    """Write a folder whose frames are at these x; with no rate, it has no stamps."""
    cv2.imwrite(str(folder / 'a.png'), GREY)
    rows = (f'a.png,{x},0' + (f',{100 + n / hz}' if hz else '') for n, x in enumerate(xs))
    (folder / 'poses.csv').write_text('\n'.join(['image,x,y' + ',stamp' * bool(hz), *rows]))
    return folder


@pytest.mark.parametrize(
    ('xs', 'speed'),
    [
        (range(0, 2000, 50), '500 m/s'),
        ([0] * 200 + list(range(0, 3000, 50)), '500 m/s'),
        (range(0, 40_000, 1000), '10,000 m/s'),
        ([0, 1000], '10,000 m/s'),
    ],
    ids=['a walk in millimetres', 'after a long wait', '10 km/s', 'two poses'],
)
def test_truth_that_is_too_fast_is_reported_and_refused(tmp_path, xs, speed):
    found = inspect(write_route(tmp_path, xs))
    assert ([speed in text for text in found['problems']], found['next']) == ([True], None)
    assert 'millimetres' in refusal('map', tmp_path, '--out', tmp_path / 'm', '--techniques', 'hog')
    open_source(tmp_path, SourceOptions(max_speed=20_000)).require_truth()


@pytest.mark.parametrize('metres', [39, 5000])
def test_an_isolated_jump_is_named_but_refuses_nothing(tmp_path, caplog, metres):
    found = inspect(write_route(tmp_path, [n + (metres - 1) * (n > 20) for n in range(40)]))
    (problem,) = found['problems']
    assert f'jump {metres}.0 m in 0.1 s at the stamp 102.000' in problem
    assert found['next']
    open_source(tmp_path).require_truth()
    assert problem in caplog.text


@pytest.mark.parametrize(
    ('xs', 'hz'),
    [
        (range(0, 800, 8), 10),
        (np.random.default_rng(0).normal(0, 0.15, 2000), 500),
        (range(0, 40_000, 1000), None),
    ],
    ids=['a fast train', 'noise at a high rate', 'places far apart without stamps'],
)
def test_plausible_truth_passes(tmp_path, xs, hz):
    assert open_source(write_route(tmp_path, xs, hz)).truth_faults() == []


def test_the_public_sets_are_not_refused(data):
    for table in data.glob('*/*/poses.csv'):
        open_source(table.parent).require_truth()


def test_the_calibration_beside_a_table_is_shown_and_checked(tmp_path):
    (write_route(tmp_path, range(3)) / 'camera.yaml').write_text(
        'image_width: 640\nimage_height: 480\ndistortion_model: equidistant\n'
        'camera_matrix: {rows: 3, cols: 3, data: [500, 0, 320.5, 0, 501, 240, 0, 0, 1]}\n'
        'distortion_coefficients: {rows: 1, cols: 4, data: [0.1, -1e-3, 0, 0]}\n'
    )
    text = vpr('inspect', tmp_path)
    assert 'fx 500, fy 501, cx 320.5, cy 240, distortion equidistant 0.1 -0.001 0 0' in text
    assert 'for images of 640x480, and there are images of 8x6' in text
    (tmp_path / 'camera.yaml').write_text('%YAML:1.0\nCamera.fx: 500\n')
    found = inspect(tmp_path)
    assert found['calibration'] is None
    assert "camera_info format: it has no 'camera_matrix'" in found['problems'][0]
