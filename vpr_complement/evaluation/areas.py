"""A site cut into squares, by which a run keeps pictures and its report shows where poses fail."""

import math

import numpy as np

from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.geometry.places import Places

Area = tuple[int, int]
"""A square's column and row."""

_ACROSS = 24
"""Squares along the site's longer side. More would be too small to tap on a phone."""
_MOST = 120
"""Squares that hold places. Each costs the log and the page some pictures."""
_SAMPLED = 20_000


class Areas:
    """The squares of one map. Places without poses are laid out in rows, in their order."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._row_length = math.ceil(math.sqrt(4 * len(places)))
        sample = range(0, len(places), 1 + len(places) // _SAMPLED)
        self.points = self.position_of(np.array(sample))
        """The x and y of the places, or of a sample of very many."""
        self.side = max(float(np.ptp(self.points, axis=0).max()) / _ACROSS, 1e-3)
        self.side = max(self.side, 0.25 if places.located else 1.0)
        while len(np.unique(np.floor(self.points / self.side), axis=0)) > _MOST:
            self.side *= 1.2
        margin = 2 * self.side
        self._bounds = self.points.min(axis=0) - margin, self.points.max(axis=0) + margin

    def position_of(self, places: np.ndarray) -> np.ndarray:
        """Give the x and y of each of these places."""
        if self._places.located:
            return self._places.positions[places, :2]
        rows, columns = np.divmod(places.astype(int), self._row_length)
        return np.column_stack([columns, -rows]) + 0.5

    def position(self, frame: FrameRecord, *, trusted: bool = True) -> tuple[float, float] | None:
        """Say where a frame was taken, by its truth or else by its fix, if that is `trusted`."""
        truth, fix = frame.truth, frame.answer.fix if frame.answer else None
        if truth and truth.pose and self._places.located:
            x, y = truth.pose[:2]
        elif truth and len(truth.places):
            x, y = self.position_of(truth.places)[len(truth.places) // 2].tolist()
        elif fix and (fix.accepted or not trusted):
            x, y = fix.pose[:2]
        else:
            return None
        return (x, y) if math.isfinite(x + y) else None

    def of(self, position: tuple[float, float]) -> Area:
        """Give the square of a position. One far off the map gets a square at its edge."""
        column, row = np.floor(np.clip(position, *self._bounds) / self.side).tolist()
        return int(column), int(row)
