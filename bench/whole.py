"""vpr map and vpr evaluate, as whole processes, against a peer's script, and at equal recall."""

import tempfile
from pathlib import Path

import numpy as np

from bench.data import DATA, PLAIN_POOL, RADII, print_rows, print_table
from bench.process import python, vpr
from bench.protocol import compare_recall
from vpr_complement.evaluation.run_log import RunLog


def measure(name: str, device: str) -> tuple[list[object], list[dict[str, object]]]:
    """Give a set's times, and each technique's recall beside the peer's."""
    with tempfile.TemporaryDirectory() as scratch:
        place_map, run, theirs = (Path(scratch) / part for part in ('map', 'run', 'peer.npz'))
        pool = '--techniques', ','.join(PLAIN_POOL), '--features', 'none'
        mapping = vpr('map', DATA / name / 'ref', '--out', place_map, *pool).seconds
        scoring = vpr(
            'evaluate', place_map, DATA / name / 'query', '--out', run, '--radius', RADII[name]
        ).seconds
        peer = python('bench.peer', DATA / name, place_map, theirs, device).seconds
        frames, best = list(RunLog(run)), dict(np.load(theirs))
    rows = []
    for technique in PLAIN_POOL:
        pairs = zip(frames, best[technique], strict=True)
        before = np.array([place in frame.truth.places for frame, place in pairs])
        after = np.array([f.hypotheses[technique].best in f.truth.places for f in frames])
        rows.append({'Set': name, 'Technique': technique, **compare_recall(before, after)})
    times = (f'{seconds:.0f}' for seconds in (peer, mapping, scoring))
    return [name, *times, f'{peer / (mapping + scoring):.1f}x'], rows


def main(device: str = 'cpu') -> None:
    """Print the tables."""
    vpr('techniques', *PLAIN_POOL)  # The one export on each machine is not timed.
    times, recalls = zip(*(measure(name, device) for name in RADII), strict=True)
    print_table(['Seconds', 'Peer', '`vpr map`', '`vpr evaluate`', 'Ratio'], list(times))
    print_rows([row for rows in recalls for row in rows])
