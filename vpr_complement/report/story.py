"""What happened in the demo's run, in a few lines: the boot, the changing light and the kidnap."""

import itertools
import math
from collections.abc import Sequence

from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.poses import PoseCounts
from vpr_complement.evaluation.run_log import RunLog

_LASTING = 8
"""Frames for which a selection must hold to be worth naming."""


def story(log: RunLog) -> list[str]:
    """Tell it from the log. The kidnap is the longest step of the truth."""
    frames, counts = [each for each in log if each.truth and each.truth.pose], PoseCounts()
    right = [counts.add(each, log.info.radius, log.info.mounting) for each in frames]
    positions = [each.truth.pose[:2] for each in frames if each.truth and each.truth.pose]
    steps = [0.0, *itertools.starmap(math.dist, itertools.pairwise(positions))]
    kidnap = steps.index(max(steps))

    def recovery(start: int) -> str:
        if True not in right[start:]:
            return 'no pose followed'
        found = right.index(True, start)
        seconds = (frames[found].request.stamp - frames[start].request.stamp) / SECOND
        metres = sum(steps[start + 1 : found + 1])
        when = f'after {seconds:.1f} s' if found > start else 'on the first frame'
        moved = f' and {metres:.1f} m' if metres > 0.05 else ', before it moved' * (start == 0)
        return f'a right pose came {when}{moved}'

    held = _lasting(frames)
    return [
        f'Switched on at a standstill: {recovery(0)}.',
        f'As the light changed, it {"selected" if held[1:] else "kept"} {", then ".join(held)}.',
        f'Carried {steps[kidnap]:.0f} m, unknown to its odometry: {recovery(kidnap)}.',
        f'Wrong poses: {right.count(False)} of {counts.judged}.',
    ]


def _lasting(frames: Sequence[FrameRecord]) -> list[str]:
    selections = ['+'.join(each.answer.selection.techniques) for each in frames if each.answer]
    held = [name for name, run in itertools.groupby(selections) if len(list(run)) >= _LASTING]
    return [name for name, _ in itertools.groupby(held or selections[-1:])]
