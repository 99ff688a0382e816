"""Bags as a robot would record them, written by rosbags."""

import math

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from vpr_complement.core.stamps import SECOND

STORE = get_typestore(Stores.ROS2_HUMBLE)
TICK = SECOND // 10
START = 1_800_000_000 * SECOND


def make(kind, *fields):
    return STORE.types[kind.replace('/', '/msg/')](*fields)


def header(stamp, frame_id=''):
    return make(
        'std_msgs/Header', make('builtin_interfaces/Time', *divmod(stamp, SECOND)), frame_id
    )


def image(stamp, pixels, encoding='mono8'):
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    layout = *pixels.shape[:2], encoding, 0, pixels[0].nbytes
    return make('sensor_msgs/Image', header(stamp), *layout, data)


def compressed(stamp, pixels, suffix='png'):
    data = cv2.imencode(f'.{suffix}', pixels)[1].ravel()
    return make('sensor_msgs/CompressedImage', header(stamp), suffix, data)


def _turn(yaw):
    return make('geometry_msgs/Quaternion', 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


def pose(stamp, x, y=0.0, yaw=0.0, frame_id='map', kind='PoseStamped'):
    plain = make('geometry_msgs/Pose', make('geometry_msgs/Point', x, y, 0.0), _turn(yaw))
    unsure = make('geometry_msgs/PoseWithCovariance', plain, np.zeros(36))
    if kind != 'Odometry':
        body = plain if kind == 'PoseStamped' else unsure
        return make(f'geometry_msgs/{kind}', header(stamp, frame_id), body)
    still = make('geometry_msgs/Vector3', 0.0, 0.0, 0.0)
    twist = make('geometry_msgs/Twist', still, still)
    twist = make('geometry_msgs/TwistWithCovariance', twist, np.zeros(36))
    return make('nav_msgs/Odometry', header(stamp, frame_id), 'base_link', unsure, twist)


def fix(stamp, latitude, longitude, status=0):
    state = make('sensor_msgs/NavSatStatus', status, 1)
    where = latitude, longitude, 0.0
    return make('sensor_msgs/NavSatFix', header(stamp, 'gps'), state, *where, np.zeros(9), 0)


def tf(stamp, parent, child, x=0.0, y=0.0, yaw=0.0):
    move = make('geometry_msgs/Transform', make('geometry_msgs/Vector3', x, y, 0.0), _turn(yaw))
    stamped = make('geometry_msgs/TransformStamped', header(stamp, parent), child, move)
    return make('tf2_msgs/TFMessage', [stamped])


def record(path, messages, storage='mcap', compression=None):
    """Write (topic, time, message). Bytes in place of a message are written as they are."""
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    links = {}
    with writer:
        for topic, time, message in messages:
            if topic not in links:
                links[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            if not isinstance(message, bytes):
                message = STORE.serialize_cdr(message, message.__msgtype__)
            writer.write(links[topic], time, message)
    return path


def drive(path, folder, truth, start=START):
    """Record a folder's images at 10 Hz, each with what `truth(stamp, index)` gives by topic."""
    messages = []
    for index, file in enumerate(sorted(folder.glob('*.jpg'))):
        stamp = start + index * TICK
        found = {
            '/image': make(
                'sensor_msgs/CompressedImage', header(stamp), 'jpeg', np.fromfile(file, np.uint8)
            ),
            **truth(stamp, index),
        }
        messages += [(topic, stamp, message) for topic, message in found.items()]
    return record(path, messages)
