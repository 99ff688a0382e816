"""How far a track can be trusted, from the run of different places that it has matched."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import TOP_K, Hypothesis
from vpr_complement.fusion.repeats import Shortlist, cosine
from vpr_complement.localization.tracker import Track
from vpr_complement.maps.match_statistics import MatchStatistics, far_distance
from vpr_complement.maps.place_graph import PlaceGraph, difference


@dataclass(frozen=True)
class ConfidenceModel:
    """What counts for a track and what against it. Levels are in chance levels, support in nats."""

    set_power: float = 0.25
    """Techniques seldom pick the same wrong place, so the chance level of their sum grows more
    slowly than their number, by this power of it."""
    own: float = 1.5
    """Steps. A place that is this close to the track is the track's own."""
    least_level: float = 0.7
    """A match must stand above this, however weak its rivals are."""
    rival_ratio: float = 1.4
    """It must also stand this many times higher than places beyond its reach, as no twin does."""
    gain: float = 8.0
    """Support for each chance level by which it does so."""
    most_gain: float = 2.5
    """The most support from one place, so that no pose rests on fewer than four."""
    independent_reach: float = 4.0
    """Steps. Where matches reach further, neighbouring places say the same, and count for less."""
    new_place: float = 0.7
    """Steps. A match is of a different place if it is this far from every remembered one."""
    remembered: int = 12
    """Places. A view that lingers on one scene wanders over fewer than this."""
    agreement: float = 0.5
    """A frame agrees with the track if the track's own places reach this share of the best."""
    loss: float = 2.0
    """The support that a new view costs if it disagrees."""
    new_view: float = 0.3
    """A view is wholly new once its cosine with the one before has fallen by this much."""
    patience: float = 6.0
    """New views without a different place, after which each further one counts as disagreeing."""
    prior: float = -3.0
    """The log odds that a track without support is real."""
    established: float = 6.2
    """The support from which look-alikes no longer count against a track: odds of 24 to 1."""
    most_support: float = 12.0
    """It lets an established track outlast two disagreeing views."""
    local_sharpness: float = 6.0
    """Nats for each chance level, between the places around a track."""
    least_local_share: float = 0.8
    """A frame that puts less of that likelihood within the radius does not pin the pose down."""
    end_of_drive: float = 2.0
    """Steps. The map must go on this far on both sides of a pose that has no odometry."""
    mapped: float = 1.25
    """Steps. Further than this from every place, the view is not expected to match any."""
    carried_steps: float = 8.0
    """How far odometry carries a pose after the last frame that agreed: enough for a corner."""
    carried_seconds: float = 5.0
    """And for how long, since the wheels of a robot that is being carried stand still."""


class Levels(NamedTuple):
    """One frame's listed places, and how high each stands, in chance levels."""

    places: np.ndarray
    levels: np.ndarray
    reach: float
    """The techniques' mean reach, in steps."""

    @classmethod
    def of(
        cls,
        hypotheses: Mapping[str, Hypothesis],
        statistics: Mapping[str, MatchStatistics],
        model: ConfidenceModel,
    ) -> 'Levels':
        """Sum the techniques' evidence above their shortlists' floors. No weight is learnt."""
        listed, heights = [], []
        for hypothesis in hypotheses.values():
            best = np.argsort(-hypothesis.evidence, kind='stable')[:TOP_K]
            listed.append(hypothesis.places[best].astype(int))
            heights.append(hypothesis.evidence[best] - hypothesis.evidence[best[-1:]])
        places, columns = np.unique(np.concatenate(listed), return_inverse=True)
        measured = [statistics[name] for name in hypotheses]
        chance = sum(each.chance for each in measured) / len(measured) ** model.set_power
        reach = sum(each.reach for each in measured) / len(measured)
        return cls(places, np.bincount(columns, np.concatenate(heights)) / chance, reach)


def log_ratio(level: float, rival: float, model: ConfidenceModel) -> float:
    """Give the log likelihood ratio between a real match and a chance one."""
    return model.gain * (level - max(model.least_level, model.rival_ratio * rival))


def probability(support: float, model: ConfidenceModel) -> float:
    """Give the probability that a match or a track with this support is real."""
    return 0.5 + 0.5 * math.tanh((model.prior + support) / 2)


class Confidence:
    """A sequential test of whether the track is real. docs/localization.md has the equations.

    Some place is always the best, so being the best is no evidence. A track gains support only when
    a place that it has not matched lately stands out, just where the motion has taken it.
    """

    def __init__(self, graph: PlaceGraph, radius: float, model: ConfidenceModel) -> None:
        self._graph, self._radius, self._model = graph, radius, model
        self.support = 0.0
        """The log likelihood ratio between a real track and a chance one."""
        self._run: deque[int] = deque(maxlen=model.remembered)
        """The different places that the track has matched lately."""
        self._gain, self._frames = 0.0, 0
        """The support from the latest of those places, and the frames that it is the mean of."""
        self._stalled = 0.0
        """New views since that place was first matched."""
        self._carried = self._agreed_at = 0.0
        """The steps since the last frame that agreed, and its time in seconds."""
        self._previous: Shortlist = np.zeros(0, int), np.zeros(0)

    @property
    def established(self) -> bool:
        """Whether the track has been told apart from every other."""
        return self.support >= self._model.established

    def restart(self) -> None:
        """Forget the track's support."""
        self.support, self._stalled = 0.0, 0.0
        self._run.clear()

    def update(self, seconds: float, track: Track, frame: Levels, travel: float | None) -> float:
        """Weigh a frame, and give the probability that the track's pose is right.

        `travel` is the distance in metres since the frame before, if there is odometry.
        """
        graph, model, (places, levels, reach) = self._graph, self._model, frame
        stride, height = graph.stride(track.place), graph.heights[track.place]
        steps = graph.separation(track.pose, height, places, stride)
        listed = np.append(places, track.place)
        offsets = graph.separation(track.pose, height, listed, max(stride, track.aside))
        own, mapped = offsets[:-1] <= model.own, offsets[-1] <= model.mapped or travel is None
        level, best = levels[own].max(initial=0), levels.max(initial=0)
        rival = levels[~own & (steps > model.own + reach)].max(initial=0)
        agrees = level > 0 and level >= model.agreement * best

        news = min(1.0, (1 - cosine((places, levels), self._previous)) / model.new_view)
        if travel is not None and agrees:
            news = min(1.0, travel / stride)
        self._previous, self._stalled = (places, levels), self._stalled + news
        near = steps <= far_distance(reach)
        if agrees and level >= levels[near].max(initial=0):
            self._extend_run(int(places[own][levels[own].argmax()]))
        if mapped:
            self._credit(log_ratio(level, rival, model), reach)
            if not agrees or self._stalled > model.patience:
                self.support = max(0.0, self.support - model.loss * news)
        if not self.support and self._stalled > model.patience:
            self.restart()

        if agrees:
            self._carried, self._agreed_at = 0.0, seconds
        else:
            self.carry(seconds, track, travel)
        if travel is None:
            withheld = not (agrees and self._pins_down(track, places[near], levels[near]))
        else:
            withheld = mapped and not agrees and best >= 1
        return 0.0 if withheld else probability(self.support, model) * track.probability

    def carry(self, seconds: float, track: Track, travel: float | None) -> None:
        """Take a frame that does not confirm the track. After too many, the support lapses."""
        self._carried += (travel or 0.0) / self._graph.stride(track.place)
        too_long = abs(seconds - self._agreed_at) > self._model.carried_seconds
        if too_long or self._carried > self._model.carried_steps:
            self.restart()

    def _extend_run(self, place: int) -> None:
        """Add a matched place to the run, unless it is one of those matched lately."""
        graph = self._graph
        apart = graph.length(difference(graph.poses[list(self._run)], graph.poses[place]))
        if (apart >= self._model.new_place * graph.stride(place)).all():
            self._run.append(place)
            self._gain, self._frames, self._stalled = 0.0, 0, 0.0

    def _credit(self, gain: float, reach: float) -> None:
        """Count the run's latest place once, as the mean of its frames, however many they are."""
        model = self._model
        if len(self._run) < 2:  # The first place has no order to be in.
            return
        gain = min(max(gain, 0 if self.established else -model.most_gain), model.most_gain)
        gain *= model.independent_reach / max(reach, model.independent_reach)
        self._frames += 1
        change = (gain - self._gain) / self._frames
        self._gain += change
        self.support = min(max(self.support + change, 0), model.most_support)

    def _pins_down(self, track: Track, places: np.ndarray, levels: np.ndarray) -> bool:
        """Say whether the places on both sides of the track match worse than those around it.

        At the end of a drive nothing can show that, since every view from beyond it matches there.
        """
        graph, model = self._graph, self._model
        stride, tangent = graph.stride(track.place), graph.tangents[track.place]
        probes = track.pose + np.outer([1, -1], model.end_of_drive * stride * tangent)
        found = graph.nearest(probes, graph.heights[[track.place] * 2])
        gaps = difference(graph.poses[found], probes) @ (tangent * graph.metric**2)
        if (np.abs(gaps) > np.maximum(graph.steps[found], stride)).any():
            return False
        likelihoods = np.exp(model.local_sharpness * (levels - levels.max(initial=0)))
        distances = np.hypot(*(graph.poses[places, :2] - graph.poses[track.place, :2]).T)
        inside = distances <= self._radius + 1e-6
        return bool(likelihoods[inside].sum() >= model.least_local_share * likelihoods.sum())
