"""What flows through the pipeline. docs/glossary.md explains the words."""

import math
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from vpr_complement.core.stamps import Stamp


class Pose(NamedTuple):
    """A position and a heading, in metres and radians, ENU. An unknown yaw is NaN."""

    x: float
    y: float
    z: float = 0.0
    yaw: float = math.nan


NOWHERE = Pose(math.nan, math.nan, math.nan)
IDENTITY = Pose(0.0, 0.0, 0.0, 0.0)
"""The mounting of a camera that is the robot's base, and looks forward."""

NAME = re.compile(r'[a-z][a-z0-9_]*')
"""A technique's name, which must be valid in a topic."""
MAX_TECHNIQUES = 32
TOP_K = 25

TechniqueSet = tuple[str, ...]
"""Techniques that are fused together, in alphabetical order."""


def normalised(name: str) -> str:
    """Make a name valid in a topic."""
    plain = re.sub('[^a-z0-9]+', '_', name.lower()).strip('_')
    return plain if plain[:1].isalpha() else f't_{plain}'


@dataclass(frozen=True)
class Frame:
    """One image of a recording."""

    stamp: Stamp
    picture: Any
    """Anything shaped like a sensor_msgs/Image or CompressedImage; not yet decoded."""
    name: str = ''


class ViewChange(str, Enum):
    """How a frame's image follows on from the one before."""

    SMOOTH = 'smooth'
    JUMP = 'jump'
    """Motion does not explain it, as after a kidnap or behind a cover."""
    STILL = 'still'
    """But for noise, it has not changed since the last frame that was not still."""
    REPEAT = 'repeat'
    """It is the very image of a recent frame."""


@dataclass(frozen=True)
class Plan:
    """The least work that the next frames need. The selector makes it, and the gate follows it."""

    stamp: Stamp = 0
    """Of the latest frame that it takes into account."""
    active: bool = False
    """Whether the cascade can save anything here. If not, every frame counts towards recall."""
    awake: TechniqueSet | None = None
    """The techniques that an examined frame needs. None leaves that to the selection."""
    carry: bool = False
    """Whether odometry may carry the pose through a frame, with no look at its image."""
    checks: int = 0
    """How many times it has asked for a frame to be examined all the same."""
    standing: bool = False
    """Whether the wheels stand, so that the view should not change at all."""


@dataclass(frozen=True)
class FrameRequest:
    """The gate's request that a frame be answered, and by which techniques."""

    stamp: Stamp
    expected: frozenset[str] = frozenset()
    asleep: frozenset[str] = frozenset()
    summoned: frozenset[str] = frozenset()
    """Techniques that answer because the frame is hard or easy. It stays out of their recall."""
    dropped: int = 0
    """Frames that the gate let go since the request before."""
    number: int = field(default=0, compare=False)
    """Frames that the gate has received, this one included."""
    carried: bool = field(default=False, compare=False)
    """Whether not even the verifier gets its image."""
    view: ViewChange = field(default=ViewChange.SMOOTH, compare=False)

    @property
    def needs_no_technique(self) -> bool:
        """Whether the cascade has let every technique sleep."""
        return bool(self.asleep) and not self.expected


class Similarities(NamedTuple):
    """A frame's similarity to each place. Higher is better, and NaN is no score."""

    raw: np.ndarray
    """As the technique's authors define it."""
    centred: np.ndarray
    """The same with what all of the map's places have in common taken out, where that is known."""


class Match(NamedTuple):
    """What one technique makes of one frame."""

    similarities: Similarities | None
    """None if the image shows nothing to go by."""
    latency: float = math.nan
    """Seconds of one core that the technique would take on its own."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A technique's shortlist of places for one frame, best raw score first. Empty is a miss."""

    places: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """Calibrated, in standard deviations over the map's places."""
    latency: float = math.nan
    """Seconds of one core."""

    @property
    def best(self) -> int | None:
        """The place with the highest raw score."""
        return int(self.places[0]) if len(self.places) else None

    @property
    def calibrated_best(self) -> int | None:
        """The place with the most evidence."""
        return int(self.places[self.evidence.argmax()]) if len(self.places) else None


@dataclass(frozen=True)
class Selection:
    """The techniques fused for a frame, why, and which ones sleep through the next frame."""

    techniques: TechniqueSet
    reason: str
    asleep: frozenset[str] = frozenset()
    summoned: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Fix:
    """Where the localizer thinks that the robot is."""

    place: int
    """The place nearest to the camera's estimated pose."""
    confidence: float
    """The probability that the pose, with its heading, is right."""
    accepted: bool
    """Whether it is trusted, and so published."""
    pose: Pose = NOWHERE
    """Of the robot's base. It is NOWHERE on a map without poses."""
    covariance: tuple[float, ...] = (0.0,) * 9
    """Of x, y and yaw, row by row."""
    verified: bool = False
    """Whether the pose was solved from this frame's landmarks."""
    tilt: tuple[float, ...] = (0.0, 0.0)
    """The base's roll and pitch, if landmarks have shown them."""

    @property
    def position_variance(self) -> float:
        """The variance along the direction in which the position is least certain."""
        xx, xy, _, _, yy = self.covariance[:5]
        return (xx + yy) / 2 + math.hypot((xx - yy) / 2, xy)

    @property
    def yaw_variance(self) -> float:
        """The variance of the heading."""
        return self.covariance[8]


@dataclass(frozen=True)
class Verification:
    """What geometry makes of one frame, from that frame alone."""

    fixes: tuple[Fix, ...] = ()
    """Each precise pose that fits the landmarks, best first. The first is accepted if nothing else
    could explain the frame. Only a track can choose among the others."""
    overlaps: tuple[tuple[int, int], ...] = ()
    """Without landmarks: places that share two-view inliers with the frame, and how many, best
    first."""
    strength: float = 0.0
    """From 0 to 1, how well the first of those proves that the frame shows its scene."""
    same_spot: bool = False
    """Whether it also shows that scene at about the same size and angle."""
    turn: float = 0.0
    """About how far the frame looks to the left of that place's image, in radians."""
    inliers: tuple[tuple[float, float], ...] = ()
    """The keypoints that the best pose or place rests on, as shares of the image's two sides."""
    solvable: bool = False
    """Whether the camera is calibrated, and some of the candidates have landmarks."""
    miscalibrated: bool = False
    """Whether the frame fits the landmarks only with another focal length. It then has no fixes."""

    @property
    def measurement(self) -> Fix | None:
        """The pose that this frame proves with no history, if it proves one."""
        return self.fixes[0] if self.fixes and self.fixes[0].accepted else None


@dataclass(frozen=True)
class Answer:
    """All that the selector says of a frame, before its truth is known."""

    selection: Selection
    place: int | None
    """The selected techniques' best place, from this frame alone."""
    fix: Fix | None
    odometry: Pose | None = None
    """The pose of the base in the odometry's frame, as the localizer was given it."""
    passed_over: bool = False
    """Whether geometry did not look at the frame's candidates, as when the verifier is busy."""


@dataclass(frozen=True, eq=False)
class Truth:
    """What is right for a frame."""

    places: np.ndarray
    """Every place that counts as a match. None may be in range."""
    pose: Pose | None = None
    """Where the camera was and looked, as for a place."""
