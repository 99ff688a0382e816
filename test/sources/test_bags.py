import json
import math
import shutil

import cv2
import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from recordings import START, TICK, image, pose, record
from rosbags import rosbag1
from rosbags.convert import convert
from rosbags.highlevel import AnyReader
from support import figures, refusal, vpr

from vpr_complement.core.stamps import stamp_of
from vpr_complement.geometry.tf import TransformTree
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.bags.files import bag_files
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import SourceOptions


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


def ros1_in_mcap(bag, out, encoding='ros1'):
    """Copy a ROS 1 bag's messages as they are, as `mcap convert` does."""
    with rosbag1.Reader(bag) as reader, out.open('wb') as file:
        writer, channels = McapWriter(file), {}
        writer.start('ros1')
        for link in reader.connections:
            name, definition = link.msgtype.replace('/msg/', '/'), link.msgdef.data.encode()
            schema = writer.register_schema(name, 'ros1msg', definition)
            channels[link.id] = writer.register_channel(link.topic, encoding, schema)
        for link, time, data in reader.messages():
            writer.add_message(channels[link.id], time, bytes(data), time)
        writer.finish()
    return out


def split_ros1(bag, folder):
    """Split a ROS 1 bag into twelve parts, so that their alphabetical order is the wrong one."""
    folder.mkdir()
    with rosbag1.Reader(bag) as reader:
        messages = list(reader.messages())
        for number, part in enumerate(np.array_split(range(len(messages)), 12)):
            with rosbag1.Writer(folder / f'drive_{number}.bag') as writer:
                links = {
                    old.id: writer.add_connection(
                        old.topic, old.msgtype, msgdef=old.msgdef.data, md5sum=old.digest
                    )
                    for old in reader.connections
                }
                for link, time, data in (messages[index] for index in part):
                    writer.write(links[link.id], time, data)
    return folder


@pytest.fixture(scope='module')
def ros1(bag):
    return converted(bag, bag.with_suffix('.bag'))


FORMS = ['mcap', 'one file', 'its metadata', 'no metadata', 'db3', 'zstd']


@pytest.mark.parametrize('form', [*FORMS, 'ROS 1', 'ROS 1 split', 'ROS 1 in MCAP'])
def test_every_form_of_bag_holds_the_folders_frames_and_poses(street, bag, ros1, tmp_path, form):
    path = {
        'mcap': lambda: bag,
        'one file': lambda: next(bag.glob('*.mcap')),
        'no metadata': lambda: shutil.copytree(
            bag, tmp_path / 'b', ignore=shutil.ignore_patterns('*.yaml')
        ),
        'db3': lambda: converted(bag, tmp_path / 'b'),
        'zstd': lambda: converted(bag, tmp_path / 'b', compression='zstd'),
        'ROS 1': lambda: ros1,
        'ROS 1 split': lambda: split_ros1(ros1, tmp_path / 'b'),
        'ROS 1 in MCAP': lambda: ros1_in_mcap(ros1, tmp_path / 'b.mcap'),
        'its metadata': lambda: bag / 'metadata.yaml',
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
    poses = Trajectory.from_arrays(*tree.poses('map', 'base_link', 1.0)).known()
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


def test_a_folder_of_ros1_bags_is_one_recording_only_if_their_names_say_so(ros1, street, tmp_path):
    parts = ['a_2024-01-01-10-00-00_0.bag', 'a_2024-01-01-10-05-00_1.bag']
    for name in (*parts, 'a_2024-01-01-10-05-00_1.orig.bag'):
        (tmp_path / name).symlink_to(ros1)
    (tmp_path / 'a_2024-01-01-10-10-00_2.bag.active').write_bytes(ros1.read_bytes()[:9000])
    source = open_source(tmp_path)
    assert len(source) == 80
    assert ['bag.active is cut short' in fault for fault in source.faults] == [True]
    (tmp_path / 'b.bag').symlink_to(ros1)
    assert 'several recordings' in refusal('inspect', tmp_path)
    (tmp_path / 'mav0').mkdir()
    assert not bag_files(tmp_path)
    (tmp_path / 'b.bag').unlink()
    shutil.copytree(street / 'ref', tmp_path, dirs_exist_ok=True)
    assert len(open_source(tmp_path)) == 40


def test_a_camera_in_a_foreign_encoding_or_a_video_codec_is_named(ros1, tmp_path):
    foreign = ros1_in_mcap(ros1, tmp_path / 'a.mcap', 'protobuf')
    assert 'encoded as protobuf' in refusal('map', foreign, '--out', tmp_path / 'map')
    with (tmp_path / 'b.mcap').open('wb') as file:
        writer = McapWriter(file)
        writer.start('ros2')
        schema = writer.register_schema('ffmpeg_image_transport_msgs/msg/FFMPEGPacket', '', b'')
        writer.add_message(writer.register_channel('/camera/ffmpeg', 'cdr', schema), 1, b'0', 1)
        writer.finish()
    refused = refusal('map', tmp_path / 'b.mcap', '--out', tmp_path / 'map')
    for text in (refused, vpr('inspect', tmp_path / 'b.mcap')):
        assert '/camera/ffmpeg is H.264' in text
        assert 'image_transport republish' in text


def test_inspect_takes_a_stereo_cameras_picture_and_not_what_it_computes(tmp_path):
    grey = np.arange(48, dtype=np.uint8).reshape(6, 8)
    topics = {
        '/zed/a_float': image(START, grey.astype(np.float32), '32FC1'),
        '/zed/a_range': image(START, grey.astype(np.uint16), '16UC1'),
        '/zed/confidence/confidence_map': image(START, grey.astype(np.float32), '32FC1'),
        '/zed/disparity/image': image(START, grey),
        '/zed/left/image_rect': image(START, grey),
        '/zed/right/image_rect': image(START, grey),
    }
    path = record(tmp_path / 'bag', [(name, START, each) for name, each in topics.items()])
    assert json.loads(vpr('inspect', path, '--json'))['camera'] == '/zed/left/image_rect'
