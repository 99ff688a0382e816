"""Any source as a ROS 2 bag."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from vpr_complement.core.output import OutputKind, writing
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.records import NOWHERE, Frame
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.poses import quaternion_of
from vpr_complement.sources.bags.files import METADATA
from vpr_complement.sources.pixels import uncompressed
from vpr_complement.sources.source import Source
from vpr_complement.sources.truth.pose_messages import covariance_of, geodetic_frame

IMAGE_TOPIC = '/camera/image_raw'
TRUTH_TOPIC = '/ground_truth'

_STORE = get_typestore(Stores.ROS2_HUMBLE)


def _bag_contents(folder: Path) -> list[Path]:
    """List a bag's files if `write_bag` wrote it. A robot's own recording is never ours."""
    try:
        about = yaml.safe_load((folder / METADATA).read_bytes())['rosbag2_bagfile_information']
    except yaml.YAMLError:
        return []
    topics = {each['topic_metadata']['name'] for each in about['topics_with_message_count']}
    ours = about['ros_distro'] == 'rosbags' and topics <= {IMAGE_TOPIC, TRUTH_TOPIC}
    return [folder / name for name in (METADATA, *about['relative_file_paths']) if ours]


BAG = OutputKind('bag', METADATA, _bag_contents)


def write_bag(
    source: Source, out: Path, *, overwrite: bool = False, progress: Progress = silently
) -> None:
    """Stream a source's frames and truth to an MCAP bag."""
    frames = progress(source.frames(), 'Writing frames', len(source))
    with writing(out, BAG, overwrite=overwrite) as folder:
        bag = folder / out.resolve().name  # The writer names its file after its folder.
        with Writer(bag, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            links = {}
            images = ((frame.stamp, IMAGE_TOPIC, _image(frame)) for frame in frames)
            for stamp, topic, message in heapq.merge(_truth(source), images, key=lambda m: m[0]):
                kind = message.__msgtype__
                if topic not in links:
                    links[topic] = writer.add_connection(topic, kind, typestore=_STORE)
                writer.write(links[topic], stamp, _STORE.serialize_cdr(message, kind))
        for file in list(bag.iterdir()):
            file.replace(folder / file.name)


def _make(kind: str, *fields: Any) -> Any:
    return _STORE.types[kind.replace('/', '/msg/')](*fields)


def _header(stamp: Stamp, frame_id: str) -> Any:
    time = _make('builtin_interfaces/Time', *divmod(stamp, SECOND))
    return _make('std_msgs/Header', time, frame_id)


def _image(frame: Frame) -> Any:
    raw = uncompressed(frame.picture)
    layout = raw.height, raw.width, raw.encoding, raw.is_bigendian, raw.step
    data = np.frombuffer(raw.data, np.uint8)
    return _make('sensor_msgs/Image', _header(frame.stamp, 'camera'), *layout, data)


def _truth(source: Source) -> Iterator[tuple[Stamp, str, Any]]:
    """Give the truth as Odometry, in a frame whose name shows odometry or a geodetic origin."""
    frame_id = source.frame_id or 'map'
    if source.odometry_frame:
        frame_id = source.odometry_frame
    elif source.local.origin and not source.frame_id:
        frame_id = geodetic_frame(source.local.origin)
    still = _make('geometry_msgs/Vector3', 0.0, 0.0, 0.0)
    twist = _make('geometry_msgs/Twist', still, still)
    twist = _make('geometry_msgs/TwistWithCovariance', twist, np.zeros(36))
    for stamp, known in source.truth.samples() if source.truth.has_poses() else ():
        pose = known or NOWHERE
        point = _make('geometry_msgs/Point', *pose[:3])
        turn = _make('geometry_msgs/Quaternion', *quaternion_of(pose.yaw))
        covariance = np.array(covariance_of(0.0, pose.yaw, 0.0))
        placed = _make('geometry_msgs/Pose', point, turn)
        placed = _make('geometry_msgs/PoseWithCovariance', placed, covariance)
        header = _header(stamp, frame_id)
        yield stamp, TRUTH_TOPIC, _make('nav_msgs/Odometry', header, 'base_link', placed, twist)
