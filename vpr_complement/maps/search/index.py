"""One technique's descriptors of every place, and comparing a query with them all."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json, write_json
from vpr_complement.core.hashing import digest_of
from vpr_complement.core.records import Similarities
from vpr_complement.maps.search.rows import Rows, load, save, spans

Block = dict[str, np.ndarray]
"""Arrays by name."""
Which = np.ndarray | slice
"""A choice of rows."""

EVERY = slice(None)
CHECKSUMS = 'checksums.json'


class Index(ABC):
    """Stored descriptors, with a row for each appearance of a place.

    Calibration needs a score for every row. On a large map, scoring them all exactly is too slow,
    so a small summary estimates every score, and only a shortlist is then scored exactly.
    """

    PER_ROW: ClassVar[tuple[str, ...]] = ('descriptors',)
    """The arrays with an entry for each row. Each array is stored as NAME.npy."""
    SHARED: ClassVar[tuple[str, ...]] = ()
    """The arrays that are fitted once, and that all rows are encoded with."""
    OPTIONAL: ClassVar[tuple[str, ...]] = ()
    """The arrays that only some maps have."""

    def __init__(self, arrays: Block, folder: Path = Path()) -> None:
        self._folder = folder
        self.files, self.descriptors = arrays, arrays['descriptors']
        self.per_row = {name: arrays[name] for name in self.PER_ROW}
        self.shared = {name: arrays[name] for name in self.SHARED if name in arrays}

    @classmethod
    def open(cls, folder: Path, rows: int) -> 'Index':
        """Map an index's files into memory."""
        arrays = {
            path.stem: load(path, rows if path.stem in cls.PER_ROW else None)
            for path in cls._paths(folder)
        }
        return cls(arrays, folder)

    @classmethod
    def write(
        cls, folder: Path, rows: Rows, older: 'Index | None' = None, kept: np.ndarray | None = None
    ) -> None:
        """Store descriptors: in 8 bits, or in fp32 for an exact map.

        When a map grows, the rows of `older` come first: all, or those that the mask `kept` marks.
        """
        if older:
            older.verify()  # Otherwise damaged rows would be given fresh checksums.
            kept = np.ones(len(older.descriptors), bool) if kept is None else kept
        for path in cls._paths(folder):
            path.unlink(missing_ok=True)  # It may be a hard link to a file of the older index.
        shared = older.shared if older else cls._fit(rows)
        for name, array in shared.items():
            save(folder, len(array), [{name: array}])
        blocks: Iterable[Block] = (cls._encode(b, shared, exact=rows.exact) for b in rows.blocks())
        count = len(rows)
        if older and kept is not None:
            copies = (
                {name: array[span][kept[span]] for name, array in older.per_row.items()}
                for span in spans(older.descriptors)
            )
            blocks, count = itertools.chain(copies, blocks), count + int(kept.sum())
        save(folder, count, blocks)
        if not rows.exact:
            cls._summarise(folder, load(folder / 'descriptors.npy'))
        write_json(folder / CHECKSUMS, {path.name: digest_of(path) for path in cls._paths(folder)})

    def verify(self) -> None:
        """Read all of the index's files, and refuse them if they are damaged.

        The maps of version 0.2.0 and before have no checksums. Their arrays are checked against
        each other instead, which finds lost blocks but not every changed bit.
        """
        if (self._folder / CHECKSUMS).exists():
            expected = dict(read_json(self._folder / CHECKSUMS))
            found = {path.name: digest_of(path) for path in self._paths(self._folder)}
            damaged = [name for name in expected | found if expected.get(name) != found.get(name)]
            fault = f'{damaged[0]} is not as it was written' if damaged else ''
        else:
            floats = (array for array in self.files.values() if array.dtype.kind == 'f')
            finite = all(np.isfinite(each[span]).all() for each in floats for span in spans(each))
            sound = finite and all(map(self._is_consistent, spans(self.descriptors)))
            fault = '' if sound else 'they hold values that cannot have been written'
        if fault:
            raise VprError(
                f'the descriptors in {self._folder} are damaged: {fault}; '
                'copy the map again, or rebuild it'
            )

    def bytes_for(self, rows: int) -> int:
        """Give the size of this many rows on disk, with their summary."""
        summary = 0 if self.descriptors.dtype == np.float32 else self._summary_bytes(rows)
        return rows * sum(array[0].nbytes for array in self.per_row.values()) + summary

    def compare(self, descriptor: np.ndarray, which: Which = EVERY) -> Similarities | None:
        """Score every row, or exactly the rows chosen. An empty descriptor gives None."""
        query = self._query(descriptor)
        if query is None:
            return None
        if which is not EVERY or (estimated := self._estimate(query)) is None:
            return self._score(query, which)
        estimates, shortlist = estimated
        for estimate, exact in zip(estimates, self._score(query, shortlist), strict=True):
            # A row that was only estimated must not outrank the best that was scored exactly.
            estimate[estimate >= exact.max()] = np.nextafter(exact.max(), -np.inf)
            estimate[shortlist] = exact
        return estimates

    @abstractmethod
    def descriptor(self, row: int) -> np.ndarray:
        """Give a row back as a descriptor, as closely as it is stored, to use it as a query."""

    @classmethod
    def _paths(cls, folder: Path) -> list[Path]:
        """List the files that an index must have, and the optional ones that this folder has."""
        paths = {name: folder / f'{name}.npy' for name in cls.PER_ROW + cls.SHARED + cls.OPTIONAL}
        return [path for name, path in paths.items() if name not in cls.OPTIONAL or path.exists()]

    def _is_consistent(self, span: slice) -> bool:
        """Say whether these rows have the properties that encoding gives to every row."""
        return True

    @classmethod
    def _fit(cls, rows: Rows) -> Block:
        """Fit the SHARED arrays to these rows."""
        return {}

    @classmethod
    @abstractmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        """Give the PER_ROW arrays for these descriptors."""

    @classmethod  # noqa: B027
    def _summarise(cls, folder: Path, descriptors: np.ndarray) -> None:
        """Write the summary that scores are estimated from, if the map is large enough."""

    def _summary_bytes(self, rows: int) -> int:
        """Give the size of the summary that a map of this many rows would have."""
        return 0

    @abstractmethod
    def _query(self, descriptor: np.ndarray) -> Any:
        """Prepare a descriptor for scoring. An empty one gives None."""

    @abstractmethod
    def _score(self, query: Any, which: Which) -> Similarities:
        """Score these rows from their stored descriptors, without estimating."""

    def _estimate(self, query: Any) -> tuple[Similarities, np.ndarray] | None:
        """Estimate every score, and shortlist rows. A map without a summary gives None."""
        return None
