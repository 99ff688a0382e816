"""The pose of the robot's base from a recorded TF tree."""

import bisect
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from vpr_complement.core.trajectory import SECOND, Pose, Stamp, yaw_of
from vpr_complement.sources.pose_messages import stamp_of

Transform = tuple[np.ndarray, np.ndarray]
"""A translation, and a rotation as x, y, z, w."""


class TransformTree:
    """Every frame's transform from its parent, over time."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Transform] = {}
        self._moving: dict[str, dict[Stamp, Transform]] = defaultdict(dict)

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

    def poses(self, root: str, frame: str, max_gap: float) -> list[tuple[Stamp, Pose | None]]:
        """Give a frame's pose in the root at each stamp of any moving link between them."""
        chain = self.chain(root, frame)
        stamps = {link: sorted(self._moving[link]) for link in chain if link in self._moving}
        times = sorted(set().union(*stamps.values()))
        return [(time, self._pose(chain, stamps, time, max_gap)) for time in times]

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
