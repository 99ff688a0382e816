"""What any recording holds, and what is wrong with it."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.core.records import Frame, Pose
from vpr_complement.core.stamps import SECOND, Stamp, stamp_of
from vpr_complement.sources.faults import BLANK, is_blank
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source
from vpr_complement.sources.truth.plausibility import Finding

_DECODED = 200
"""About so many frames, spread over the recording, are decoded."""
_GAP = 5
"""Usual intervals between two frames."""
_WELL_COVERED = 0.9


def rate(count: int, first: Stamp, last: Stamp) -> float | None:
    """Give messages a second."""
    return round((count - 1) * SECOND / (last - first), 2) if last > first else None


@dataclass
class Inspection:
    """One pass over a source's frames."""

    source: Source
    stamps: list[Stamp] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)
    """Of the frames that have one."""
    encodings: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    """By cause."""
    unstamped: int = 0
    blank: int = 0
    sizes: set[tuple[int, int]] = field(default_factory=set)
    """The widths and heights of the frames that were decoded."""

    def add(self, frame: Frame) -> None:
        """Take the next frame."""
        if len(self.stamps) % max(1, len(self.source) // _DECODED) == 0:
            self._decode(frame)
        self.stamps.append(frame.stamp)
        self.unstamped += hasattr(frame.picture, 'header') and not stamp_of(frame.picture)
        if pose := self.source.truth.at(frame.stamp):
            self.poses.append(pose)

    def _decode(self, frame: Frame) -> None:
        try:
            image = decode(frame.picture)
        except UnreadableImageError as error:
            self.unreadable[str(error)] += 1
            return
        height, width = image.shape[:2]
        self.blank += is_blank(image)
        self.sizes.add((width, height))
        name = getattr(frame.picture, 'encoding', '') or getattr(frame.picture, 'format', '')
        name = name.strip() or frame.name.rpartition('.')[2].lower() or 'compressed'
        self.encodings[f'{width}x{height} {name}'] += 1

    @property
    def route(self) -> np.ndarray:
        """The x and y of the frames or, if none has a pose, of the truth."""
        return (np.array(self.poses) if self.poses else self.truth[1])[:, :2]

    @cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The stamps and the poses of the truth's samples that have one."""
        stamps, poses = self.source.truth.arrays()
        known = np.isfinite(poses[:, 0])
        return stamps[known], poses[known]

    @cached_property
    def findings(self) -> list[Finding]:
        """What is implausible about the truth."""
        return self.source.truth_findings()

    @property
    def metres(self) -> float:
        """The route's length."""
        return math.fsum(np.linalg.norm(np.diff(self.route, axis=0), axis=1))

    @property
    def stamp_faults(self) -> dict[str, int]:
        """Count the frames with each fault."""
        steps = np.diff(self.stamps)
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else math.inf
        return {
            'zero': self.unstamped,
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
        problems += [f'frames {texts[name]}: {n}' for name, n in self.stamp_faults.items() if n]
        if self.blank:
            problems.append(f'{self.blank} of {self.encodings.total()} frames tried are {BLANK}')
        if self.unreadable:
            tried = self.unreadable.total() + self.encodings.total()
            cause = self.unreadable.most_common(1)[0][0]
            problems.append(f'{self.unreadable.total()} of {tried} frames tried fail: {cause}')
        size = self.source.calibration and self.source.calibration.size
        if size and (others := self.sizes - {size}):
            text = 'the calibration is for images of {}x{}, and there are images of {}x{}'
            problems.append(text.format(*size, *min(others)))
        return problems + [finding.text for finding in self.findings] + self._truth_problems()

    def _truth_problems(self) -> list[str]:
        known = self.truth[0]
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
