import json
import os
import re
import shlex

import numpy as np
import pytest
from recordings import START, STORE, TICK, compressed, drive, image, pose, record
from rosbags.highlevel import AnyReader
from support import start_vpr, summary, vpr

from vpr_complement.cli import inspect as command
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import SECOND, Pose
from vpr_complement.report.route import draw_route
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.source import Source

GREY = np.zeros((6, 8), np.uint8)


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

    def opened(*arguments):
        source = Minimal(*arguments)
        source.truth.add(SECOND, Pose(0, 0))
        source.truth.add(2 * SECOND, Pose(3, 4))
        return source

    monkeypatch.setattr(command, 'open_source', opened)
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
