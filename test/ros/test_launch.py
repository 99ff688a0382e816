"""The launch files and the viewer, where a distribution and a built workspace are sourced."""

import shutil
import signal
import subprocess

import pytest
from robot import Camera, robot
from sensor_msgs.msg import Image
from support import figures

from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.sources.pixels import decode

pytestmark = [
    pytest.mark.graph,
    pytest.mark.skipif(not shutil.which('ros2'), reason='ros2 launch has no wheel'),
]


def launch(name, **arguments):
    words = (f'{key}:={value}' for key, value in arguments.items())
    return subprocess.Popen(['ros2', 'launch', 'vpr_complement', f'{name}.launch.py', *words])


def test_the_replay_launch_file_scores_as_vpr_evaluate_does(street, street_run, tmp_path):
    process = launch('replay', map=street / 'map', source=street / 'query', run=tmp_path)
    try:
        assert process.wait(300) == 0
    finally:
        process.send_signal(signal.SIGINT)
    assert figures(tmp_path) == figures(street_run)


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
