"""The synthetic robot's planar laser, and the site as the occupancy grid that a localiser uses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from vpr_complement.core.records import Pose
from vpr_complement.geometry.planar import compose
from vpr_complement.sources.synthetic.floor_plan import FLOOR_CELLS, cast_rays

_CELLS_PER_METRE = 20
_MARGIN = 1
"""Metres of the grid beyond the outer walls."""
_FREE, _UNKNOWN, _OCCUPIED = 254, 205, 0
"""The greys that Nav2's map saver writes."""


@dataclass(frozen=True)
class Laser:
    """A level laser whose beams are spread evenly round a full turn, from straight behind."""

    mounting: Pose = Pose(0.1, 0.0, 0.3, 0.0)  # noqa: RUF009
    beams: int = 360
    reach: float = 12.0
    """Metres."""
    noise: float = 0.01
    """The standard deviation of a range, in metres."""

    @property
    def angles(self) -> np.ndarray:
        """Give each beam's angle in the laser's frame."""
        return np.linspace(-math.pi, math.pi, self.beams, endpoint=False)

    def scan(self, base: Pose, seed: Sequence[int] | None = None) -> np.ndarray:
        """Give each beam's range, which is infinite out of reach. Without a seed it is exact."""
        at = compose(base, self.mounting)
        ranges = cast_rays(complex(at.x, at.y), np.exp(1j * (at.yaw + self.angles))).distance
        if seed is not None:
            ranges = ranges + np.random.default_rng(seed).normal(0, self.noise, self.beams)
        return np.where(ranges <= self.reach, ranges, np.inf).astype(np.float32)


def write_occupancy_grid(file: Path) -> None:
    """Write the site for Nav2's map server: this YAML file, and a PGM image beside it."""
    corners = np.array([(cell.real, cell.imag) for cell in FLOOR_CELLS]) // 1
    origin = corners.min(axis=0) - _MARGIN
    columns, rows = (corners - origin).astype(int).T
    floor = np.zeros((rows.max() + 1 + _MARGIN, columns.max() + 1 + _MARGIN), np.uint8)
    floor[rows, columns] = 1
    floor = floor.repeat(_CELLS_PER_METRE, axis=0).repeat(_CELLS_PER_METRE, axis=1)
    # A wall is one cell thick on each side of the floor's edge, so that it pulls no scan its way.
    walls = cv2.morphologyEx(floor, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    greys = np.where(walls, _OCCUPIED, np.where(floor, _FREE, _UNKNOWN)).astype(np.uint8)
    image = file.with_suffix('.pgm')
    image.write_bytes(cv2.imencode('.pgm', greys[::-1])[1].tobytes())  # The top row is north.
    description = {
        'image': image.name,
        'resolution': 1 / _CELLS_PER_METRE,
        'origin': [*origin.tolist(), 0.0],
        'negate': 0,
        'occupied_thresh': 0.65,
        'free_thresh': 0.196,
    }
    file.write_text(yaml.safe_dump(description), encoding='utf-8')
