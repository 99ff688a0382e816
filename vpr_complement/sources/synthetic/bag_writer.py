"""A synthetic drive as the ROS 2 bag that a robot would record."""

import cmath
from collections.abc import Iterator, Sequence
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

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.poses import quaternion_of, wrap
from vpr_complement.sources.synthetic.camera import FRONT, REAR, Camera, optical_quaternion
from vpr_complement.sources.synthetic.drive import Drive, Sample
from vpr_complement.sources.synthetic.site import Site

_STORE = get_typestore(Stores.ROS2_HUMBLE)
_JPEG_FORMAT = 'bgr8; jpeg compressed bgr8'
_COVARIANCE = 1e-3 * np.eye(6).ravel()
"""A nominal constant, as most wheel drivers publish."""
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


def write_bag(
    bag: Path,
    site: Site,
    drive: Drive,
    cameras: Sequence[Camera] = (FRONT, REAR),
    *,
    truth: bool = True,
) -> None:
    """Write a new MCAP bag. Its truth is the transform from map to odom, as a localiser gives it.

    The topics are /NAME/image_raw/compressed and /NAME/camera_info for each camera, /odom, /tf and
    /tf_static. The frames run from map through odom, base_link and NAME_link to NAME_optical_frame.
    """
    samples = drive.samples()
    with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {}

        def write(stamp: Stamp, topic: str, message: Any, qos: Sequence[Qos] = ()) -> None:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, kind, typestore=_STORE, offered_qos_profiles=qos
                )
            writer.write(connections[topic], stamp, _STORE.serialize_cdr(message, kind))

        mountings = [link for camera in cameras for link in _mounting(drive.start, camera)]
        write(drive.start, '/tf_static', _make('tf2_msgs/TFMessage', mountings), [_LATCHED])
        for before, sample in zip([samples[0], *samples], samples, strict=False):
            stamp = sample.stamp
            links = [_transform(stamp, 'map', 'odom', _correction(sample))] if truth else []
            for link in [*links, _transform(stamp, 'odom', 'base_link', sample.odometry)]:
                write(stamp, '/tf', _make('tf2_msgs/TFMessage', [link]))
            write(stamp, '/odom', _odometry(sample, before.odometry, drive.rate))
            for camera in cameras:
                header = _header(stamp, f'{camera.name}_optical_frame')
                jpeg = np.frombuffer(site.photograph(sample, camera, drive.seed), np.uint8)
                image = _make('sensor_msgs/CompressedImage', header, _JPEG_FORMAT, jpeg)
                write(stamp, f'/{camera.name}/camera_info', _camera_info(header, camera))
                write(stamp, f'/{camera.name}/image_raw/compressed', image)


def _make(kind: str, *fields: Any) -> Any:
    return _STORE.types[kind.replace('/', '/msg/')](*fields)


def _header(stamp: Stamp, frame_id: str) -> Any:
    time = _make('builtin_interfaces/Time', *divmod(stamp, SECOND))
    return _make('std_msgs/Header', time, frame_id)


def _vector(x: float, y: float, z: float) -> Any:
    return _make('geometry_msgs/Vector3', x, y, z)


def _transform(stamp: Stamp, parent: str, child: str, pose: Pose, *, optical: bool = False) -> Any:
    quaternion = optical_quaternion(pose.yaw) if optical else quaternion_of(pose.yaw)
    rotation = _make('geometry_msgs/Quaternion', *quaternion)
    transform = _make('geometry_msgs/Transform', _vector(*pose[:3]), rotation)
    return _make('geometry_msgs/TransformStamped', _header(stamp, parent), child, transform)


def _mounting(stamp: Stamp, camera: Camera) -> Iterator[Any]:
    link, optical = f'{camera.name}_link', f'{camera.name}_optical_frame'
    yield _transform(stamp, 'base_link', link, camera.mounting)
    yield _transform(stamp, link, optical, Pose(0.0, 0.0, 0.0, 0.0), optical=True)


def _correction(sample: Sample) -> Pose:
    """Give the odometry's origin in the map, which turns the odometry into the truth."""
    truth, odometry = sample.truth, sample.odometry
    yaw = wrap(truth.yaw - odometry.yaw)
    origin = complex(truth.x, truth.y) - complex(odometry.x, odometry.y) * cmath.rect(1, yaw)
    return Pose(origin.real, origin.imag, 0.0, yaw)


def _odometry(sample: Sample, before: Pose, rate: float) -> Any:
    now = sample.odometry
    point = _make('geometry_msgs/Point', *now[:3])
    rotation = _make('geometry_msgs/Quaternion', *quaternion_of(now.yaw))
    pose = _make('geometry_msgs/Pose', point, rotation)
    speed = abs(complex(now.x - before.x, now.y - before.y)) * rate
    turn_rate = wrap(now.yaw - before.yaw) * rate
    twist = _make('geometry_msgs/Twist', _vector(speed, 0.0, 0.0), _vector(0.0, 0.0, turn_rate))
    return _make(
        'nav_msgs/Odometry',
        _header(sample.stamp, 'odom'),
        'base_link',
        _make('geometry_msgs/PoseWithCovariance', pose, _COVARIANCE),
        _make('geometry_msgs/TwistWithCovariance', twist, _COVARIANCE),
    )


def _camera_info(header: Any, camera: Camera) -> Any:
    matrices = np.zeros(5), camera.matrix, np.eye(3), camera.matrix @ np.eye(3, 4)
    whole_image = _make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, False)
    lens = camera.height, camera.width, 'plumb_bob', *(matrix.ravel() for matrix in matrices)
    return _make('sensor_msgs/CameraInfo', header, *lens, 0, 0, whole_image)
