"""The launch files and the viewer, where a distribution and a built workspace are sourced."""

import importlib.util
import shutil
import signal
import subprocess

import psutil
import pytest
from robot import Camera, robot
from sensor_msgs.msg import Image
from support import figures, until

from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.evaluation.run_log import RunLog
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
