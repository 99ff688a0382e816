"""A robot's drive through the synthetic site: where it was, and what its odometry said."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.synthetic.light import DAY, Light, blend

_TURN_RADIUS = 1.0
"""Metres. It is half a corridor's width, so a turn keeps its distance from the inner corner."""


class Drift(NamedTuple):
    """The errors of wheel odometry. They grow with the distance driven, and not while parked."""

    scale: float = 0.015
    """The share by which distances are too long."""
    yaw_bias: float = 0.002
    """Radians to the left for each metre."""
    distance_noise: float = 0.01
    """The standard deviation after one metre, in metres."""
    yaw_noise: float = 0.004
    """The standard deviation after one metre, in radians."""


NO_DRIFT = Drift(0.0, 0.0, 0.0, 0.0)


class Sample(NamedTuple):
    """The state of a drive at one frame."""

    stamp: Stamp
    truth: Pose
    """The base in the map's frame."""
    odometry: Pose
    """The base in the odometry's frame."""
    light: Light


@dataclass(frozen=True)
class Drive:
    """A route through waypoints, given as x + iy, with its corners rounded."""

    waypoints: Sequence[complex]
    speed: float = 1.0
    """Metres a second."""
    rate: float = 10.0
    """Frames a second."""
    offset: float = 0.0
    """Metres to the left of the line through the waypoints."""
    stops: Sequence[tuple[float, float]] = ()
    """For each stop, the metres driven before it and the seconds that it lasts."""
    lights: Sequence[Light] = (DAY,)
    """These are spaced evenly from the first frame to the last, and blended."""
    drift: Drift = Drift()  # noqa: RUF009
    odometry_start: Pose = Pose(0.0, 0.0, 0.0, 0.0)  # noqa: RUF009
    """What the odometry says at the first frame."""
    start: Stamp = 1_700_000_000 * SECOND
    seed: int = 0
    """For the noise of the odometry and of the cameras."""

    def __post_init__(self) -> None:
        if not (self.speed > 0 and self.rate > 0 and abs(self.offset) < _TURN_RADIUS):
            raise ValueError('a drive needs a speed and a rate above 0, and an offset under 1 m')

    def reversed(self) -> 'Drive':
        """Give the drive along the same line on the floor, from its end to its start."""
        return replace(self, waypoints=self.waypoints[::-1], offset=-self.offset)

    def samples(self) -> list[Sample]:
        """Give the state at every frame."""
        line, headings = _round_corners(self.waypoints)
        line += self.offset * 1j * np.exp(1j * headings)
        along = np.concatenate([[0], np.cumsum(np.abs(np.diff(line)))])
        driven = self._metres_driven(along[-1])
        points, yaws = np.interp(driven, along, line), np.interp(driven, along, headings)
        poses = zip(_poses(points, yaws), self._odometry(points, yaws), strict=True)
        return [
            Sample(
                self.start + round(index * SECOND / self.rate),
                truth,
                odometry,
                blend(self.lights, index / max(len(driven) - 1, 1)),
            )
            for index, (truth, odometry) in enumerate(poses)
        ]

    def _metres_driven(self, length: float) -> np.ndarray:
        """Give the distance along the route at each frame."""
        times, metres, parked = [0.0], [0.0], 0.0
        for where, seconds in [*sorted(self.stops), (length, 0.0)]:
            if not (0 <= where <= length and seconds >= 0):
                raise ValueError(f'cannot stop for {seconds} s at {where} m of {length:.1f} m')
            times += [where / self.speed + parked, where / self.speed + parked + seconds]
            metres += [where, where]
            parked += seconds
        frames = math.floor(times[-1] * self.rate + 1e-6) + 1
        return np.interp(np.arange(frames) / self.rate, times, metres)

    def _odometry(self, points: np.ndarray, yaws: np.ndarray) -> list[Pose]:
        """Add up the true steps, each with its errors, from the odometry's own start."""
        drift, start = self.drift, self.odometry_start
        steps = np.diff(points, prepend=points[0])
        metres = np.abs(steps)
        noise = np.random.default_rng(self.seed).standard_normal((2, len(steps))) * np.sqrt(metres)
        turned = (
            start.yaw - yaws[0] + np.cumsum(drift.yaw_bias * metres + drift.yaw_noise * noise[0])
        )
        measured = (1 + drift.scale) * metres + drift.distance_noise * noise[1]
        moved = np.cumsum(measured * np.exp(1j * (np.angle(steps) + turned)))
        return _poses(complex(start.x, start.y) + moved, yaws + turned)


def _round_corners(waypoints: Sequence[complex]) -> tuple[np.ndarray, np.ndarray]:
    """Join straight legs by circular arcs. Give points along them, with unwrapped headings."""
    legs = np.diff(np.array(waypoints, complex))
    if not len(legs) or not legs.all():
        raise ValueError('a drive needs two waypoints or more, each apart from the one before')
    turns = np.angle(legs[1:] / legs[:-1])
    cuts = _TURN_RADIUS * np.tan(np.abs(turns) / 2)
    if (np.append(cuts, 0) + np.append(0, cuts) > np.abs(legs) + 1e-9).any():
        raise ValueError(f'the waypoints leave no room for turns of {_TURN_RADIUS} m radius')
    points, headings = [waypoints[0]], [cmath.phase(legs[0])]
    for corner, turn, cut in zip(waypoints[1:-1], turns, cuts, strict=True):
        ahead, arc = cmath.rect(1, headings[-1]), np.linspace(0, turn, 65)
        to_centre = 1j * ahead * math.copysign(_TURN_RADIUS, turn)
        points.extend(corner - cut * ahead + to_centre * (1 - np.exp(1j * arc)))
        headings.extend(headings[-1] + arc)
    return np.array([*points, waypoints[-1]], complex), np.array([*headings, headings[-1]])


def _poses(points: np.ndarray, yaws: np.ndarray) -> list[Pose]:
    pairs = zip(points.tolist(), wrap(yaws).tolist(), strict=True)
    return [Pose(point.real, point.imag, 0.0, yaw) for point, yaw in pairs]
