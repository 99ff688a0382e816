"""The files of a map's local features. docs/formats.md describes them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json, write_json
from vpr_complement.core.hashing import digest_of
from vpr_complement.features.registry import NETWORK
from vpr_complement.maps.search.index import CHECKSUMS
from vpr_complement.maps.search.rows import load, save

FOLDER = 'features'
_ARRAYS = 'views.npy', 'keypoints.npy', 'repeats.npy', 'rivals.npy'
RIVALS = 2
"""How many look-alikes are noted for each view, to be tried whenever a frame fits it."""
_CHECKED_BYTES = 256 << 20
"""A larger file is not read whole when the map is opened, since that would delay a node's start."""

_OF_STRETCH = [('errors', '<f4', 2), ('fit', '<f4'), ('turn_ratio', '<f4')]
VIEW = np.dtype([('count', '<i8'), ('size', '<u4', 2), ('pose', '<f8', 7), *_OF_STRETCH])
"""A row for each appearance of a place: how many keypoints it has, and its image's size. If they
are landmarks, also its refined optical pose. The rest is as its `Reconstruction` has it, or NaN."""


def keypoint_type(length: int) -> np.dtype:
    """Give the row of a keypoint whose descriptor has this many values.

    Its pixel is measured from the image's centre, in lengths of the longer side. A landmark's
    position is measured from its view's camera, along the map's axes.
    """
    geometry = [('pixel', '<f2', 2), ('position', '<f4', 3), ('depth_error', '<f2')]
    return np.dtype([*geometry, ('descriptor', 'i1', length)])


def view_bytes(counts: np.ndarray, keypoint: np.dtype) -> np.ndarray:
    """Give the size on disk of views with so many keypoints, their repeats and rivals included."""
    return VIEW.itemsize + 4 * RIVALS + counts * (keypoint.itemsize + 2)


def centred(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Measure pixels as a keypoint's are stored."""
    return (pixels - (np.array(size) - 1) / 2) / max(size)


class Block(NamedTuple):
    """Some successive views, and all of their keypoints."""

    views: np.ndarray
    keypoints: np.ndarray


def feature_files(root: Path) -> Iterator[Path]:
    """List every file that a map's local features may have."""
    return (root / FOLDER / name for name in (NETWORK, CHECKSUMS, *_ARRAYS))


class FeatureStore:
    """The stored keypoints of each appearance. They stay on disk until they are needed."""

    def __init__(self, root: Path, rows: int) -> None:
        self.folder = root / FOLDER
        self.views = load(self.folder / 'views.npy', rows)
        self._starts = np.concatenate([[0], np.cumsum(self.views['count'])])
        self._keypoints = load(self.folder / 'keypoints.npy', self._starts[-1])
        self.has_landmarks = np.isfinite(self.views['pose'][:, 0])

    def span(self, row: int) -> slice:
        """Say which of all the keypoints are one appearance's."""
        return slice(*self._starts[row : row + 2])

    def keypoints(self, row: int) -> np.ndarray:
        """Give one appearance's keypoints."""
        return self._keypoints[self.span(row)]

    def positions(self, row: int) -> np.ndarray:
        """Give one appearance's landmarks in the map's frame."""
        return self.keypoints(row)['position'] + self.views['pose'][row, :3]

    @cached_property
    def repeats(self) -> np.ndarray:
        """For every keypoint, its highest cosine with one that lies elsewhere."""
        return load(self.folder / 'repeats.npy', self._starts[-1])

    @cached_property
    def rivals(self) -> np.ndarray:
        """For each appearance, the rows of the far ones that look most like it, or -1."""
        return load(self.folder / 'rivals.npy', len(self.views))

    def blocks(self, kept: np.ndarray | None = None) -> Iterator[Block]:
        """Give the appearances one at a time: all, or those that the mask `kept` marks."""
        for row in range(len(self.views)) if kept is None else np.flatnonzero(kept).tolist():
            yield Block(self.views[row : row + 1], self.keypoints(row))

    def verify(self, *, thoroughly: bool) -> None:
        """Refuse files that are not as they were written."""
        for name, digest in dict(read_json(self.folder / CHECKSUMS)).items():
            path = self.folder / name
            if (thoroughly or path.stat().st_size <= _CHECKED_BYTES) and digest_of(path) != digest:
                raise VprError(f'{path} is damaged; copy the map again, or rebuild it')


def write_arrays(folder: Path, name: str, rows: int, parts: Iterable[np.ndarray]) -> None:
    """Write one of the arrays from its successive parts."""
    (folder / f'{name}.npy').unlink(missing_ok=True)  # It may be a hard link to an older map's.
    save(folder, rows, ({name: part} for part in parts))


def write_checksums(folder: Path) -> None:
    """Note the hash of every file, once all are written."""
    paths = (folder / name for name in (NETWORK, *_ARRAYS))
    write_json(folder / CHECKSUMS, {path.name: digest_of(path) for path in paths if path.exists()})
