"""What every kind of recording offers."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import IDENTITY, Frame, Pose
from vpr_complement.core.settings import setting
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.axes import BODY, Mounting, rotations
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.geodesy import Geodetic
from vpr_complement.geometry.orientations import Orientations
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import quaternion_of
from vpr_complement.geometry.trajectory import MAX_GAP, Trajectory
from vpr_complement.sources.truth.plausibility import MAX_SPEED, TruthFault, check_plausibility
from vpr_complement.sources.truth.pose_file import PoseFile
from vpr_complement.sources.truth.pose_messages import LocalFrame

BASE_FRAME = "the robot's frame in TF; by default base_link"
TRUTH_FRAME = 'the frame that the truth is really in, whatever it says itself'


class OnlyOdometryError(VprError):
    """A bag has several topics that could serve as truth, and all of them are odometry."""


@dataclass(frozen=True)
class SourceOptions:
    """How to read a recording. Whatever is left empty is worked out from it."""

    image_topic: str = setting('', 'the camera, if the source has several')
    truth_topic: str = setting('', "the bag's truth, if it has several or TF should not be used")
    base_frame: str = setting('', BASE_FRAME)
    truth: str = setting('', "file of truth to use in place of the source's own")
    camera_models: str = setting('', "folder of RobotCar's camera models, to undistort with")
    max_gap: float = setting(MAX_GAP, 'longest gap in seconds over which truth is interpolated')
    truth_frame: str = setting('', TRUTH_FRAME)
    max_speed: float = setting(MAX_SPEED, 'metres a second above which truth is taken to be wrong')

    @property
    def truth_file(self) -> Path | None:
        """The file of truth, if one was given."""
        return Path(self.truth).expanduser() if self.truth else None


@dataclass(frozen=True)
class TopicSummary:
    """One topic of a bag. Its rate goes by the times of recording."""

    name: str
    type: str
    messages: int
    hz: float | None


class Source(ABC):
    """A recording: frames in order, and the truth, which may be empty."""

    truth_hint = ''
    """How to give this kind of source its poses."""

    def __init__(
        self, path: Path, options: SourceOptions, origin: Geodetic | None, read_truth: bool = True
    ) -> None:
        """Latitudes are measured from the origin or, without one, from the first fix."""
        self.path, self.options, self.reads_truth = path, options, read_truth
        self.truth = Trajectory(max_gap=options.max_gap)
        """The pose of the base in the world."""
        self.orientations: Orientations | None = None
        """The truth's orientations with their roll and pitch. Without any, the base is level."""
        self.truth_name: str | None = None
        """For a bag, the topic, the TF frames or the file that the truth comes from."""
        self.local = LocalFrame(origin)
        self.frame_id: str | None = options.truth_frame.lstrip('/') or None
        self.odometry = Trajectory(max_gap=options.max_gap)
        """The pose of the base by dead reckoning, from an origin of its own. It may be empty."""
        self.odometry_name: str | None = None
        """For a bag, the topic or the TF frames that the odometry comes from."""
        self.optical_mounting: Mounting | None = None
        """The camera's optical frame on the base, if the recording says. `mount` sets it."""
        self.mounting: Pose | None = None
        """Where the camera is on the base, and where it looks, if the recording says."""
        self.odometry_frame = ''
        """If the truth is mere odometry, the name of its frame."""
        self.faults: list[str] = []
        """What is wrong with the recording, but does not stop it from being read."""
        self.camera = ''
        self.calibration: Calibration | None = None
        self.is_timed = True
        """Whether the stamps say when the frames were taken, instead of being made up."""
        self._warned = False
        self.is_route = True
        """Whether consecutive frames were taken one after another by a moving camera."""

    @abstractmethod
    def __len__(self) -> int:
        """Count the frames."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Read the frames from the start, without decoding them."""

    def stamps(self) -> np.ndarray:
        """Give the frames' stamps, in the order of `frames`."""
        return np.fromiter((frame.stamp for frame in self.frames()), np.int64)

    def topic_summaries(self) -> list[TopicSummary]:
        """List the topics. Only a bag has any."""
        return []

    def mount(self, optical: Mounting | None) -> None:
        """Say where the camera's optical frame is on the base, or that this is not known."""
        self.optical_mounting, self.mounting = optical, optical and optical.planar()

    def camera_pose(self, stamp: Stamp) -> Pose | None:
        """Give the camera's true position and heading. Without a mounting, they are the base's."""
        base = self.truth.at(stamp)
        return base and compose(base, self.mounting or IDENTITY)

    def optical_pose(self, stamp: Stamp) -> np.ndarray | None:
        """Give x, y, z, qx, qy, qz, qw of the camera's optical frame in the world, if known."""
        base, mounting = self.truth.at(stamp), self.optical_mounting
        if base is None or mounting is None or math.isnan(base.yaw):
            return None
        level, mounted = rotations(np.array([quaternion_of(base.yaw), mounting.quaternion]))
        if (turn := self.orientations.at(stamp) if self.orientations else level) is None:
            return None
        return np.r_[base[:3] + turn.apply(mounting.position), (turn * mounted).as_quat()]

    def take_truth(self, file: PoseFile, stamps: np.ndarray | None = None) -> None:
        """Make a file's poses the truth.

        A file without stamps of its own has a row for each of those given, or else for each frame.
        If the file tracks the camera's optical frame, then the camera is the base.
        """
        if file.stamps is not None:
            stamps = file.stamps
        elif stamps is None:
            if file.images:
                raise VprError(f'{file.path} needs a stamp column to go with {self.path}')
            stamps = self.stamps()
        if len(stamps) != len(file.poses):
            raise VprError(
                f'{file.path} has no stamps, so it needs one pose for each of the {len(stamps)} '
                f'frames of {self.path}, but it has {len(file.poses)}'
            )
        poses = file.poses
        if file.geodetic:
            poses = np.column_stack([self.local.to_metres(poses[:, :3]), poses[:, 3]])
        self.truth = Trajectory.from_arrays(stamps, poses, self.truth.max_gap)
        if file.quaternions is not None:
            self.orientations = Orientations.if_tilted(stamps, file.quaternions)
        if file.of_camera:
            self.mount(BODY)

    def truth_faults(self) -> list[TruthFault]:
        """Say what is implausible about the truth. With made-up stamps, it has no speed to test."""
        return check_plausibility(self.truth, self.options.max_speed) if self.is_timed else []

    def require_truth(self) -> None:
        """Refuse a source that has no poses, or whose poses are plainly wrong as a whole."""
        if not self.truth.has_poses():
            raise VprError(f'{self.path} has no poses: {self.truth_hint}')
        for fault in self.truth_faults():
            if fault.fatal:
                raise VprError(f'{self.path}: {fault.text}')
            if not self._warned:
                logging.getLogger(__name__).warning('vpr: %s: %s', self.path, fault.text)
        self._warned = True
