"""Orientations over time, which add roll and pitch to a trajectory."""

from typing import TYPE_CHECKING

import numpy as np

from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.axes import has_orientation, rotations
from vpr_complement.geometry.poses import headings_agree

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

_SAME_HEADING = 0.01
"""Radians by which a yaw and a quaternion may differ through rounding."""


class Orientations:
    """Quaternions as x, y, z and w, in any order of time. Each takes 24 bytes with its stamp.

    Of samples with one stamp, the last is kept. Zeros or NaN say that none was known then.
    """

    def __init__(self, stamps: np.ndarray, quaternions: np.ndarray) -> None:
        if (stamps[1:] <= stamps[:-1]).any():
            stamps, last = np.unique(stamps[::-1], return_index=True)
            quaternions = quaternions[::-1][last]
        self._stamps, self._quaternions = stamps, np.asarray(quaternions, np.float32)

    @classmethod
    def if_tilted(cls, stamps: np.ndarray, quaternions: np.ndarray) -> 'Orientations | None':
        """Give None for a body that is level throughout, since its yaw says everything."""
        return cls(stamps, quaternions) if quaternions[:, :2].any() else None

    def agree_with(self, stamps: np.ndarray, yaws: np.ndarray) -> bool:
        """Say whether the x axis has these yaws, at some of the samples' own stamps."""
        x, y, z, w = self._quaternions[np.searchsorted(self._stamps, stamps)].T
        headings = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        return bool(headings_agree(headings, yaws, _SAME_HEADING).all())

    def at(self, stamp: Stamp) -> 'Rotation | None':
        """Interpolate along the shortest arc. The trajectory says which gaps may be bridged."""
        older = int(np.searchsorted(self._stamps, stamp, 'right')) - 1
        newer = int(np.searchsorted(self._stamps, stamp, 'left'))
        if older < 0 or newer == len(self._stamps):
            return None
        ends = self._quaternions[[older, newer]].astype(float)
        if not has_orientation(ends).all():
            return None
        start, end = rotations(ends)
        share = (stamp - self._stamps[older]) / max(self._stamps[newer] - self._stamps[older], 1)
        return start * start.from_rotvec(share * (start.inv() * end).as_rotvec())
