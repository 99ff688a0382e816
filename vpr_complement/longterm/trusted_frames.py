"""Which frames of a newer recording a map may be built on, judging their truth by their images."""

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import Progress
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.truth_check import TruthCheck
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.geometry.poses import HEADING_TOLERANCE
from vpr_complement.geometry.trajectory import find_jumps
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.pipeline import match_frames
from vpr_complement.sources.source import Source


def trusted_frames(
    place_map: Map, source: Source, radius: float, progress: Progress, trust_truth: bool
) -> tuple[list[tuple[Stamp, Pose]], int]:
    """Give the stamps and poses that a map can be built on, and count the poses that it cannot.

    An anchor is a frame that matches the map at its pose, within a stretch that the images confirm.
    Where the site has changed, a pose is trusted between two anchors. Off the map, where there can
    be no second anchor, it is trusted after or before one. Trust never crosses a jump in the truth.
    With `trust_truth`, every pose is trusted that the images do not contradict.
    """
    check, calibrators = TruthCheck(place_map.places, radius), Calibrators()
    frames = (frame for frame in source.frames() if source.truth.at(frame.stamp))
    times, samples = source.truth.arrays()
    known = ~np.isnan(samples[:, 0])
    jumps = times[known][find_jumps(times[known], samples[known, :3])]
    stamps: list[Stamp] = []
    poses, agreed, cuts = [], [], []
    for frame, matches, _ in progress(
        match_frames(place_map, Matcher(place_map), frames), 'Checking the truth', len(source)
    ):
        pose = source.truth.at(frame.stamp)
        assert pose
        if stamps and jumps.searchsorted(stamps[-1]) != jumps.searchsorted(frame.stamp):
            cuts.append(len(stamps))
            check.jump()
        stamps.append(frame.stamp)
        poses.append(pose)
        agreed.append(check.add(frame.stamp, pose, calibrators.hypotheses(matches)))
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
    pieces = np.split(anchors, cuts)
    after = np.concatenate([np.logical_or.accumulate(piece) for piece in pieces])
    before = np.concatenate([np.logical_or.accumulate(piece[::-1])[::-1] for piece in pieces])
    trusted = []
    for number, (stamp, pose) in enumerate(zip(stamps, poses, strict=True)):
        needed = 2 if len(place_map.places.near(pose, radius, HEADING_TOLERANCE)) else 1
        anchored = trust_truth or int(after[number]) + int(before[number]) >= needed
        if anchored and not check.is_wrong(number):
            trusted.append((stamp, pose))
    return trusted, len(stamps) - len(trusted)
