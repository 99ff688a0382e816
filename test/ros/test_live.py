"""The robot's graph, live: a camera that waits for nobody, and faults."""

import math
import signal
import time

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from robot import Camera, outside_cloud, robot
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_srvs.srv import Trigger
from support import listing, summary

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.ros.codecs.clouds import decode_hypothesis, encode_hypothesis
from vpr_complement.ros.codecs.messages import header, image_message, odometry_message
from vpr_complement.ros.codecs.statuses import decode_statistics, values_of
from vpr_complement.ros.launch.graph import robot_graph
from vpr_complement.sources.pixels import Raw, decode

pytestmark = pytest.mark.graph


def test_a_best_effort_camera_with_3_mb_frames_and_sparse_truth(street, tmp_path):
    with robot(street, run=str(tmp_path), radius=1.0) as bot:
        camera = bot.node.create_publisher(Image, 'image', qos_profile_sensor_data)
        truth = bot.node.create_publisher(PoseStamped, 'ground_truth', qos_profile_sensor_data)
        bot.until_up(camera, truth)
        for place in range(25):
            stamp = bot.stamp + place * SECOND // 4
            image = cv2.resize(decode(bot.pictures[place]), (1024, 1024))
            camera.publish(image_message(stamp, Raw.of(image)))
            assert abs(bot.answer(stamp)['place'] - place) <= 1
            if place % 3 == 0:  # After the frames that need it, and at a third of their rate.
                sample = PoseStamped(header=header(stamp, 'map'))
                sample.pose.position.x = float(place)
                truth.publish(sample)
        bot.until(lambda: [m for m in bot.heard['statistics'] if stamp_of(m) == stamp])
        published = decode_statistics(bot.heard['statistics'][-1])
        pose = bot.heard['pose'][-1]
        assert (stamp_of(pose), pose.header.frame_id) == (stamp, 'map')
        assert pose.pose.pose.position.x == pytest.approx(24, abs=0.25)
        assert min(pose.pose.covariance[::7]) > 0
        assert decode_hypothesis(bot.heard['fused'][-1], Map(street / 'map')).best == 24
    assert [frame.truth.pose.x for frame in RunLog(tmp_path)] == pytest.approx(range(25))
    assert (
        published['pairs']['cohog+hog']['mape']
        == summary(tmp_path)['pairs']['cohog+hog']['mape']
        == 1
    )


def test_a_technique_that_hangs_or_dies_is_done_without_and_taken_back(street, tmp_path):
    with robot(street, run=str(tmp_path), deadline=1.0, pinned='hog,cohog') as bot:
        camera = Camera(bot, truth=True)
        assert camera.show(0)['techniques'] == ['cohog', 'hog']
        cohog = bot.supervisor.processes['cohog']
        cohog.send_signal(signal.SIGSTOP)
        assert [camera.show(place)['techniques'] for place in (1, 2, 3)] == [['hog']] * 3
        bot.until_warned('gate', 'no answer in time from cohog')
        cohog.send_signal(signal.SIGCONT)
        bot.until(lambda: camera.show(4)['techniques'] == ['cohog', 'hog'])
        cohog.terminate()
        cohog.wait()
        assert camera.show(5)['techniques'] == ['hog']
        bot.supervisor.start(bot.specs['cohog'])
        bot.until(lambda: camera.show(6)['techniques'] == ['cohog', 'hog'], lambda: time.sleep(0.1))
    cohog = summary(tmp_path)['techniques']['cohog']
    assert cohog['dropped'] >= 4
    assert cohog['recall_at_1'] == 1


def test_a_looping_bag_repeated_stamps_and_a_restarted_evaluator_skew_no_count(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path)) as bot:
        camera = Camera(bot, truth=True)
        for loop in range(2):
            for place in range(5):
                camera.show(place, (1 + place) * SECOND)
                camera.send(place, (1 + place) * SECOND)
            bot.until(lambda loop=loop: len(RunLog(tmp_path)) == 5 * (loop + 1))
        bot.until_warned('gate', 'repeat their stamps')
        bot.supervisor.processes['evaluator'].terminate()
        bot.supervisor.processes['evaluator'].wait()
        bot.heard['/diagnostics'].clear()
        bot.supervisor.start(bot.specs['evaluator'])
        bot.until_up(camera.truth)
        camera.show(9)
        bot.until(lambda: len(RunLog(tmp_path)) == 11)
    result = summary(tmp_path)
    assert (result['queries'], result['dropped'], result['techniques']['hog']['recall_at_1']) == (
        11,
        10,
        1,
    )


def test_clouds_are_read_whoever_wrote_them(street):
    place_map = Map(street / 'map')
    found = decode_hypothesis(
        outside_cloud(1, place=[4, 9, 4, 2], score=[0.1, 0.9, 0.5, 0.2]), place_map
    )
    assert (found.places.tolist(), found.calibrated_best) == ([9, 4, 2], 9)
    assert decode_hypothesis(PointCloud2(), place_map).best is None
    assert decode_hypothesis(encode_hypothesis(1, None, place_map), place_map) is None
    ours = encode_hypothesis(1, listing(7, 3), place_map)
    assert np.frombuffer(ours.data, '<f4').reshape(2, -1)[:, 0].tolist() == [7, 3]
    ours.width = 3
    for cloud in (
        ours,
        outside_cloud(1, place=[40], score=[1]),
        outside_cloud(1, place=[1], score=[math.nan]),
        outside_cloud(1, place=[1]),
        outside_cloud(1, place=[1.5], score=[1]),
        outside_cloud(1, place=[1], score=[1], map_id=[math.nan]),
        outside_cloud(1, place=[1, 2], score=[1, 0], evidence=[1e30, 0]),
    ):
        with pytest.raises(VprError):
            decode_hypothesis(cloud, place_map)


def test_an_outside_node_joins_the_comparison_unless_it_is_of_another_map(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path)) as bot:
        extra = {}
        mine = bot.node.create_publisher(PointCloud2, 'hypotheses/mine', 5)

        def answer(image):
            mine.publish(outside_cloud(stamp_of(image), place=[3, 20], score=[1, 0], **extra))

        camera = Camera(bot, truth=True)
        bot.node.create_subscription(CompressedImage, 'gate/image', answer, 5)
        bot.until(lambda: mine.get_subscription_count() == 3)
        bot.until(lambda: 'mine' in camera.show(3)['awake'])
        camera.show(3)
        extra['map_id'] = [5, 5]
        assert camera.show(3)['techniques'] == ['hog']
        bot.until_warned('selector', 'refused a hypothesis from mine: it is of map 5')
    assert summary(tmp_path)['pairs']['hog+mine']['fused_recall_at_1'] == 1


def test_pinning_and_relocalising_at_run_time(street):
    with robot(street, ['gate', 'hog', 'cohog', 'selector'], relocalize_when_lost=True) as bot:
        graph = robot_graph({'map': str(street / 'map')})
        bot.supervisor.start(next(node for node in graph if node.name == 'navigator'))
        camera = Camera(bot)

        def pin(names):
            parameters = [Parameter('pinned', value=names).to_parameter_msg()]
            return bot.call(
                SetParameters, 'selector/set_parameters', parameters=parameters
            ).results[0]

        assert 'choices: cohog, hog' in pin(['sift']).reason
        assert not bot.call(Trigger, 'relocalize').success
        assert pin(['hog']).successful
        answers = [camera.show(place) for place in range(15)]
        assert {(*answer['techniques'], answer['reason']) for answer in answers} == {
            ('hog', 'pinned')
        }
        assert bot.call(Trigger, 'relocalize').success
        (sent,) = bot.until(lambda: bot.heard['initialpose'])
        assert sent.header.frame_id == 'map'
        assert sent.pose.pose.position.x == pytest.approx(14, abs=0.25)

        # Only the selector was told to relocalize when lost, and it passes that on.
        amcl = bot.node.create_publisher(PoseWithCovarianceStamped, 'amcl_pose', 1)
        bot.until(amcl.get_subscription_count)
        lost = PoseWithCovarianceStamped()
        for place in range(15, 40):
            camera.show(place)
            lost.header, lost.pose.pose.position.x = header(bot.stamp, 'map'), place - 12.0
            amcl.publish(lost)
        bot.until(lambda: len(bot.heard['initialpose']) >= 2)
        assert bot.heard['initialpose'][1].pose.pose.position.x > 19
        bot.until(lambda: camera.show(39)['initial_poses'] == len(bot.heard['initialpose']))
        assert not bot.node.count_publishers('/tf')


def test_faults_of_the_input_are_named_and_bad_truth_is_not_scored(street, tmp_path):
    with robot(street, techniques='hog', run=str(tmp_path), deadline=0.5, max_gap=0.2) as bot:
        bot.until_warned('gate', 'nobody publishes /image')
        camera = Camera(bot)
        bot.until_warned('gate', 'stamped 0', lambda: (camera.send(0, 0), time.sleep(0.05)))
        bot.stamp = 1000 * SECOND
        ekf = bot.add_node('ekf')
        truth = ekf.create_publisher(Odometry, 'ground_truth', 5)

        def drive(offset=0):
            truth.publish(odometry_message(bot.stamp + SECOND // 10 + offset, 'map', Pose(1, 0)))
            camera.show(1)
            time.sleep(0.05)

        bot.until_warned('evaluator', 'another clock', lambda: drive(10**6 * SECOND))
        ekf.create_subscription(PoseWithCovarianceStamped, 'pose', lambda _: None, 1)
        bot.until_warned(
            'evaluator', 'comes from /ekf, which takes our own poses', lambda: drive(10**6 * SECOND)
        )
        for _ in range(3):
            drive()
    assert summary(tmp_path)['queries'] == 0
    assert summary(tmp_path)['without_truth'] > 3


def test_a_technique_node_alone_follows_its_lifecycle_and_builds_no_backlog(street):
    with robot(street, only=['hog'], autostart=False, gated=False, delay=0.3) as bot:
        images = bot.node.create_publisher(Image, 'image', 20)
        bot.until(images.get_subscription_count)
        assert bot.call(GetState, 'hog/get_state').current_state.label == 'unconfigured'
        described = bot.call(
            DescribeParameters, 'hog/describe_parameters', names=['map', 'threads']
        )
        assert all(each.description for each in described.descriptors)
        for step in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE):
            assert bot.call(ChangeState, 'hog/change_state', transition=Transition(id=step)).success
        bot.until(lambda: bot.node.count_publishers('hypotheses/hog'))
        for stamp in range(1, 21):
            images.publish(image_message(stamp, Raw.of(decode(bot.pictures[stamp]))))
            time.sleep(0.03)
        answers = bot.heard['hypotheses/hog']
        bot.until(lambda: answers and stamp_of(answers[-1]) == 20)
        assert len(answers) < 10
        bot.until(
            lambda: (
                bot.health('hog')
                and values_of(bot.health('hog')[-1])['dropped'] == 20 - len(answers)
            )
        )
        for step in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_CLEANUP):
            assert bot.call(ChangeState, 'hog/change_state', transition=Transition(id=step)).success
        bot.until(lambda: not bot.node.count_publishers('hypotheses/hog'))
