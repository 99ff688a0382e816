"""A bag as a recording: one of its cameras, its odometry and its truth."""

from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import Frame, Pose
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.orientations import Orientations
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.geometry.tf import TransformTree, base_of
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.bags.camera import read_camera, read_mounting
from vpr_complement.sources.bags.files import METADATA
from vpr_complement.sources.bags.odometry import (
    choose_odometry,
    odometry_from_tf,
    odometry_from_topic,
    odometry_topics,
)
from vpr_complement.sources.bags.reader import BagReader
from vpr_complement.sources.bags.storage import FOREIGN
from vpr_complement.sources.bags.tf import TF_TYPES, base_under, likely_bases, read_tree, top_of
from vpr_complement.sources.pixels import REPUBLISH, Raw
from vpr_complement.sources.scan import rate
from vpr_complement.sources.source import OnlyOdometryError, Source, SourceOptions, TopicSummary
from vpr_complement.sources.truth.pose_file import read_pose_file
from vpr_complement.sources.truth.pose_messages import (
    MOCAP_TYPES,
    TRUTH_TYPES,
    body_of,
    frame_of,
    quaternion_in,
    truth_of,
)

IMAGE_TYPES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')
TRUTH_TOPIC = '/ground_truth'
_VIDEO_TYPES = {
    'FFMPEGPacket': 'H.264 or H.265 video',
    'CompressedVideo': 'H.264 or similar video',
    'theora_image_transport/msg/Packet': 'Theora video',
}
_RVIZ_TOPICS = ('/clicked_point', '/goal_pose', '/move_base_simple/goal', '/initialpose')
"""What someone clicks in RViz has the types of truth, but does not say where the robot is."""


class Bag(Source):
    """One camera of a bag, with truth from a file, a topic or TF."""

    truth_hint = (
        'record map->base_link on /tf, or an Odometry, PoseStamped, PoseWithCovarianceStamped, '
        'NavSatFix, TransformStamped or PointStamped topic, or give --truth FILE'
    )

    def __init__(
        self,
        path: Path,
        files: Sequence[Path],
        options: SourceOptions,
        origin: Geodetic | None,
        read_truth: bool = True,
    ) -> None:
        super().__init__(
            path.parent if path.name == METADATA else path, options, origin, read_truth
        )
        self.reader = BagReader(path, files)
        self.topics, self.faults = self.reader.topics, self.reader.faults
        self.camera = self._choose(options.image_topic, self.reader.of_types(IMAGE_TYPES), 'image')
        if not self.camera:
            self._no_camera()
        self._camera_frame, self.calibration = read_camera(self.reader, self.camera)
        self._tree: TransformTree | None = None
        self._not_odometry = {options.truth_topic.lstrip('/')}
        """The topic and the frame that serve as truth, and so must not reach the localizer."""
        if read_truth and not options.truth_file:
            self._read_truth(options)
        self._read_robot(self._tree or self._tree_without_truth())
        self._tree = None  # A long one takes more memory than the trajectories.
        if read_truth and options.truth_file:
            self._read_truth_file(options.truth_file)

    def __len__(self) -> int:
        return self.topics[self.camera][1] if self.camera else 0

    def frames(self) -> Iterator[Frame]:
        """Read the camera in recorded order. Of frames with one stamp, the first is kept."""
        recent: deque[int] = deque(maxlen=64)
        for _, time, message in self.reader.messages([self.camera]):
            # A driver that leaves the stamp 0 still has the time of recording.
            stamp = (message and stamp_of(message)) or time
            if stamp not in recent:
                recent.append(stamp)
                yield Frame(stamp, message or Raw())

    def topic_summaries(self) -> list[TopicSummary]:
        """Read through the bag, to count and time each topic's messages."""
        spans: dict[str, tuple[int, int, int]] = {}
        for name, time in self.reader.times():
            count, first, last = spans.get(name, (0, time, time))
            spans[name] = count + 1, min(first, time), max(last, time)
        summaries = []
        for name, (kind, _) in sorted(self.topics.items()):
            count, first, last = spans.get(name, (0, 0, 0))
            summaries.append(TopicSummary(name, kind, count, rate(count, first, last)))
        return summaries

    def _no_camera(self) -> None:
        cause = self._unread_cameras() or f'its topics: {choices(self.topics)}'
        raise VprError(f'{self.path} has no image topic; {cause}')

    def _unread_cameras(self) -> str:
        """Explain why topics that may well be cameras are not read, if there are any."""
        for name, (kind, _) in sorted(self.topics.items()):
            for suffix, video in _VIDEO_TYPES.items():
                if kind.endswith(suffix):
                    return f'{name} is {video} ({kind}), which is not read; {REPUBLISH}'
            if FOREIGN in kind and ('Image' in kind or 'Video' in kind):
                return f'{name} is {kind}, and only the encodings cdr and ros1 are read'
        return ''

    def _choose(self, asked: str, found: list[str], role: str) -> str:
        """Give the topic that was asked for, or else the only one found; '' if there is none."""
        if not asked:
            return self._choose_among(found, role) if len(found) > 1 else ''.join(found)
        for name in found:
            if name.lstrip('/') == asked.lstrip('/'):
                return name
        cause = self._unread_cameras() if role == 'image' else ''
        problem = f'{self.path} has no {role} topic {asked}; choices: {choices(found)}'
        raise VprError(f'{problem}; {cause}' if cause else problem)

    def _choose_among(self, found: list[str], role: str) -> str:
        raise VprError(
            f'{self.path} has several {role} topics; give --{role}-topic: {choices(found)}'
        )

    def _read_tree(
        self, topics: list[str], asked: str, choose: Callable[[list[str], str], str]
    ) -> TransformTree:
        frames = [
            base_of(self.options.base_frame),
            self.frame_id or 'map',
            'map',
            self._camera_frame,
        ]
        return read_tree(self.reader, topics, self.camera, asked, frames, choose)

    def _tree_without_truth(self) -> TransformTree:
        """Read TF for the odometry and the mounting alone, which are no reason to refuse a bag."""
        topics = self.reader.of_types(TF_TYPES)
        asked = next((name for name in topics if name.lstrip('/') in self._not_odometry), '')
        try:
            return self._read_tree(topics, asked, lambda *_: '')
        except VprError:  # There is too much of it.
            static = [name for name in topics if name.endswith('_static')]
            return self._read_tree(static, asked, lambda *_: '')

    def _read_robot(self, tree: TransformTree) -> None:
        """Read the odometry of the base, and the camera's mounting on it."""
        max_gap, base = self.options.max_gap, self.options.base_frame.lstrip('/')
        base = base or base_under(tree, self._camera_frame)
        if found := odometry_from_tf(tree, base, self._not_odometry, max_gap):
            self.odometry_name, self.odometry = found
        else:
            bodies = odometry_topics(self.reader, self.camera, self._not_odometry)
            if topic := choose_odometry(bodies, self.camera, base or base_of('')):
                self.odometry_name, body = topic, bodies[topic]
                base = base or body
                self.odometry = odometry_from_topic(self.reader, topic, tree, body, base, max_gap)
        self.mount(read_mounting(tree, base, self._camera_frame))

    def _read_truth_file(self, path: Path) -> None:
        """Take a file's truth. If that tracks the camera, then the camera becomes the base."""
        file, mounting = read_pose_file(path), self.mounting
        self.truth_name = self.options.truth
        self.take_truth(file)
        if file.of_camera and mounting:
            moved = (
                (stamp, pose and compose(pose, mounting)) for stamp, pose in self.odometry.samples()
            )
            self.odometry = Trajectory(moved, self.options.max_gap)

    def _read_truth(self, options: SourceOptions) -> None:
        """Read the topic that was asked for, or else TF, or else the only topic of poses."""
        tf_topics, asked = self.reader.of_types(TF_TYPES), ''
        if options.truth_topic:
            found = self.reader.of_types(TRUTH_TYPES + MOCAP_TYPES + TF_TYPES)
            asked = self._choose(options.truth_topic, found, 'truth')
            if asked not in tf_topics:
                self._read_topic(asked, options)
                return
        poses, mocap = (
            [name for name in self.reader.of_types(types) if not name.endswith(_RVIZ_TOPICS)]
            for types in (TRUTH_TYPES, MOCAP_TYPES)
        )
        # TF without the map's frame is used only if it was asked for, or is all there is.
        wanted = asked or (options.base_frame and (tf_topics or not mocap))
        required = bool(wanted or not (poses or mocap))
        if not self._read_tf(tf_topics, asked, options, required=required) and not required:
            self._read_topic(self._only_truth(poses or mocap), options)

    def _only_truth(self, topics: list[str]) -> str:
        """Choose among topics of poses. Odometry is no rival to one that is named as truth."""
        if TRUTH_TOPIC in topics:
            odometry = odometry_topics(self.reader, self.camera, ())
            topics = [name for name in topics if name not in odometry]
        try:
            return self._choose('', topics, 'truth')
        except VprError as error:
            messages = filter(None, map(self.reader.first, topics))
            if all(odometry_in(frame_of(message)) for message in messages):
                raise OnlyOdometryError(str(error)) from error
            raise

    def _read_tf(
        self, topics: list[str], asked: str, options: SourceOptions, *, required: bool
    ) -> bool:
        """Take the truth from TF, and say whether it gave any.

        Unless TF is `required`, it is used only if it places the base in the map's frame.
        """
        base, named = base_of(options.base_frame), [self.frame_id or 'map', 'map']
        tree = self._tree = self._read_tree(topics, asked, self._choose_among)
        localised = tree.moves_in(named[0], base) and not tree.odometry(named[0], base)
        if not (required or localised or tree.moves_in('map', base)):
            return False
        if not (roots := _roots(tree, base, named)):
            bases = [name for name in likely_bases(tree) if _roots(tree, name, named)]
            if options.base_frame:
                raise VprError(
                    f'{self.path} has no TF from {named[0]} to {base}; choices: {choices(bases)}'
                )
            if not (base := self._fallback_base(bases)):
                return False
            roots = _roots(tree, base, named)
        root = roots[0]
        stamps, poses, quaternions = tree.full_poses(root, base, options.max_gap)
        self.orientations = Orientations.if_tilted(stamps, quaternions)
        del quaternions
        self.truth_name = f'TF from {root} to {base}'
        self._name_frame(root, tree.odometry(root, base))
        self.truth = Trajectory.from_arrays(stamps, poses, options.max_gap)
        return True

    def _fallback_base(self, bases: list[str]) -> str:
        """Suggest the frames that could stand in for base_link. Only the user can choose one."""
        if bases:
            self.truth_hint = (
                f'its TF has no moving base_link; give --base-frame {" or ".join(bases)}'
            )
        return ''

    def _read_topic(self, topic: str, options: SourceOptions) -> None:
        """Take the truth from a topic, refusing one that mixes several bodies or frames."""
        self.truth_name, base = topic, options.base_frame.lstrip('/')
        frames, bodies, stamps, quaternions = set(), set(), array('q'), array('f')
        self._not_odometry.add(topic.lstrip('/'))

        def samples() -> Iterator[tuple[Stamp, Pose | None]]:
            for _, time, message in self.reader.messages([topic]):
                if message:
                    bodies.add(body := body_of(message))
                    if not base or body in ('', base):
                        frames.add(frame_of(message))
                        stamps.append(stamp_of(message) or time)
                        quaternions.extend(quaternion_in(message))
                        yield stamps[-1], self.local.pose(truth_of(message))

        self.truth = Trajectory(samples(), options.max_gap)
        self.orientations = Orientations.if_tilted(
            np.asarray(stamps), np.reshape(quaternions, (-1, 4))
        )
        if (len(bodies) > 1 and not base) or (bodies and not self.truth):
            raise VprError(
                f'{topic} in {self.path} tracks {choices(bodies)}; choose one with --base-frame'
            )
        if self.truth and not self.truth.has_poses():
            self.truth_hint = (
                f'every message on {topic} says that it has no fix, by its status, by a variance '
                'of 9999 or more, or by a pose of zeros or NaN'
            )
        frames.discard(None)
        if len(frames) > 1 and not options.truth_frame:
            raise VprError(
                f'{self.truth_name} in {self.path} mixes the frames {choices(frames)}; '
                'if they are one, name it with --truth-frame'
            )
        frame_id = next(iter(frames), None)
        self._name_frame(frame_id, odometry_in(frame_id))

    def _name_frame(self, frame_id: str | None, odometry: str) -> None:
        """Name the truth's frame as the bag does, unless --truth-frame overrides it."""
        self._not_odometry.add(odometry)
        if self.frame_id is None:
            self.frame_id, self.odometry_frame = frame_id, odometry


def _roots(tree: TransformTree, base: str, named: list[str]) -> list[str]:
    """List the frames in which the base moves: those named, and then the top of its tree."""
    return [root for root in (*named, *top_of(tree, base)) if tree.moves_in(root, base)]
