"""A bag's camera: its calibration from CameraInfo, and its mounting from TF."""

import posixpath
from typing import Any

import numpy as np

from vpr_complement.geometry.axes import Mounting, optical_frame_of
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.tf import TransformTree
from vpr_complement.sources.bags.reader import BagReader
from vpr_complement.sources.truth.pose_messages import frame_of

INFO_TYPE = 'sensor_msgs/msg/CameraInfo'


def read_camera(reader: BagReader, topic: str) -> tuple[str, Calibration | None]:
    """Give the frame of a topic's images, which may be '', and their calibration.

    The CameraInfo is the one beside the topic, as image_transport pairs them. Failing that, it is
    the only one that is in the images' frame.
    """
    image = reader.first(topic)
    frame = (image and frame_of(image)) or ''
    namespace, name = posixpath.split(topic.removesuffix('/compressed'))
    infos = {each: info for each in reader.of_types([INFO_TYPE]) if (info := reader.first(each))}
    info = infos.get(posixpath.join(namespace, 'camera_info'))
    if info is None or (frame and frame_of(info) not in (None, frame)):
        same_frame = [each for each in infos.values() if frame_of(each) == frame]
        if len(same_frame) != 1:
            return frame, None
        info = same_frame[0]
    rectified = 'rect' in name.split('_')
    return frame or frame_of(info) or '', calibration_of(info, rectified=rectified)


def calibration_of(info: Any, *, rectified: bool = False) -> Calibration | None:
    """Give the calibration of the images as they are published; None if it was never filled in."""
    # ROS 1 spells these fields in capitals.
    k, p, d = (getattr(info, name if hasattr(info, name) else name.upper()) for name in 'kpd')
    matrix, model = np.reshape(k, (3, 3)), info.distortion_model or 'plumb_bob'
    if rectified and p[0]:
        matrix, model, d = np.reshape(p, (3, 4)), 'plumb_bob', ()
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    focal_lengths = matrix[0, 0] / across, matrix[1, 1] / down
    centre = (matrix[0, 2] - roi.x_offset) / across, (matrix[1, 2] - roi.y_offset) / down
    size = (roi.width or info.width) // across, (roi.height or info.height) // down
    try:
        return Calibration.parse((*focal_lengths, *centre), model, d, size)
    except ValueError:
        return None


def read_mounting(tree: TransformTree, base: str, frame: str) -> Mounting | None:
    """Give the camera's optical frame on the base; None unless TF holds it there rigidly.

    An image should name the optical frame (REP 103), but many drivers name the camera's body.
    """
    if frame == base:  # The driver's default, which says nothing of where the camera looks.
        return None
    if 'optical' not in frame:
        below = [name for name in tree.frames if 'optical' in name and frame in tree.parents(name)]
        if len(below) != 1:
            link = tree.rigid(base, frame)
            return link and optical_frame_of(link)
        frame = below[0]
    return tree.rigid(base, frame)
