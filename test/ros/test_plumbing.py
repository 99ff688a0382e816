"""The graph among a robot's other programs: a lifecycle manager, an EKF, RViz and a camera."""

import itertools
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import Odometry, Path
from robot import Camera, robot
from sensor_msgs.msg import CompressedImage, PointCloud2
from support import ROOT, vpr
from visualization_msgs.msg import Marker

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import stamp_of
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.clouds import decode_hypothesis
from vpr_complement.ros.codecs.messages import as_bytes, header, odometry_message
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.ros.launch.graph import NodeSpec
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.subscriptions import own_nodes

pytestmark = pytest.mark.graph

CONFIGURE, CLEANUP, ACTIVATE, DEACTIVATE, SHUTDOWN = (
    Transition.TRANSITION_CONFIGURE,
    Transition.TRANSITION_CLEANUP,
    Transition.TRANSITION_ACTIVATE,
    Transition.TRANSITION_DEACTIVATE,
    Transition.TRANSITION_UNCONFIGURED_SHUTDOWN,
)
STATE_MACHINE = {
    ('unconfigured', CONFIGURE): 'inactive',
    ('unconfigured', SHUTDOWN): 'finalized',
    ('inactive', CLEANUP): 'unconfigured',
    ('inactive', ACTIVATE): 'active',
    ('active', DEACTIVATE): 'inactive',
}
"""What ROS's design allows of the transitions that Nav2's manager sends."""


def change(bot, transition):
    return bot.call(ChangeState, 'hog/change_state', transition=Transition(id=transition)).success


def state(bot):
    return bot.call(GetState, 'hog/get_state').current_state.label


def map_id_of_an_answer(bot, images):
    """Show the technique node a frame until it answers."""
    answers = bot.heard['hypotheses/hog']
    answers.clear()
    image = CompressedImage(header=header(1), format='jpeg', data=as_bytes(bot.pictures[3].data))
    bot.until(lambda: answers, lambda: images.publish(image))
    return np.frombuffer(answers[0].data, '<u4')[6]


def test_every_transition_in_every_state_is_answered_and_kills_nothing(street):
    with robot(street, only=['hog'], autostart=False) as bot:
        expected = 'unconfigured'
        orders = itertools.permutations([CONFIGURE, CLEANUP, ACTIVATE, DEACTIVATE])
        every_one = [CONFIGURE, CLEANUP, ACTIVATE, DEACTIVATE, SHUTDOWN, 0, 200]
        inactive_and_active = [CONFIGURE, SHUTDOWN, 200, ACTIVATE, SHUTDOWN, 0]
        sent = [*itertools.chain(*orders), *inactive_and_active, DEACTIVATE, CLEANUP, SHUTDOWN]
        for transition in sent + every_one:
            assert change(bot, transition) == ((expected, transition) in STATE_MACHINE)
            expected = STATE_MACHINE.get((expected, transition), expected)
            assert state(bot) == expected
        assert expected == 'finalized'
        assert bot.supervisor.processes['hog'].poll() is None


def test_a_paused_node_stays_paused_through_a_swap_of_maps_and_a_restart(street, tmp_path):
    vpr('map', street / 'query', '--out', tmp_path / 'new', '--techniques', 'hog')
    (link := tmp_path / 'link').symlink_to(street / 'map')
    with robot(street, only=['hog'], map=str(link), techniques='hog', gated=False) as bot:
        images = bot.node.create_publisher(CompressedImage, 'image', 1)
        assert map_id_of_an_answer(bot, images) == Map(street / 'map').map_id
        assert change(bot, DEACTIVATE)
        (tmp_path / 'next').symlink_to(tmp_path / 'new')
        (tmp_path / 'next').replace(link)
        bot.until(lambda: 'changing to the map' in bot.supervisor.log_of('hog'))
        assert state(bot) == 'inactive'
        assert change(bot, ACTIVATE)
        assert map_id_of_an_answer(bot, images) == Map(tmp_path / 'new').map_id
        assert change(bot, DEACTIVATE)
        bot.supervisor.processes['hog'].terminate()
        assert bot.supervisor.processes['hog'].wait() == 0
        bot.until(lambda: 'hog' not in bot.node.get_node_names())
        bot.supervisor.start(bot.specs['hog'])
        assert state(bot) == 'inactive'


def test_remapped_topics_a_second_publisher_of_pose_and_what_rviz_draws(street):
    remappings = {'hypotheses': 'guesses', 'gate/image': 'passed', 'path': 'trail'}
    with robot(street, ['gate', 'selector', 'hog'], remappings, techniques='hog') as bot:
        bot.listen(PointCloud2, 'guesses/hog')
        bot.listen(Path, 'trail')
        bot.listen(Marker, 'state')
        camera = Camera(bot)
        bot.until(lambda: [m for m in bot.heard['state'] if m.text == 'searching'])
        for place in range(15):
            camera.show(place)
        assert decode_hypothesis(bot.heard['guesses/hog'][-1], Map(street / 'map')).best >= 13
        bot.until(lambda: stamp_of(bot.heard['trail'][-1]) == bot.stamp)
        assert bot.heard['trail'][-1].poses[-1].pose.position.x == pytest.approx(14, abs=0.25)
        bot.until(lambda: bot.heard['state'][-1].text == 'tracked')

        places = []
        bot.node.create_subscription(PointCloud2, 'places', places.append, topics.latched())
        (cloud,) = bot.until(lambda: places)
        assert np.frombuffer(cloud.data, '<f4').reshape(40, -1)[:, 0].tolist() == list(range(40))

        slam = bot.add_node('slam_toolbox')
        slam.create_publisher(PoseWithCovarianceStamped, 'pose', 1)
        bot.until_warned('gate', '/slam_toolbox also publishes /pose')
        assert own_nodes(bot.node) == {'/gate', '/selector', '/hog'}


def test_odometry_reaches_the_ekf_only_after_its_first_estimate(street):
    with robot(street, only=[]) as bot:
        bot.supervisor.start(NodeSpec('relay', 'relay', {}))
        bot.listen(Odometry, topics.EKF_ODOMETRY)
        relayed, sample = bot.heard[topics.EKF_ODOMETRY], odometry_message(1, 'odom', Pose(3, 0))
        wheels = bot.node.create_publisher(Odometry, 'odom', 5)
        for _ in range(2):  # The second time, the filter has been restarted.
            ekf = bot.node.create_publisher(Odometry, topics.EKF_ESTIMATE, 5)
            bot.until(lambda e=ekf: wheels.get_subscription_count() and e.get_subscription_count())
            relayed.clear()
            bot.heard['/diagnostics'].clear()
            bot.until_warned('relay', 'no fix yet', lambda: wheels.publish(sample))
            assert not relayed
            bot.until(lambda: relayed, lambda e=ekf: (e.publish(sample), wheels.publish(sample)))
            assert relayed[0] == sample
            bot.until(lambda e=ekf: not e.get_subscription_count())
            bot.node.destroy_publisher(ekf)


CAMERA = """
import array, itertools, time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
images = rclpy.create_node('camera').create_publisher(Image, 'image', qos_profile_sensor_data)
image = Image(data=array.array('B', bytes(3 << 20)))
for image.header.stamp.sec in itertools.count(1):
    images.publish(image)
    time.sleep(0.1)
"""


def test_a_camera_whose_large_frames_are_lost_is_told_what_to_export(street, tmp_path):
    with robot(street, only=['gate']) as bot:
        profile = (ROOT / 'vpr_complement/ros/launch/loopback.xml').read_text()
        (small := tmp_path / 'default.xml').write_text(profile.replace('16777216', '524288'))
        names = ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE')
        environment = os.environ | dict.fromkeys(names, str(small))
        command = [sys.executable, '-c', CAMERA]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as camera:
            try:
                bot.until_warned('gate', 'images on /image are lost')
            finally:
                camera.terminate()
        health = [each for each in bot.health('gate') if 'are lost' in each.message][-1]
        assert values_of(health)['lost'] > 1
        exported = health.message.partition('_DEFAULT_PROFILES_FILE=')[2].partition(';')[0]
        assert pathlib.Path(exported).read_text() == (ROOT / 'config/fastdds.xml').read_text()


def test_a_node_refuses_a_misspelt_parameter():
    gate = [sys.executable, '-m', 'vpr_complement.ros.nodes.gate', '--ros-args']
    # Fast DDS 3 warns of the older name under which the private domain also gives its profile.
    gate += ['--log-level', 'rmw_fastrtps_shared_cpp:=error']
    with private_domain() as environment:
        done = subprocess.run(
            [*gate, '-p', 'pinned:=hog', '-p', 'deadlin:=1'],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert 'did you mean deadline?' in done.stderr


@pytest.mark.parametrize(('kind', 'parameter'), [('gate', 'cpu_budget'), ('selector', 'cascade')])
def test_a_node_answers_help_with_its_parameters(kind, parameter):
    command = [sys.executable, '-m', f'vpr_complement.ros.nodes.{kind}', '--help']
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert printed.startswith(f'usage: vpr_{kind} ')
    assert f'  {parameter} ' in printed
