"""ROS 2 messages, made and written to a bag without ROS."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.camera import Calibration

Recorded = tuple[Stamp, str, Any]
"""A message's time of recording, its topic, and the message."""

STATIC_TOPIC = '/tf_static'
WRITTEN_BY = 'written_by'
"""The key in a bag's custom data that names the command that wrote it."""

_STORE = get_typestore(Stores.ROS2_HUMBLE)
_UNSET = QosTime(0, 0)
_LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


def write_messages(folder: Path, name: str, messages: Iterable[Recorded], command: str) -> None:
    """Stream messages into NAME.mcap and metadata.yaml, in a folder that exists."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        bag = Path(scratch) / name  # The writer names its file after its folder, which must be new.
        with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            writer.set_custom_data(WRITTEN_BY, command)
            connections = {}
            for stamp, topic, message in messages:
                kind = message.__msgtype__
                if topic not in connections:
                    qos = [_LATCHED] if topic == STATIC_TOPIC else []
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=_STORE, offered_qos_profiles=qos
                    )
                writer.write(connections[topic], stamp, _STORE.serialize_cdr(message, kind))
        for file in list(bag.iterdir()):
            file.replace(folder / file.name)


def make(kind: str, *fields: Any) -> Any:
    """Make a message of a type such as std_msgs/Header, from all its fields in order."""
    return _STORE.types[kind.replace('/', '/msg/')](*fields)


def header(stamp: Stamp, frame_id: str) -> Any:
    """Make a Header."""
    time = make('builtin_interfaces/Time', *divmod(stamp, SECOND))
    return make('std_msgs/Header', time, frame_id)


def transform(
    stamp: Stamp, parent: str, child: str, position: Sequence[float], quaternion: Sequence[float]
) -> Any:
    """Make a TransformStamped."""
    shift = make('geometry_msgs/Vector3', *position)
    link = make('geometry_msgs/Transform', shift, make('geometry_msgs/Quaternion', *quaternion))
    return make('geometry_msgs/TransformStamped', header(stamp, parent), child, link)


def odometry(
    stamp: Stamp,
    frame_id: str,
    position: Sequence[float],
    quaternion: Sequence[float],
    covariance: np.ndarray,
    velocity: tuple[float, float] | None = None,
) -> Any:
    """Make an Odometry of base_link. The velocity is its forward speed and its rate of turn."""
    point = make('geometry_msgs/Point', *position)
    pose = make('geometry_msgs/Pose', point, make('geometry_msgs/Quaternion', *quaternion))
    speed, turn_rate = velocity or (0.0, 0.0)
    linear = make('geometry_msgs/Vector3', speed, 0.0, 0.0)
    twist = make('geometry_msgs/Twist', linear, make('geometry_msgs/Vector3', 0.0, 0.0, turn_rate))
    return make(
        'nav_msgs/Odometry',
        header(stamp, frame_id),
        'base_link',
        make('geometry_msgs/PoseWithCovariance', pose, covariance),
        make('geometry_msgs/TwistWithCovariance', twist, covariance if velocity else np.zeros(36)),
    )


def camera_info(image_header: Any, lens: Calibration, size: tuple[int, int]) -> Any:
    """Make the CameraInfo of a single camera, whose images have this width and height."""
    matrix, distortion = lens.matrix, np.array(lens.distortion or np.zeros(5), float)
    matrices = (each.ravel() for each in (distortion, matrix, np.eye(3), matrix @ np.eye(3, 4)))
    whole_image = make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, False)
    fields = *size[::-1], lens.distortion_model, *matrices, 0, 0, whole_image
    return make('sensor_msgs/CameraInfo', image_header, *fields)
