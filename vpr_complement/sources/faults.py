"""Frames that cannot be used, counted by cause, so that the user is told of each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.records import Frame
from vpr_complement.sources.pixels import decode

BLANK = 'blank, as from a covered lens or a depth camera'
NO_POSE = 'without a pose'

_CAUSES_SHOWN = 4


def is_blank(image: np.ndarray) -> bool:
    """Say whether an image is of one colour, or all saturated and nine tenths of it one way."""
    for step in (16, 2):  # The coarse grid rules out almost every image at little cost.
        pixels = image[::step, ::step]
        black, white = np.mean(pixels < 3), np.mean(pixels > 252)
        saturated = max(black, white) >= 0.9 and black + white >= 0.995
        if not (saturated or (pixels == image[0, 0]).all()):
            return False
    return True


def unreadable(error: UnreadableImageError) -> str:
    """Give the cause under which an unreadable frame is counted."""
    return f'unreadable ({error})'


def image_faults(frames: Iterable[Frame]) -> Counter[str]:
    """Decode frames, and count those that are unreadable or blank."""
    faults: Counter[str] = Counter()
    for frame in frames:
        try:
            faults.update([BLANK] if is_blank(decode(frame.picture)) else [])
        except UnreadableImageError as error:
            faults[unreadable(error)] += 1
    return faults


def in_words(faults: Counter[str]) -> str:
    """List the commonest causes with their counts."""
    shown = faults.most_common(_CAUSES_SHOWN)
    rest = faults.total() - sum(count for _, count in shown)
    parts = [f'{count} {cause}' for cause, count in shown] + [f'{rest} other'] * bool(rest)
    return '; '.join(parts)


def refuse_most(faults: Counter[str], frames: int, source: Path | str, remedy: str = '') -> None:
    """Refuse a recording if over half of these frames have a fault."""
    if 2 * faults.total() > frames:
        raise VprError(
            f'{faults.total()} of {frames} frames of {source} are of no use: '
            f'{in_words(faults)}{remedy and ". "}{remedy}'
        )
