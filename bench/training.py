"""What fine-tuning and whitening gain on Nordland, beyond a gap from the training stretch."""

import csv
import tempfile
from pathlib import Path

from bench.data import DATA, RADII, print_table
from bench.process import vpr
from vpr_complement.core.files import read_json

SPLITS = {'start': (range(1500), range(1600, 2400)), 'end': (range(900, 2400), range(800))}
_NORDLAND = 'nordland_small'


def stretch(part: str, places: range, out: Path) -> Path:
    """Make a folder of some of Nordland's `ref` or `query`."""
    out.mkdir()
    with (DATA / _NORDLAND / part / 'poses.csv').open(newline='') as file:
        header, *rows = csv.reader(file)
    with (out / 'poses.csv').open('w', newline='') as file:
        csv.writer(file).writerows([header, *(rows[place] for place in places)])
    for place in places:
        name = rows[place][header.index('image')]
        (out / name).symlink_to((DATA / _NORDLAND / part / name).resolve())
    return out


def measure(split: str) -> list[object]:
    """Train with the defaults, then map and evaluate the test stretch."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        training, (ref, query) = (
            [stretch(part, places, root / f'{part}_{places[0]}') for part in ('ref', 'query')]
            for places in SPLITS[split]
        )
        tuning = vpr('train', *training, '--out', root / 'tuned')
        whitening = vpr('train', *training, '--out', root / 'whitened', '--whitening-only')
        pool = f'gem,pyramid,{root / "whitened"},{root / "tuned"}'
        vpr('map', ref, '--out', root / 'map', '--techniques', pool)
        vpr('evaluate', root / 'map', query, '--out', root / 'run', '--radius', RADII[_NORDLAND])
        figures = read_json(root / 'run/summary.json')['techniques']
    recalls = (figures[name]['recall_at_1'] for name in ('gem', 'whitened', 'tuned', 'pyramid'))
    return [split, *recalls, *(f'{each.cpu_seconds / 60:.1f}' for each in (tuning, whitening))]


def main() -> None:
    """Print the table."""
    header = ['Trained on the', 'gem', 'Whitened', 'Fine-tuned', 'pyramid']
    header += ['CPU minutes, fine-tuning', 'CPU minutes, whitening']
    print_table(header, [measure(split) for split in SPLITS])
