"""The robot's graph, live: nodes that die, and input that is wrong."""

import importlib.util
import math
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager

import cv2
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from robot import Camera, outside_cloud, robot
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from support import summary

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import as_bytes, header, image_message, odometry_message
from vpr_complement.ros.launch.graph import robot_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.parameters import EvaluatorParameters
from vpr_complement.ros.truth import TruthFeed
from vpr_complement.sources.pixels import Raw, decode

pytestmark = pytest.mark.graph

PATIENT = 30.0
"""A deadline that no healthy node misses, however busy the machine."""


def logged(run):
    return {frame.request.stamp: frame for frame in RunLog(run)}


def until_logged(bot, run, stamp):
    return bot.until(lambda: logged(run).get(stamp))


def test_a_late_technique_and_a_killed_selector_and_evaluator_lose_no_frame(street, tmp_path):
    others = ['gate', 'selector', 'evaluator', 'hog']
    with robot(street, others, run=str(tmp_path), deadline=1.0, pinned='hog,cohog') as bot:
        camera, sent = Camera(bot, truth=True), []
        bot.listen(DiagnosticArray, topics.ALL_REQUESTS)
        bot.until(lambda: bot.node.count_subscribers(topics.ALL_REQUESTS) == 3)

        def drive():
            sent.append(stamp := camera.send(len(sent) % 40))
            bot.until(lambda: stamp in map(stamp_of, bot.heard[topics.ALL_REQUESTS]))
            time.sleep(0.1)

        def until_selected(*names):
            since = len(sent)

            def found():
                frames = (logged(tmp_path).get(stamp) for stamp in sent[since:])
                return any(
                    f and f.answer and f.answer.selection.techniques == names for f in frames
                )

            bot.until(found, drive)

        until_selected('hog')
        bot.supervisor.start(robot_graph({'map': str(street / 'map'), 'techniques': 'cohog'})[-1])
        until_selected('cohog', 'hog')
        for name in ('selector', 'evaluator'):
            before = logged(tmp_path).keys()
            bot.kill(name)
            for _ in range(3):
                drive()
            bot.supervisor.start(bot.specs[name])
            until_selected('cohog', 'hog')
            assert before < logged(tmp_path).keys()
        until_logged(bot, tmp_path, sent[-1])
    result = summary(tmp_path)
    assert result['frames'] + result['dropped'] == len(sent)
    assert result['dropped'] >= 3
    assert {entry['recall_at_1'] for entry in result['techniques'].values()} == {1}


def test_corrupt_frames_malformed_hypotheses_and_late_truth_stop_no_node(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path), deadline=PATIENT) as bot:
        camera = Camera(bot, truth=True)
        truth, camera.truth = camera.truth, None
        mine = bot.node.create_publisher(PointCloud2, 'hypotheses/mine', 5)
        bot.until(lambda: mine.get_subscription_count() == 3)
        stamps = [bot.stamp + n * SECOND // 10 for n in range(8)]
        whole = serialize_message(CompressedImage(header=header(stamps[2]), format='jpeg'))
        corrupt = {1: CompressedImage(header=header(stamps[1]), data=as_bytes(b'\xff\xd8 no more'))}
        corrupt[2] = whole[:14]
        for place, stamp in enumerate(stamps):
            if place in corrupt:
                camera.images.publish(corrupt[place])
                assert bot.answer(stamp)['place'] is None
            else:
                assert camera.show(place, stamp)['place'] == place
        for cloud in (
            outside_cloud(stamps[0], place=[1], score=[1], map_id=[math.nan]),
            serialize_message(outside_cloud(stamps[0], place=[1], score=[1]))[:30],
            outside_cloud(stamps[0], place=[400], score=[1]),
        ):
            mine.publish(cloud)
        bot.until_warned('evaluator', 'from mine: it names a place that is not one of 0 to 39')
        bot.until_warned('hog', 'empty or corrupt')
        assert not logged(tmp_path)
        for place, stamp in enumerate(stamps):
            truth.publish(odometry_message(stamp, 'map', Pose(place, 0)))
        until_logged(bot, tmp_path, stamps[-1])
        assert [process.poll() for process in bot.supervisor.processes.values()] == [None] * 5
    result = summary(tmp_path)
    assert [result[key] for key in ('queries', 'unanswered', 'without_truth')] == [6, 2, 0]
    assert {name: each['recall_at_1'] for name, each in result['techniques'].items()} == {'hog': 1}


def test_incompatible_qos_and_odometry_are_named_and_the_camera_may_change(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path), deadline=PATIENT) as bot:
        images = bot.node.create_publisher(Image, 'image', 5)
        truth = bot.node.create_publisher(Odometry, 'ground_truth', 5)
        bot.until_up(images, truth)
        assert 'QoS' not in bot.health('gate')[-1].message
        ekf, rival = bot.add_node('ekf'), bot.add_node('rival')
        ekf.create_subscription(PoseWithCovarianceStamped, 'pose', lambda _: None, topics.latched())
        bot.until_warned('gate', 'incompatible QoS on /pose, from selector to ekf: Volatile')
        rival.create_publisher(PointCloud2, 'hypotheses/hog', qos_profile_sensor_data)
        bot.until_warned('gate', '/hypotheses/hog, from rival to selector: Best effort')

        truth.publish(odometry_message(SECOND, 'odom', Pose(0, 0)))
        bot.until_warned('evaluator', "the run's own odometry ('odom')")
        for place, size in ((7, (320, 240)), (21, (133, 100))):
            grey = cv2.cvtColor(cv2.resize(decode(bot.pictures[place]), size), cv2.COLOR_BGR2GRAY)
            padded = cv2.copyMakeBorder(grey.astype('u2') * 257, 0, 0, 0, 3, cv2.BORDER_CONSTANT)
            raw = Raw(*grey.shape, 'mono16', 0, padded.astype('>u2').tobytes(), 1)
            truth.publish(odometry_message(place * SECOND, 'odom', Pose(place, 0)))
            images.publish(image_message(place * SECOND, raw))
            assert bot.answer(place * SECOND)['place'] == place
        until_logged(bot, tmp_path, 21 * SECOND)
    assert (summary(tmp_path)['queries'], summary(tmp_path)['without_truth']) == (0, 2)


def test_moved_truth_is_named_and_a_full_disk_ends_only_the_evaluator(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path), deadline=PATIENT) as bot:
        camera = Camera(bot, truth=True)
        truth, camera.truth = camera.truth, None
        for place in range(25):
            truth.publish(odometry_message(bot.stamp + SECOND // 10, 'map', Pose(place + 10, 0)))
            camera.show(place)
        until_logged(bot, tmp_path, bot.stamp)
        bot.until_warned('evaluator', 'shifted or turned')

        evaluator = bot.supervisor.processes['evaluator']
        size = (tmp_path / 'log.sqlite-wal').stat().st_size
        resource.prlimit(evaluator.pid, resource.RLIMIT_FSIZE, (size, size))
        camera.truth = truth
        camera.show(25)
        with pytest.raises(VprError, match=f'cannot use the run log {tmp_path}'):
            bot.supervisor.wait_for('evaluator')
        assert camera.show(26)['place'] == 26
    assert (len(RunLog(tmp_path)), summary(tmp_path)['frames']) == (25, 25)
    assert not summary(tmp_path)['finished']


needs_tf = pytest.mark.skipif(
    not importlib.util.find_spec('tf2_msgs'), reason='tf2_msgs has no wheel'
)


def link(stamp, parent, child, x):
    from tf2_msgs.msg import TFMessage

    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    message.transform.translation.x = float(x)
    return TFMessage(transforms=[message])


@contextmanager
def truth_feed(street, namespace=''):
    """Give a node that plays the robot, and the truth that another node hears from it."""
    with robot(street, only=[]) as bot:
        node = bot.add_node('evaluator', namespace=namespace)
        yield bot, TruthFeed(node, Map(street / 'map'), EvaluatorParameters(), lambda: None)


@needs_tf
def test_a_namespaced_robot_takes_its_own_tf_and_holds_a_slow_correction(street):
    from tf2_msgs.msg import TFMessage

    with truth_feed(street, 'robot1') as (bot, feed):
        ours, other = (bot.node.create_publisher(TFMessage, t, 100) for t in ('/robot1/tf', '/tf'))
        bot.until(lambda: ours.get_subscription_count() and other.get_subscription_count())
        stamps = [(100 + tick) * SECOND // 2 for tick in range(10)]
        for publisher, offset in ((ours, 10), (other, 500)):
            publisher.publish(link(stamps[0], 'map', 'odom', offset))
            for x, stamp in enumerate(stamps):
                publisher.publish(link(stamp, 'odom', 'base_link', x))
        bot.until(lambda: feed.trajectory.reaches(stamps[-1]))
        assert [feed.trajectory.at(stamp).x for stamp in stamps] == list(range(10, 20))


@pytest.mark.parametrize('kind', [PointStamped, TransformStamped])
def test_motion_capture_is_truth_live(street, kind):
    message = kind(header=header(SECOND, 'map'))
    (message.point if kind is PointStamped else message.transform.translation).x = 7.0
    with truth_feed(street) as (bot, feed):
        publisher = bot.node.create_publisher(kind, 'ground_truth', 5)
        assert (
            bot.until(lambda: feed.trajectory.at(SECOND), lambda: publisher.publish(message)).x == 7
        )


@needs_tf
def test_tf_is_truth_unless_our_own_poses_feed_it(street, tmp_path):
    from tf2_msgs.msg import TFMessage

    with robot(street, techniques='hog', run=str(tmp_path)) as bot:
        camera, amcl = Camera(bot), bot.add_node('amcl')
        moving = amcl.create_publisher(TFMessage, '/tf', 100)
        fixed = bot.node.create_publisher(TFMessage, '/tf_static', topics.latched())
        fixed.publish(link(0, 'base_footprint', 'base_link', 0.25))

        def drive():
            """Give a frame's true x. AMCL dates its transform ahead."""
            stamp = bot.stamp + SECOND // 10
            moving.publish(link(stamp + SECOND // 2, 'map', 'odom', 10))
            moving.publish(link(stamp, 'odom', 'base_footprint', -3.25))
            camera.show(7)
            truth = until_logged(bot, tmp_path, stamp).truth
            return truth and truth.pose.x

        assert bot.until(drive) == 7
        amcl.create_subscription(PoseWithCovarianceStamped, 'pose', lambda _: None, 1)
        bot.until(lambda: drive() is None)
        assert [drive() for _ in range(3)] == [None] * 3
    assert summary(tmp_path)['techniques']['hog']['recall_at_1'] == 1


def test_a_parameter_file_that_is_not_yaml_is_named_in_one_line(tmp_path):
    (file := tmp_path / 'robot.yaml').write_text('/**:\n\tros__parameters:\n\t\tdeadline: 2\n')
    command = [
        sys.executable,
        '-m',
        'vpr_complement.ros.nodes.gate',
        '--ros-args',
        '--params-file',
        file,
    ]
    with private_domain() as environment:
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, 'Traceback' in done.stderr) == (2, False)
    assert str(file) in done.stderr.splitlines()[-1]
