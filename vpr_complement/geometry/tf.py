"""The pose of the robot's base from a TF tree, recorded or live, resolved as tf2 resolves it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.geometry.tf_link import History, Link, Values
from vpr_complement.geometry.trajectory import Trajectory, starts_over, within_gap

_QUATERNION_TOLERANCE = 0.01
"""tf2 ignores a transform whose quaternion's squared length is further than this from 1."""
_BATCH = 50_000
"""Poses are looked up in batches of this size, to bound the memory."""
_KEPT_SAMPLES = 4096
"""Live, a link keeps at least this many samples, so that it can wait for the others."""
_FLIP_METRES, _MAX_FLIPS = 1.0, 10
"""Two parents contradict each other if this many changes between them move the base this far."""


def base_of(asked: str) -> str:
    """Name the robot's frame, given what the user asked for."""
    return (asked or 'base_link').lstrip('/')


class TransformTree:
    """Every frame's transform from its parent, over time."""

    def __init__(self) -> None:
        self.static: dict[str, tuple[str, Values]] = {}
        """The parent and transform of each frame that never moves."""
        self.moving: dict[str, Link] = defaultdict(Link)

    def add(self, transforms: Iterable[Any], *, static: bool) -> None:
        """Take the transforms of one TFMessage, but for those that tf2 ignores as invalid."""
        for message in transforms:
            parent, child = message.header.frame_id.lstrip('/'), message.child_frame_id.lstrip('/')
            shift, turn = message.transform.translation, message.transform.rotation
            values = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
            unit = abs(math.hypot(*values[3:]) ** 2 - 1) < _QUATERNION_TOLERANCE
            if not (unit and math.isfinite(sum(values)) and parent and child and parent != child):
                continue
            if not static:
                self.static.pop(child, None)
                self._add_sample(child, stamp_of(message), parent, values)
            elif child not in self.moving:
                self.static[child] = parent, values

    def _add_sample(self, child: str, stamp: Stamp, parent: str, values: Values) -> None:
        self.moving[child].add(stamp, parent, values)

    def merge(self, other: 'TransformTree') -> None:
        """Take over another tree's links, for the frames that have no parent in this one."""
        known = self.frames
        self.static.update({k: link for k, link in other.static.items() if k not in known})
        self.moving.update({k: link for k, link in other.moving.items() if k not in known})

    @property
    def frames(self) -> set[str]:
        """The frames that have a parent."""
        return self.static.keys() | self.moving.keys()

    def parents(self, frame: str) -> set[str]:
        """Give every parent that a frame has had."""
        if frame in self.moving:
            return set(self.moving[frame].parents)
        return {self.static[frame][0]} if frame in self.static else set()

    def ancestors(self, frame: str) -> set[str]:
        """Give a frame and all that have ever been above it."""
        found, new = set[str](), {frame}
        while new:
            found |= new
            new = {parent for child in new for parent in self.parents(child)} - found
        return found

    def moves_in(self, root: str, frame: str) -> bool:
        """Say whether two frames have a common ancestor, and a moving link between them."""
        above_root, above_frame = self.ancestors(root), self.ancestors(frame)
        return bool(above_root & above_frame and (above_root ^ above_frame) & self.moving.keys())

    def odometry(self, root: str, frame: str) -> str:
        """Name an odometry frame that never moves in the root, as without a localiser; else ''."""
        related = self.ancestors(root) | self.ancestors(frame)
        fixed = (name for name in sorted(related) if not self.moves_in(root, name))
        connected = (name for name in fixed if self.ancestors(name) & self.ancestors(root))
        return next(filter(None, map(odometry_in, [root, *connected])), '')

    def cut_above(self, frame: str) -> 'TransformTree':
        """Give a tree that shares these links, but in which a frame has no parent."""
        tree = TransformTree()
        tree.merge(self)
        tree.static.pop(frame, None)
        tree.moving.pop(frame, None)
        return tree

    def rigid(self, parent: str, child: str) -> Mounting | None:
        """Give one frame's pose in another, if links that never move join the two."""
        above_parent, above_child = self._rigid_chain(parent), self._rigid_chain(child)
        if common := next((name for name in above_child if name in above_parent), None):
            return Mounting.from_matrix(np.linalg.inv(above_parent[common]) @ above_child[common])
        return None

    def _rigid_chain(self, frame: str) -> dict[str, np.ndarray]:
        """Give a frame's pose in itself and in each ancestor, up to the first link that moves."""
        chain, pose = {}, np.eye(4)
        while frame not in chain:
            chain[frame] = pose
            link = self.moving[frame].constant() if frame in self.moving else self.static.get(frame)
            if link:
                frame, values = link
                pose = Mounting(values[:3], values[3:]).matrix() @ pose
        return chain

    def poses(self, root: str, base: str, max_gap: float) -> tuple[np.ndarray, np.ndarray]:
        """Give the stamps of all moving links between two frames, and the base's pose at each.

        The poses are rows of x, y, z and yaw in the root, and NaN where TF does not give one.
        """
        return self.full_poses(root, base, max_gap)[:2]

    def full_poses(
        self, root: str, base: str, max_gap: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Do as `poses` does, and give each pose's quaternion too."""
        lookup = Lookup(self, root, base, max_gap)
        times = lookup.times()
        poses, quaternions = lookup.full_poses(times)
        lookup.check_flips(lookup.flips(times, poses))
        return times, poses, quaternions


class LiveTree(TransformTree):
    """A tree that hands out poses as their transforms arrive, and forgets the oldest."""

    def __init__(self, root: str, base: str, max_gap: float) -> None:
        super().__init__()
        self._root, self._base, self._max_gap = root, base, max_gap
        self._taken = -1
        self._flips = 0

    def _add_sample(self, child: str, stamp: Stamp, parent: str, values: Values) -> None:
        link = self.moving[child]
        went_back = bool(link) and starts_over(link.stamps[-1], stamp)
        if went_back and child in self.ancestors(self._root) ^ self.ancestors(self._base):
            self.moving.clear()  # The clock has started over, as when a bag loops.
            self._taken, self._flips = -1, 0
        elif len(link) >= 2 * _KEPT_SAMPLES:
            link.keep_last(_KEPT_SAMPLES)
        super()._add_sample(child, stamp, parent, values)

    def take(self) -> list[tuple[Stamp, Pose | None]]:
        """Give the poses that have become final since the last call."""
        lookup = Lookup(self, self._root, self._base, self._max_gap)
        times = lookup.times()
        times = times[(times > self._taken) & (times <= lookup.final_until())]
        if not len(times):
            return []
        poses = lookup.poses(times)
        self._taken = int(times[-1])
        self._flips += lookup.flips(times, poses)
        lookup.check_flips(self._flips)
        return list(Trajectory.from_arrays(times, poses).samples())


class _Step(NamedTuple):
    """One link on the path from the root to the base."""

    child: str
    upwards: bool
    """Whether the path leads from the child to its parent."""
    held: bool
    """Whether the link is a localiser's correction, which is held until the next one."""


class Lookup:
    """The pose of one frame in another, from what a tree holds now."""

    def __init__(self, tree: TransformTree, root: str, base: str, max_gap: float) -> None:
        self._static, self._root, self._base, self._max_gap = tree.static, root, base, max_gap
        above_root, above_base = tree.ancestors(root), tree.ancestors(base)
        self._histories: dict[str, History] = {}
        for frame in (above_root | above_base) & tree.moving.keys():
            # A second parent that leads nowhere, such as an odom beside motion capture's map,
            # would only hide the samples of the first.
            other_end = above_base if frame in above_root else above_root
            parents = tree.parents(frame)
            useful = {name for name in parents if tree.ancestors(name) & other_end}
            if len((history := tree.moving[frame].history(useful or parents)).stamps):
                self._histories[frame] = history
        between = above_root ^ above_base if above_root & above_base else set()
        self._between = {k: link for k, link in self._histories.items() if k in between}

    def times(self) -> np.ndarray:
        """Give the stamps at which poses must be taken, for interpolation to follow the tree."""
        found = [np.zeros(0, np.int64)]
        for child, history in self._between.items():
            # A pose one nanosecond before each sudden change keeps its two sides from blending.
            found += [history.stamps, history.parent_changes() - 1]
            ends = history.gap_ends(self._max_gap)
            for path, rows in self._paths(ends - 1):
                if any(step.child == child and step.held for step in path):
                    found.append(ends[rows] - 1)
        times = np.concatenate(found)
        times.sort()
        return times[np.diff(times, prepend=-1) != 0]

    def poses(self, times: np.ndarray) -> np.ndarray:
        """Give x, y, z and yaw at each time, or NaN."""
        return self.full_poses(times)[0]

    def full_poses(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Do as `poses` does, and give each pose's quaternion too."""
        poses, quaternions = np.full((len(times), 4), np.nan), np.zeros((len(times), 4), np.float32)
        for start in range(0, len(times), _BATCH):
            batch = times[start : start + _BATCH]
            for path, rows in self._paths(batch):
                poses[start + rows], quaternions[start + rows] = self._compose(path, batch[rows])
        return poses, quaternions

    def final_until(self) -> Stamp:
        """Give the stamp up to which no later message can change a pose; -1 if there is none."""
        newest = max((history.stamps[-1] for history in self._between.values()), default=-1)
        path, _ = next(self._paths(np.array([newest])), ([], None))
        last = {
            s: int(self._histories[s.child].stamps[-1]) for s in path if s.child in self._histories
        }
        odometry = min((stamp for step, stamp in last.items() if not step.held), default=-1)
        # A correction is waited for only as long as the next one could be interpolated towards.
        recent = (stamp for stamp in last.values() if within_gap(odometry - stamp, self._max_gap))
        return min([odometry, *recent])

    def flips(self, times: np.ndarray, poses: np.ndarray) -> int:
        """Count the changes of parent, among these poses, at which the base jumps."""
        changes = [history.parent_changes() for history in self._between.values()]
        after = np.flatnonzero(np.isin(times[1:], np.concatenate([times[:0], *changes]))) + 1
        leaps = np.linalg.norm(poses[after, :3] - poses[after - 1, :3], axis=1)
        return int((leaps > _FLIP_METRES).sum())

    def check_flips(self, count: int) -> None:
        """Refuse a tree in which two publishers keep putting the base in different places."""
        if count >= _MAX_FLIPS and self._between:
            child, history = max(self._between.items(), key=lambda item: len(item[1].names))
            raise VprError(
                f'TF gives {child} the parents {choices(history.names)} by turns, and they put it '
                f'over {_FLIP_METRES:g} m apart; publish only one, or take truth from a topic'
            )

    def _compose(self, path: list[_Step], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Chain the transforms along a path into rows of x, y, z and yaw, and quaternions."""
        position, rotation = np.zeros((len(times), 3)), Rotation.identity(len(times))
        for child, upwards, held in path:
            if child in self._static:
                values = self._static[child][1]
                shift, turn = np.array(values[:3]), Rotation.from_quat(values[3:])
            else:
                shift, turn = self._histories[child].at(times, self._max_gap, hold=held)
            if upwards:
                rotation = rotation * turn.inv()
                position -= rotation.apply(shift)
            else:
                position += rotation.apply(shift)
                rotation = rotation * turn
        forward = rotation.apply([1.0, 0.0, 0.0])
        yaws = np.arctan2(forward[:, 1], forward[:, 0])
        return np.column_stack([position, yaws]), rotation.as_quat()

    def _paths(self, times: np.ndarray) -> Iterator[tuple[list[_Step], np.ndarray]]:
        """Give each path from the root to the base, and the indices of the times when it exists."""
        for above_base, rows in self._climb([self._base], times, np.arange(len(times))):
            for above_root, both in self._climb([self._root], times, rows):
                if common := next((name for name in above_base if name in above_root), None):
                    up = above_root[: above_root.index(common)]
                    down = above_base[: above_base.index(common)][::-1]
                    yield self._steps(up, common, down), both

    def _climb(
        self, chain: list[str], times: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[list[str], np.ndarray]]:
        """Extend a chain of frames to the top, splitting the times wherever the parents differ."""
        branches = {self._static[chain[-1]][0]: rows} if chain[-1] in self._static else {}
        if history := self._histories.get(chain[-1]):
            numbers = history.parents[history.before(times[rows])]
            branches = {history.names[n]: rows[numbers == n] for n in np.unique(numbers)}
        if not branches:
            yield chain, rows
        for parent, subset in branches.items():
            if parent in chain:  # The tree has a loop.
                yield chain, subset
            else:
                yield from self._climb([*chain, parent], times, subset)

    def _steps(self, up: list[str], common: str, down: list[str]) -> list[_Step]:
        """List a path's steps. Those before its odometry frame are a localiser's (REP 105)."""
        children = [*up, *down]
        before = itertools.takewhile(lambda name: not odometry_in(name), [*up, common, *down])
        corrections = len(list(before))
        if not any(child in self._histories for child in children[corrections:]):
            corrections = 0  # No odometry would carry the robot on while a link is held.
        return [_Step(name, n < len(up), n < corrections) for n, name in enumerate(children)]
