"""A synthetic drive as the ROS 2 bag that a robot would record."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.axes import BODY
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import quaternion_of, wrap
from vpr_complement.sources.bags import messages
from vpr_complement.sources.bags.messages import Recorded, make
from vpr_complement.sources.synthetic.camera import FRONT, REAR, Camera
from vpr_complement.sources.synthetic.drive import Drive, Sample
from vpr_complement.sources.synthetic.site import Site

_JPEG_FORMAT = 'bgr8; jpeg compressed bgr8'
_COVARIANCE = 1e-3 * np.eye(6).ravel()
"""A nominal constant, as most wheel drivers publish."""


def write_bag(
    bag: Path,
    site: Site,
    drive: Drive,
    cameras: Sequence[Camera] = (FRONT, REAR),
    *,
    truth: bool = True,
) -> None:
    """Write an MCAP bag. Its truth is the transform from map to odom, as a localiser gives it.

    The topics are /NAME/image_raw/compressed and /NAME/camera_info for each camera, /odom, /tf and
    /tf_static. The frames run from map through odom, base_link and NAME_link to NAME_optical_frame.
    """
    bag.mkdir(parents=True, exist_ok=True)
    messages.write_messages(bag, bag.name, _record(site, drive, cameras, truth), 'vpr demo')


def _record(site: Site, drive: Drive, cameras: Sequence[Camera], truth: bool) -> Iterator[Recorded]:
    mountings = [link for camera in cameras for link in _mounting(drive.start, camera)]
    yield drive.start, messages.STATIC_TOPIC, make('tf2_msgs/TFMessage', mountings)
    samples = drive.samples()
    for before, sample in zip([samples[0], *samples], samples, strict=False):
        stamp, correction = sample.stamp, compose(sample.truth, inverse(sample.odometry))
        links = [_transform(stamp, 'map', 'odom', correction)] if truth else []
        for link in [*links, _transform(stamp, 'odom', 'base_link', sample.odometry)]:
            yield stamp, '/tf', make('tf2_msgs/TFMessage', [link])
        yield stamp, '/odom', _odometry(sample, before.odometry, drive.rate)
        for camera in cameras:
            header = messages.header(stamp, f'{camera.name}_optical_frame')
            info = messages.camera_info(header, camera.calibration, (camera.width, camera.height))
            yield stamp, f'/{camera.name}/camera_info', info
            jpeg = np.frombuffer(site.photograph(sample, camera, drive.seed), np.uint8)
            image = make('sensor_msgs/CompressedImage', header, _JPEG_FORMAT, jpeg)
            yield stamp, f'/{camera.name}/image_raw/compressed', image


def _transform(stamp: Stamp, parent: str, child: str, pose: Pose) -> Any:
    return messages.transform(stamp, parent, child, pose[:3], quaternion_of(pose.yaw))


def _mounting(stamp: Stamp, camera: Camera) -> Iterator[Any]:
    link, optical = f'{camera.name}_link', f'{camera.name}_optical_frame'
    yield _transform(stamp, 'base_link', link, camera.mounting)
    yield messages.transform(stamp, link, optical, *BODY)


def _odometry(sample: Sample, before: Pose, rate: float) -> Any:
    now = sample.odometry
    velocity = math.dist(now[:2], before[:2]) * rate, wrap(now.yaw - before.yaw) * rate
    quaternion = quaternion_of(now.yaw)
    return messages.odometry(sample.stamp, 'odom', now[:3], quaternion, _COVARIANCE, velocity)
