"""The verifier node, live, on a short synthetic drive."""

import math
import signal
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from robot import robot
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage
from support import ROOT, vpr

from vpr_complement.core.records import Answer, Fix, Pose, Selection, Verification
from vpr_complement.core.stamps import SECOND, stamp_of
from vpr_complement.geometry.axes import BODY
from vpr_complement.maps.map import Map
from vpr_complement.report.matches import CAPTION, INLIER, draw_matches
from vpr_complement.ros import topics
from vpr_complement.ros.camera_feed import CameraFeed
from vpr_complement.ros.codecs import messages, statuses
from vpr_complement.ros.launch.arguments import Arguments
from vpr_complement.ros.launch.processes import processes
from vpr_complement.ros.parameters import VerifierParameters
from vpr_complement.sources.pixels import Compressed, decode
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.site import Site

MAPPED = Drive((27 + 0j, 32 + 0j), rate=4)
LENS = replace(FRONT.calibration, size=(FRONT.width, FRONT.height))
FIX = Fix(3, 1.0, True, Pose(1.0, 2.0, 0.1, 0.3), tuple(np.eye(3).ravel()), True, (0.1, -0.2))


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    """A map with landmarks, and a frame from beside the mapped line with its true pose."""
    root, scene = tmp_path_factory.mktemp('site'), Site()
    write_bag(root / 'mapped', scene, MAPPED, [FRONT])
    vpr('map', root / 'mapped', '--out', root / 'map', '--techniques', 'hog', '--features', 'sift')
    sample = replace(MAPPED, offset=0.15, seed=1).samples()[8]
    return root / 'map', decode(Compressed(scene.photograph(sample, FRONT, 1))), sample.truth


@pytest.mark.graph
def test_it_measures_poses_follows_a_swap_and_is_done_without_when_it_hangs(street, site, tmp_path):
    place_map, image, truth = site
    random = np.random.default_rng(0)
    (link := tmp_path / 'link').symlink_to(place_map)
    nodes, remappings = ['gate', 'selector', 'verifier', 'hog'], {'image': 'front/image/compressed'}
    with robot(street, nodes, remappings, map=str(link), deadline=3.0) as bot:
        images = bot.node.create_publisher(CompressedImage, remappings['image'], 5)
        infos = bot.node.create_publisher(CameraInfo, 'front/camera_info', topics.latched())
        bot.listen(PoseWithCovarianceStamped, 'measurement')
        bot.listen(DiagnosticArray, topics.CANDIDATES)
        bot.until_up(images, infos)

        def publish():
            bot.stamp = stamp = bot.stamp + SECOND // 10
            # Without a sensor's noise, the camera would be taken for frozen.
            jpeg = cv2.imencode('.jpg', cv2.add(image, random.integers(0, 6, image.shape, 'u1')))[1]
            header, data = messages.header(stamp, 'optical'), messages.as_bytes(jpeg.tobytes())
            images.publish(CompressedImage(header=header, format='jpeg', data=data))
            return stamp

        def send():
            stamp = publish()
            bot.until(lambda: stamp in map(stamp_of, bot.heard[topics.CANDIDATES]))
            return stamp

        def is_verified():
            return (bot.answer(send())['fix'] or {}).get('verified')

        bot.until_warned('verifier', 'no calibration has come on /front/camera_info', is_verified)
        infos.publish(messages.camera_info_message(1, 'optical', replace(LENS, size=(100, 900))))
        bot.until_warned('verifier', 'verified without the calibration', is_verified)
        assert not bot.heard['measurement']
        infos.publish(messages.camera_info_message(1, 'optical', LENS))
        bot.until(is_verified)
        (found,) = bot.until(
            lambda: [m for m in bot.heard['measurement'] if stamp_of(m) == bot.stamp]
        )
        at = found.pose.pose.position
        assert found.header.frame_id == 'map'
        assert math.dist((at.x, at.y, at.z), truth[:3]) < 0.05

        # Frames pass the gate and the techniques while the verifier is stopped.
        verifier = bot.supervisor.processes['verifier']
        verifier.send_signal(signal.SIGSTOP)
        bot.heard['selection'].clear()
        sent = [send() for _ in range(4)]
        assert not bot.heard['selection']
        bot.answer(sent[-1])
        assert list(map(stamp_of, bot.heard['selection'])) == sent
        bot.until_warned('selector', 'no answer in time from the verifier')
        verifier.send_signal(signal.SIGCONT)
        bot.until(is_verified)

        def swap(target):
            (tmp_path / 'next').symlink_to(target)
            (tmp_path / 'next').replace(link)

        swap(street / 'map')
        bot.until_warned('verifier', 'the map has no local features')
        bot.until(lambda: all('changing' in bot.supervisor.log_of(name) for name in nodes))
        swap(place_map)
        bot.until(lambda: all(bot.supervisor.log_of(name).count('changing') == 2 for name in nodes))
        bot.heard['measurement'].clear()
        bot.until(lambda: bot.heard['measurement'], lambda: (publish(), time.sleep(0.1)))


@pytest.mark.graph
@pytest.mark.skipif(not messages.TFMessage, reason='tf2_msgs has no wheel')
def test_the_mounting_comes_from_tf_and_one_that_has_moved_is_named(street, site):
    with robot(street, only=[]) as bot:
        node = bot.add_node('verifier')
        feed, given = (
            CameraFeed(node, Map(site[0]), VerifierParameters(camera_mounting=text), lambda: None)
            for text in ('', '2 0 1 1.5')
        )
        pitched = Rotation.from_euler('y', 0.2) * Rotation.from_quat(BODY.quaternion)
        moved = BODY._replace(position=(0.9, 0.0, 1.5), quaternion=tuple(pitched.as_quat()))
        statics = bot.node.create_publisher(messages.TFMessage, '/tf_static', topics.latched())
        statics.publish(messages.mounting_message('base_link', 'optical', moved))
        infos = bot.node.create_publisher(CameraInfo, 'camera_info', topics.latched())
        infos.publish(messages.camera_info_message(1, 'optical', LENS))
        bot.until(
            lambda: feed.camera('optical') and 'camera_mounting:=0.900,0.000,1.500,' in feed.problem
        )
        assert feed.camera('optical').mounting.matrix() == pytest.approx(moved.matrix())
        assert feed.camera('optical').calibration == LENS
        turned = (Rotation.from_euler('z', 1.5) * pitched).as_matrix()

        def rotation():
            camera = given.camera('optical')
            return camera and camera.mounting.matrix()[:3, :3] == pytest.approx(turned)

        bot.until(rotation)
        assert given.camera('optical').mounting.position == (2, 0, 1)


def test_the_ekf_takes_measurements_from_a_map_with_landmarks(site):
    started = processes('ekf', Arguments({'map': str(site[0])}, '/'), ROOT / 'config')
    remappings = {each.name: each.remappings for each in started}
    assert 'verifier' in remappings
    assert remappings['ekf_filter_node_map']['measurement'] == 'measurement'


def test_a_verification_survives_its_message_unless_it_is_of_another_map():
    found = Verification((FIX, replace(FIX, accepted=False)), ((4, 0.5),), ((0.25, 0.75),), True)
    message = statuses.encode_verification(1, found, 77)
    assert statuses.decode_verification(message, 77) == found
    assert statuses.decode_verification(message, 78) is None
    assert statuses.decode_verification(statuses.encode_verification(1, None, 77), 77) is None


def test_a_pose_carries_its_roll_and_pitch():
    turn = messages.fix_message(1, 'map', FIX).pose.pose.orientation
    angles = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_euler('xyz')
    assert angles == pytest.approx([0.1, -0.2, 0.3])


def test_the_viewers_picture_has_each_inlier_where_it_was_seen(street):
    answer, image = Answer(Selection((), ''), 3, FIX), np.zeros((480, 640), np.uint8)
    strip = draw_matches(image, answer, {}, Map(street / 'map'), [(0.25, 0.75)])
    rows, columns = np.nonzero((strip == INLIER).all(axis=2))
    assert (columns.mean(), rows.mean() - CAPTION) == (80, 180)
