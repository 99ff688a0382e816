"""The navigator and the evaluator on real rclpy, beside a localiser that the test plays."""

import importlib.util

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from robot import Camera, robot
from std_srvs.srv import Trigger

from vpr_complement.core.records import Answer, Fix, Pose, Selection
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import fix_message, header, odometry_message
from vpr_complement.ros.codecs.statuses import decode_outcome, encode_answer, values_of
from vpr_complement.ros.launch.graph import robot_graph

pytestmark = pytest.mark.graph
needs_tf = pytest.mark.skipif(
    not importlib.util.find_spec('tf2_msgs'), reason='tf2_msgs has no wheel'
)


def fix_at(x):
    return Fix(round(x), 1.0, True, Pose(x, 0, 0, 0), (1e-3, 0, 0, 0, 1e-3, 0, 0, 0, 1e-4))


def transforms(stamp, parent, child, x):
    from tf2_msgs.msg import TFMessage

    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    message.transform.translation.x = float(x)
    return TFMessage(transforms=[message])


class Parked:
    """Plays the selector, the verifier and the wheels of a robot that stands at `x`."""

    def __init__(self, bot, x):
        self.bot, self.x, publisher = bot, x, bot.node.create_publisher
        self.selection = publisher(DiagnosticArray, 'selection', topics.latched(8))
        self.measurement = publisher(PoseWithCovarianceStamped, 'measurement', 10)
        self.odometry = publisher(Odometry, 'odom', 10)

    def step(self):
        self.bot.stamp = stamp = self.bot.stamp + SECOND // 10
        answer = Answer(Selection(('hog',), ''), None, fix_at(self.x))
        self.odometry.publish(odometry_message(stamp, 'odom', Pose(3, 0, 0, 0)))
        self.selection.publish(encode_answer(stamp, answer, relocalize_when_lost=False))
        self.measurement.publish(fix_message(stamp, 'map', fix_at(self.x)))
        # The robot hears itself, and each spin takes one message, so it must catch up.
        self.bot.answer(stamp)
        self.bot.executor.spin_once(timeout_sec=0.05)


class Amcl:
    """Has AMCL's topics and parameter. It is silent until it has a pose, and while it is deaf."""

    def __init__(self, bot, frame='map', deaf=False):
        self.bot, self.deaf, self.heard = bot, deaf, []
        self.node = node = bot.add_node('amcl')
        node.declare_parameter('global_frame_id', frame)
        self.poses = node.create_publisher(PoseWithCovarianceStamped, 'amcl_pose', topics.latched())
        node.create_subscription(PoseWithCovarianceStamped, 'initialpose', self.take, 10)

    def take(self, message):
        self.heard.append(message.pose.pose.position.x)
        if not self.deaf:
            self.poses.publish(message)

    def stop(self):
        self.bot.executor.remove_node(self.node)
        self.node.destroy_node()


def until_verdict(bot, verdict, step):
    def said():
        return bot.heard['navigation'] and values_of(bot.heard['navigation'][-1].status[0])

    bot.until(lambda: said() and said()['verdict'] == verdict, step)


def test_a_silent_amcl_is_given_a_pose_until_it_takes_one_and_again_after_a_kidnap(street):
    with robot(street, only=['navigator'], relocalize_when_lost=True) as bot:
        bot.listen(DiagnosticArray, 'navigation')
        parked, amcl = Parked(bot, 10), Amcl(bot, deaf=True)
        bot.until_warned('navigator', 'does not take the initial poses', parked.step)
        amcl.deaf = False
        until_verdict(bot, 'agreed', parked.step)
        assert amcl.heard == pytest.approx([10] * len(amcl.heard))

        parked.x = 30
        bot.until(lambda: amcl.heard[-1] == pytest.approx(30), parked.step)
        until_verdict(bot, 'agreed', parked.step)

        amcl.stop()
        restarted = Amcl(bot)
        assert bot.until(lambda: restarted.heard, parked.step)[0] == pytest.approx(30)
        assert not bot.node.count_publishers('/tf')


def test_an_amcl_that_had_a_pose_before_we_started_is_only_reported_unless_asked(street):
    with robot(street, only=[]) as bot:
        bot.listen(DiagnosticArray, 'navigation')
        parked, amcl = Parked(bot, 10), Amcl(bot)
        amcl.poses.publish(fix_message(SECOND, 'map', fix_at(30)))
        graph = robot_graph({'map': str(street / 'map')})
        bot.supervisor.start(next(node for node in graph if node.name == 'navigator'))
        bot.until_warned('navigator', 'the localiser is lost', parked.step)
        reports = len(bot.health('navigator'))
        bot.until(lambda: len(bot.health('navigator')) > reports + 2, parked.step)
        assert not amcl.heard
        bot.until(lambda: parked.step() or bot.call(Trigger, 'relocalize').success)
        until_verdict(bot, 'agreed', parked.step)


def test_relocalize_says_when_nobody_listens_or_the_frame_is_not_amcls(street):
    with robot(street, only=['navigator']) as bot:
        (own,) = [each for each in bot.node.subscriptions if each.topic_name == '/initialpose']
        bot.node.destroy_subscription(own)
        parked = Parked(bot, 10)
        answer = bot.call(Trigger, 'relocalize')
        assert (answer.success, answer.message) == (False, 'nobody listens to /initialpose')

        amcl = Amcl(bot, frame='building')
        bot.until_warned('navigator', "in the frame 'building'", parked.step)
        answer = bot.call(Trigger, 'relocalize')
        assert not answer.success
        assert "in the frame 'building'" in answer.message
        assert not amcl.heard


@needs_tf
def test_our_own_transform_is_published_until_another_node_gives_one(street):
    from tf2_msgs.msg import TFMessage

    with robot(street, only=['navigator'], publish_tf=True) as bot:
        bot.listen(TFMessage, 'tf')
        parked, heard = Parked(bot, 10), bot.heard['tf']
        bot.until(lambda: len(heard) > 10, parked.step)
        (link,) = heard[-1].transforms
        assert (link.header.frame_id, link.child_frame_id) == ('map', 'odom')
        assert link.transform.translation.x == pytest.approx(7)

        rival = bot.node.create_publisher(TFMessage, 'tf', 100)

        def step():
            parked.step()
            rival.publish(transforms(bot.stamp, 'map', 'odom', -1))

        bot.until_warned('navigator', 'another node publishes a transform to odom', step)
        refused_at, reports = bot.stamp, len(bot.health('navigator'))
        bot.until(lambda: len(bot.health('navigator')) > reports + 1, parked.step)
        assert max(stamp_of(each.transforms[0]) for each in heard) <= refused_at + SECOND // 2


@pytest.mark.parametrize('topic', ['ground_truth', pytest.param('tf', marks=needs_tf)])
def test_nothing_is_learnt_from_a_lost_localiser(street, tmp_path, topic):
    only = ['gate', 'hog', 'selector', 'evaluator']
    with robot(street, only, techniques='hog', run=str(tmp_path), deadline=30.0) as bot:
        amcl = Amcl(bot)
        kind = type(transforms(0, 'a', 'b', 0)) if topic == 'tf' else Odometry
        publisher = amcl.node.create_publisher(kind, topic, 100)
        camera = Camera(bot)
        bot.until(publisher.get_subscription_count)

        def drive(place, error):
            stamp = bot.stamp + SECOND // 10
            if topic == 'tf':
                publisher.publish(transforms(stamp, 'map', 'odom', error))
                publisher.publish(transforms(stamp, 'odom', 'base_link', place))
            else:
                publisher.publish(odometry_message(stamp, 'map', Pose(place + error, 0, 0, 0)))
            camera.show(place)

        # Until it has seen who takes initial poses, the evaluator cannot tell AMCL from a sensor.
        reports = len(bot.health('evaluator'))
        bot.until(lambda: len(bot.health('evaluator')) > reports + 1)
        outcomes = bot.heard['outcome']
        bot.until(lambda: outcomes and decode_outcome(outcomes[-1]), lambda: drive(0, 0))
        start = bot.stamp
        for place in range(1, 25):
            drive(place, 12 * (place >= 15))
        bot.until_warned('evaluator', 'nothing is learnt from the localiser')
        for place in range(25, 30):
            drive(place, 0)
        bot.until(lambda: stamp_of(bot.heard['outcome'][-1]) == bot.stamp)
    truths = [frame.truth for frame in RunLog(tmp_path) if frame.request.stamp > start]
    expected = [None if 15 <= place < 25 else place for place in range(1, 30)]
    assert [truth and round(truth.pose.x) for truth in truths] == expected
