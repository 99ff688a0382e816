import math
import shutil

import cv2
import numpy as np
import pytest
from recordings import START, TICK, image, pose, record
from rosbags.convert import convert
from rosbags.highlevel import AnyReader
from support import figures, refusal, vpr

from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.pose_messages import stamp_of
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.tf import TransformTree


@pytest.fixture(scope='module')
def bag(street, tmp_path_factory):
    path = tmp_path_factory.mktemp('bag') / 'query'
    vpr('bag', street / 'query', '--out', path)
    return path


def converted(bag, out, storage='sqlite3', compression=None):
    options = {
        'dst_storage': storage,
        'dst_version': 8,
        'compress': compression,
        'compress_mode': 'file',
    }
    filters = dict.fromkeys(
        ['exclude_topics', 'include_topics', 'exclude_msgtypes', 'include_msgtypes'], ()
    )
    convert([bag], out, default_typestore=None, typestore=None, **options, **filters)
    return out


@pytest.mark.parametrize('form', ['mcap', 'one file', 'no metadata', 'db3', 'zstd', 'ROS 1'])
def test_every_form_of_bag_holds_the_folders_frames_and_poses(street, bag, tmp_path, form):
    path = {
        'mcap': lambda: bag,
        'one file': lambda: next(bag.glob('*.mcap')),
        'no metadata': lambda: shutil.copytree(
            bag, tmp_path / 'b', ignore=shutil.ignore_patterns('*.yaml')
        ),
        'db3': lambda: converted(bag, tmp_path / 'b'),
        'zstd': lambda: converted(bag, tmp_path / 'b', compression='zstd'),
        'ROS 1': lambda: converted(bag, tmp_path / 'b.bag'),
    }[form]()
    folder, read = open_source(street / 'query'), open_source(path)
    assert list(read.truth.samples()) == list(folder.truth.samples())
    for ours, theirs in zip(read.frames(), folder.frames(), strict=True):
        assert ours.stamp == theirs.stamp
        assert np.array_equal(decode(ours.picture), decode(theirs.picture))


def test_a_bag_scores_as_its_folder(street, street_run, bag, tmp_path):
    vpr('evaluate', street / 'map', bag, '--out', tmp_path)
    assert figures(tmp_path) == figures(street_run)


def test_a_topic_that_is_not_there_is_refused_with_the_choices(street, bag, tmp_path):
    command = 'evaluate', street / 'map', bag, '--out', tmp_path / 'run'
    assert '/camera/image_raw' in refusal(*command, '--image-topic', '/left')
    assert '/ground_truth' in refusal(*command, '--truth-topic', '/gps')
    assert not (tmp_path / 'run').exists()


def test_a_file_that_is_no_bag_is_refused(tmp_path):
    (tmp_path / 'x.mcap').write_text('nothing')
    assert 'not a readable bag' in refusal('bag', tmp_path / 'x.mcap', '--out', tmp_path / 'out')


def test_several_cameras_are_listed_and_one_can_be_chosen(data, tmp_path):
    t265 = data / 'bags/t265.bag'
    assert 'fisheye1/image_raw, /camera/fisheye2' in refusal('map', t265, '--out', tmp_path / 'm')
    source = open_source(t265, SourceOptions(image_topic='camera/fisheye2/image_raw'))
    assert [decode(frame.picture).shape for frame in source.frames()] == [(800, 848)] * 3
    assert len(source.truth) == 19


def test_other_peoples_bags_are_read_or_refused_by_cause(data, tmp_path):
    def mapping(name):
        return refusal('map', data / 'bags' / name, '--out', tmp_path / 'm', '--techniques', 'hog')

    assert 'no image topic; its topics: AAA' in mapping('split_no_camera')
    assert 'has no poses' in mapping('compressed.bag')
    for name in ('compressed.bag', 'tiny_images'):
        assert decode(next(open_source(data / 'bags' / name).frames()).picture).size >= 4


def test_tf_gives_the_pose_that_amcl_reports(data):
    tree, reported = TransformTree(), []
    with AnyReader([data / 'bags/nav2_turtlebot.mcap']) as reader:
        for link, _, raw in reader.messages():
            message = reader.deserialize(raw, link.msgtype)
            if link.topic.startswith('/tf'):
                tree.add(message.transforms, static=link.topic == '/tf_static')
            elif link.topic == '/amcl_pose':
                reported.append(message)
    poses = [(stamp, pose) for stamp, pose in tree.poses('map', 'base_link', 1.0) if pose]
    stamps = np.array([stamp for stamp, _ in poses])
    gaps = []
    for message in reported:
        pose, at = poses[np.abs(stamps - stamp_of(message)).argmin()][1], message.pose.pose.position
        gaps.append(math.dist(pose[:2], (at.x, at.y)))
    assert np.median(gaps) < 0.1


def test_a_camera_may_change_its_resolution_and_encoding_midway(street, tmp_path):
    messages = []
    for x, frame in enumerate(open_source(street / 'ref').frames()):
        stamp, pixels = START + x * TICK, decode(frame.picture)
        changed = cv2.resize(pixels, (400, 300))[..., ::-1].copy()
        picture = image(stamp, pixels, 'bgr8') if x < 20 else image(stamp, changed, 'rgb8')
        messages += [('/image', stamp, picture), ('/pose', stamp, pose(stamp, x))]
    bag = record(tmp_path / 'bag', messages)
    vpr('evaluate', street / 'map', bag, '--out', tmp_path / 'run', '--radius', 0)
    assert figures(tmp_path / 'run')['techniques']['hog']['recall_at_1'] == 1
