"""What letting the unselected techniques sleep saves in the live graph, and what it costs."""

import tempfile
from pathlib import Path

from bench.data import CACHE, DATA, RADII, print_table
from bench.process import vpr
from vpr_complement.core.files import read_json
from vpr_complement.techniques.registry import TECHNIQUES


def measure(name: str) -> list[object]:
    """Replay a set through all five techniques, awake and sleeping. Start-up counts in both."""
    place_map, row = CACHE / f'{name}_five', [name]
    vpr('map', DATA / name / 'ref', '--out', place_map, '--techniques', ','.join(TECHNIQUES))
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
            selected = read_json(Path(run) / 'summary.json')['selected']
        row += [
            f'{usage.cpu_seconds:.0f}',
            selected['recall_at_1'],
            '+'.join(selected['techniques']),
        ]
    return row


def main() -> None:
    """Print the table."""
    header = [
        'Set',
        'Awake: CPU s',
        'Recall@1',
        'Selected',
        'Sleeping: CPU s',
        'Recall@1',
        'Selected',
    ]
    print_table(header, [measure(name) for name in ('corridor', 'gardens_small')])
