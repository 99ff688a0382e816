"""One pass over a recording, to count its frames and find what is wrong with them."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.records import Frame
from vpr_complement.core.stamps import SECOND, Stamp, stamp_of
from vpr_complement.sources.faults import BLANK, is_blank
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source

_DECODED = 200
"""About so many frames, spread over the recording, are decoded."""
_GAP = 5
"""An interval between two frames is a gap if it is this many times the median."""
_WELL_COVERED = 0.9
"""It is a problem if a smaller share of the frames has a pose."""


def rate(count: int, first: Stamp, last: Stamp) -> float | None:
    """Give messages a second."""
    return round((count - 1) * SECOND / (last - first), 2) if last > first else None


class FrameScan:
    """The stamps and poses of all of a source's frames, and the pixels of a sample of them."""

    def __init__(self, source: Source, frames: Iterable[Frame]) -> None:
        self.source = source
        self.stamps: list[Stamp] = []
        self.encodings: Counter[str] = Counter()
        self.unreadable: Counter[str] = Counter()
        """The frames that could not be decoded, by cause."""
        self._unstamped = self._blank = 0
        self._sizes: set[tuple[int, int]] = set()
        for number, frame in enumerate(frames):
            if number % max(1, len(source) // _DECODED) == 0:
                self._decode(frame)
            self.stamps.append(frame.stamp)
            self._unstamped += hasattr(frame.picture, 'header') and not stamp_of(frame.picture)
        self.poses = [pose for pose in map(source.truth.at, self.stamps) if pose]
        """The poses of the frames that have one."""
        self._truth_stamps, self.truth_poses = source.truth.known_arrays()
        self.truth_faults = source.truth_faults()

    def _decode(self, frame: Frame) -> None:
        try:
            image = decode(frame.picture)
        except UnreadableImageError as error:
            self.unreadable[str(error)] += 1
            return
        height, width = image.shape[:2]
        self._blank += is_blank(image)
        self._sizes.add((width, height))
        name = getattr(frame.picture, 'encoding', '') or getattr(frame.picture, 'format', '')
        name = name.strip() or frame.name.rpartition('.')[2].lower() or 'compressed'
        self.encodings[f'{width}x{height} {name}'] += 1

    def stamp_faults(self) -> dict[str, int]:
        """Count the frames with each fault."""
        steps = np.diff(self.stamps)
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else math.inf
        return {
            'zero': self._unstamped,
            'repeated': len(self.source) - len(self.stamps),
            'backwards': int((steps < 0).sum()),
            'gaps': int((steps > _GAP * usual).sum()),
        }

    def problems(self) -> list[str]:
        """Say what is wrong, and what comes of it."""
        texts = {
            'zero': 'stamped 0, which take the time of recording instead and are dropped live',
            'repeated': 'that repeat a stamp, and are skipped',
            'backwards': 'stamped earlier than the one before',
            'gaps': f'after a gap of over {_GAP} usual intervals',
        }
        problems = [*self.source.faults]
        problems += [f'frames {texts[name]}: {n}' for name, n in self.stamp_faults().items() if n]
        if self._blank:
            problems.append(f'{self._blank} of {self.encodings.total()} frames tried are {BLANK}')
        if self.unreadable:
            tried = self.unreadable.total() + self.encodings.total()
            cause = self.unreadable.most_common(1)[0][0]
            problems.append(f'{self.unreadable.total()} of {tried} frames tried fail: {cause}')
        size = self.source.calibration and self.source.calibration.size
        if size and (others := self._sizes - {size}):
            text = 'the calibration is for images of {}x{}, and there are images of {}x{}'
            problems.append(text.format(*size, *min(others)))
        return problems + [fault.text for fault in self.truth_faults] + self._coverage_problems()

    def _coverage_problems(self) -> list[str]:
        """Say why too few of the frames have a pose, if that is so."""
        known = self._truth_stamps
        if not len(known):
            return [f'there are no poses: {self.source.truth_hint}']
        if len(self.poses) >= _WELL_COVERED * len(self.stamps):
            return []
        apart = max(min(self.stamps) - known[-1], known[0] - max(self.stamps))
        if apart > 0:
            return [f'the poses are stamped {apart / SECOND:g} s from the images: another clock?']
        return [
            f'only {len(self.poses)} of {len(self.stamps)} frames have a pose; truth is not '
            f'interpolated across more than --max-gap ({self.source.truth.max_gap:g} s)'
        ]
