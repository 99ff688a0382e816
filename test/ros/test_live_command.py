"""vpr live: the robot's graph on a camera topic, without ros2 launch."""

import os
import signal

import pytest
import rclpy
from robot import Robot
from sensor_msgs.msg import CompressedImage
from support import refusal, start_vpr

from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.ros.codecs.messages import as_bytes, header
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.ros.launch.isolation import private_domain


@pytest.mark.graph
def test_a_live_camera_is_answered_and_ctrl_c_leaves_a_run(street, tmp_path):
    flags = '--image', '/front/image', '--run', tmp_path, '--set', 'techniques:=hog'
    with private_domain() as environment:
        os.environ.update(environment)
        context = rclpy.Context()
        context.init(args=[], initialize_logging=False)
        bot = Robot(context, None, [], street)
        camera = bot.node.create_publisher(CompressedImage, '/front/image', 5)

        def show():
            bot.stamp += SECOND // 10
            data = as_bytes(bot.pictures[7].data)
            camera.publish(CompressedImage(header=header(bot.stamp), format='jpeg', data=data))

        with start_vpr('live', street / 'map', *flags) as process:
            try:
                bot.until(lambda: bot.heard['selection'] and bot.heard['outcome'], show)
                bot.until(lambda: RunLog(tmp_path).usage(), show)
            finally:
                process.send_signal(signal.SIGINT)
                printed, errors = process.communicate()
                bot.node.destroy_node()
                bot.executor.shutdown()
                context.shutdown()
    assert (process.returncode, errors) == (0, '')
    assert printed.startswith('Running 5 nodes')
    assert values_of(bot.heard['selection'][-1].status[0])['place'] == 7
    assert RunLog(tmp_path).usage().processes == 5


def test_bad_arguments_are_refused_before_any_node_starts(street):
    assert 'did you mean sleep' in refusal('live', street / 'map', '--set', 'slep:=true')
    assert 'needs ros2 launch' in refusal('live', street / 'map', '--set', 'use_respawn:=true')
    assert 'no map at' in refusal('live', street / 'none')
