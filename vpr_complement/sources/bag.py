"""A ROS 1 or ROS 2 bag, read without ROS."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import Trajectory
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.pose_file import read_pose_file
from vpr_complement.sources.pose_messages import TRUTH_TYPES, frame_of, position_of, stamp_of
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.tf import TransformTree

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
        self._files = files
        with self._open() as reader:
            self.topics = {
                name: (info.msgtype or '', info.msgcount) for name, info in reader.topics.items()
            }
        camera = self._choose(options.image_topic, IMAGE_TYPES, 'image', '--image-topic')
        if camera is None:
            raise VprError(f'{path} has no image topic; its topics: {choices(self.topics)}')
        self.camera = camera
        if options.truth_file:
            self._read_file(options.truth_file)
        elif options.truth_topic or not self._read_tf(options):
            self._read_topic(options)

    def __len__(self) -> int:
        return self.topics[self.camera][1]

    def frames(self) -> Iterator[Frame]:
        """Read the camera in the order of recording. Of frames with one stamp, the first stands."""
        recent: deque[int] = deque(maxlen=64)
        for _, time, message in self._messages([self.camera]):
            # A driver that leaves the stamp 0 still has the time of recording.
            stamp = (message and stamp_of(message)) or time
            if stamp not in recent:
                recent.append(stamp)
                yield Frame(stamp, message or Raw())

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader(self._files, default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except Exception as error:  # Each storage format fails in its own library's way.
            raise VprError(f'{self.path} is not a readable bag: {error}') from error

    def _messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, time of recording and message; None for a message that is corrupt."""
        with self._open() as reader:
            wanted = [link for link in reader.connections if link.topic in topics]
            for link, time, data in reader.messages(wanted):
                try:
                    yield link.topic, time, reader.deserialize(data, link.msgtype)
                except AnyReaderError:
                    yield link.topic, time, None

    def _of_types(self, types: Sequence[str]) -> list[str]:
        return [name for name, (kind, count) in self.topics.items() if kind in types and count]

    def _choose(self, asked: str, types: Sequence[str], role: str, flag: str) -> str | None:
        found = self._of_types(types)
        if asked:
            for name in found:
                if name.lstrip('/') == asked.lstrip('/'):
                    return name
            raise VprError(f'{self.path} has no {role} topic {asked}; choices: {choices(found)}')
        if len(found) > 1:
            raise VprError(f'{self.path} has several {role} topics; give {flag}: {choices(found)}')
        return found[0] if found else None

    def _read_file(self, path: Path) -> None:
        for row in read_pose_file(path):
            if row.stamp is None:
                raise VprError(f'{path} needs a stamp column to go with the bag {self.path}')
            self.truth.add(row.stamp, self.local.pose(row.position))

    def _read_tf(self, options: SourceOptions) -> bool:
        topics, tree = self._of_types(_TF_TYPES), TransformTree()
        for topic, _, message in self._messages(topics) if topics else ():
            if message:
                tree.add(message.transforms, static=topic.endswith('_static'))
        base = (options.base_frame or 'base_link').lstrip('/')
        samples = tree.poses('map', base, options.max_gap)
        if options.base_frame and not samples:
            under = [frame for frame in tree.frames if tree.chain('map', frame)]
            raise VprError(f'{self.path} has no TF from map to {base}; choices: {choices(under)}')
        if samples:
            self.truth, self.frame_id = Trajectory(samples, options.max_gap), 'map'
        return bool(samples)

    def _read_topic(self, options: SourceOptions) -> None:
        topic = self._choose(options.truth_topic, TRUTH_TYPES, 'truth', '--truth-topic')
        for _, time, message in self._messages([topic]) if topic else ():
            if message:
                self.truth.add(stamp_of(message) or time, self.local.pose(position_of(message)))
                self.frame_id = frame_of(message)
