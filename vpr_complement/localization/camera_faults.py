"""Telling from a frame's hypotheses that the camera is covered or frozen."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from vpr_complement.core.records import TOP_K, Hypothesis, Pose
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


FAULTS = FaultModel()


class CameraMonitor:
    """Sensor noise makes a live camera's scores differ, so equal scores mean the same image."""

    def __init__(self) -> None:
        self.fault = ''
        """What is wrong with the latest frame, if anything."""
        self.unchanged = False
        """Whether it is the very image of the frame before."""
        self._seen: defaultdict[str, dict[bytes, Pose | None]] = defaultdict(dict)
        """By technique: each recent image's best scores, and the odometry when it first came."""
        self._latest: dict[str, bytes] = {}

    def observe(self, hypotheses: Mapping[str, Hypothesis], odometry: Pose | None) -> None:
        """Take a frame. Calibration drifts, so only the best raw scores are compared."""
        scores = {
            name: each.places[:TOP_K].tobytes() + each.scores[:TOP_K].tobytes()
            for name, each in hypotheses.items()
            if len(each.places)
        }
        # A technique that slept through the frame before may not have seen the image.
        awake = scores.keys() & self._latest.keys() or scores.keys()
        repeated = all(scores[name] in self._seen[name] for name in awake)
        self.unchanged = bool(scores) and all(scores[n] == self._latest.get(n) for n in awake)
        if not scores:
            self.fault = COVERED
        elif repeated and not all(_stood(self._seen[n][scores[n]], odometry) for n in awake):
            self.fault = FROZEN
        else:
            self.fault = ''
        self._latest = scores
        for name, key in scores.items():
            seen = self._seen[name]
            seen.setdefault(key, None if self.fault else odometry)
            if len(seen) > FAULTS.buffers:
                del seen[next(iter(seen))]


def _stood(then: Pose | None, now: Pose | None) -> bool:
    """Say whether odometry shows that the robot is where it was."""
    if then is None or now is None:
        return False
    moved, turned = math.dist(then[:2], now[:2]), abs(wrap(now.yaw - then.yaw))
    return moved <= FAULTS.standing_metres and turned <= FAULTS.standing_radians
