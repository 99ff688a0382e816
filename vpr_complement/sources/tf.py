"""The pose of the robot's base from a TF tree, recorded or live."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from vpr_complement.core.trajectory import SECOND, Pose, Stamp, starts_over, yaw_of
from vpr_complement.sources.pose_messages import odometry_in, stamp_of

Transform = tuple[np.ndarray, np.ndarray]
"""A translation, and a rotation as x, y, z, w."""

_MAX_WAITING = 4096
"""The most samples of one link that wait for another link to catch up."""
_MAX_ASIDE = 64
"""The most that are kept of a link that does not yet lead from the root to the frame."""


def base_of(asked: str) -> str:
    """Name the robot's frame, given what the user asked for."""
    return (asked or 'base_link').lstrip('/')


class TransformTree:
    """Every frame's transform from its parent, over time."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Transform] = {}
        self._moving: dict[str, dict[Stamp, Transform]] = defaultdict(dict)
        self._taken: Stamp | None = None

    def add(self, transforms: Iterable[Any], *, static: bool) -> None:
        """Take the TransformStamped messages of one TFMessage."""
        for message in transforms:
            child = message.child_frame_id.lstrip('/')
            shift, turn = message.transform.translation, message.transform.rotation
            value = (
                np.array([shift.x, shift.y, shift.z]),
                np.array([turn.x, turn.y, turn.z, turn.w]),
            )
            if not (np.isfinite(np.concatenate(value)).all() and value[1].any()):
                continue
            self._parents[child] = message.header.frame_id.lstrip('/')
            if static:
                self._static[child] = value
            else:
                self._moving[child].pop(stamp_of(message), None)  # Keeps the order of arrival.
                self._moving[child][stamp_of(message)] = value

    @property
    def frames(self) -> set[str]:
        """The frames that have a parent."""
        return set(self._parents)

    def chain(self, root: str, frame: str) -> list[str]:
        """List the frames from below the root down to this one; none if it is not under it."""
        chain: list[str] = []
        while frame != root:
            if frame not in self._parents or frame in chain:
                return []
            chain.insert(0, frame)
            frame = self._parents[frame]
        return chain

    def odometry(self, root: str, frame: str) -> str:
        """Name the odometry frame that is fixed to the root, so that nothing corrects it."""
        fixed = itertools.takewhile(lambda link: link not in self._moving, self.chain(root, frame))
        return next(filter(None, map(odometry_in, [root, *fixed])), '')

    def take(self, root: str, frame: str, max_gap: float) -> list[tuple[Stamp, Pose | None]]:
        """Give the new poses that every link has reached, and forget what is no longer needed."""
        chain = self.chain(root, frame)
        self._forget(chain)
        links = [self._moving[link] for link in chain if link in self._moving]
        reached = (
            min(next(reversed(samples)) for samples in links) if links and all(links) else None
        )
        if reached is None or (self._taken is not None and reached <= self._taken):
            return []
        stamps = self._stamps(chain)
        after, self._taken = -1 if self._taken is None else self._taken, reached
        times = sorted(time for time in set().union(*stamps.values()) if after < time <= reached)
        poses = [(time, self._pose(chain, stamps, time, max_gap)) for time in times]
        for link, known in stamps.items():
            for time in known[: bisect.bisect(known, reached)][:-1]:
                del self._moving[link][time]
        return poses

    def poses(self, root: str, frame: str, max_gap: float) -> list[tuple[Stamp, Pose | None]]:
        """Give a frame's pose in the root at each stamp of any moving link between them."""
        chain = self.chain(root, frame)
        stamps = self._stamps(chain)
        times = sorted(set().union(*stamps.values()))
        return [(time, self._pose(chain, stamps, time, max_gap)) for time in times]

    def _forget(self, chain: list[str]) -> None:
        for link, samples in self._moving.items():
            newest = list(itertools.islice(reversed(samples), 2))
            if link in chain and newest and starts_over(newest[-1], newest[0]):
                first, self._taken = samples[newest[0]], None
                for each in self._moving.values():
                    each.clear()
                samples[newest[0]] = first
            while len(samples) > (_MAX_WAITING if link in chain else _MAX_ASIDE):
                del samples[next(iter(samples))]

    def _stamps(self, chain: list[str]) -> dict[str, list[Stamp]]:
        return {link: sorted(self._moving[link]) for link in chain if link in self._moving}

    def _pose(
        self, chain: list[str], stamps: dict[str, list[Stamp]], time: Stamp, max_gap: float
    ) -> Pose | None:
        position, rotation = np.zeros(3), np.array([0.0, 0.0, 0.0, 1.0])
        for link in chain:
            if link not in stamps:
                shift, turn = self._static[link]
            elif found := _interpolate(self._moving[link], stamps[link], time, max_gap):
                shift, turn = found
            else:
                return None
            inverse = rotation * [-1, -1, -1, 1]
            position = position + _multiply(_multiply(rotation, np.append(shift, 0)), inverse)[:3]
            rotation = _multiply(rotation, turn / np.linalg.norm(turn))
        x, y, z = position.tolist()
        return Pose(x, y, z, yaw_of(*rotation.tolist()))


def _interpolate(
    samples: dict[Stamp, Transform], stamps: list[Stamp], time: Stamp, max_gap: float
) -> Transform | None:
    if time in samples:
        return samples[time]
    index = bisect.bisect(stamps, time)
    if not 0 < index < len(stamps) or stamps[index] - stamps[index - 1] > max_gap * SECOND:
        return None
    start, end = stamps[index - 1], stamps[index]
    share = (time - start) / (end - start)
    (shift, turn), (next_shift, next_turn) = samples[start], samples[end]
    nearer = next_turn if turn @ next_turn >= 0 else -next_turn
    return shift + share * (next_shift - shift), turn + share * (nearer - turn)


def _multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x, y, z, w = a.tolist()
    return np.asarray(np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]]) @ b)
