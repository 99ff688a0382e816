"""Reading chosen frames of some recordings again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Frame
from vpr_complement.sources.source import Source


@dataclass(frozen=True)
class Images:
    """A list of frames, each named by its source and its stamp."""

    sources: Sequence[Source]
    which: np.ndarray
    """For each frame, the index of its source."""
    stamps: np.ndarray

    def __len__(self) -> int:
        return len(self.stamps)

    def frames(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """Read these frames. A source is read once, if its frames come in its own order."""
        readers: dict[int, Iterator[Frame]] = {}
        for number in numbers:
            index, stamp = int(self.which[number]), int(self.stamps[number])
            source = self.sources[index]
            for reader in (readers.get(index, iter(())), source.frames()):
                if frame := next((each for each in reader if each.stamp == stamp), None):
                    readers[index] = reader
                    yield frame
                    break
            else:
                raise VprError(f'{source.path} changed while it was being read')
