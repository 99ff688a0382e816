"""The launch files and the viewer, where a distribution and a built workspace are sourced."""

import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from robot import Camera, robot
from sensor_msgs.msg import Image
from support import figures, until, vpr

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.ros.codecs.messages import header, odometry_message
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.sources.pixels import decode

pytestmark = [
    pytest.mark.graph,
    pytest.mark.skipif(not shutil.which('ros2'), reason='ros2 launch has no wheel'),
]


def launch(name, stdout=None, **arguments):
    words = (f'{key}:={value}' for key, value in arguments.items())
    file = ['vpr_complement', f'{name}.launch.py'] if isinstance(name, str) else [name]
    return subprocess.Popen(['ros2', 'launch', *file, *words], stdout=stdout, text=True)


def test_the_replay_launch_file_scores_as_vpr_evaluate_does(street, street_run, tmp_path):
    process = launch('replay', map=street / 'map', source=street / 'query', run=tmp_path)
    try:
        assert process.wait(300) == 0
    finally:
        process.send_signal(signal.SIGINT)
    assert figures(tmp_path) == figures(street_run)


def test_the_replay_launch_file_gives_up_on_a_stopped_node(street, tmp_path):
    arguments = {'map': street / 'map', 'source': street / 'query', 'run': tmp_path, 'rate': 0.01}
    with launch('replay', subprocess.PIPE, techniques='hog', **arguments) as process:
        try:
            until(lambda: (tmp_path / 'summary.json').exists() and len(RunLog(tmp_path)))
            nodes = psutil.Process(process.pid).children()
            next(each for each in nodes if '__node:=hog' in each.cmdline()).suspend()
            said = process.communicate(timeout=120)[0]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode != 0
    assert 'gave up waiting for the node hog' in said
    assert not any(each.is_running() for each in nodes)


BRINGUP = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, LogInfo
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter
from launch_ros.substitutions import FindPackageShare

def generate_launch_description():
    ours = [FindPackageShare('vpr_complement'), '/launch/robot.launch.py']
    return LaunchDescription([
        SetParameter('bond_heartbeat_period', 0.0),
        GroupAction([PushRosNamespace('one'), IncludeLaunchDescription(ours)], scoped=False),
        DeclareLaunchArgument('params_file', default_value='nav2_params.yaml'),
        LogInfo(msg=['Nav2 has ', LaunchConfiguration('map'), LaunchConfiguration('params_file')]),
    ])
"""


def test_included_in_a_namespace_it_neither_takes_nor_changes_nav2s_arguments(street, tmp_path):
    (file := tmp_path / 'bringup.launch.py').write_text(BRINGUP)
    arguments = {'map': 'site.yaml', 'vpr_map': street / 'map', 'namespace': 'one'}
    topics = {'image': '/image', 'selection_topic': '/selection', 'gate_image': '/gate/image'}
    with (
        robot(street, only=[]) as bot,
        launch(file, subprocess.PIPE, techniques='hog', **arguments, **topics) as process,
    ):
        try:
            camera = Camera(bot)
            bot.until(lambda: all(map(bot.health, ['one/selector', 'one/hog', 'one/gate'])))
            bot.until(lambda: camera.show(12)['place'] == 12)
        finally:
            process.send_signal(signal.SIGINT)
        assert 'Nav2 has site.yamlnav2_params.yaml' in process.communicate()[0]


@pytest.mark.skipif(not importlib.util.find_spec('cv_bridge'), reason='cv_bridge has no wheel')
def test_the_robot_launch_file_gives_answers_and_the_viewers_picture(street):
    with robot(street, only=[]) as bot, launch('robot', map=street / 'map', viewer=True) as process:
        try:
            bot.listen(Image, 'matches')
            camera = Camera(bot)
            bot.until(lambda: all(map(bot.health, ['selector', 'hog', 'cohog'])))
            bot.until(lambda: camera.show(12)['place'] == 12 and bot.heard['matches'])
        finally:
            process.send_signal(signal.SIGINT)
        picture = bot.heard['matches'][-1]
        assert 1000 * SECOND < stamp_of(picture) <= bot.stamp
        assert decode(picture).std() > 10
    assert process.returncode == 0


def needs_package(name):
    prefixes = filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep))
    found = any(Path(prefix, 'lib', name).is_dir() for prefix in prefixes)
    return pytest.mark.skipif(not found, reason=f'{name} is not installed')


def send_and_listen(camera):
    camera.send(12)
    end = time.monotonic() + 0.5
    while time.monotonic() < end:
        camera.bot.executor.spin_once(timeout_sec=0.05)


@needs_package('nav2_lifecycle_manager')
def test_no_order_of_the_managers_commands_and_no_swap_while_paused_ends_a_node(street, tmp_path):
    from nav2_msgs.srv import ManageLifecycleNodes

    vpr('map', street / 'query', '--out', tmp_path / 'new', '--techniques', 'hog,cohog')
    (link := tmp_path / 'link').symlink_to(street / 'map')
    codes = ManageLifecycleNodes.Request
    names = ('STARTUP', 'PAUSE', 'RESUME', 'RESET', 'CONFIGURE', 'CLEANUP')
    with robot(street, only=[]) as bot, launch('nav2', map=link) as process:
        service = 'lifecycle_manager_vpr/manage_nodes'
        # Made early, since DDS can lose the request of a client that has only just been created.
        bot.clients[service] = bot.node.create_client(ManageLifecycleNodes, service)

        def command(name):
            return bot.call(ManageLifecycleNodes, service, command=getattr(codes, name)).success

        try:
            camera = Camera(bot)
            bot.until(lambda: all(map(bot.health, ['gate', 'selector', 'hog', 'cohog'])))
            bot.until(lambda: camera.show(12)['place'] == 12)
            nodes = psutil.Process(process.pid).children()
            for order in itertools.product([n for n in names if hasattr(codes, n)], repeat=3):
                for name in order:
                    command(name)
            for name in ('STARTUP', 'RESUME'):  # One of them starts it, whatever its state.
                command(name)
            assert command('PAUSE')
            (tmp_path / 'next').symlink_to(tmp_path / 'new')
            (tmp_path / 'next').replace(link)
            time.sleep(2)
            assert command('RESUME')
            # The gate is replaced after a swap, and misses the frames that are sent meanwhile.
            (answers := bot.heard['selection']).clear()
            bot.until(
                lambda: any(values_of(each.status[0])['place'] == 12 for each in answers),
                lambda: send_and_listen(camera),
            )
            assert command('SHUTDOWN')
            assert all(each.status() != psutil.STATUS_ZOMBIE for each in nodes)
        finally:
            process.send_signal(signal.SIGINT)


@needs_package('robot_localization')
def test_the_ekf_gives_no_transform_before_its_first_fix_and_rejects_an_outlier(street):
    from tf2_msgs.msg import TFMessage

    arguments = {'map': street / 'map', 'techniques': 'hog', 'namespace': 'one'}
    with robot(street, only=[]) as bot, launch('ekf', **arguments) as process:
        wheels = bot.node.create_publisher(Odometry, 'one/odom', 5)
        links = bot.node.create_publisher(TFMessage, 'one/tf', 5)
        fixes = bot.node.create_publisher(PoseWithCovarianceStamped, 'one/pose', 5)
        bot.listen(TFMessage, 'one/tf')

        def corrections():
            heard = (link for message in bot.heard['one/tf'] for link in message.transforms)
            return [each.transform.translation.x for each in heard if each.header.frame_id == 'map']

        def stand(frames=1, fix=None):
            for _ in range(frames):
                stamp = time.time_ns()
                wheels.publish(odometry_message(stamp, 'odom', Pose(0, 0, 0, 0)))
                link = TransformStamped(header=header(stamp, 'odom'), child_frame_id='base_link')
                links.publish(TFMessage(transforms=[link]))
                if fix is not None:
                    message = PoseWithCovarianceStamped(header=header(stamp, 'map'))
                    message.pose.pose.position.x = fix
                    message.pose.covariance[::7] = 0.01
                    fixes.publish(message)
                time.sleep(0.05)
                for _ in range(5):
                    bot.executor.spin_once(timeout_sec=0)

        try:
            bot.until(lambda: bot.health('one/relay') and wheels.get_subscription_count() >= 2)
            bot.until(lambda: bot.node.count_subscribers('one/odometry/relayed'))
            stand(30)
            assert not corrections()
            bot.until(corrections, lambda: stand(fix=25.0))
            bot.until(
                lambda: values_of(bot.health('one/relay')[-1])['relaying'], lambda: stand(fix=25.0)
            )
            stand(fix=35.0)
            stand(10)
            assert corrections() == pytest.approx([25] * len(corrections()), abs=0.05)
        finally:
            process.send_signal(signal.SIGINT)
