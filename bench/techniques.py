"""Every technique that has weights at hand, on the four image sets."""

import tempfile
from pathlib import Path
from typing import Any

from bench.data import DATA, RADII, print_table
from bench.process import vpr
from vpr_complement.core.files import read_json

POOL = [
    *('hog', 'cohog', 'relief', 'gem', 'mac', 'spoc', 'pyramid', 'dino_vlad'),
    *('projection', 'region_resnet', 'vgg_vlad', 'autoencoder'),
    f'calc={DATA / "weights/calc_third_party.onnx"}',
]


def measure(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give a set's summary and its map's records."""
    with tempfile.TemporaryDirectory() as scratch:
        place_map, run = Path(scratch) / 'map', Path(scratch) / 'run'
        vpr(
            'map',
            DATA / name / 'ref',
            '--out',
            place_map,
            '--techniques',
            ','.join(POOL),
            '--features',
            'none',
        )
        vpr('evaluate', place_map, DATA / name / 'query', '--out', run, '--radius', RADII[name])
        return read_json(run / 'summary.json'), read_json(place_map / 'map.json')['techniques']


def main() -> None:
    """Print the table."""
    measured = [measure(name) for name in RADII]
    summaries, records = [summary for summary, _ in measured], measured[0][1]
    rows = []
    for name, record in records.items():
        figures = [summary['techniques'][name] for summary in summaries]
        recalls = (f'{f["recall_at_1"]:.3f} / {f["calibrated_recall_at_1"]:.3f}' for f in figures)
        cost = summaries[list(RADII).index('sped_small')]['latency_ms'][name]
        rows.append([f'`{name}`', *recalls, f'{cost:.0f}', f'{record["descriptor_bytes"]:,}'])
    print_table(['Recall@1, raw / calibrated', *RADII, 'ms', 'Bytes a place'], rows)
