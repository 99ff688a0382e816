"""Describing a recording's places into files, here or on a cluster, from wherever that stopped."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from vpr_complement.core.parallel import Mapper, Portable, Progress
from vpr_complement.core.records import Frame
from vpr_complement.maps.building.keyframes import Keyframes
from vpr_complement.maps.record import Loader, Record, technique_folder
from vpr_complement.maps.search.rows import Rows
from vpr_complement.runtime.batching import waiting_for
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.view import View

ROWS = 'rows.partial'


class Describer(Portable):
    """Gives a frame's descriptors, by the techniques that are stored in a folder."""

    def __init__(self, root: Path, records: Mapping[str, Record], bulk: bool = True) -> None:
        super().__init__(root.resolve(), dict(records), False)  # A cluster would not fill batches.
        loader = Loader(root, bulk=bulk)
        self._techniques = {name: loader.technique(name, each) for name, each in records.items()}
        stages = [stage for each in self._techniques.values() for stage in each.stages]
        self.waiting = waiting_for(stages)

    def __call__(self, frame: Frame) -> dict[str, np.ndarray]:
        """Describe a frame."""
        view = View(decode(frame.picture))
        return {name: technique.descriptor(view) for name, technique in self._techniques.items()}


def rows_in(root: Path, records: Mapping[str, Record], *, exact: bool) -> dict[str, Rows]:
    """Say where each technique's descriptors are gathered."""
    return {
        name: Rows(technique_folder(root, name) / ROWS, record['shape'], exact=exact)
        for name, record in records.items()
    }


def describe_places(
    keyframes: Keyframes,
    describer: Callable[[Frame], Mapping[str, np.ndarray]],
    rows: Mapping[str, Rows],
    mapper: Mapper,
    progress: Progress,
) -> None:
    """Append the descriptors of the places that the files lack."""
    count = len(keyframes.places)
    done = min(count, *map(len, rows.values()))
    with ExitStack() as stack:
        files = {}
        for name, each in rows.items():
            each.path.parent.mkdir(parents=True, exist_ok=True)
            files[name] = stack.enter_context(each.path.open('ab'))
            files[name].truncate(done * each.row_bytes)
        described = mapper(describer, keyframes.frames(range(done, count)))
        for descriptors in progress(described, 'Describing places', count - done):
            for name, file in files.items():
                file.write(descriptors[name].astype(rows[name].dtype).tobytes())
