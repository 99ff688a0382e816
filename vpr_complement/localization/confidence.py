"""The probability that a track's pose is right. docs/localization.md has the equations."""

import math
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.records import Verification
from vpr_complement.fusion.repeats import Shortlist, cosine
from vpr_complement.localization.confirmation import CONFIRMATION
from vpr_complement.localization.levels import Levels
from vpr_complement.localization.support import SUPPORT, Support
from vpr_complement.localization.tracker import Track
from vpr_complement.maps.match_statistics import far_distance
from vpr_complement.maps.place_graph import PlaceGraph, difference


@dataclass(frozen=True)
class ConfidenceModel:
    """What counts against a track, and when a frame gives no pose even on a good one."""

    prior: float = -3.0
    """The log odds that a track without support is real."""
    agreement: float = 0.5
    """A frame agrees with the track if the track's own places reach this share of the best."""
    loss: float = 1.2
    """The support that a new view costs if it disagrees."""
    new_view: float = 0.3
    """A view is new once its cosine with an earlier one has fallen by this much."""
    patience: float = 6.0
    """New views without a different place, after which each further one counts as disagreeing."""
    mapped: float = 1.25
    """Steps. Further than this from every place, the view is not expected to match any."""
    carried_steps: float = 8.0
    """How far odometry carries a pose after the last frame that agreed: enough for a corner."""
    carried_seconds: float = 5.0
    """And for how long, since the wheels of a robot that is being carried stand still."""
    least_mean_level: float = 1.15
    """Without odometry, the track's recent level must beat chance, since weaker matches slide along
    it. They cannot if a technique's reach is under a step, so the limit then falls with that."""
    mean_rate: float = 0.25
    """That level is a mean over about four frames."""
    local_sharpness: float = 9.0
    """Nats between the best place around a track and one that is not listed."""
    clear_level: float = 1.5
    """A frame whose best level is lower than this is less sharp in proportion."""
    least_local_share: float = 0.75
    """A frame that puts less of that likelihood within the radius does not pin the pose down."""
    end_of_drive: float = 2.0
    """Steps. The map must go on this far on both sides of a pose that has no odometry."""
    single_frame: float = 0.5
    """On an unordered set, one frame's log ratio counts for this share, as no order confirms it."""


CONFIDENCE = ConfidenceModel()


def probability(support: float) -> float:
    """Give the probability that a match or a track with this support is real."""
    return 0.5 + 0.5 * math.tanh((CONFIDENCE.prior + support) / 2)


class Confidence:
    """Some place is always the best, so being the best is no evidence.

    A track gains support only when a place that it has not matched lately stands out, just where
    the motion has taken it. Odometry alone never adds any.
    """

    def __init__(self, graph: PlaceGraph, radius: float) -> None:
        self._graph, self._radius = graph, radius
        self.support = Support(graph)
        self.pinned = False
        """Whether the latest frame without odometry pinned the pose down, by a strong match."""
        self.confirmed = False
        """Whether two-view geometry confirmed the track in the latest frame."""
        self._mapped = True
        """Whether the map has a place that looks the way that the track does, from there."""
        self._mean_level = 0.0
        self._stalled = 0.0
        """New views since the run last gained a place."""
        self._carried = self._agreed_at = 0.0
        """The steps since the last frame that agreed, and its time in seconds."""
        self._previous: Shortlist = np.zeros(0, int), np.zeros(0)
        self._last_new_view = self._previous

    @property
    def holds(self) -> bool:
        """Whether odometry should carry the track on, whatever other places match."""
        return self.support.established or (self.support.total > 0 and not self._mapped)

    def restart(self) -> None:
        """Forget the track's support."""
        self.support, self._stalled = Support(self._graph), 0.0

    def establish(self, seconds: float) -> None:
        """Take a frame whose pose was verified, and which the track has been moved to."""
        self.support.establish()
        self._carried, self._agreed_at, self._stalled = 0.0, seconds, 0.0

    def update(
        self, seconds: float, track: Track, frame: Levels, travel: float | None, found: Verification
    ) -> float:
        """Weigh a frame, and give the probability that the track's pose is right.

        `travel` is the distance in metres since the frame before, if there is odometry.
        """
        graph, (places, levels, reach, least_reach) = self._graph, frame
        stride, height = graph.stride(track.place), graph.heights[track.place]
        near = graph.separation(track.pose, height, places, stride) <= far_distance(reach)
        listed = np.append(places, track.place)
        offsets = graph.separation(track.pose, height, listed, max(stride, track.aside))
        own = offsets[:-1] <= SUPPORT.own
        level, best = levels[own].max(initial=0), levels.max(initial=0)
        agrees = bool(level > 0 and level >= CONFIDENCE.agreement * best)
        self.confirmed, refuted = self._weigh_geometry(track, found)
        agrees = (agrees or self.confirmed) and not refuted
        self._mapped = travel is None or bool(offsets[-1] <= CONFIDENCE.mapped)
        self._mean_level += CONFIDENCE.mean_rate * (level - self._mean_level)

        news = self._news((places, levels), agrees, None if travel is None else travel / stride)
        leads = agrees and level > 0 and level >= levels[near].max(initial=0)
        advanced = leads and self.support.extend(int(places[own][levels[own].argmax()]))
        self._stalled = 0.0 if advanced else self._stalled + news
        stalled = self._stalled > CONFIDENCE.patience
        if self._mapped:
            self.support.weigh(frame, track.aside, odometry=travel is not None)
            if stalled or not agrees:
                self.support.lose(CONFIDENCE.loss * news)
        if stalled and not (self.support.total or self.support.geometric):
            self.restart()
        if agrees:
            self._carried, self._agreed_at = 0.0, seconds
        else:
            self.carry(seconds, track, travel)

        at_peak = self.confirmed and self._is_peak(found)
        if travel is None:
            sharp = agrees and self._pins_down(track, places[near], levels[near])
            inside = (sharp or at_peak) and self._is_inside_drive(track)
            least = 0.0 if at_peak else CONFIDENCE.least_mean_level
            self.pinned = inside and self._mean_level >= least
            allowed = inside and self._mean_level >= least * min(least_reach, 1)
        else:  # Odometry carries a moving robot past a frame in which nothing beats chance.
            allowed = agrees or not self._mapped or (best < 1 and travel > 0)
        support = self.support.total + at_peak * self.support.geometric
        return probability(support) * track.probability if allowed and not refuted else 0.0

    def carry(self, seconds: float, track: Track, travel: float | None) -> None:
        """Take a frame that does not confirm the track. After too many, the support lapses."""
        self._carried += (travel or 0.0) / self._graph.stride(track.place)
        too_long = abs(seconds - self._agreed_at) > CONFIDENCE.carried_seconds
        if too_long or self._carried > CONFIDENCE.carried_steps:
            self.restart()

    def _news(self, view: Shortlist, agrees: bool, steps: float | None) -> float:
        """Say how much of a new view this is, from 0 to 1, whatever the frame rate."""
        previous, self._previous = self._previous, view
        if not agrees:
            return min(1.0, (1 - cosine(view, previous)) / CONFIDENCE.new_view)
        if steps is not None:
            return min(1.0, steps)
        # Measured from the last new view, so that a parked camera's noise never adds up to one.
        if 1 - cosine(view, self._last_new_view) < CONFIDENCE.new_view:
            return 0.0
        self._last_new_view = view
        return 1.0

    def _weigh_geometry(self, track: Track, found: Verification) -> tuple[bool, bool]:
        """Take support from two-view geometry. Say whether it confirms the track, or refutes it."""
        if not found.strength:
            return False, False
        graph, place = self._graph, found.overlaps[0][0]
        step = max(graph.stride(track.place), track.aside)
        offset = graph.separation(track.pose, graph.heights[track.place], np.array([place]), step)
        if offset[0] > SUPPORT.own:
            is_outside = math.dist(track.pose[:2], graph.poses[place, :2]) > self._radius
            return False, is_outside and found.strength >= CONFIRMATION.veto
        if self.support.confirm(place, found.strength * CONFIRMATION.gain):
            self._stalled = 0.0
        return True, False

    def _is_peak(self, found: Verification) -> bool:
        """Say whether the frame was taken at its confirmed place, and not further along."""
        places, inliers = np.transpose(found.overlaps)
        positions = self._graph.poses[places, :2]
        outside = np.hypot(*(positions - positions[0]).T) > self._radius + 1e-6
        return bool(found.same_spot and (inliers[outside] <= CONFIRMATION.peak * inliers[0]).all())

    def _is_inside_drive(self, track: Track) -> bool:
        """Say whether the map goes on both ways. Every view from beyond its end matches there."""
        graph = self._graph
        stride, tangent = graph.stride(track.place), graph.tangents[track.place]
        probes = track.pose + np.outer([1, -1], CONFIDENCE.end_of_drive * stride * tangent)
        found = graph.nearest(probes, graph.heights[[track.place] * 2])
        gaps = difference(graph.poses[found], probes) @ (tangent * graph.metric**2)
        return bool((np.abs(gaps) <= np.maximum(graph.steps[found], stride)).all())

    def _pins_down(self, track: Track, places: np.ndarray, levels: np.ndarray) -> bool:
        """Say whether the places on both sides of the track match worse than those around it."""
        graph, best = self._graph, levels.max(initial=0)
        sharpness = CONFIDENCE.local_sharpness / max(best, CONFIDENCE.clear_level)
        likelihoods = np.exp(sharpness * (levels - best))
        distances = np.hypot(*(graph.poses[places, :2] - graph.poses[track.place, :2]).T)
        inside = likelihoods[distances <= self._radius + 1e-6].sum()
        return bool(inside >= CONFIDENCE.least_local_share * likelihoods.sum())
