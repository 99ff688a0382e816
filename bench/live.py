"""What letting the unselected techniques sleep saves in the live graph, and what it costs."""

import itertools
import tempfile
from pathlib import Path

from bench.data import CACHE, DATA, RADII, print_table
from bench.process import vpr
from vpr_complement.core.files import read_json

_FIVE = 'hog,cohog,gem,pyramid,dino_vlad'
_RUNS = (('corridor', 1), ('corridor', 5), ('gardens_small', 1), ('sped_small', 1))
"""Sets and laps. Start-up and the first trial, which sleeping cannot save, dominate a short run."""


def lapped(queries: Path, laps: int, out: Path) -> Path:
    """Give a folder that shows a set's queries this many times over."""
    header, *rows = (queries / 'poses.csv').read_text().split()
    out.mkdir()
    lines = [header]
    for number, row in enumerate(itertools.chain(*[rows] * laps)):
        image, _, pose = row.split(',', 2)
        (out / f'{number}_{image}').symlink_to((queries / image).resolve())
        lines.append(f'{number}_{image},{1 + number / 10:.1f},{pose}')
    (out / 'poses.csv').write_text('\n'.join(lines))
    return out


def measure(name: str, laps: int, scratch: Path) -> list[object]:
    """Replay a set through five techniques, awake and sleeping. Start-up counts in both."""
    place_map, queries = CACHE / f'{name}_five', DATA / name / 'query'
    vpr('map', DATA / name / 'ref', '--out', place_map, '--techniques', _FIVE)
    if laps > 1:
        queries = lapped(queries, laps, scratch / name)
    run, row, seconds = scratch / 'run', [], []
    for flags in ([], ['--sleep']):
        options = '--out', run, '--overwrite', '--radius', RADII[name], *flags
        seconds.append(vpr('replay', place_map, queries, *options).cpu_seconds)
        summary = read_json(run / 'summary.json')
        selected = summary['selected']
        row += [f'{seconds[-1]:.0f}', selected['recall_at_1'], '+'.join(selected['techniques'])]
    return [name, laps, summary['queries'], *row, f'{seconds[1] / seconds[0]:.2f}']


def main() -> None:
    """Print the table."""
    awake, sleeping = ([f'{how}: CPU s', 'Recall@1', 'Selected'] for how in ('Awake', 'Sleeping'))
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(*run, Path(scratch)) for run in _RUNS]
    print_table(['Set', 'LiveTrajectory', 'Frames', *awake, *sleeping, 'Share of CPU'], rows)
