"""Handing a pose to a localiser: when it has none, when it is lost, and when someone asks."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from vpr_complement.core.records import IDENTITY, Answer, Fix, Hypothesis, Pose, TechniqueSet
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.trajectory import LiveTrajectory, starts_over
from vpr_complement.localization.localiser_track import LocaliserTrack
from vpr_complement.localization.sighting import Sighting, with_heading
from vpr_complement.localization.view_change import ViewChangeDetector
from vpr_complement.localization.witness import Witness

FRESH_SECONDS = 2.0
"""A pose is not sent if the camera's latest frame is older than this."""
_RETRY, _TRIES = SECOND, 5
"""A pose that was not taken is sent again after this long, up to this many times in all."""
_PATIENCE = 3 * SECOND
"""How long one of our poses waits for the odometry and the localiser's pose of its stamp."""
_SPREAD = np.diag([0.1, 0.1, math.radians(3)]) ** 2
"""Added to a sent covariance, since our map and the localiser's never fit each other exactly."""


@dataclass
class _Delivery:
    """A pose that has been sent, and that the localiser has yet to take."""

    sighting: Sighting
    first: bool
    """Whether it was sent only because the localiser had no pose."""
    sent_at: Stamp = 0
    tries: int = 0


class Relocalizer:
    """Decides what to send to a localiser such as AMCL, which then drops all that it knew.

    Its only clock is the stamps of its input, so it keeps pace with a simulation or a bag.
    """

    def __init__(self, places: Places, mounting: Pose = IDENTITY) -> None:
        """`mounting` is the camera's pose on the base."""
        self.witness = Witness(places, mounting)
        self.untaken = 0
        """How many poses have been sent since the localiser last took one."""
        self._places, self._view = places, ViewChangeDetector()
        self._odometry = LiveTrajectory()
        self._localiser = LocaliserTrack(self._odometry)
        self._tracked: Sighting | None = None
        self._uncompared: deque[Sighting] = deque()
        self._delivery: _Delivery | None = None
        self._frame: Stamp = 0
        self._techniques: TechniqueSet = ()
        self._shortlist: tuple[Stamp, Hypothesis] | None = None

    @property
    def localiser_has_pose(self) -> bool:
        """Whether the localiser has published a pose since it started."""
        return self._localiser.has_pose

    def add_odometry(self, stamp: Stamp, pose: Pose | None) -> None:
        """Take the base's pose in the odometry's frame."""
        self._odometry.add(stamp, with_heading(pose))
        self._localiser.update()
        self._compare()

    def add_answer(self, stamp: Stamp, answer: Answer) -> None:
        """Take the selector's answer to a frame."""
        if starts_over(self._frame, stamp):
            self._tracked = None
            self._start_afresh()
        self._frame, before, fix = stamp, self._tracked, answer.fix
        self._techniques = answer.selection.techniques
        self._examine_view()
        self._tracked = Sighting.of(stamp, answer, self._places)
        if self._tracked:
            # Even a verified fix may owe its place to the track. Only a measurement stands alone.
            self._add(replace(self._tracked, verified=False))
        elif before and fix and before.fix == replace(fix, accepted=True):
            # A view that has not changed gives no new pose, but takes nothing from the last one.
            self._tracked = replace(before, stamp=stamp)

    def add_shortlist(self, stamp: Stamp, fused: Hypothesis) -> None:
        """Take a frame's fused shortlist."""
        self._shortlist = stamp, fused
        self._examine_view()

    def add_measurement(self, stamp: Stamp, fix: Fix) -> None:
        """Take a pose that geometry verified from one image."""
        self._add(Sighting(stamp, fix, verified=True))

    def add_localiser_pose(self, stamp: Stamp, pose: Pose, variance: float = 0.0) -> None:
        """Take the localiser's estimate, which also tells whether it took what was sent."""
        self._localiser.add(stamp, pose, variance)
        if delivery := self._delivery:
            sent = self._with_odometry(delivery.sighting).carried(stamp, self._odometry.at(stamp))
            # Whoever gave it a first pose, that is not to be overruled without proof.
            if delivery.first or not sent.contradicts(pose):
                self.untaken = 0
                self._start_afresh()
        self._compare()

    def localiser_restarted(self) -> None:
        """Forget the localiser's pose, since it has gone or been replaced."""
        self._localiser, self.untaken = LocaliserTrack(self._odometry), 0
        self._start_afresh()

    def request(self) -> Sighting | str:
        """Give the pose to send because someone asked, or the reason why there is none."""
        best = self._best()
        if isinstance(best, str):
            return best
        self._delivery = _Delivery(best, first=False)
        return self._send(self._delivery)

    def due(self, *, first: bool, when_lost: bool) -> Sighting | None:
        """Give the pose to send now without being asked, for those of the reasons that are on."""
        if delivery := self._delivery:
            if abs(self._now - delivery.sent_at) < _RETRY:
                return None
            if delivery.tries < _TRIES and not delivery.first:
                return self._send(delivery)
            self._start_afresh()
        if when_lost and (proof := self.witness.proof) and not math.isnan(proof.fix.pose.yaw):
            self._delivery = _Delivery(proof, first=False)
        elif first and not self._localiser.has_pose and not isinstance(best := self._best(), str):
            self._delivery = _Delivery(best, first=True)
        return self._send(self._delivery) if self._delivery else None

    def give_up(self) -> None:
        """Do not send the last pose again, since nothing can tell whether it was taken."""
        self._delivery, self.untaken = None, 0

    @property
    def _now(self) -> Stamp:
        return max(self._frame, self._odometry.latest or 0)

    def _start_afresh(self) -> None:
        self._delivery = None
        self._uncompared.clear()
        self.witness.forget()

    def _examine_view(self) -> None:
        """Look for a change of view once a frame's shortlist and answer have both come."""
        if self._shortlist and self._shortlist[0] == self._frame:
            (stamp, fused), self._shortlist = self._shortlist, None
            odometry = self._odometry.at(min(stamp, self._odometry.latest or stamp))
            if self._view.has_changed(fused, self._techniques, odometry):
                self.witness.view_changed(stamp)

    def _add(self, sighting: Sighting) -> None:
        if delivery := self._delivery:
            if sighting.verified or not delivery.sighting.verified:
                delivery.sighting = sighting
        elif self._localiser.has_pose:
            self._uncompared.append(sighting)
            self._compare()

    def _compare(self) -> None:
        """Compare each of our poses with the localiser's at the same stamp, once that is known."""
        while self._uncompared:
            sighting = self._uncompared[0]
            if theirs := self._localiser.at(sighting.stamp):
                self.witness.compare(self._with_odometry(sighting), theirs, self._localiser.leeway)
            elif abs(self._frame - sighting.stamp) < _PATIENCE:
                return
            self._uncompared.popleft()

    def _with_odometry(self, sighting: Sighting) -> Sighting:
        return replace(sighting, odometry=self._odometry.at(sighting.stamp) or sighting.odometry)

    def _best(self) -> Sighting | str:
        """Give the latest frame's trusted pose, or say why there is none to send."""
        best = self._tracked
        if best is None:
            return 'the latest frame gave no trusted fix'
        if self._now - self._frame > FRESH_SECONDS * SECOND:
            return "the latest frame is over two seconds older than the odometry's latest pose"
        if math.isnan(best.fix.pose.yaw):
            return 'the map has no heading at this place'
        return best

    def _send(self, delivery: _Delivery) -> Sighting:
        """Carry the pose forward to the present, which is how AMCL takes it whatever its stamp."""
        delivery.sent_at, delivery.tries = self._now, delivery.tries + 1
        self.untaken += 1
        sighting, latest = self._with_odometry(delivery.sighting), self._odometry.latest
        if latest is not None and latest > sighting.stamp:
            sighting = sighting.carried(latest, self._odometry.at(latest))
        covariance = tuple((_SPREAD.ravel() + sighting.fix.covariance).tolist())
        return replace(sighting, fix=replace(sighting.fix, covariance=covariance))
