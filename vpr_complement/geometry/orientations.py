"""Orientations over time, which add roll and pitch to a trajectory."""

from typing import TYPE_CHECKING

import numpy as np

from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.axes import has_orientation, rotations

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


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
