"""A bag's odometry, from TF or from a topic. Nothing that is or may be truth is taken for it."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import odometry_in, yaw_of
from vpr_complement.geometry.tf import TransformTree
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.bags.reader import BagReader
from vpr_complement.sources.bags.tf import is_sibling
from vpr_complement.sources.truth.pose_messages import frame_of, position_of

ODOMETRY_TYPE = 'nav_msgs/msg/Odometry'
_TRUTH_NAME = re.compile(r'truth|(?<![a-z])gt(?![a-z])', re.IGNORECASE)
"""Simulators publish their truth in the odometry's frame, under names such as these."""


def odometry_from_tf(
    tree: TransformTree, base: str, truth: Collection[str], max_gap: float
) -> tuple[str, Trajectory] | None:
    """Name and read the base's pose in the nearest odometry frame above it.

    `truth` holds the topic and the frame that serve as truth, which are passed over.
    """
    above = [name for name in sorted(tree.ancestors(base) - {base}) if odometry_in(name)]
    for frame in sorted(above, key=lambda name: -len(tree.ancestors(name))):
        if frame not in truth and (below := tree.cut_above(frame)).moves_in(frame, base):
            with suppress(VprError):  # Two publishers contradict each other.
                stamps, poses = below.poses(frame, base, max_gap)
                return f'TF from {frame} to {base}', Trajectory.from_arrays(stamps, poses, max_gap)
    return None


def odometry_topics(reader: BagReader, camera: str, truth: Collection[str]) -> dict[str, str]:
    """Give the Odometry topics that may be those of the camera's robot, with what each tracks."""
    found = {}
    for topic in reader.of_types([ODOMETRY_TYPE]):
        if topic.lstrip('/') in truth or _TRUTH_NAME.search(topic) or is_sibling(topic, camera):
            continue
        message = reader.first(topic)
        if message and (frame := odometry_in(frame_of(message))) and frame not in truth:
            found[topic] = message.child_frame_id.lstrip('/')
    return found


def choose_odometry(bodies: dict[str, str], camera: str, base: str) -> str:
    """Choose among `odometry_topics`; '' if nothing says which robot the camera is on."""

    def merit(topic: str) -> tuple[bool, int, bool]:
        shared = posixpath.commonprefix([topic.split('/'), camera.split('/')])
        return bodies[topic] == base, len(shared), posixpath.basename(topic) == 'odom'

    topics = sorted(topic for topic, body in bodies.items() if not is_sibling(body, base))
    best = max(topics, key=merit, default='')
    tied = any(is_sibling(topic, best) and merit(topic) == merit(best) for topic in topics)
    return '' if tied else best


def odometry_from_topic(
    reader: BagReader, topic: str, tree: TransformTree, body: str, base: str, max_gap: float
) -> Trajectory:
    """Read a topic that tracks a body. If TF fixes that to the base, the poses are the base's."""
    link = tree.rigid(body, base)
    offset = Pose._make((*link.position, yaw_of(*link.quaternion))) if link else IDENTITY

    def samples() -> Iterator[tuple[Stamp, Pose | None]]:
        for _, time, message in reader.messages([topic]):
            if message:
                pose = position_of(message)
                known = compose(pose, offset) if isinstance(pose, Pose) else None
                yield stamp_of(message) or time, known

    return Trajectory(samples(), max_gap)
