"""The synthetic site from above: its corridors, its walls, and rays cast against them.

A point of the floor is a complex number, x + iy, in metres. Every corridor is 2 m wide.

    y = 24  +---------+-----------+---+
            |         |           |   |
    y = 18  | +-------+   +-------+   |    The twin corridors
            | |           |           |
    y = 12  +-+-----+-----+-----------+
            |       |     |           |
    y =  6  +-------+-----+--[ hall ]-+
            |       |     |           |
    y =  0  +-------+-----+-----------+
        x = 0 3    12 15  21     33   39
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

WALL_HEIGHT = 2.5
WEST_TWIN = (3 + 12j, 3 + 18j, 15 + 18j, 15 + 24j)
"""A twin's centre line. It bends at both ends, so that nothing else shows from inside."""
TWIN_SHIFT = 18
EAST_TWIN = tuple(point + TWIN_SHIFT for point in WEST_TWIN)

_CORRIDORS = (
    (0j, 39 + 0j, 39 + 24j, 24j, 0j),
    (6j, 39 + 6j),
    (12j, 39 + 12j),
    (12 + 0j, 12 + 12j),
    (21 + 0j, 21 + 12j),
    WEST_TWIN,
    EAST_TWIN,
)
_HALL = 26 + 4j, 35 + 9j


class Wall(NamedTuple):
    """A straight wall, from its left end to its right as a person in the corridor sees it."""

    start: complex
    end: complex

    @property
    def length(self) -> int:
        """Give the length, which is a whole number of metres."""
        return round(abs(self.end - self.start))

    @property
    def direction(self) -> complex:
        """Give the unit vector from the start to the end."""
        return (self.end - self.start) / self.length

    @property
    def is_twin(self) -> bool:
        """Say whether the wall belongs to one of the twin corridors."""
        middle = (self.start + self.end) / 2
        return 1 < middle.real < 38 and 13 < middle.imag < 23

    @property
    def original(self) -> 'Wall':
        """Give the wall whose picture this one bears: itself, unless it is in the east twin."""
        is_copy = self.is_twin and self.start.real > TWIN_SHIFT
        return Wall(self.start - TWIN_SHIFT, self.end - TWIN_SHIFT) if is_copy else self


class Hits(NamedTuple):
    """Where each of several rays first meets a wall."""

    wall: np.ndarray
    """An index into `WALLS`."""
    distance: np.ndarray
    """In multiples of the ray's own length."""
    along: np.ndarray
    """Metres from the wall's start."""
    incidence: np.ndarray
    """The length of the ray's component that is perpendicular to the wall."""


def _floor_cells() -> frozenset[complex]:
    """Give the centre of every square metre of floor."""
    corner = 1 + 1j
    boxes = [_HALL]
    for line in _CORRIDORS:
        for ends in pairwise(line):
            boxes.append((min(ends, key=abs) - corner, max(ends, key=abs) + corner))
    return frozenset(
        complex(x + 0.5, y + 0.5)
        for low, high in boxes
        for x in range(int(low.real), int(high.real))
        for y in range(int(low.imag), int(high.imag))
    )


def _walls() -> Iterator[Wall]:
    """Trace the edge of the floor, as straight walls that are as long as possible."""
    for ahead in (1, 1j, -1, -1j):
        right = ahead * -1j
        edge = {cell for cell in FLOOR_CELLS if cell + ahead not in FLOOR_CELLS}
        for first in sorted(edge, key=lambda cell: (cell.real, cell.imag)):
            if first - right not in edge:
                last = first
                while last + right in edge:
                    last += right
                yield Wall(first + (ahead - right) / 2, last + (ahead + right) / 2)


FLOOR_CELLS = _floor_cells()
WALLS = tuple(_walls())

_STARTS = np.array([wall.start for wall in WALLS])
_DIRECTIONS = np.array([wall.direction for wall in WALLS])
_LENGTHS = np.array([wall.length for wall in WALLS])


def is_on_floor(point: complex) -> bool:
    """Say whether a point lies in a corridor or in the hall."""
    return complex(point.real // 1 + 0.5, point.imag // 1 + 0.5) in FLOOR_CELLS


def cast_rays(origin: complex, rays: np.ndarray) -> Hits:
    """Follow rays from a point on the floor. With rays of unit length, this is a laser scan."""
    # Each wall has a frame of its own, in which it lies along the x axis and the floor is below.
    origins = (origin - _STARTS) * _DIRECTIONS.conj()
    facing = np.flatnonzero(origins.imag <= 0)
    origins, local = origins[facing], rays[:, None] * _DIRECTIONS[facing].conj()
    distance = -origins.imag / np.maximum(local.imag, 1e-12)
    along = origins.real + distance * local.real
    # The margin keeps a ray from slipping through the corner between two walls.
    meets = (local.imag > 0) & (along > -1e-9) & (along < _LENGTHS[facing] + 1e-9)
    nearest = np.where(meets, distance, np.inf).argmin(axis=1)
    hit = np.arange(len(rays)), nearest
    return Hits(facing[nearest], distance[hit], along[hit], local.imag[hit])
