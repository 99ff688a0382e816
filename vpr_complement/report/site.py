"""A run on the ground: where poses fail, why, and a few frames from each square to look at."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import Pose, TechniqueSet
from vpr_complement.evaluation.areas import Area, Areas
from vpr_complement.evaluation.complementarity import share
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.pictures import FRAME, RIGHT_PLACE, Trouble
from vpr_complement.evaluation.poses import PoseCounts
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import wrap
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.runs import Run
from vpr_complement.study.tables import Rows

UNMAPPED, OTHER_WAY = 'it is off the map', 'it is mapped only facing another way'
UNRECOGNISED, UNTRUSTED = 'it looks different from the map', 'it is recognised, but not yet trusted'
WRONG, UNKNOWN = 'the pose is wrong', 'the track was lost here'
UNANSWERED = 'no technique answered'
REMEDIES = {
    UNANSWERED: 'The frame was unreadable, or the cascade passed it over to save time.',
    UNMAPPED: 'Record it, and add that recording with vpr map --add.',
    OTHER_WAY: 'Record it in this direction too, and add that recording with vpr map --add.',
    UNRECOGNISED: 'Record it in these conditions, and renew the map with vpr renew.',
    WRONG: 'Look at the frames for a twin of this place that is not on the map, and map both.',
    UNKNOWN: 'There is no truth to say why. Record onwards from here, in both directions.',
    UNTRUSTED: 'That is usual just after a start or a kidnap. Elsewhere, a calibrated camera and '
    'odometry help more than another recording would.',
}
_SAME_VIEW = math.radians(45)
_EXAMPLES = 3
_DOTS = 2500
_ADVISED = 8


class Tile(NamedTuple):
    """One picture of an example. The run may not have kept the picture itself."""

    title: str
    detail: str
    is_right: bool | None
    jpeg: bytes | None


class Example(NamedTuple):
    """A frame beside what each technique matched."""

    trouble: Trouble
    tiles: list[Tile]

    @property
    def size(self) -> int:
        """The bytes of its pictures."""
        return sum(len(tile.jpeg or b'') for tile in self.tiles)

    def without_pictures(self) -> 'Example':
        """Give its words alone."""
        return Example(self.trouble, [tile._replace(jpeg=None) for tile in self.tiles])


@dataclass
class Square:
    """What became of the frames that were taken in one area."""

    number: int = 0
    frames: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    """Of the frames without a right pose."""
    scored: int = 0
    recognised: int = 0
    """Of the scored frames, those whose first match by the recommended techniques is right."""
    total: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """The sum of the frames' positions."""
    examples: dict[Trouble, Example] = field(default_factory=dict)

    @property
    def failed(self) -> int:
        """The frames without a right pose."""
        return self.causes.total()

    @property
    def posed(self) -> float:
        """The share of the frames with a pose that is not known to be wrong."""
        return 1 - self.failed / self.frames

    @property
    def recall(self) -> float | None:
        """The share of the scored frames that are recognised."""
        return share(self.recognised, self.scored)

    @property
    def wrong(self) -> int:
        """The frames with a wrong pose."""
        return self.causes[WRONG]

    @property
    def cause(self) -> str | None:
        """The most common reason for having no right pose."""
        return max(self.causes, key=self.causes.__getitem__, default=None)


class Site:
    """The squares that a run passed through, worst first, and what is needed to draw them."""

    def __init__(
        self, name: str, run: Run, data: Dataset | None, subset: TechniqueSet, budget: int
    ) -> None:
        """The pictures take at most `budget` bytes."""
        self.name, self._info, self._places = name, run.info, run.log.places
        self.located, self.areas = self._places.located, Areas(self._places)
        self._radius = self._places.radius(run.info.radius)
        self._pictures = run.log.pictures()
        self._recognised: dict[int, bool] = {}
        if data:
            scored = data.shared(subset)
            hits = data.fused_hits(subset)[scored].tolist()
            self._recognised = dict(zip(data.frame[scored].tolist(), hits, strict=True))
        squares: dict[Area, Square] = defaultdict(Square)
        counts, poses = PoseCounts(), []
        for number, frame, position in self._positioned(run):
            is_right = counts.add(frame, run.info.radius, run.info.mounting)
            square = squares[self.areas.of(position)]
            square.total += position
            self._count(square, number, frame, is_right)
            poses += [pose[:2]] if (pose := _published(frame)) else []
        self.poses = np.reshape(poses[:: 1 + len(poses) // _DOTS], (-1, 2))
        """The x and y of the published poses, or of a sample of very many."""
        self.places = self.areas.points[:: 1 + len(self.areas.points) // _DOTS]
        self.shows_poses = self.located and bool(poses)
        for number, square in enumerate(squares.values(), 1):
            square.number = number
        self.squares = dict(sorted(squares.items(), key=lambda item: self._rank(item[1])))
        self._thin_examples(budget)

    def rows(self) -> Rows:
        """Give the table of squares, in the order in which the run reached them."""
        return [
            {
                'dataset': self.name,
                'area': square.number,
                **dict(zip('xy', (square.total / square.frames).tolist(), strict=True)),
                'frames': square.frames,
                'failed': square.failed,
                'wrong': square.wrong,
                'calibrated_recall_at_1': square.recall,
                'cause': square.cause,
            }
            for square in sorted(self.squares.values(), key=lambda each: each.number)
            if self.located
        ]

    def to_record(self) -> Rows:
        """Give the worst squares in which most frames fail, for a reason that recording mends."""
        rows = [row for row in self.rows() if row['cause'] not in (UNTRUSTED, UNANSWERED)]
        rows = [row for row in rows if 2 * row['failed'] > row['frames']]
        return sorted(rows, key=lambda row: -row['failed'])[:_ADVISED]

    def causes(self) -> list[tuple[str, float, str]]:
        """Give each reason for having no right pose, its share of all frames, and its remedy."""
        frames = sum(each.frames for each in self.squares.values())
        causes = sum((each.causes for each in self.squares.values()), Counter[str]())
        return [(cause, count / frames, REMEDIES[cause]) for cause, count in causes.most_common()]

    def bounds(self) -> tuple[int, int, int, int]:
        """Give the leftmost column and the top row of squares, and how many there are of each."""
        corners = np.vstack([np.floor(self.areas.points / self.areas.side), *self.squares])
        (left, bottom), (right, top) = corners.min(axis=0) - 1, corners.max(axis=0) + 1
        return int(left), int(top), int(right - left + 1), int(top - bottom + 1)

    def dots(self, points: np.ndarray) -> str:
        """Give an SVG path that marks these points, in squares from the top left."""
        left, top, *_ = self.bounds()
        scaled = (points / self.areas.side - (left, top + 1)) * (1, -1)
        return ''.join(f'M{x:g} {y:g}h0' for x, y in np.unique(scaled.round(2), axis=0).tolist())

    def _positioned(self, run: Run) -> Iterator[tuple[int, FrameRecord, tuple[float, float]]]:
        """Give a frame of unknown position the last known one, or at the start the first."""
        position = next(filter(None, map(self.areas.position, run)), None)
        for number, frame in enumerate(run) if position else ():
            position = self.areas.position(frame) or position
            assert position
            yield number, frame, position

    def _rank(self, square: Square) -> tuple[int, int, int]:
        failed = square.failed if self.shows_poses else 0
        return -square.wrong, -failed, square.recognised - square.scored

    def _count(self, square: Square, number: int, frame: FrameRecord, right: bool | None) -> None:
        hits = {}
        if frame.truth and not frame.uncovered:
            places = set(frame.truth.places.tolist())
            hits = {name: each.best in places for name, each in frame.hypotheses.items()}
        square.frames += 1
        square.scored += number in self._recognised
        square.recognised += self._recognised.get(number, False)
        if right is False:
            square.causes[WRONG] += 1
        elif not _published(frame):
            is_recognised = self._recognised.get(number, any(hits.values()))
            square.causes[self._cause(frame, is_recognised)] += 1
        trouble = Trouble.of(frame, hits, right)
        held = square.examples.get(trouble)
        if frame.hypotheses and (not held or (number in self._pictures and not held.size)):
            square.examples[trouble] = Example(trouble, self._tiles(number, frame, hits, right))

    def _cause(self, frame: FrameRecord, is_recognised: bool) -> str:
        """Say why a frame has no pose."""
        if not frame.hypotheses:
            return UNANSWERED
        if not (frame.truth and frame.truth.pose):
            return UNKNOWN
        if not len(self._places.near(frame.truth.pose, self._radius)):
            return UNMAPPED
        if not len(self._places.near(frame.truth.pose, self._radius, _SAME_VIEW)):
            return OTHER_WAY
        return UNTRUSTED if is_recognised else UNRECOGNISED

    def _tiles(
        self, number: int, frame: FrameRecord, hits: dict[str, bool], right: bool | None
    ) -> list[Tile]:
        pictures, truth = self._pictures.get(number, {}), frame.truth and frame.truth.pose
        detail = 'no pose' * self.located
        if pose := _published(frame):
            detail = 'has a pose'
            if truth and not frame.estimated:
                detail = f'pose {_error(pose, compose(truth, inverse(self._info.mounting)))}'
        tiles = [Tile(f'Frame {number + 1}', detail, right, pictures.get(FRAME))]
        if RIGHT_PLACE in pictures:
            tiles.append(Tile('A right place', 'on the map', None, pictures[RIGHT_PLACE]))
        for name, hypothesis in sorted(frame.hypotheses.items()):
            detail = 'no match' if hypothesis.best is None else f'place {hypothesis.best}'
            if truth and self.located and hypothesis.best is not None:
                detail = _error(self._places.pose(hypothesis.best), truth)
                detail += ' (estimated)' * frame.estimated
            tiles.append(Tile(name, detail, hits.get(name), pictures.get(name)))
        return tiles

    def _thin_examples(self, budget: int) -> None:
        """Keep each square's worst few. All squares get one with pictures before any gets two."""
        for square in self.squares.values():
            worst = sorted(square.examples.values(), key=lambda e: (not e.size, -e.trouble))
            square.examples = {each.trouble: each for each in worst[:_EXAMPLES]}
        turns = itertools.zip_longest(*(list(each.examples) for each in self.squares.values()))
        for turn, troubles in enumerate(turns):
            for square, trouble in zip(self.squares.values(), troubles, strict=True):
                if trouble is None:
                    continue
                if (example := square.examples[trouble]).size <= budget:
                    budget -= example.size
                elif turn:
                    del square.examples[trouble]
                else:
                    square.examples[trouble] = example.without_pictures()


def _published(frame: FrameRecord) -> Pose | None:
    fix = frame.answer.fix if frame.answer else None
    return fix.pose if fix and fix.accepted and math.isfinite(fix.pose.x) else None


def _error(pose: Pose, truth: Pose) -> str:
    metres, degrees = math.dist(pose[:3], truth[:3]), abs(math.degrees(wrap(pose.yaw - truth.yaw)))
    turn = f', {degrees:.0f}\N{DEGREE SIGN}' if math.isfinite(degrees) else ''
    return f'{metres:,.{2 if metres < 10 else 0}f} m{turn} off'
