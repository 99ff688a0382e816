"""The run of different places that a track has matched, and the support that they give it."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.records import TOP_K
from vpr_complement.localization.levels import MATCH, Levels, log_ratio
from vpr_complement.maps.place_graph import PlaceGraph


@dataclass(frozen=True)
class SupportModel:
    """How matches add up. Support is the log likelihood ratio of a real track, in nats."""

    own: float = 1.5
    """Steps. A place that is this close to another, or to a pose, shows the same view."""
    new_place: float = 0.7
    """Usual steps. A match is of a different place if it is this far from every remembered one."""
    remembered: int = 12
    """Places. A view that lingers on one scene wanders over fewer than this."""
    most_gain: float = 3.0
    """The most support from one place, so that no pose rests on fewer than four."""
    worth_by_reach: tuple[tuple[float, float], ...] = (
        (0, 0.5),
        (1, 1),
        (4, 1),
        (12, 0.5),
        (24, 0.25),
    )
    """The share of that which counts. Techniques that cannot tell the next place from a far one
    often match by accident. Where matches reach far, neighbouring places say the same thing."""
    worth_without_odometry: float = 2 / 3
    """Any speed is then allowed, so chance matches fall into order more easily. It takes five."""
    established: float = 6.2
    """The support at which a track has been told apart from every other: odds of 24 to 1."""
    most_support: float = 12.0
    """It lets an established track outlast four views that disagree."""


SUPPORT = SupportModel()


class Support:
    """A sequential probability ratio test, in which each different place counts once."""

    def __init__(self, graph: PlaceGraph) -> None:
        self._graph = graph
        self._run: deque[int] = deque(maxlen=SUPPORT.remembered)
        """The different places that the track has matched lately."""
        self._confirmed: deque[int] = deque(maxlen=SUPPORT.remembered)
        """Those that two-view geometry has confirmed."""
        self._confirmed_by = 0.0
        """The support that the latest of them has given."""
        self.geometric = 0.0
        """The support from them all. It counts only on a frame that geometry confirms too."""
        self._sums: Counter[int] = Counter()
        """Each place's summed level, over the frames since the latest of those was matched."""
        self._frames = 0
        self._latest = self._earlier = 0.0
        """The support from those frames, and that from before them less all losses."""
        self._told_apart = False
        """Whether the track has been established. A look-alike then no longer counts against it."""

    @property
    def total(self) -> float:
        """The track's support."""
        return min(max(self._earlier + self._latest, 0), SUPPORT.most_support)

    @property
    def established(self) -> bool:
        """Whether that is enough to rule out every other track."""
        return self.total >= SUPPORT.established

    def extend(self, place: int) -> bool:
        """Add a matched place to the run, and say so, unless the run has lately been there.

        Turning does not count, since most corners of a building look alike all the way round.
        """
        if not self._is_new(place, self._run) or self._turns_back(place):
            return False
        self._run.append(place)
        self._told_apart = self.established or (self._told_apart and self.total > 0)
        self._earlier, self._latest = self.total, 0.0
        self._sums, self._frames = Counter(), 0
        return True

    def weigh(self, frame: Levels, aside: float, *, odometry: bool) -> None:
        """Judge the run's latest place by the mean of its frames, however many they are.

        A chance match comes and goes within those frames, whereas a look-alike stays. `aside` is
        how far in metres a camera may stand beside a place, and still match it.
        """
        if len(self._run) < 2 or not len(frame.places):  # The first place has no order to be in.
            return
        self._sums.update(dict(zip(frame.places.tolist(), frame.levels.tolist(), strict=True)))
        highest = dict(self._sums.most_common(4 * TOP_K))
        self._sums, self._frames = Counter(highest), self._frames + 1
        places, means = np.array(list(highest)), np.array(list(highest.values())) / self._frames

        graph, place = self._graph, self._run[-1]
        pose, height, stride = graph.poses[place], graph.heights[place], graph.stride(place)
        own = graph.separation(pose, height, places, max(stride, aside)) <= SUPPORT.own
        rivals = ~own & (graph.separation(pose, height, places, stride) > SUPPORT.own + frame.reach)
        gain = log_ratio(means[own].max(initial=0), means[rivals].max(initial=0))
        gain = min(max(gain, 0 if self._told_apart else -SUPPORT.most_gain), SUPPORT.most_gain)
        worth = float(np.interp(frame.reach, *np.transpose(SUPPORT.worth_by_reach)))
        self._latest = gain * worth * (1 if odometry else SUPPORT.worth_without_odometry)
        if odometry:
            # A hall matches from its other end too, but its best place does not move with us.
            lead = means[own].max(initial=0) - means[~own].max(initial=0)
            self._latest = min(self._latest, max(MATCH.gain * lead, 0))

    def confirm(self, place: int, nats: float) -> bool:
        """Take support from a place that geometry confirmed, and say whether it is a new one.

        The latest place counts by its best frame, and the earlier ones do not count again.
        """
        if is_new := self._is_new(place, self._confirmed):
            self._confirmed.append(place)
            self._confirmed_by = 0.0
        if place == self._confirmed[-1] and nats > self._confirmed_by:
            self.geometric = min(self.geometric + nats - self._confirmed_by, SUPPORT.most_support)
            self._confirmed_by = nats
        return is_new

    def establish(self) -> None:
        """Give the track all the support that it can have."""
        self._earlier, self._told_apart = SUPPORT.most_support - self._latest, True

    def lose(self, nats: float) -> None:
        """Take support away, down to none."""
        self.geometric = max(self.geometric - nats, 0)
        earlier = min(self._earlier, SUPPORT.most_support - self._latest)
        self._earlier = max(earlier - nats, min(0, -self._latest))

    def _turns_back(self, place: int) -> bool:
        """Say whether a place lies between the run's last two, which have passed it already."""
        if len(self._run) < 2:
            return False
        earlier, latest = self._graph.poses[[self._run[-2], self._run[-1]], :2]
        here = self._graph.poses[place, :2]
        return bool((earlier - here) @ (latest - here) < 0)

    def _is_new(self, place: int, recent: deque[int]) -> bool:
        positions = self._graph.poses[:, :2]
        apart = np.hypot(*(positions[list(recent)] - positions[place]).T)
        return bool((apart >= SUPPORT.new_place * self._graph.spacing).all())
