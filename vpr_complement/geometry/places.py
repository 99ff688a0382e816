"""The places of a map, as geometry."""

import io
import math
from functools import cached_property
from typing import Any

import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.geometry.poses import headings_agree

MAX_PLACES = 5_000_000

_FIRST_FIELDS = [('stamp', '<i8'), ('pose', '<f8', 4)]
"""All that version 0.2.0 stored of a place."""
PLACE = np.dtype([*_FIRST_FIELDS, ('optical_pose', '<f8', 7), ('recording', '<i8')])
"""One row a place, whose id is its row. docs/formats.md describes the fields."""


def _blank_rows(count: int) -> np.ndarray:
    rows = np.zeros(count, PLACE)
    rows['pose'] = rows['optical_pose'] = math.nan
    return rows


class Places:
    """Where each place's camera was and looked. The order of the rows means nothing."""

    def __init__(self, rows: np.ndarray) -> None:
        if rows.dtype != PLACE:
            stored, rows = rows, _blank_rows(len(rows))
            rows[['stamp', 'pose']] = stored[['stamp', 'pose']]
        self.rows = rows
        self.positions = np.ascontiguousarray(rows['pose'][:, :3])
        self.yaws = np.ascontiguousarray(rows['pose'][:, 3])
        self.optical_poses: np.ndarray = rows['optical_pose']
        """The x, y, z, qx, qy, qz and qw of each camera's optical frame; NaN where unknown."""
        self.stamps: np.ndarray = rows['stamp']
        self.recordings: np.ndarray = rows['recording']
        """A number for each place, which it shares with those of its recording and camera."""

    @classmethod
    def from_poses(
        cls, poses: list[Pose], stamps: list[int] | None = None, recordings: list[int] | None = None
    ) -> 'Places':
        """Make places of poses."""
        rows = _blank_rows(len(poses))
        rows['pose'] = np.reshape(poses, (-1, 4))
        rows['stamp'], rows['recording'] = stamps or 0, recordings or 0
        return cls(rows)

    @classmethod
    def without_poses(cls, count: int) -> 'Places':
        """Make the places of an unordered set, of which only the number is known."""
        return cls(_blank_rows(count))

    @classmethod
    def from_bytes(cls, data: bytes) -> 'Places':
        """Read what `to_bytes` gave, or the bare rows that version 0.2.0 stored."""
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return cls(np.load(io.BytesIO(data), allow_pickle=False))
        return cls(np.frombuffer(data, _FIRST_FIELDS))

    def to_bytes(self) -> bytes:
        """Give the rows as the content of a .npy file."""
        file = io.BytesIO()
        np.save(file, self.rows)
        return file.getvalue()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def located(self) -> bool:
        """Whether the places have positions."""
        return bool(np.isfinite(self.positions[0, 0]))

    def pose(self, place: int) -> Pose:
        """Give one place's pose."""
        return Pose(*self.rows['pose'][place].tolist())

    @cached_property
    def spacing(self) -> float:
        """The usual distance in metres from a place to the next one that its camera took."""
        order = np.lexsort((self.stamps, self.recordings))
        steps = np.linalg.norm(np.diff(self.positions[order], axis=0), axis=1)
        steps = steps[np.diff(self.recordings[order]) == 0]
        if self.located and not np.ptp(self.stamps):  # Without stamps, the next is the nearest.
            steps = self._tree.query(self.positions, 2)[0][:, 1]
        steps = steps[(steps > 0) & np.isfinite(steps)]
        return float(np.median(steps)) if len(steps) else 1.0

    @property
    def default_radius(self) -> float:
        """Two place spacings, but at least 0.5 m and at most the 25 m that benchmarks use."""
        return min(25.0, max(0.5, float(f'{2 * self.spacing:.2g}')))

    def radius(self, setting: float | None) -> float:
        """Give the radius that was set, or else the default."""
        return self.default_radius if setting is None else setting

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # Slow to import, and most nodes never search.

        return KDTree(self.positions, balanced_tree=False)

    def near(self, pose: Pose, radius: float, heading: float | None = None) -> np.ndarray:
        """List in order the places within a radius, and within a heading tolerance in radians."""
        if not (self.located and math.isfinite(sum(pose[:3]))):
            return np.zeros(0, int)
        reach = radius + 1e-6  # The radius is inclusive, in spite of rounding.
        close = np.array(self._tree.query_ball_point(pose[:3], reach, return_sorted=True), int)
        if heading is None:
            return close
        return close[headings_agree(self.yaws[close], pose.yaw, heading)]

    def around(self, place: int, radius: float) -> np.ndarray:
        """List the places within a radius of one or, without poses, its two neighbours each way."""
        if self.located:
            return self.near(self.pose(place), radius)
        return np.arange(max(0, place - 2), min(len(self), place + 3))
