"""Which frames become places."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.core.settings import setting
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.source import Source
from vpr_complement.techniques.view import luma

_GIST_SIZE = 16, 12
"""Pixels. At this size, a view changes little until the scene has moved by a tenth of its width."""
_NOISE = 2.0
"""Grey levels. An image with less contrast than this, as in a tunnel, hardly counts as a view."""


@dataclass(frozen=True)
class KeyframePolicy:
    """A frame becomes a place once the robot has moved or turned this much since the last."""

    spacing: float = setting(1.0, 'metres of travel between places; 0 takes every frame')
    turn: float = setting(20.0, 'degrees of turning that also make a place', 1, 360)

    @staticmethod
    def default(source: Source, *, exact: bool = False) -> 'KeyframePolicy':
        """Thin out a route, but take every image of a set that is no route.

        Such a set may have several views from one position, with no heading to tell them apart.
        """
        return ViewPolicy() if source.is_route and not exact else KeyframePolicy(0.0)

    @staticmethod
    def from_json(content: dict[str, Any]) -> 'KeyframePolicy':
        """Read the policy that a map was built with."""
        return (ViewPolicy if 'change' in content else KeyframePolicy)(**content)

    def considers(self, pose: Pose, last: Pose | None) -> bool:
        """Say whether a frame is worth decoding, given the pose of the last one that was."""
        return self.takes(pose, last)

    def takes(self, pose: Pose, last: Pose | None, change: float = 0.0) -> bool:
        """Say whether a frame is the next place, given its `view_change` since the last place."""
        if last is None:
            return True
        moved = math.dist(pose[:3], last[:3]) >= self.spacing - 1e-6
        return moved or math.degrees(abs(wrap(pose.yaw - last.yaw))) >= self.turn - 1e-6

    def __str__(self) -> str:
        return f'--spacing {self.spacing:g} --turn {self.turn:g}'


_LEAST_MOTION = KeyframePolicy(0.05, 5.0)
"""With less motion than this, it is the scene that has changed, as when someone walks past."""


@dataclass(frozen=True)
class ViewPolicy(KeyframePolicy):
    """A frame also becomes a place sooner, if the camera has moved and its view has changed."""

    change: float = 0.4

    def considers(self, pose: Pose, last: Pose | None) -> bool:
        """Look at a frame once the camera has moved at all."""
        return _LEAST_MOTION.takes(pose, last)

    def takes(self, pose: Pose, last: Pose | None, change: float = 0.0) -> bool:
        """Say whether a frame is the next place, given its `view_change` since the last place."""
        is_new_view = change >= self.change and _LEAST_MOTION.takes(pose, last)
        return is_new_view or super().takes(pose, last)

    def __str__(self) -> str:
        return 'places by change of view'


def gist(image: np.ndarray) -> np.ndarray:
    """Give an image's coarse pattern of light and dark, whatever its exposure."""
    small = cv2.resize(luma(image), _GIST_SIZE, interpolation=cv2.INTER_AREA).ravel().astype(float)
    return (small - small.mean()) / math.sqrt(small.var() + _NOISE**2)


def view_change(first: np.ndarray, second: np.ndarray) -> float:
    """Give one minus the correlation of two gists: 0 for one view, and about 1 for unrelated."""
    return float(np.mean((first - second) ** 2) / 2)
