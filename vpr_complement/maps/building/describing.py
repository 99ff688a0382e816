"""Describing a recording's places into files, here or on a cluster, from wherever that stopped."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from vpr_complement.core.parallel import Mapper, Portable, Progress, in_parallel
from vpr_complement.core.records import Frame
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.layout import INDEXES, technique_folder
from vpr_complement.maps.manifest import Records
from vpr_complement.maps.record import Loader
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.rows import Rows
from vpr_complement.runtime.batching import frames_to_fill
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.view import View

ROWS = 'rows.partial'

Descriptors = dict[str, np.ndarray]
"""One frame's descriptors, by the name of the technique."""
Describe = Callable[[Iterable[Frame]], Iterable[Descriptors]]


class Describer(Portable):
    """Gives a frame's descriptors, by the techniques that are stored in a folder."""

    def __init__(
        self, root: Path, records: Records, mapper: Mapper = in_parallel, bulk: bool = True
    ) -> None:
        # A cluster's workers are set up without `bulk`, since they would not fill their batches.
        super().__init__(root.resolve(), records, in_parallel, False)
        self._mapper = mapper
        self._techniques = Loader(root, bulk=bulk).techniques(records)

    def __call__(self, frame: Frame) -> Descriptors:
        """Describe a frame."""
        view = View(decode(frame.picture))
        return {name: technique.descriptor(view) for name, technique in self._techniques.items()}

    def describe_all(self, frames: Iterable[Frame]) -> Iterator[Descriptors]:
        """Describe frames in parallel, with enough of them under way to fill a GPU's batches."""
        stages = (stage for each in self._techniques.values() for stage in each.stages)
        return self._mapper(self, frames, frames_to_fill(stages))


def rows_in(root: Path, records: Records, *, exact: bool) -> dict[str, Rows]:
    """Give the file that each technique's descriptors are appended to before they are indexed."""
    return {
        name: Rows(technique_folder(root, name) / ROWS, record.shape, exact=exact)
        for name, record in records.items()
    }


def describe_places(
    images: Images,
    describe: Describe,
    rows: Mapping[str, Rows],
    progress: Progress,
    known: Mapping[int, Descriptors] | None = None,
) -> None:
    """Append the descriptors of the places that the files lack. Some may be known already."""
    count = len(images)
    known = {number: each for number, each in (known or {}).items() if each.keys() >= rows.keys()}
    done = min(count, *map(len, rows.values()))
    with ExitStack() as stack:
        files = {}
        for name, each in rows.items():
            each.path.parent.mkdir(parents=True, exist_ok=True)
            files[name] = stack.enter_context(each.path.open('ab'))
            files[name].truncate(done * each.row_bytes)
        fresh = iter(describe(images.frames(n for n in range(done, count) if n not in known)))
        for number in progress(range(done, count), 'Describing places', count - done):
            descriptors = known.get(number) or next(fresh)
            for name, file in files.items():
                file.write(descriptors[name].astype(rows[name].dtype).tobytes())
        next(fresh, None)  # This lets the workers finish.


def write_indexes(
    records: Records,
    rows: Mapping[str, Rows],
    older: Mapping[str, Index] | None = None,
    kept: np.ndarray | None = None,
) -> None:
    """Turn each technique's appended descriptors into its index, in the same folder.

    They follow the rows of its `older` index: all of them, or those that the mask `kept` marks.
    """

    def write(name: str) -> None:
        before = older[name] if older else None
        INDEXES[records[name].index].write(rows[name].path.parent, rows[name], before, kept)

    list(in_parallel(write, records))
