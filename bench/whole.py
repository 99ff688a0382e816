"""vpr map and vpr evaluate, as whole processes, against a peer's script, and at equal recall."""

import math
import tempfile
from pathlib import Path

import numpy as np

from bench.data import DATA, RADII, print_table
from bench.process import python, vpr
from vpr_complement.evaluation.log import Log
from vpr_complement.techniques.registry import DEFAULT_POOL


def measure(name: str, device: str) -> tuple[list[object], list[list[object]]]:
    """Give a set's times, and each technique's recall beside the peer's."""
    with tempfile.TemporaryDirectory() as scratch:
        place_map, run, theirs = (Path(scratch) / part for part in ('map', 'run', 'peer.npz'))
        mapping = vpr('map', DATA / name / 'ref', '--out', place_map).seconds
        scoring = vpr(
            'evaluate', place_map, DATA / name / 'query', '--out', run, '--radius', RADII[name]
        ).seconds
        peer = python('bench.peer', DATA / name, place_map, theirs, device).seconds
        frames, best = list(Log(run)), dict(np.load(theirs))
    rows = []
    for technique in DEFAULT_POOL:
        pairs = zip(frames, best[technique], strict=True)
        before = np.array([place in frame.truth.places for frame, place in pairs])
        after = np.array([f.hypotheses[technique].best in f.truth.places for f in frames])
        lost, gained = int((before & ~after).sum()), int((after & ~before).sum())
        equal = lost - gained <= 0.01 * len(before) + 2 * math.sqrt(lost + gained)
        rows.append(
            [name, technique, before.mean(), after.mean(), lost, gained, 'yes' if equal else 'NO']
        )
    times = (f'{seconds:.0f}' for seconds in (peer, mapping, scoring))
    return [name, *times, f'{peer / (mapping + scoring):.1f}x'], rows


def main(device: str = 'cpu') -> None:
    """Print the tables."""
    vpr('techniques', *DEFAULT_POOL)  # The one export on each machine is not timed.
    times, recalls = zip(*(measure(name, device) for name in RADII), strict=True)
    print_table(['Seconds', 'Peer', '`vpr map`', '`vpr evaluate`', 'Ratio'], list(times))
    header = ['Set', 'Technique', 'PyTorch', 'Ours', 'Lost', 'Gained', 'Equal']
    print_table(header, [row for rows in recalls for row in rows])
