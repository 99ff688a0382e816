"""A camera's calibration, and the YAML files that hold one."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.geometry.axes import Mounting

_ROS_MODELS = {'radtan': 'plumb_bob', 'radial-tangential': 'plumb_bob', 'none': 'plumb_bob'}
"""ROS's names for the distortion models that Kalibr and EuRoC name otherwise."""


@dataclass(frozen=True)
class Calibration:
    """A pinhole camera with distortion, in the terms of ROS's CameraInfo."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion_model: str = 'plumb_bob'
    distortion: tuple[float, ...] = ()
    size: tuple[int, int] | None = None
    """The width and height of the images that it is for, if the file says."""
    mounting: Mounting | None = None
    """None where the file of truth tracks this camera itself."""

    def __post_init__(self) -> None:
        numbers = self.fx, self.fy, self.cx, self.cy, *self.distortion
        if not np.isfinite(numbers).all() or min(self.fx, self.fy) <= 0:
            raise ValueError('its numbers must be finite, and its focal lengths above zero')

    @classmethod
    def parse(
        cls,
        intrinsics: Sequence[Any],
        model: str,
        distortion: Sequence[Any],
        size: Sequence[Any],
        mounting: Mounting | None = None,
    ) -> 'Calibration':
        """Take what a YAML file gives, which may be text where it means a number."""
        fx, fy, cx, cy = map(float, intrinsics)
        width, height = map(int, size)
        model = _ROS_MODELS.get(model, str(model))
        return cls(fx, fy, cx, cy, model, tuple(map(float, distortion)), (width, height), mounting)

    @property
    def matrix(self) -> np.ndarray:
        """Give the intrinsic matrix, K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def as_json(self) -> dict[str, Any]:
        """Give every field by its name."""
        return dataclasses.asdict(self) | {'mounting': self.mounting and self.mounting._asdict()}


@contextmanager
def calibration_errors(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong in taking a calibration from a file into one error."""
    try:
        yield
    except KeyError as error:
        raise VprError(f'{path} is not {kind}: it has no {error}') from error
    except (ValueError, TypeError, IndexError, yaml.YAMLError) as error:
        raise VprError(f'{path} is not {kind}: {error}') from error


def read_yaml(path: Path) -> Any:
    """Read YAML, without the first line that OpenCV writes and that is not valid YAML."""
    return yaml.safe_load(read_text(path).removeprefix('%YAML:1.0'))


def read_camera_info(path: Path) -> Calibration:
    """Read the file that ROS's camera_calibration writes."""
    with calibration_errors(path, "a calibration in ROS's camera_info format"):
        info = read_yaml(path)
        fx, _, cx, _, fy, cy, _, _, _ = info['camera_matrix']['data']
        return Calibration.parse(
            (fx, fy, cx, cy),
            info.get('distortion_model', 'plumb_bob'),
            info['distortion_coefficients']['data'],
            (info['image_width'], info['image_height']),
        )
