"""What every kind of recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.geodesy import Geodetic
from vpr_complement.core.records import Frame
from vpr_complement.core.settings import setting
from vpr_complement.core.trajectory import MAX_GAP, Trajectory
from vpr_complement.sources.pose_messages import LocalFrame

BASE_FRAME = "the robot's frame in TF; by default base_link"
TRUTH_FRAME = 'the frame that the truth is really in, whatever it says itself'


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

    @property
    def truth_file(self) -> Path | None:
        """The file of truth, if one was given."""
        return Path(self.truth).expanduser() if self.truth else None


class Source(ABC):
    """A recording: frames in order, and the truth, which may be empty."""

    truth_hint = ''
    """How to give this kind of source its poses."""

    def __init__(self, path: Path, options: SourceOptions, origin: Geodetic | None) -> None:
        """Latitudes are measured from the origin or, without one, from the first fix."""
        self.path = path
        self.truth = Trajectory(max_gap=options.max_gap)
        self.local = LocalFrame(origin)
        self.frame_id: str | None = options.truth_frame.lstrip('/') or None
        self.odometry = ''
        """The frame of the odometry that the truth comes from, if it is no more than that."""
        self.faults: list[str] = []
        """What is wrong with the recording, but does not stop it from being read."""
        self.camera = ''
        self.is_route = True
        """Whether consecutive frames were taken one after another by a moving camera."""

    @abstractmethod
    def __len__(self) -> int:
        """Count the frames."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Read the frames from the start, without decoding them."""

    def require_truth(self) -> None:
        """Refuse a source that has no poses."""
        if not self.truth.has_poses():
            raise VprError(f'{self.path} has no poses: {self.truth_hint}')
