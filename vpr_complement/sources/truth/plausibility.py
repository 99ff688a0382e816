"""Whether truth could be the path of a real robot, judged without looking at the images."""

from typing import NamedTuple

import numpy as np

from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.trajectory import Trajectory, find_jumps

MAX_SPEED = 100.0
"""Metres a second. A fast train stays below this, and a slow walk in millimetres does not."""
_LEAST_INTERVALS = 20
"""Speed is measured over a second, which averages out noise, or over less to get this many."""
_WRONG_SHARE = 0.1
"""Truth that is too fast for this share of its intervals is wrong as a whole."""


class TruthFault(NamedTuple):
    """Something that is wrong with the truth."""

    text: str
    fatal: bool = False
    """Whether it is wrong as a whole, so that nothing may be built on it."""


def check_plausibility(truth: Trajectory, max_speed: float = MAX_SPEED) -> list[TruthFault]:
    """Look for a speed that no robot keeps up, and for jumps."""
    stamps, poses = truth.arrays()
    known = np.flatnonzero(np.isfinite(poses[:, 0]))
    if len(known) < 2:
        return []
    interval = np.clip(np.ptp(stamps[known]) // _LEAST_INTERVALS, 1, SECOND)
    # The speed is measured between the first samples of successive intervals.
    ends = known[np.diff(stamps[known] // interval, prepend=-1) != 0]
    faults = _speed(stamps[ends], poses[ends, :3], max_speed)
    if any(fault.fatal for fault in faults):
        return faults
    return faults + _jumps(stamps, poses[:, :3])


def _speed(stamps: np.ndarray, positions: np.ndarray, max_speed: float) -> list[TruthFault]:
    """Report a lasting speed above the limit. It is fatal if it fills much of the recording."""
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=1) * SECOND / np.diff(stamps)
    fast = speeds > max_speed
    # A jump makes one interval fast, and a stray pose two. Only three in a row are a speed.
    lasting = fast if fast.all() else np.pad(fast[:-2] & fast[1:-1] & fast[2:], 1)
    if not lasting.any():
        return []
    text = f'the poses move at {np.median(speeds[lasting]):,.0f} m/s'
    if lasting.mean() < _WRONG_SHARE:
        start = stamps[lasting.argmax()] / SECOND
        return [TruthFault(f'{text} for a while, from the stamp {start:.3f}')]
    remedy = (
        'give positions in metres, not millimetres, and stamps in seconds; '
        f'if the speed is right, raise --max-speed ({max_speed:g} m/s)'
    )
    return [TruthFault(f'{text}: {remedy}', fatal=True)]


def _jumps(stamps: np.ndarray, positions: np.ndarray) -> list[TruthFault]:
    jumps = find_jumps(stamps, positions)
    if not len(jumps):
        return []
    metres = np.linalg.norm(positions[jumps + 1] - positions[jumps], axis=1)
    longest = jumps[metres.argmax()]
    start, end = stamps[longest : longest + 2]
    others = f', the longest of {len(jumps)} jumps' if len(jumps) > 1 else ''
    text = (
        f'the poses jump {metres.max():.1f} m in {(end - start) / SECOND:.3g} s at the stamp '
        f'{start / SECOND:.3f}{others}; no pose is interpolated across a jump'
    )
    return [TruthFault(text)]
