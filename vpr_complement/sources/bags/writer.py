"""Any source as a ROS 2 bag."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from vpr_complement.core.output import OutputKind, writing
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.records import NOWHERE, Frame
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.axes import BODY, Mounting
from vpr_complement.geometry.orientations import Orientations
from vpr_complement.geometry.poses import quaternion_of, yaw_of
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.bags import messages
from vpr_complement.sources.bags.bag import TRUTH_TOPIC
from vpr_complement.sources.bags.files import METADATA
from vpr_complement.sources.bags.messages import Recorded
from vpr_complement.sources.pixels import uncompressed
from vpr_complement.sources.source import Source
from vpr_complement.sources.truth.pose_messages import covariance_of, geodetic_frame

IMAGE_TOPIC = '/camera/image_raw'
INFO_TOPIC = '/camera/camera_info'
ODOMETRY_TOPIC = '/odom'

_COMMAND = 'vpr bag'
_OPTICAL_FRAME = 'camera_optical_frame'


def _bag_contents(folder: Path) -> list[Path]:
    """List a bag's files if `write_bag` wrote it. A robot's own recording is never ours.

    A robot may well record just the topics that we write, so ours are known by a mark. Those of
    version 0.2.0 have none, and hold only the images and the truth.
    """
    try:
        about = yaml.safe_load((folder / METADATA).read_bytes())['rosbag2_bagfile_information']
    except yaml.YAMLError:
        return []
    topics = {each['topic_metadata']['name'] for each in about['topics_with_message_count']}
    marked = about.get('custom_data') == {messages.WRITTEN_BY: _COMMAND}
    ours = about['ros_distro'] == 'rosbags' and (marked or topics <= {IMAGE_TOPIC, TRUTH_TOPIC})
    return [folder / name for name in (METADATA, *about['relative_file_paths']) if ours]


BAG = OutputKind('bag', METADATA, _bag_contents)


def write_bag(
    source: Source, out: Path, *, overwrite: bool = False, progress: Progress = silently
) -> None:
    """Stream a source's frames, calibration, mounting, odometry and truth to an MCAP bag."""
    frames = progress(source.frames(), 'Writing frames', len(source))
    tilts = source.orientations if _keeps_its_heading(source) else None
    # Without its roll and pitch, the truth would put a mounted camera at a wrong angle.
    mounting = _mounting(source) if tilts is source.orientations else None
    streams = (
        _poses(TRUTH_TOPIC, _truth_frame(source), source.truth, tilts),
        _odometry(source),
        _camera(source, frames, mounting),
    )
    with writing(out, BAG, overwrite=overwrite) as folder:
        merged = heapq.merge(*streams, key=lambda recorded: recorded[0])
        messages.write_messages(folder, out.resolve().name, merged, _COMMAND)


def _mounting(source: Source) -> Mounting | None:
    """Give the camera's optical frame. One of which only the heading is known is taken as level."""
    if source.optical_mounting or not source.mounting:
        return source.optical_mounting
    body = Mounting(source.mounting[:3], quaternion_of(source.mounting.yaw))
    return Mounting.from_matrix(body.matrix() @ BODY.matrix())


def _camera(
    source: Source, frames: Iterable[Frame], mounting: Mounting | None
) -> Iterator[Recorded]:
    for number, frame in enumerate(frames):
        stamp, raw = frame.stamp, uncompressed(frame.picture)
        if mounting and not number:
            link = messages.transform(stamp, 'base_link', _OPTICAL_FRAME, *mounting)
            yield stamp, messages.STATIC_TOPIC, messages.make('tf2_msgs/TFMessage', [link])
        header = messages.header(stamp, _OPTICAL_FRAME if mounting else 'camera')
        if lens := source.calibration:
            size = lens.size or (raw.width, raw.height)
            yield stamp, INFO_TOPIC, messages.camera_info(header, lens, size)
        layout = raw.height, raw.width, raw.encoding, raw.is_bigendian, raw.step
        data = np.frombuffer(raw.data, np.uint8)
        yield stamp, IMAGE_TOPIC, messages.make('sensor_msgs/Image', header, *layout, data)


def _truth_frame(source: Source) -> str:
    """Name the truth's frame so that the name shows odometry or a geodetic origin."""
    if source.local.origin and not source.frame_id:
        return geodetic_frame(source.local.origin)
    return source.odometry_frame or source.frame_id or 'map'


def _odometry(source: Source) -> Iterator[Recorded]:
    """Give the odometry. Where that is all the truth there is, it is written as both."""
    if source.odometry_frame and not source.odometry.has_poses():
        return _poses(ODOMETRY_TOPIC, source.odometry_frame, source.truth)
    return _poses(ODOMETRY_TOPIC, 'odom', source.odometry)


def _poses(
    topic: str, frame_id: str, trajectory: Trajectory, tilts: Orientations | None = None
) -> Iterator[Recorded]:
    for stamp, known in trajectory.samples() if trajectory.has_poses() else ():
        pose = known or NOWHERE
        quaternion = _quaternion(stamp, pose.yaw, tilts)
        covariance = np.array(covariance_of(0.0, pose.yaw, 0.0))
        yield stamp, topic, messages.odometry(stamp, frame_id, pose[:3], quaternion, covariance)


def _quaternion(stamp: Stamp, yaw: float, tilts: Orientations | None) -> Sequence[float]:
    """Give an orientation that has exactly this yaw, with its roll and pitch if they are known."""
    if math.isnan(yaw) or not tilts or (turn := tilts.at(stamp)) is None:
        return quaternion_of(yaw)
    correction = Rotation.from_quat(quaternion_of(yaw - yaw_of(*turn.as_quat())))
    return (correction * turn).as_quat().tolist()


def _keeps_its_heading(source: Source) -> bool:
    """Say whether the truth's yaws follow from its orientations. Looking down, they may not."""
    stamps, poses = source.truth.known_arrays()
    return not source.orientations or source.orientations.agree_with(stamps, poses[:, 3])
