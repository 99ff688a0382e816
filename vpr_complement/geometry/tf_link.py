"""One link of a TF tree: a frame's transform from its parent, over time."""

from array import array
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from vpr_complement.core.stamps import SECOND, Stamp
from vpr_complement.geometry.trajectory import within_gap

MAX_HOLD = 30.0
"""Seconds for which a localiser's correction is held. After that, the localiser has stopped."""

Values = tuple[float, float, float, float, float, float, float]
"""A translation, and a rotation as x, y, z, w."""
_WIDTH = 7
_STILL = 1e-3
"""A link counts as constant if none of its numbers varies by more, as a resting servo's may."""


class Link:
    """The samples in their order of arrival. Each takes 68 bytes, and has a parent of its own."""

    def __init__(self) -> None:
        self.stamps = array('q')
        self.parents: dict[str, int] = {}
        """Every parent that a sample has named, with the number under which it is stored."""
        self._parents, self._values = array('i'), array('d')

    def __len__(self) -> int:
        return len(self.stamps)

    def add(self, stamp: Stamp, parent: str, values: Values) -> None:
        """Append a sample."""
        self.stamps.append(stamp)
        self._parents.append(self.parents.setdefault(parent, len(self.parents)))
        self._values.extend(values)

    def keep_last(self, count: int) -> None:
        """Forget all but the samples that came last."""
        del self.stamps[:-count], self._parents[:-count], self._values[: -count * _WIDTH]

    def constant(self) -> tuple[str, Values] | None:
        """Give the parent and the transform if they never change, as ROS 1 repeats a static one."""
        values = np.asarray(self._values).reshape(-1, _WIDTH)
        if len(self.parents) != 1 or np.ptp(values, axis=0).max() > _STILL:
            return None
        return next(iter(self.parents)), tuple(values[0].tolist())

    def history(self, parents: set[str]) -> 'History':
        """Order the samples that have these parents. None can be added while the result lives."""
        stamps, numbers = np.asarray(self.stamps), np.asarray(self._parents)
        values = np.asarray(self._values).reshape(-1, _WIDTH)
        rows = np.argsort(stamps, kind='stable').astype(np.int32)
        if not parents >= self.parents.keys():
            wanted = np.array([name in parents for name in self.parents])
            rows = rows[wanted[numbers[rows]]]
        # Of samples with one stamp, the one that came last is kept.
        rows = rows[np.diff(stamps[rows], append=-1) != 0]
        return History(stamps[rows], numbers[rows], list(self.parents), rows, values)


class History(NamedTuple):
    """A link's samples in order of time. The values stay where they are, to save memory."""

    stamps: np.ndarray
    parents: np.ndarray
    """Each sample's index into `names`."""
    names: list[str]
    rows: np.ndarray
    """Each sample's index into `values`."""
    values: np.ndarray

    def before(self, times: np.ndarray) -> np.ndarray:
        """Give the index of the last sample at or before each time, or else of the first sample."""
        return np.maximum(np.searchsorted(self.stamps, times, 'right') - 1, 0)

    def parent_changes(self) -> np.ndarray:
        """Give the stamp of each sample whose parent is not that of the sample before."""
        return self.stamps[1:][np.diff(self.parents) != 0]

    def gap_ends(self, max_gap: float) -> np.ndarray:
        """Give the stamp of each sample that comes too late to be interpolated towards."""
        return self.stamps[1:][~within_gap(np.diff(self.stamps), max_gap)]

    def at(self, times: np.ndarray, max_gap: float, *, hold: bool) -> tuple[np.ndarray, Rotation]:
        """Interpolate as tf2 does. The translation is NaN where the transform is unknown.

        With `hold`, a sample also stays valid across a long gap, and after the last sample.
        """
        older = self.before(times)
        newer = np.minimum(older + 1, len(self.stamps) - 1)
        age, interval = times - self.stamps[older], self.stamps[newer] - self.stamps[older]
        bridged = (interval > 0) & within_gap(interval, max_gap)
        known = (age >= 0) & (bridged | (age <= (MAX_HOLD * SECOND if hold else 0)))
        # Transforms from two parents are never blended: the older one is held.
        blended = known & bridged & (self.parents[older] == self.parents[newer])
        share = np.where(blended, age / np.maximum(interval, 1), 0.0)[:, None]

        start, end = self.values[self.rows[older]], self.values[self.rows[newer]]
        translation = start[:, :3] + share * (end[:, :3] - start[:, :3])
        translation[~known] = np.nan
        rotation = Rotation.from_quat(start[:, 3:])
        if share.any():
            turn = (rotation.inv() * Rotation.from_quat(end[:, 3:])).as_rotvec()
            rotation = rotation * Rotation.from_rotvec(share * turn)
        return translation, rotation
