"""One run's queries as arrays, which all of the study's figures are computed from."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import NOWHERE, Hypothesis, TechniqueSet, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.fusion.fuser import Fuser
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import wrap
from vpr_complement.study.metrics import RANKS

_STANDSTILL = 0.05
"""Metres a second."""
_ROAD_METRES = 500


def site_radii(places: Places, radius: float | None) -> list[float]:
    """Give radii that suit a site: 5 m and 25 m on roads, and multiples of its own indoors."""
    if radius is None:
        return []
    road = np.ptp(places.positions, axis=0).max() >= _ROAD_METRES
    return sorted({radius, *((5.0, 25.0) if road else (radius / 2, radius * 2.5))})


def usual_period(stamps: np.ndarray, numbers: np.ndarray, info: RunInfo) -> float:
    """Give the usual seconds from one frame to the next; 0 for an import, which invents stamps."""
    steps = np.diff(stamps) / np.diff(numbers) / SECOND
    return max(0.0, float(np.median(steps))) if info.map_path and len(steps) else 0.0


class Dataset:
    """Rows are the scored frames, in order. Columns are techniques, or sets."""

    def __init__(
        self,
        name: str,
        info: RunInfo,
        places: Places,
        techniques: Sequence[str],
        frames: Iterable[FrameRecord],
        max_size: int,
        radii: Sequence[float] = (),
    ) -> None:
        self.name, self.info, self.places = name, info, places
        self.techniques = sorted(techniques)
        self.radii = list(
            radii if info.radius is not None and radii else site_radii(places, info.radius)
        )
        self.counts: Counter[str] = Counter()
        self._fuser = Fuser(len(places), max_size, self.techniques)
        self.subsets: list[TechniqueSet] = self._fuser.subsets
        """Single techniques too, whose fused answer is their calibrated one."""
        self.selections: list[TechniqueSet] = []
        self.estimated = False
        """Whether the truth comes from the robot's own poses."""
        self._previous: FrameRecord | None = None
        rows = []
        for number, frame in enumerate(frames):
            self.counts['dropped'] += frame.request.dropped
            self.estimated |= frame.estimated
            if frame.unsampled:
                self.counts['unsampled'] += 1
            elif frame.truth is not None and frame.hypotheses:
                rows.append(self._row(number, frame, frame.truth))
            else:
                self.counts['without truth' if frame.hypotheses else 'unanswered'] += 1
        if not rows:
            raise VprError(f'the run {name} holds no frame with both truth and an answer')
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        self.frame = columns['frame']
        spanned = (self.frame[-1] - self.frame[0] + 1) / len(rows)
        self.frame_period = usual_period(columns['stamp'], self.frame, info) * float(spanned)
        """Seconds of recording for each query, which is more if some frames are not scored."""
        self.uncovered = columns['uncovered']
        """By query: whether it counts as a miss for want of a pose of the robot's own."""
        self.position, self.standing = columns['position'], columns['standing']
        self.right_count = columns['right_count']
        """By query: how many places are right, and then how many are within each radius."""
        if not self.right_count[:, 0].any():
            raise VprError(f'no frame of the run {name} is in range of any place; raise --radius')
        self.rank = columns['rank']
        """By query and technique: where the first right place comes, from 1; 0 if unanswered."""
        self.nearest = columns['nearest']
        """By query, technique and rank: metres from the truth to the nearest place so far."""
        self.score, self.latency = columns['score'], columns['latency']
        self.fused, self.set_score = columns['fused'], columns['set_score']
        self.selected, self.tracked = columns['selected'], columns['tracked']
        self.answered, self.hit = self.rank > 0, self.rank == 1

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def coverage(self) -> float:
        """The share of the queries that are not uncovered."""
        return float(np.mean(~self.uncovered))

    def columns(self, subset: TechniqueSet) -> list[int]:
        """Give a set's columns among the techniques."""
        return [self.techniques.index(name) for name in subset]

    def shared(self, *subsets: TechniqueSet) -> np.ndarray:
        """Mark the queries that every member of these sets answered."""
        return np.asarray(self.answered[:, self.columns(sum(subsets, ()))].all(axis=1))

    def shared_hits(self, subset: TechniqueSet) -> np.ndarray:
        """Give the members' raw hits, a column each, on the queries that all of them answered."""
        return self.hit[self.shared(subset)][:, self.columns(subset)]

    def calibrated_hits(self, subset: TechniqueSet) -> np.ndarray:
        """Give the same table as `shared_hits`, for each member's calibrated answer."""
        return np.column_stack([self.fused_hits((name,)) for name in subset])[self.shared(subset)]

    def fused_hits(self, subset: TechniqueSet) -> np.ndarray:
        """Mark the queries that a set, fused, gets right."""
        return self.fused[:, self.subsets.index(subset)]

    def cost(self, subset: TechniqueSet) -> float | None:
        """Give the members' mean milliseconds of one core, added up.

        Each was timed as if it ran alone. Of those whose networks are all run by one of them, only
        the slowest counts, since the networks take nearly all of their time.
        """
        chains = [tuple(self.info.techniques.get(n, {}).get('networks', ())) for n in subset]
        slowest: dict[object, float] = {}
        for name, chain in zip(subset, chains, strict=True):
            times = self.latency[:, self.techniques.index(name)]
            if not len(times := times[np.isfinite(times)]):
                return None
            longest = max((each for each in chains if each[: len(chain)] == chain), key=len)
            key = longest if chain else name
            slowest[key] = max(slowest.get(key, 0.0), 1e3 * float(times.mean()))
        return sum(slowest.values())

    def _row(self, number: int, frame: FrameRecord, truth: Truth) -> dict[str, object]:
        pose, right = truth.pose or NOWHERE, set(truth.places.tolist())
        fair = frame.fair
        fusion = self._fuser.fuse(frame.hypotheses)
        self._fuser.learn(fusion, truth.places)
        hypotheses = [fair.get(name) for name in self.techniques]
        answer = frame.answer
        self.selections.append(answer.selection.techniques if answer else ())
        heading = math.radians(self.info.heading)
        return {
            'frame': number,
            'stamp': frame.request.stamp,
            'uncovered': frame.uncovered,
            'position': pose[:2],
            'standing': self._stands(frame),
            'right_count': [
                len(right),
                *(len(self.places.near(pose, r, heading)) for r in self.radii),
            ],
            'rank': np.array([_rank(each, right) for each in hypotheses], np.int16),
            'nearest': np.array([self._nearest(each, truth) for each in hypotheses]),
            'score': np.array(
                [h.scores[0] if h and len(h.scores) else -np.inf for h in hypotheses], 'f4'
            ),
            'latency': np.array([each.latency if each else np.nan for each in hypotheses], 'f4'),
            'fused': np.isin(fusion.best(), truth.places, kind='sort'),
            'set_score': fusion.set_scores(truth.places, number).astype(np.float16),
            'selected': bool(answer and answer.place in right),
            'tracked': bool(answer and answer.fix and answer.fix.place in right),
        }

    def _nearest(self, hypothesis: Hypothesis | None, truth: Truth) -> np.ndarray:
        metres = np.full(max(RANKS), np.inf, np.float32)
        if self.radii and truth.pose and hypothesis:
            listed = hypothesis.places[: len(metres)]
            apart = np.linalg.norm(self.places.positions[listed] - truth.pose[:3], axis=1)
            turn = np.degrees(np.abs(wrap(self.places.yaws[listed] - truth.pose.yaw)))
            metres[: len(listed)] = np.where(turn > self.info.heading + 1e-7, np.inf, apart)
        return np.minimum.accumulate(metres)[np.subtract(RANKS, 1)]

    def _stands(self, frame: FrameRecord) -> bool:
        before, self._previous = self._previous, frame
        if not (before and before.truth and before.truth.pose and frame.truth and frame.truth.pose):
            return False
        seconds = abs(frame.request.stamp - before.request.stamp) / SECOND
        return math.dist(before.truth.pose[:3], frame.truth.pose[:3]) <= _STANDSTILL * seconds


def _rank(hypothesis: Hypothesis | None, right: set[int]) -> int:
    if hypothesis is None:
        return 0
    listed = hypothesis.places[: max(RANKS)].tolist()
    return next((rank for rank, place in enumerate(listed, 1) if place in right), max(RANKS) + 1)
