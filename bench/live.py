"""What letting the unselected techniques sleep saves in the live graph, and what it costs."""

import tempfile
from pathlib import Path

from bench.data import CACHE, DATA, RADII, print_table
from bench.process import vpr
from vpr_complement.core.files import read_json

_FIVE = 'hog,cohog,gem,pyramid,dino_vlad'
_SETS = ('corridor', 'gardens_small', 'sped_small')
"""Start-up and the first trial, which sleeping cannot save, dominate the shorter runs."""


def measure(name: str) -> list[object]:
    """Replay a set through five techniques, awake and sleeping. Start-up counts in both."""
    place_map, row, seconds = CACHE / f'{name}_five', [], []
    vpr('map', DATA / name / 'ref', '--out', place_map, '--techniques', _FIVE)
    for flags in ([], ['--sleep']):
        with tempfile.TemporaryDirectory() as run:
            usage = vpr(
                'replay',
                place_map,
                DATA / name / 'query',
                '--out',
                run,
                '--radius',
                RADII[name],
                *flags,
            )
            summary = read_json(Path(run) / 'summary.json')
        selected = summary['selected']
        seconds.append(usage.cpu_seconds)
        row += [
            f'{usage.cpu_seconds:.0f}',
            selected['recall_at_1'],
            '+'.join(selected['techniques']),
        ]
    return [name, summary['queries'], *row, f'{seconds[1] / seconds[0]:.2f}']


def main() -> None:
    """Print the table."""
    header = [
        'Set',
        'Frames',
        'Awake: CPU s',
        'Recall@1',
        'Selected',
        'Sleeping: CPU s',
        'Recall@1',
        'Selected',
        'Share of CPU',
    ]
    print_table(header, [measure(name) for name in _SETS])
