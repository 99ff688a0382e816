"""The time and memory that `vpr inspect` takes on a TUM trajectory, up to the limit on its size."""

import math
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from bench.data import CACHE, print_table
from bench.memory import peak
from vpr_complement.sources.truth.table import MAX_LINES

_START, _HZ = 1_700_000_000, 200


def write_trajectory(file: Path, rows: int) -> None:
    """Write laps of a circle. The last row is out of order, so that all must be sorted."""
    with file.open('w') as text:
        for row in [*range(1, rows), 0]:
            angle = row / _HZ / 500
            x, y, half = 500 * math.sin(angle), -500 * math.cos(angle), angle / 2
            text.write(
                f'{_START + row / _HZ:.9f} {x:.6f} {y:.6f} 1.000000 0.000000000 0.000000000 '
                f'{math.sin(half):.9f} {math.cos(half):.9f}\n'
            )


def main() -> None:
    """Print the table."""
    CACHE.mkdir(parents=True, exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder, file = Path(scratch), Path(scratch) / 'truth.txt'
        cv2.imwrite(str(folder / f'{_START}.5.png'), np.zeros((48, 64), np.uint8))
        for rows in (140_000, 1_400_000, MAX_LINES):
            write_trajectory(file, rows)
            start = time.perf_counter()
            megabytes = peak('inspect', folder, '--truth', file)
            seconds = time.perf_counter() - start
            size = file.stat().st_size / 1e6
            results.append([f'{rows:,}', f'{size:.0f}', f'{megabytes:.0f}', f'{seconds:.0f}'])
    print_table(['Rows', 'File MB', 'Peak MB', 'Seconds'], results)
