"""Telling from a frame's hypotheses that the camera is covered, frozen or standing still."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vpr_complement.core.records import TOP_K, Hypothesis, Pose
from vpr_complement.fusion.repeats import Shortlist, cosine
from vpr_complement.geometry.poses import wrap

COVERED = 'the camera is covered or in the dark: its images show nothing to match'
FROZEN = 'the camera is frozen: it repeats an earlier image'


@dataclass(frozen=True)
class FaultModel:
    """When an image that comes again is a fault."""

    buffers: int = 8
    """How many images are remembered. A driver's ring of buffers is seldom longer."""
    standing_metres: float = 0.02
    """A simulator repeats an image while the robot stands, and odometry then moves by less."""
    standing_radians: float = 0.02
    still: tuple[float, float] = (0.9, 0.99)
    """Sensor noise leaves the cosine between two frames' best raw scores above the first for every
    technique, and above the second for some. Moving on by one place seldom does."""


FAULTS = FaultModel()


class CameraState(NamedTuple):
    """What a frame shows of the camera."""

    fault: str = ''
    """What is wrong with the frame, if anything."""
    unchanged: bool = False
    """Whether it is the very image of the frame before."""
    still: bool = False
    """Whether it differs from that one by no more than noise."""


class CameraMonitor:
    """Sensor noise makes a live camera's scores differ, so equal scores mean the same image."""

    def __init__(self) -> None:
        self.state = CameraState()
        """That of the latest frame."""
        self._shortlists: dict[str, Shortlist] = {}
        self._seen: defaultdict[str, dict[bytes, Pose | None]] = defaultdict(dict)
        """By technique: each recent image's best scores, and the odometry when it first came."""
        self._latest: dict[str, bytes] = {}

    def observe(self, hypotheses: Mapping[str, Hypothesis], odometry: Pose | None) -> CameraState:
        """Take a frame. Calibration drifts, so only the best raw scores are compared."""
        scores = {
            name: each.places[:TOP_K].tobytes() + each.scores[:TOP_K].tobytes()
            for name, each in hypotheses.items()
            if len(each.places)
        }
        # A technique that slept through the frame before may not have seen the image.
        awake = scores.keys() & self._latest.keys() or scores.keys()
        repeated = all(scores[name] in self._seen[name] for name in awake)
        unchanged = bool(scores) and all(scores[n] == self._latest.get(n) for n in awake)
        if not scores:
            fault = COVERED
        elif repeated and not all(stood(self._seen[n][scores[n]], odometry) for n in awake):
            fault = FROZEN
        else:
            fault = ''
        self._latest = scores
        still = self._is_still({name: hypotheses[name] for name in scores})
        for name, key in scores.items():
            seen = self._seen[name]
            seen.setdefault(key, None if fault else odometry)
            if len(seen) > FAULTS.buffers:
                del seen[next(iter(seen))]
        self.state = CameraState(fault, unchanged, still)
        return self.state

    def _is_still(self, hypotheses: Mapping[str, Hypothesis]) -> bool:
        before, self._shortlists = self._shortlists, {}
        for name, each in hypotheses.items():
            best = each.scores[:TOP_K].astype(float)
            self._shortlists[name] = each.places[:TOP_K], best - best.min()
        (every, some), highest = FAULTS.still, 0.0
        for name in self._shortlists.keys() & before:
            if (alike := cosine(before[name], self._shortlists[name])) <= every:
                return False
            highest = max(highest, alike)
        return highest > some


def stood(then: Pose | None, now: Pose | None) -> bool:
    """Say whether odometry shows that the robot is where it was."""
    if then is None or now is None:
        return False
    moved, turned = math.dist(then[:2], now[:2]), abs(wrap(now.yaw - then.yaw))
    return moved <= FAULTS.standing_metres and turned <= FAULTS.standing_radians
