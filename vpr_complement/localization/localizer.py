"""From the selected techniques' fused shortlist to a fix with a confidence."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import (
    IDENTITY,
    NOWHERE,
    Fix,
    Hypothesis,
    Pose,
    TechniqueSet,
    Verification,
)
from vpr_complement.core.settings import setting
from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.core.top_k import among
from vpr_complement.fusion.repeats import Shortlist
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import HEADING_TOLERANCE, wrap
from vpr_complement.localization.anchor import Anchoring, agree
from vpr_complement.localization.camera_faults import FROZEN, CameraMonitor, CameraState
from vpr_complement.localization.candidates import candidates
from vpr_complement.localization.confidence import CONFIDENCE, Confidence, probability
from vpr_complement.localization.confirmation import sharpened
from vpr_complement.localization.jumps import Jumps
from vpr_complement.localization.levels import Levels, log_ratio
from vpr_complement.localization.odometry import CameraOdometry
from vpr_complement.localization.tracker import Track, Tracker, TrackerModel
from vpr_complement.maps.match_statistics import MatchStatistics, far_distance
from vpr_complement.maps.place_graph import PlaceGraph

TRACKER = TrackerModel()
_EXPECTED = 4
"""How many places a frame is verified against when no technique has listed any."""


@dataclass(frozen=True)
class LocalizerSettings:
    """When a fix is trusted."""

    min_confidence: float = setting(0.96, 'the least probability of a fix that gives a pose', 0, 1)


class Observation(NamedTuple):
    """All that the localizer knows of a frame before geometry has looked at it."""

    stamp: Stamp
    fused: Hypothesis
    levels: Levels
    odometry: Pose | None
    """The base's pose in the odometry's frame."""
    camera: CameraState
    candidates: tuple[int, ...]
    """The places to verify the frame against. A faulty camera's frame has none."""


class Localizer:
    """Tracks the camera over the map. On an unordered set, each frame stands alone."""

    def __init__(
        self,
        places: Places,
        radius: float,
        settings: LocalizerSettings,
        *,
        route: bool,
        mounting: Pose = IDENTITY,
        statistics: Mapping[str, MatchStatistics] | None = None,
    ) -> None:
        """`mounting` is the camera's pose on the base, and `statistics` are by technique."""
        self._places, self._settings, self._route = places, settings, route
        self._radius, self._mounting = radius, mounting
        assumed = MatchStatistics.assumed(len(places))
        self._statistics = defaultdict(lambda: assumed, statistics or {})
        self._graph = PlaceGraph(places)
        self._tracker = Tracker(self._graph, radius, TRACKER)
        self._confidence = Confidence(self._graph, radius)
        self._camera, self._odometry = CameraMonitor(), CameraOdometry(mounting)
        self._anchoring, self._jumps = Anchoring(places), Jumps()
        self._track: Track | None = None

    @property
    def fault(self) -> str:
        """What is wrong with the camera, if anything."""
        return self._camera.state.fault or self._anchoring.fault

    @property
    def disputed(self) -> bool:
        """Whether geometry speaks against the last pose, or against the camera's calibration."""
        return self._anchoring.disputed or bool(self._anchoring.fault)

    def observe(
        self,
        stamp: Stamp,
        fused: Hypothesis,
        hypotheses: Mapping[str, Hypothesis],
        selected: TechniqueSet,
        odometry: Pose | None,
        *,
        frozen: bool = False,
    ) -> Observation:
        """Take a frame, whose `fused` shortlist is of the selected hypotheses.

        Later frames may be observed before this one is located, so long as both go in order.
        `frozen` says that the image is known to repeat one that no technique saw.
        """
        camera = self._camera.observe(hypotheses, odometry)
        camera = camera._replace(fault=FROZEN) if frozen else camera
        levels = Levels.of({n: hypotheses[n] for n in selected}, self._statistics)
        near = self.expected_places(stamp, odometry)[:1]
        listed = () if camera.fault else candidates(fused, hypotheses.values(), near)
        return Observation(stamp, fused, levels, odometry, camera, listed)

    def locate(self, frame: Observation, found: Verification | None = None) -> Fix | None:
        """Place the robot, by geometry if that has `found` a pose, and else by tracking."""
        found = None if frame.camera.fault else found
        if not self._route:
            best = frame.fused.best
            if found and found.measurement:
                return found.measurement
            return None if best is None else self._alone(best, frame)
        # Metres say nothing about a route without poses.
        motion = self._odometry.motion(
            frame.stamp, frame.odometry if self._places.located else None
        )
        tracked = self._follow(frame, motion, found or Verification())
        fix = self._anchoring.decide(frame.stamp, frame.odometry, found, tracked)
        return (
            self._adopt(frame.stamp, frame.odometry, fix, tracked) if fix and fix.verified else fix
        )

    def follow_view(self, stamp: Stamp, odometry: Pose | None, *, jumped: bool) -> None:
        """Make a verified track prove itself anew if the view has jumped unexpectedly.

        On other tracks a jump says nothing, as their frames may lie metres apart.
        """
        if self._jumps.surprises(odometry, jumped=jumped) and self._anchoring.expected(
            stamp, odometry
        ):
            self._confidence.restart()

    def expected_places(self, stamp: Stamp, odometry: Pose | None) -> tuple[int, ...]:
        """List the places nearest to where the last verified pose has been carried, if anywhere.

        The place whose landmarks gave that pose follows, as it may have seen them from afar.
        """
        if not (expected := self._anchoring.expected(stamp, odometry)):
            return ()
        return tuple(dict.fromkeys([*self.nearest(expected, _EXPECTED), expected.place]))

    def confirm(self, stamp: Stamp, odometry: Pose | None, found: Verification) -> Fix | None:
        """Place the robot by geometry alone, for a frame that no technique saw."""
        if not (fix := self._anchoring.decide(stamp, odometry, found, None)):
            return None
        self._odometry.motion(stamp, odometry)  # The track starts afresh from this frame.
        self._tracker.skip(stamp)
        return self._adopt(stamp, odometry, fix, None)

    def nearest(self, fix: Fix, count: int = 1) -> tuple[int, ...]:
        """List the places that are nearest to the camera of a base."""
        x, y, z, yaw = compose(fix.pose, self._mounting)
        found = self._graph.nearest(
            np.array([[x, y, yaw]]), np.array([z]), min(count, len(self._graph))
        )
        return tuple(found.ravel().tolist())

    def _adopt(self, stamp: Stamp, odometry: Pose | None, fix: Fix, tracked: Fix | None) -> Fix:
        """Move the track to a verified fix."""
        fix = replace(fix, place=self.nearest(fix)[0])
        x, y, _, yaw = compose(fix.pose, self._mounting)
        self._track = self._tracker.place_at(
            np.array([x, y, yaw]), np.reshape(fix.covariance, (3, 3)), fix.place
        )
        if odometry:
            self._confidence.establish(stamp / SECOND)
        elif not (tracked and agree(fix, tracked)):
            self._confidence.restart()
        return fix

    def _follow(
        self, frame: Observation, motion: np.ndarray | None, found: Verification
    ) -> Fix | None:
        """Move the track on, and weigh the frame's shortlist."""
        stamp, fused, levels, _, camera, _ = frame
        shortlist = fused.places.astype(int), fused.evidence.astype(float)
        if camera.fault and motion is not None:
            shortlist = shortlist[0][:0], shortlist[1][:0]
        if camera.unchanged and motion is None:
            self._tracker.skip(stamp)
        else:
            if motion is None:
                shortlist = self._without_look_alikes(shortlist, levels.reach)
            shortlist = sharpened(shortlist, found)
            held = motion is not None and self._confidence.holds
            # A tunnel looks the same at any speed, but none of its frames pins the pose down.
            halted = camera.still and self._confidence.pinned
            self._track = self._tracker.update(stamp, shortlist, motion, held=held, halted=halted)
            if not (self._track and self._track.continues):
                self._confidence.restart()
        if (track := self._track) is None:
            return None

        travel = None if motion is None else math.hypot(*motion[:2])
        if camera.fault:
            self._confidence.carry(stamp / SECOND, track, travel)
            return self._fix(track.place, 0.0, track.pose, track.covariance)
        confidence = self._confidence.update(stamp / SECOND, track, levels, travel, found)
        pose = track.pose
        if motion is None and self._confidence.confirmed:
            # Without odometry, the track can only assume that the camera faces as the map's did.
            yaw = self._graph.poses[found.overlaps[0][0], 2] + found.turn
            pose = np.append(pose[:2], wrap(yaw))
        return self._fix(track.place, confidence, pose, track.covariance)

    def _without_look_alikes(self, shortlist: Shortlist, reach: float) -> Shortlist:
        """Hide far places from an established track, for as long as it matches about as well."""
        graph, track, (places, logits) = self._graph, self._track, shortlist
        if track is None or not self._confidence.support.established:
            return shortlist
        height, stride = graph.heights[track.place], graph.stride(track.place)
        near = graph.separation(track.pose, height, places, stride) <= far_distance(reach)
        if logits[near].max(initial=0) < CONFIDENCE.agreement * logits.max(initial=0):
            return shortlist
        return places[near], logits[near]

    def _alone(self, place: int, observed: Observation) -> Fix:
        """Judge one frame by how far its best place stands above every other scene."""
        frame = observed.levels
        same = self._places.around(place, self._radius) if self._places.located else [place]
        own = among(frame.places, np.asarray(same))
        level, rival = frame.levels[own].max(initial=0), frame.levels[~own].max(initial=0)
        confidence = probability(CONFIDENCE.single_frame * log_ratio(level, rival))
        # The error is taken to spread evenly over the radius and the heading tolerance.
        position = max(self._radius**2 / 3, 1e-4)
        covariance = np.diag([position, position, HEADING_TOLERANCE**2 / 3])
        pose = self._graph.poses[place]
        return self._fix(place, 0.0 if observed.camera.fault else confidence, pose, covariance)

    def _fix(self, place: int, confidence: float, pose: np.ndarray, covariance: np.ndarray) -> Fix:
        """Turn the camera's planar pose and its covariance into the base's."""
        nearest, (x, y, yaw) = self._places.pose(place), pose.tolist()
        camera = Pose(x, y, nearest.z, math.nan if math.isnan(nearest.yaw) else yaw)
        base = compose(camera, inverse(self._mounting))
        jacobian = np.eye(3)
        jacobian[:2, 2] = camera.y - base.y, base.x - camera.x
        covariance = jacobian @ covariance @ jacobian.T
        return Fix(
            place,
            float(confidence),
            bool(confidence >= self._settings.min_confidence),
            base if self._places.located else NOWHERE,
            tuple(((covariance + covariance.T) / 2).ravel().tolist()),
        )
