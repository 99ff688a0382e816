"""What a map keeps about each of its recordings, and the mounting that follows for a camera."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.poses import headings_agree

_SAME_METRES, _SAME_ANGLE = 0.05, math.radians(2)
"""Mountings that differ by no more than this are one mounting, measured twice."""


@dataclass(frozen=True)
class RecordingRecord:
    """One camera of one recording. Of a map of format 1 or 2, only the first two are known."""

    camera: str
    """Its topic or name. A folder's is empty, and a folder's poses are those of its camera."""
    frames: int | None
    path: str | None = None
    """Where the recording was last seen. It may be private, so only `name` is shown."""
    options: dict[str, Any] = field(default_factory=dict)
    """The `SourceOptions` that it was read with, where they are not the defaults."""
    digest: str | None = None
    """A hash of its stamps and of some of its images, by which it is known wherever it lies."""
    calibration: Calibration | None = None
    mounting: Pose | None = None
    """The camera on the base. If it is not known, the places hold the pose of the base."""
    optical_mounting: Mounting | None = None

    @property
    def name(self) -> str | None:
        """The last part of its path."""
        return self.path and Path(self.path).name

    def as_json(self) -> dict[str, Any]:
        """Give every field by its name. An unknown yaw is null."""
        mounting = self.mounting and [None if math.isnan(n) else n for n in self.mounting]
        return dataclasses.asdict(self) | {
            'calibration': self.calibration and self.calibration.as_json(),
            'mounting': mounting,
            'optical_mounting': self.optical_mounting and self.optical_mounting._asdict(),
        }

    @staticmethod
    def parsed(content: dict[str, Any]) -> dict[str, Any]:
        """Turn what `as_json` gave back into the values of the fields."""
        lens, mounting = content['calibration'], content['mounting']
        if lens:
            lists = {key: tuple(each) for key, each in lens.items() if isinstance(each, list)}
            lens = Calibration(**lens | lists | {'mounting': _optical(lens['mounting'])})
        return content | {
            'calibration': lens,
            'mounting': mounting and Pose(*(math.nan if n is None else n for n in mounting)),
            'optical_mounting': _optical(content['optical_mounting']),
        }


def _optical(content: dict[str, Any] | None) -> Mounting | None:
    return Mounting(tuple(content['position']), tuple(content['quaternion'])) if content else None


def same_camera(first: str, second: str) -> bool:
    """Say whether two topics are one camera's, whether or not its images are compressed."""
    return len({name.strip('/').removesuffix('/compressed') for name in (first, second)}) == 1


def assumed_mounting(
    recordings: Sequence[RecordingRecord], mounting: Pose | None, camera: str
) -> Pose:
    """Give the mounting that turns the pose of a place into the pose of a querying robot's base."""
    if not any(each.mounting for each in recordings):
        return IDENTITY
    if mounting:
        return mounting
    named = [each for each in recordings if same_camera(each.camera, camera)]
    if named and not camera:
        return IDENTITY
    known = [each.mounting for each in named if each.mounting]
    known = known or [each.mounting for each in recordings if each.mounting]
    if all(_are_alike(each, known[-1]) for each in known):
        return known[-1]
    cameras = choices({each.camera or 'a folder of images' for each in recordings})
    raise VprError(
        f'it is not known where {camera or "the camera"} is mounted, and the map has several '
        f'mountings ({cameras}); record its transform on /tf_static or, for a node, set the '
        'parameter camera_mounting to its x, y, z and yaw on the base'
    )


def _are_alike(first: Pose, second: Pose) -> bool:
    is_near = math.dist(first[:3], second[:3]) <= _SAME_METRES
    return is_near and bool(headings_agree(first.yaw, second.yaw, _SAME_ANGLE))
