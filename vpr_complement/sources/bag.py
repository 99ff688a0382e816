"""A bag as a recording: one of its cameras, and its truth."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import Trajectory
from vpr_complement.sources.bag_reader import BagReader
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.pose_file import read_pose_file
from vpr_complement.sources.pose_messages import (
    TRUTH_TYPES,
    frame_of,
    odometry_in,
    position_of,
    stamp_of,
)
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.tf import TransformTree, base_of

IMAGE_TYPES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')
_TF_TYPES = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')


class Bag(Source):
    """One camera of a bag, with truth from a file, a topic or TF."""

    truth_hint = (
        'record map->base_link on /tf, or an Odometry, PoseStamped, PoseWithCovarianceStamped '
        'or NavSatFix topic, or give --truth FILE'
    )

    def __init__(
        self, path: Path, files: Sequence[Path], options: SourceOptions, origin: Geodetic | None
    ) -> None:
        super().__init__(path, options, origin)
        self.reader = BagReader(path, files)
        self.topics, self.faults = self.reader.topics, self.reader.faults
        self.truth_name = options.truth
        """The file or topic that the truth comes from."""
        self.camera = self._camera(options.image_topic)
        if options.truth_file:
            self._read_file(options.truth_file)
        elif options.truth_topic or not self._read_tf(options):
            self._read_topic(options)
        self._announce()

    def __len__(self) -> int:
        return self.topics[self.camera][1] if self.camera else 0

    def frames(self) -> Iterator[Frame]:
        """Read the camera in the order of recording. Of frames with one stamp, the first stands."""
        recent: deque[int] = deque(maxlen=64)
        for _, time, message in self.reader.messages([self.camera]):
            # A driver that leaves the stamp 0 still has the time of recording.
            stamp = (message and stamp_of(message)) or time
            if stamp not in recent:
                recent.append(stamp)
                yield Frame(stamp, message or Raw())

    def _announce(self) -> None:
        for fault in self.faults:
            logging.getLogger(__name__).warning('vpr: %s', fault)

    def _camera(self, asked: str) -> str:
        if camera := self._choose(asked, IMAGE_TYPES, 'image'):
            return camera
        raise VprError(f'{self.path} has no image topic; its topics: {choices(self.topics)}')

    def _of_types(self, types: Sequence[str]) -> list[str]:
        return [name for name, (kind, count) in self.topics.items() if kind in types and count]

    def _choose(self, asked: str, types: Sequence[str], role: str) -> str:
        found = self._of_types(types)
        if asked:
            for name in found:
                if name.lstrip('/') == asked.lstrip('/'):
                    return name
            raise VprError(f'{self.path} has no {role} topic {asked}; choices: {choices(found)}')
        return self._one_of(found, role) if len(found) > 1 else ''.join(found)

    def _one_of(self, found: list[str], role: str) -> str:
        raise VprError(
            f'{self.path} has several {role} topics; give --{role}-topic: {choices(found)}'
        )

    def _read_file(self, path: Path) -> None:
        for row in read_pose_file(path):
            if row.stamp is None:
                raise VprError(f'{path} needs a stamp column to go with the bag {self.path}')
            self.truth.add(row.stamp, self.local.pose(row.position))

    def _read_tf(self, options: SourceOptions) -> bool:
        tree, base = TransformTree(), base_of(options.base_frame)
        for topic, _, message in self.reader.messages(self._of_types(_TF_TYPES)):
            if message:
                tree.add(message.transforms, static=topic.endswith('_static'))
        samples = tree.poses('map', base, options.max_gap)
        if options.base_frame and not samples:
            under = [frame for frame in tree.frames if tree.chain('map', frame)]
            raise VprError(f'{self.path} has no TF from map to {base}; choices: {choices(under)}')
        if samples:
            self.truth = Trajectory(samples, options.max_gap)
            self.truth_name = f'TF from map to {base}'
            self._name_frame('map', tree.odometry('map', base))
        return bool(samples)

    def _read_topic(self, options: SourceOptions) -> None:
        self.truth_name = self._choose(options.truth_topic, TRUTH_TYPES, 'truth')
        frames = set()
        for _, time, message in self.reader.messages([self.truth_name]):
            if message:
                self.truth.add(stamp_of(message) or time, self.local.pose(position_of(message)))
                frames.add(frame_of(message))
        frames.discard(None)
        if len(frames) > 1 and not options.truth_frame:
            raise VprError(
                f'{self.truth_name} in {self.path} mixes the frames {choices(frames)}; '
                'if they are one, name it with --truth-frame'
            )
        frame_id = next(iter(frames), None)
        self._name_frame(frame_id, odometry_in(frame_id))

    def _name_frame(self, frame_id: str | None, odometry: str) -> None:
        """Take the bag's word for the truth's frame, unless the user has given theirs."""
        if self.frame_id is None:
            self.frame_id, self.odometry = frame_id, odometry
