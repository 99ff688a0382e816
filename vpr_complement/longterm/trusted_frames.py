"""Which frames of a newer recording a map may be built on, judging their truth by their images."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import Progress
from vpr_complement.core.records import IDENTITY, Hypothesis, Pose
from vpr_complement.evaluation.truth_check import TruthCheck
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import HEADING_TOLERANCE, headings_agree
from vpr_complement.geometry.trajectory import find_jumps
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.pipeline import Examiner
from vpr_complement.sources.source import Source


class Trust(NamedTuple):
    """When a recording's truth can be built on, as one of its cameras shows."""

    stamps: np.ndarray
    """Those of that camera's frames that have a pose, in rising order."""
    trusted: np.ndarray
    confirmed: bool
    """Whether any stretch matches the map."""

    def covers(self, stamp: int) -> bool:
        """Say whether the frames on either side of a time are trusted, or the frame at it."""
        before, after = (
            self.stamps.searchsorted(stamp, 'right') - 1,
            self.stamps.searchsorted(stamp),
        )
        return bool(self.trusted[np.clip([before, after], 0, len(self.stamps) - 1)].all())


def trusted_frames(
    place_map: Map,
    places: Places,
    source: Source,
    radius: float,
    progress: Progress,
    trust_truth: bool,
) -> Trust:
    """Judge the truth of each frame that has a pose, against the map with its places as given.

    An anchor is a frame that matches the map at its pose, within a stretch that the images confirm.
    Where the site has changed, a pose is trusted between two anchors. Off the map, where there can
    be no second anchor, it is trusted after or before one. Trust never crosses a jump in the truth.
    With `trust_truth`, every pose is trusted that the images do not contradict.
    """
    check, calibrators = TruthCheck(places, radius), Calibrators()
    frames = (frame for frame in source.frames() if source.truth.at(frame.stamp))
    times, samples = source.truth.arrays()
    known = ~np.isnan(samples[:, 0])
    jumps = times[known][find_jumps(times[known], samples[known, :3])]
    stamps: list[int] = []
    poses, agreed, turned, cuts = [], [], [], []
    for frame, matches, *_ in progress(
        Examiner(place_map, Matcher(place_map)).every(frames), 'Checking the truth', len(source)
    ):
        pose = source.camera_pose(frame.stamp)
        assert pose
        if stamps and jumps.searchsorted(stamps[-1]) != jumps.searchsorted(frame.stamp):
            cuts.append(len(stamps))
            check.jump()
        stamps.append(frame.stamp)
        poses.append(pose)
        hypotheses = calibrators.hypotheses(matches)
        agreed.append(check.add(frame.stamp, pose, hypotheses))
        turned.append(_faces_away(places, pose, radius, hypotheses.values()))
    check.require_sound(source.path)
    if not (check.confirmed or trust_truth):
        raise VprError(
            f'no stretch of {source.path} matches the map {place_map.path} where its truth says, '
            'so either the truth is wrong or all has changed; if you know it to be right, give '
            '--trust-truth'
        )

    anchors = np.zeros(len(stamps), bool)
    for stretch in check.confirmed:
        anchors[stretch.first : stretch.last + 1] = agreed[stretch.first : stretch.last + 1]
    if source.mounting in (None, IDENTITY) and 2 * (anchors & turned).sum() > anchors.sum():
        raise VprError(
            f'the images of {source.path} match places of {place_map.path} that face the other '
            "way, so its camera does not look where its truth says; record the camera's transform "
            'on /tf_static, or give the poses of the camera itself'
        )
    pieces = np.split(anchors, cuts)
    after = np.concatenate([np.logical_or.accumulate(piece) for piece in pieces])
    before = np.concatenate([np.logical_or.accumulate(piece[::-1])[::-1] for piece in pieces])
    trusted = np.zeros(len(stamps), bool)
    for number, pose in enumerate(poses):
        needed = 2 if len(places.near(pose, radius, HEADING_TOLERANCE)) else 1
        anchored = trust_truth or int(after[number]) + int(before[number]) >= needed
        trusted[number] = anchored and not check.is_wrong(number)
    order = np.argsort(stamps)
    return Trust(np.array(stamps, np.int64)[order], trusted[order], bool(check.confirmed))


def _faces_away(places: Places, pose: Pose, radius: float, found: Iterable[Hypothesis]) -> bool:
    """Say whether the techniques that match a frame at its position all see it looking back."""
    best = [place for each in found for place in each.places[:1]]
    here = np.intersect1d(best, places.near(pose, radius)).astype(int)
    return len(here) > 0 and not headings_agree(places.yaws[here], pose.yaw, math.pi / 2).any()
