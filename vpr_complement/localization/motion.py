"""How the camera moves between frames: by odometry, or by a prior along the place graph."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.localization.mixture import POSE, SPEED, Mixture, outer
from vpr_complement.maps.place_graph import PlaceGraph


class Manoeuvre(NamedTuple):
    """One way for the speed to go on: `kept` times itself, plus `cruise` times the map's."""

    share: float
    kept: float
    cruise: float
    deviation: float
    """Steps a frame."""


@dataclass(frozen=True)
class MotionModel:
    """The motion prior, and the errors of odometry."""

    steadiness: float = 0.0005
    """Steps a frame. On most frames, the speed changes with this deviation."""
    changes: tuple[Manoeuvre, ...] = (
        Manoeuvre(0.5, 1, 0, 0.7),
        Manoeuvre(0.25, 0, 0, 2.5),
        Manoeuvre(0.15, 0, 0, 0.003),
        Manoeuvre(0.05, 0, 1, 0.003),
        Manoeuvre(0.05, 0, -1, 0.003),
    )
    """Otherwise the robot speeds up or slows down, takes any new speed, stops, or cruises either
    way at the speed at which the map was driven there."""
    starts: tuple[Manoeuvre, ...] = (
        Manoeuvre(0.7, 0, 0, 1.5),
        Manoeuvre(0.15, 0, 1, 0.003),
        Manoeuvre(0.15, 0, -1, 0.003),
    )
    """A new track has any speed, or cruises."""
    halts: tuple[Manoeuvre, ...] = (Manoeuvre(0.8, 0, 0, 0.1), Manoeuvre(0.2, 1, 0, 0))
    """When a view that pinned the pose down comes again, the robot most likely stands or creeps."""
    first_agility: float = 0.05
    """The chance a frame that a new track's speed changes."""
    least_agility: float = 0.002
    """The same for a track that has long been steady."""
    agility_rate: float = 0.1
    """A track's agility follows about its last ten frames."""
    slip: float = 0.01
    """The deviation along the drive, as a share of the length moved."""
    bend: float = 0.3
    """The same across the drive. It lets the track follow a corner or take another branch."""
    odometry_error: float = 0.1
    """The deviation of position after one step, in steps. It covers a scale error of 3%."""
    odometry_drift: float = 0.02
    """The deviation of yaw after one step, in radians."""
    odometry_turn_error: float = 0.05
    """The deviation of yaw after turning by one radian, in radians."""
    period_rate: float = 0.1
    """The usual interval between frames follows about the last ten."""


class Motion:
    """Predicts a mixture. Speeds are lengths a frame, at the camera's usual frame rate."""

    def __init__(self, graph: PlaceGraph, model: MotionModel) -> None:
        self._graph, self._model = graph, model
        self._stamp: Stamp | None = None
        self._period = math.nan

    def elapsed(self, stamp: Stamp) -> float:
        """Take a frame's stamp, and give the time since the frame before in usual intervals."""
        interval = 0 if self._stamp is None else (stamp - self._stamp) / SECOND
        self._stamp = stamp
        if interval <= 0:
            return 1.0
        if math.isnan(self._period):
            self._period = interval
        frames = interval / self._period
        # A pause in the recording must not pass for a slower camera.
        self._period *= 1 + self._model.period_rate * (min(frames, 3) - 1)
        return frames

    def start(self, places: np.ndarray, weights: np.ndarray, covariances: np.ndarray) -> Mixture:
        """Begin a track at each of these places, given the covariances of their poses."""
        count = len(places)
        means, spread = np.zeros((count, 4)), np.zeros((count, 4, 4))
        means[:, POSE], spread[:, POSE, POSE] = self._graph.poses[places], covariances
        agility = np.full(count, self._model.first_agility)
        still = Mixture(weights, means, spread, places, agility, np.zeros(count))
        return self._branch(still, self._model.starts)

    def halt(self, mixture: Mixture) -> Mixture:
        """Slow most of each component down to a standstill."""
        return self._branch(mixture, self._model.halts)

    def coast(self, mixture: Mixture, frames: float) -> Mixture:
        """Move on without odometry, along the drives that the components are on."""
        graph, model = self._graph, self._model
        moved = self._branch(mixture, (Manoeuvre(1, 1, 0, model.steadiness), *model.changes))
        changed = np.tile([False] + [True] * len(model.changes), len(mixture.weights))
        stays = (1 - np.maximum(moved.agility, model.least_agility)) ** frames

        tangents = graph.tangents[moved.places]
        jacobians = np.tile(np.eye(4), (len(tangents), 1, 1))
        jacobians[:, POSE, SPEED] = frames * tangents
        covariances = jacobians @ moved.covariances @ jacobians.transpose(0, 2, 1)
        squares = frames**2 * (moved.means[:, SPEED] ** 2 + covariances[:, SPEED, SPEED])
        along = outer(tangents)
        noise = model.slip**2 * along + model.bend**2 * (np.diag(graph.metric**-2) - along)
        covariances[:, POSE, POSE] += squares[:, None, None] * noise
        return moved._replace(
            weights=moved.weights * np.where(changed, 1 - stays, stays),
            means=(jacobians @ moved.means[:, :, None])[:, :, 0],
            covariances=covariances,
            agility=moved.agility + model.agility_rate * (changed - moved.agility),
        )

    def drive(self, mixture: Mixture, odometry: np.ndarray) -> Mixture:
        """Move on by the camera's change of x, y and yaw, given in its own previous frame."""
        model, spacing = self._model, self._graph.spacing
        (forward, left, turn), yaws = odometry, mixture.means[:, 2]
        east = np.cos(yaws) * forward - np.sin(yaws) * left
        north = np.sin(yaws) * forward + np.cos(yaws) * left
        # The speed is forgotten, so that the prior starts afresh if the odometry stops.
        change = np.column_stack([east, north, np.full(len(yaws), turn), -mixture.means[:, SPEED]])
        jacobians = np.tile(np.diag([1.0, 1, 1, 0]), (len(yaws), 1, 1))
        jacobians[:, 0, 2], jacobians[:, 1, 2] = -north, east
        steps = math.hypot(forward, left) / spacing
        position = (model.odometry_error * spacing) ** 2 * steps
        yaw = model.odometry_drift**2 * steps + model.odometry_turn_error**2 * abs(turn)
        noise = np.diag([position, position, yaw, (model.starts[0].deviation * spacing) ** 2])
        covariances = jacobians @ mixture.covariances @ jacobians.transpose(0, 2, 1) + noise
        return mixture._replace(means=mixture.means + change, covariances=covariances)

    def _branch(self, mixture: Mixture, manoeuvres: tuple[Manoeuvre, ...]) -> Mixture:
        """Split each component into one for each manoeuvre, with the speed that it leaves."""
        count = len(mixture.weights)
        share, kept, cruise, deviation = np.tile(np.array(manoeuvres).T, count)
        split = mixture.take(np.repeat(np.arange(count), len(manoeuvres))).scaled(share)
        steps = self._graph.steps[split.places]
        paces = self._graph.speeds[split.places] * self._period
        paces = np.where(np.isnan(paces), steps, paces)
        split.means[:, SPEED] = kept * split.means[:, SPEED] + cruise * paces
        split.covariances[:, SPEED] *= kept[:, None]
        split.covariances[:, :, SPEED] *= kept[:, None]
        split.covariances[:, SPEED, SPEED] += (deviation * steps) ** 2
        return split
