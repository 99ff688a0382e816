"""Comparing a localiser's poses with ours, and saying which of the two is lost."""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import Enum

from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import HEADING_TOLERANCE
from vpr_complement.localization.sighting import Sighting, Tolerance


@dataclass(frozen=True)
class Proof:
    """What shows a localiser to be lost. Each is more than a pose of ours needs to be trusted."""

    verified_frames: int = 3
    verified_seconds: float = 0.4
    """So many verified poses over so long are enough, also at a standstill."""
    tracked_views: int = 5
    tracked_metres: float = 5.0
    """Tracked poses must match so many different places, over so long a way."""
    unmapped_metres: float = 30.0
    """Where the localiser has the robot off our map, the camera may be seeing the double of a
    mapped place, and would be just as sure. The contradiction must then outlast any double."""
    sudden_seconds: float = 3.0
    """A robot drives into a double. If its view changed this recently while it stood, it was
    carried instead."""
    gap_metres: float = 5.0
    """Contradictions that lie further apart than this do not add up."""
    outlier_seconds: float = 3.0
    """Verified contradictions lapse if the track still agrees with the localiser after this."""


PROOF = Proof()
_STEADY = Tolerance(0.15, 4.0)
"""Verified poses that stray further from the wheels' motion show a robot that is still being
carried. A pose sent then would leave the localiser out, but by too little to be corrected."""


class Verdict(Enum):
    """How the localiser's poses and ours compare."""

    UNKNOWN = 'no pose of the localiser has been compared with one of ours'
    AGREED = "the localiser and the camera's poses agree"
    DISPUTED = "the localiser and the camera's poses disagree, and either may be lost"
    LOCALISER_LOST = "the localiser is lost: the camera's poses keep agreeing on another place"
    CAMERA_LOST = "the camera's poses are lost: they contradict the localiser and each other"

    @property
    def contradicted(self) -> bool:
        """Whether the two disagree."""
        return self not in (Verdict.UNKNOWN, Verdict.AGREED)


@dataclass
class _Tally:
    """The sum of some contradictions."""

    frames: int = 0
    seconds: float = 0.0
    metres: float = 0.0
    views: set[int] = field(default_factory=set)

    def add(self, sighting: Sighting, before: Sighting) -> None:
        self.frames += 1
        self.seconds += (sighting.stamp - before.stamp) / SECOND
        self.metres += before.distance_to(sighting)
        if sighting.view is not None:
            self.views.add(sighting.view)

    def proves(self, verified: bool) -> bool:
        if verified:
            return self.frames >= PROOF.verified_frames and self.seconds >= PROOF.verified_seconds
        return len(self.views) >= PROOF.tracked_views and self.metres >= PROOF.tracked_metres


@dataclass
class _Dispute:
    """A run of our poses, all of one kind, that contradict the localiser and fit each other."""

    began: Stamp
    last: Sighting
    erratic: bool
    """Whether it began by contradicting the run before it."""
    sudden: bool = False
    """Whether it began just after the view changed while the wheels stood."""
    whole: _Tally = field(default_factory=_Tally)
    on_the_map: _Tally = field(default_factory=_Tally)
    """The part during which the localiser had the robot at a mapped place."""
    recent: deque[Sighting] = field(default_factory=deque)
    """Its latest poses, as many as span the time that verified ones need."""

    def add(self, sighting: Sighting, *, on_the_map: bool) -> None:
        self.whole.add(sighting, self.last)
        if on_the_map:
            self.on_the_map.add(sighting, self.last)
        self.last = sighting
        self.recent.append(sighting)
        while len(self.recent) > 1 and (
            sighting.stamp - self.recent[1].stamp >= PROOF.verified_seconds * SECOND
        ):
            self.recent.popleft()

    @property
    def being_carried(self) -> bool:
        first, last = self.recent[0], self.last
        if not (last.verified and first.odometry and last.odometry):
            return False
        return first.carried(last.stamp, last.odometry).is_beyond(_STEADY, last.fix.pose)

    @property
    def consistent(self) -> bool:
        return self.whole.proves(self.last.verified)

    @property
    def proven(self) -> bool:
        if self.being_carried:
            return False
        no_double = self.sudden or self.whole.metres >= PROOF.unmapped_metres
        return self.on_the_map.proves(self.last.verified) or (self.consistent and no_double)


class Witness:
    """Another localiser, such as AMCL. It is neither taken for truth nor lightly overruled."""

    def __init__(self, places: Places, mounting: Pose = IDENTITY) -> None:
        """`mounting` is the camera's pose on the base."""
        self._places, self._mounting = places, mounting
        self._disputes: dict[bool, _Dispute] = {}
        """By whether their poses are verified. After a kidnap, the track lags behind those."""
        self._compared = False
        self._changed_at = -math.inf

    @property
    def verdict(self) -> Verdict:
        """How things stand after the latest comparison."""
        if self.proof:
            return Verdict.LOCALISER_LOST
        if not self._disputes:
            return Verdict.AGREED if self._compared else Verdict.UNKNOWN
        erratic = all(each.erratic and not each.consistent for each in self._disputes.values())
        return Verdict.CAMERA_LOST if erratic else Verdict.DISPUTED

    @property
    def proof(self) -> Sighting | None:
        """The latest of the poses that show the localiser to be lost, verified ones first."""
        disputes = (self._disputes.get(verified) for verified in (True, False))
        return next((each.last for each in disputes if each and each.proven), None)

    def forget(self) -> None:
        """Start afresh, as the localiser has."""
        self._disputes.clear()
        self._compared = False

    def view_changed(self, stamp: Stamp) -> None:
        """Note that the view changed, with no motion to explain that."""
        self._changed_at = stamp
        self._note_sudden()  # A frame's verified pose may come before its shortlist.

    def compare(self, sighting: Sighting, theirs: Pose, leeway: float = 0.0) -> None:
        """Take our pose and the localiser's of the same stamp, with its own doubt in metres."""
        self._compared = True
        if not sighting.contradicts(theirs, leeway):
            self._agree(sighting)
            return
        self._dispute_of(sighting).add(sighting, on_the_map=self._is_mapped(theirs, sighting))

    def _agree(self, sighting: Sighting) -> None:
        self._disputes.pop(False, None)
        if verified := self._disputes.get(True):
            lapsed = abs(sighting.stamp - verified.last.stamp) > PROOF.outlier_seconds * SECOND
            if sighting.verified or lapsed:
                self._disputes.clear()

    def _dispute_of(self, sighting: Sighting) -> _Dispute:
        """Give the dispute that a contradiction continues, or else begin one."""
        erratic = False
        if dispute := self._disputes.get(sighting.verified):
            expected = dispute.last.carried(sighting.stamp, sighting.odometry)
            near = dispute.last.distance_to(sighting) <= self._longest_gap
            carried = expected is not dispute.last
            erratic = near and carried and expected.contradicts(sighting.fix.pose)
            if near and not erratic and sighting.stamp >= dispute.last.stamp:
                return dispute
        dispute = self._disputes[sighting.verified] = _Dispute(sighting.stamp, sighting, erratic)
        self._note_sudden()
        return dispute

    def _note_sudden(self) -> None:
        if dispute := self._disputes.get(True):
            dispute.sudden |= 0 <= dispute.began - self._changed_at <= PROOF.sudden_seconds * SECOND

    @property
    def _longest_gap(self) -> float:
        return max(PROOF.gap_metres, 2 * self._places.default_radius)

    def _is_mapped(self, theirs: Pose, sighting: Sighting) -> bool:
        """Say whether the camera would see a mapped view, if the localiser were right."""
        # A planar localiser knows no height.
        camera = compose(theirs._replace(z=sighting.fix.pose.z), self._mounting)
        return len(self._places.near(camera, self._places.default_radius, HEADING_TOLERANCE)) > 0
