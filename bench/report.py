"""How the study's time and memory grow with the number of queries. The scores are synthetic."""

import tempfile
from pathlib import Path

import numpy as np

from bench.data import print_table
from bench.process import vpr

TECHNIQUES, PLACES = 12, 500


def measure(queries: int) -> list[object]:
    """Import random scores with a planted match, and report on them."""
    random = np.random.default_rng(0)
    truth = random.integers(PLACES, size=queries)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        np.save(root / 'truth.npy', truth)
        for index in range(TECHNIQUES):
            scores = random.standard_normal((queries, PLACES), np.float32)
            scores[np.arange(queries), truth] += 2 + index / 8
            np.save(root / f'technique{index}.npy', scores)
        del scores
        imported = vpr('import', root, '--truth', root / 'truth.npy', '--out', root / 'run')
        reported = vpr('report', root / 'run', '--out', root / 'report')
    return [
        queries,
        *(round(each, 1) for each in (imported.seconds, reported.seconds, reported.megabytes)),
    ]


def main() -> None:
    """Print the table."""
    rows = [[str(cell) for cell in measure(queries)] for queries in (3_000, 30_000)]
    print_table(['Queries', 'vpr import, s', 'vpr report, s', 'vpr report, MB'], rows)
