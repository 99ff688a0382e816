"""A Gaussian-sum filter over the camera's position, heading and speed, on the place graph."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vpr_complement.core.stamps import Stamp
from vpr_complement.core.top_k import distinct
from vpr_complement.fusion.repeats import Shortlist, cosine
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.localization.mixture import POSE, SPEED, Mixture, outer
from vpr_complement.localization.motion import Motion, MotionModel
from vpr_complement.maps.place_graph import GRAPH, PlaceGraph, difference


@dataclass(frozen=True)
class TrackerModel:
    """What a match says about the camera's pose, and how much of the belief is followed."""

    motion: MotionModel = field(default_factory=MotionModel)
    along: float = 0.45
    """Steps. The deviation of a matching camera along the drive: about half way to the next."""
    least_aside: float = 0.5
    """Metres. The deviation across the drive is a step, but robots keep no closer than this."""
    sparse: float = 0.9
    """The share of a step's excess over the usual one by which a pose may be out. A match is often
    one place off, which among sparse places is beyond the radius."""
    sharpness: float = 0.8
    """The power of a frame's likelihood. It is under 1 because neighbouring frames err alike."""
    uninformative: float = 0.005
    """The share of frames whose shortlist says nothing of where the camera is."""
    shared: float = 0.9
    """The share of their errors that two frames with the same shortlist have in common."""
    shared_power: float = 3.0
    """That share falls with this power of the cosine between the shortlists."""
    kidnap: float = 0.05
    """The chance on a new view that the camera is somewhere else. It covers the prior's faults."""
    kidnap_with_odometry: float = 0.001
    """The same with odometry, which seldom loses a track."""
    distinct: float = 0.5
    """It falls by up to this much more where a frame singles out one place. Seeing such a view
    again means a standstill, whereas a tunnel looks the same at any speed."""
    fading: float = 0.25
    """Steps. Without odometry, a component fades at this scale half a step past a drive's end."""
    least_move: float = 0.5
    """Steps. With odometry, a view is weighed again only after moving this far..."""
    same_view: float = 0.5
    """...or once the cosine between the shortlists is under this, as it is after a kidnapping."""
    known_speed: tuple[float, float] = (0.03, 0.3)
    """Steps a frame. Components merge only if their speeds' deviations lie between the same two."""
    mode: float = 4.0
    """Steps. Components that lie this close to the likeliest pose make up the track."""
    components: int = 64
    """How many components are followed: a few kinds of speed at each place of a shortlist."""
    pairs: int = 400
    """How many pairs of a component and a listed place are weighed."""
    gate: float = 4.0
    """Deviations. A place that is further from a component cannot be its match."""
    neighbours: int = 24
    """How many places count towards the map's density. It covers a dozen passes of one road."""


class Track(NamedTuple):
    """The belief's highest peak."""

    pose: np.ndarray
    """The camera's x, y and yaw."""
    covariance: np.ndarray
    """That of the belief, plus that of one match, since all matches may err the same way."""
    place: int
    """The nearest place."""
    aside: float
    """How far in metres a camera may stand beside that place, and still match it."""
    probability: float
    """The share of the whole belief that lies within the radius of the pose, along the drive."""
    continues: bool
    """Whether it descends from the previous frame's track."""


class Tracker:
    """Follows the likeliest poses. The rest of the belief is spread evenly over the map.

    Only the followed components and a frame's shortlist are touched, so the cost does not grow with
    the map. docs/localization.md has the equations.
    """

    def __init__(self, graph: PlaceGraph, radius: float, model: TrackerModel) -> None:
        self._graph, self._radius, self._model = graph, radius, model
        self._motion = Motion(graph, model.motion)
        self._mixture = Mixture.empty()
        self._shortlist: Shortlist = np.zeros(0, int), np.zeros(0)
        self._ratios = np.zeros(0)
        """The likelihood ratio that the last shortlist gave each component."""
        self._moved = 0.0
        """The length that odometry has moved since then."""
        self._volumes = np.full(len(graph), np.nan)
        """The volume of pose space that each place stands for, once it has been needed."""

    def update(
        self,
        stamp: Stamp,
        shortlist: Shortlist,
        odometry: np.ndarray | None,
        *,
        held: bool = False,
        halted: bool = False,
    ) -> Track | None:
        """Move on to a frame, and weigh its places and logits.

        `odometry` is the camera's motion since the last frame. `held` rules out every other track.
        `halted` says that the camera seems to stand still.
        """
        graph, model = self._graph, self._model
        frames, likeness = self._motion.elapsed(stamp), cosine(shortlist, self._shortlist)
        if odometry is not None:
            self._mixture = self._motion.drive(self._mixture, odometry)
            self._moved += float(graph.length(odometry))
            if self._moved < model.least_move * graph.spacing and likeness > model.same_view:
                return self._track()
        self._shortlist, self._moved = shortlist, 0.0

        # Frames that look alike err alike, so this one replaces part of the last one's evidence.
        places, ratios = shortlist[0], self._likelihood_ratios(shortlist[1])
        peak = ratios.max(initial=0) / (1 + ratios.sum())
        shared = model.shared * likeness**model.shared_power * (1 - model.distinct * peak**2)
        anywhere = max(1 - self._mixture.weights.sum(), 1e-12)
        prior = self._mixture.scaled(self._ratios**-shared)
        total = anywhere + prior.weights.sum()

        if odometry is None:
            prior = self._motion.coast(self._motion.halt(prior) if halted else prior, frames)
        nearest = graph.nearest(prior.means[:, POSE], graph.heights[prior.places])
        prior = self._moved_to(prior, nearest)
        if odometry is None:
            prior = prior.scaled(self._on_map(prior))
        if held:
            prior = prior.scaled(prior.lineage)
        else:
            kidnap = model.kidnap if odometry is None else model.kidnap_with_odometry
            prior = prior.scaled((1 - kidnap * (1 - shared)) ** max(frames, 1))
        anywhere = 0.0 if held else max(total - prior.weights.sum(), 0)

        noise = self._match_covariances(places)
        born = self._motion.start(places, anywhere / len(graph) * ratios, noise)
        posterior = Mixture.joined(*self._corrected(prior, places, ratios, noise), born)
        total = posterior.weights.sum() + anywhere * (1 - len(places) / len(graph))
        self._mixture = posterior.merged(self._keys(posterior), model.components).scaled(1 / total)
        self._ratios = 1 + (self._mixture.places[:, None] == places) @ (ratios - 1)
        return self._track()

    def place_at(self, pose: np.ndarray, covariance: np.ndarray, place: int) -> Track | None:
        """Replace the whole belief by one pose, which is known by other means."""
        mixture = self._motion.start(np.array([place]), np.ones(1), covariance[None])
        mixture.means[:, POSE], mixture.lineage[:] = pose, 1
        self._mixture, self._ratios = mixture, np.ones(len(mixture.weights))
        return self._track()

    def skip(self, stamp: Stamp) -> None:
        """Let a frame pass with the camera standing still."""
        self._motion.elapsed(stamp)

    def _aside(self, places: np.ndarray | int) -> np.ndarray:
        """Give the deviation in metres, across the drive, of a camera that matches a place."""
        least = max(self._model.least_aside, self._radius / 2)
        return np.asarray(np.maximum(self._graph.steps[places], least))

    def _match_covariances(self, places: np.ndarray) -> np.ndarray:
        """Give the covariance of the poses from which each place is the one that matches."""
        graph, aside = self._graph, self._aside(places)
        deviations = np.column_stack([aside, aside, np.full(len(places), GRAPH.turn)])
        directions = graph.tangents[places] / deviations
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        along = graph.tangents[places] * (self._model.along * graph.steps[places, None])
        return np.asarray((np.eye(3) - outer(directions)) * outer(deviations) + outer(along))

    def _likelihood_ratios(self, logits: np.ndarray) -> np.ndarray:
        """Give each listed place's likelihood, over that of a place that is not listed."""
        model, count = self._model, len(self._graph)
        odds = np.exp(np.clip(model.sharpness * logits, 0, 50))
        mean_odds = (odds.sum() + count - len(odds)) / count
        floor = mean_odds * model.uninformative / (1 - model.uninformative)
        return np.asarray((floor + odds) / (floor + 1))

    def _corrected(
        self, prior: Mixture, places: np.ndarray, ratios: np.ndarray, noise: np.ndarray
    ) -> tuple[Mixture, Mixture]:
        """Split each component by where it is: at each listed place nearby, or at none of them."""
        graph, model = self._graph, self._model
        residuals = difference(graph.poses[places], prior.means[:, None, POSE])
        climbs = graph.heights[places] - graph.heights[prior.places, None]
        spreads = np.einsum('nii,i->n', prior.covariances[:, POSE, POSE], graph.metric**2)
        squares = residuals**2 @ graph.metric**2 + climbs**2
        squares /= spreads[:, None] + self._aside(places) ** 2
        rows, columns = np.nonzero(squares < model.gate**2)
        if len(rows) > model.pairs:
            promise = prior.weights[rows] * ratios[columns] * np.exp(-squares[rows, columns])
            best = np.argpartition(-promise, model.pairs)[: model.pairs]
            rows, columns = rows[best], columns[best]

        paired, residuals = prior.take(rows), residuals[rows, columns, :, None]
        innovations = paired.covariances[:, POSE, POSE] + noise[columns]
        inverses = np.linalg.inv(innovations)
        gains = paired.covariances[:, :, POSE] @ inverses
        squares = (residuals * (inverses @ residuals)).sum(axis=(1, 2))
        shares = np.exp(-squares / 2) / np.sqrt(np.linalg.det(innovations))
        paired_places = distinct(columns)
        self._measure_volumes(places[paired_places], noise[paired_places])
        shares *= self._volumes[places[columns]]
        listed = np.bincount(rows, shares, len(prior.weights))
        matched = paired._replace(
            weights=paired.weights * shares / np.maximum(listed, 1)[rows] * ratios[columns],
            means=paired.means + (gains @ residuals)[:, :, 0],
            covariances=paired.covariances - gains @ paired.covariances[:, POSE],
        )
        return self._moved_to(matched, places[columns]), prior.scaled(np.maximum(1 - listed, 0))

    def _measure_volumes(self, places: np.ndarray, noise: np.ndarray) -> None:
        """Note the inverse of the map's density, so that a road mapped twice is no likelier."""
        graph, new = self._graph, np.isnan(self._volumes[places])
        if new.any():
            poses, heights = graph.poses[places[new]], graph.heights[places[new]]
            count = min(len(graph), self._model.neighbours)
            around = graph.nearest(poses, heights, count).reshape(-1, count)
            offsets = difference(graph.poses[around], poses[:, None])
            squares = (offsets @ np.linalg.inv(noise[new]) * offsets).sum(axis=2)
            squares += ((graph.heights[around] - heights[:, None]) / self._aside(around)) ** 2
            densities = np.exp(-squares / 2).sum(axis=1) / np.sqrt(np.linalg.det(noise[new]))
            self._volumes[places[new]] = 1 / densities

    def _moved_to(self, mixture: Mixture, places: np.ndarray) -> Mixture:
        """Hand components to other places. A drive that went the other way reverses the speed."""
        tangents, signs = self._graph.tangents, np.ones((len(places), 4))
        agreement = (tangents[places] * tangents[mixture.places]) @ self._graph.metric**2
        signs[agreement < 0, SPEED] = -1
        return mixture._replace(
            means=mixture.means * signs,
            covariances=mixture.covariances * outer(signs),
            places=places,
        )

    def _on_map(self, mixture: Mixture) -> np.ndarray:
        """Give the share of each component that has not driven off the end of the map."""
        graph, model = self._graph, self._model
        offsets = difference(mixture.means[:, POSE], graph.poses[mixture.places])
        along = (offsets * graph.tangents[mixture.places]) @ graph.metric**2
        beyond = np.maximum(np.abs(along) / graph.steps[mixture.places] - 0.5, 0)
        return np.asarray(np.exp(-((beyond / model.fading) ** 2) / 2))

    def _keys(self, mixture: Mixture) -> np.ndarray:
        """Group components by place, by how well their speed is known, and then by direction."""
        steps, (sure, unsure) = self._graph.steps[mixture.places], self._model.known_speed
        variances = mixture.covariances[:, SPEED, SPEED] / steps**2
        speeds = mixture.means[:, SPEED] / steps
        directions = (speeds > -sure).astype(int) + (speeds > sure)
        kinds = np.where(variances < sure**2, directions, 3 + (variances > unsure**2))
        return np.asarray(5 * mixture.places + kinds)

    def _track(self) -> Track | None:
        """Sum up the components around the likeliest pose, and mark them as its lineage."""
        graph, mixture, radius = self._graph, self._mixture, self._radius
        if not len(mixture.weights):
            return None
        poses, heights = mixture.means[:, POSE], graph.heights[mixture.places]
        offsets = difference(poses, poses[:, None])
        distances = np.sqrt((offsets[..., :2] ** 2).sum(axis=2) + (heights - heights[:, None]) ** 2)
        distances[np.abs(offsets[..., 2]) > self._model.mode * GRAPH.turn] = math.inf
        # Neighbours may cover the same components. A little of its own weight decides between them.
        centre = int(((distances <= radius) @ mixture.weights + 1e-3 * mixture.weights).argmax())
        reach = max(radius, self._model.mode * graph.steps[mixture.places[centre]])
        members = distances[centre] <= reach
        weights = mixture.weights * members
        shares = weights / weights.sum()

        offset = shares @ offsets[centre]
        pose, errors = poses[centre] + offset, offsets[centre] - offset
        pose[2] = wrap(pose[2])
        covariance = np.einsum(
            'n,nij->ij', shares, mixture.covariances[:, POSE, POSE] + outer(errors)
        )
        ahead, apart = graph.tangents[mixture.places, :2], np.hypot(*errors[:, :2].T)
        variances = np.einsum('ni,nij,nj->n', ahead, mixture.covariances[:, :2, :2], ahead)
        # A radius suits the usual spacing. Sparser places add an error that never averages out.
        sparseness = np.maximum(graph.steps[mixture.places] - graph.spacing, 0)
        deviations = np.sqrt(np.maximum(variances + (self._model.sparse * sparseness) ** 2, 1e-12))
        inside = _within(radius, apart, deviations)
        turns = np.sqrt(mixture.covariances[:, 2, 2])
        inside *= _within(HEADING_TOLERANCE, errors[:, 2], turns)
        place = int(graph.nearest(pose[None], heights[[centre]])[0])
        continues = bool(shares @ mixture.lineage > 0.5)
        self._mixture = mixture._replace(lineage=members.astype(float))
        covariance += self._match_covariances(np.array([place]))[0]
        return Track(
            pose, covariance, place, float(self._aside(place)), float(weights @ inside), continues
        )


def _within(limit: float, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Give the probabilities that normal errors lie within a limit, either way."""
    from scipy.special import ndtr  # Slow to import, and most nodes have no tracker.

    return np.asarray(ndtr((limit - means) / deviations) - ndtr((-limit - means) / deviations))
