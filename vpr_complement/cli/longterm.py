"""vpr longterm"""

import argparse
from functools import partial
from pathlib import Path

from vpr_complement.cli.shared import add_output, add_scheduler, add_settings, progress
from vpr_complement.longterm.manifest import BenchmarkSettings
from vpr_complement.report.ageing import run_benchmark
from vpr_complement.report.output import PAGE
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'manifest',
        metavar='MANIFEST',
        type=Path,
        help="a YAML file; or a folder of RobotCar traversals, to run the paper's Table I on",
    )
    add_output(parser, 'benchmark')
    add_scheduler(parser)
    add_settings(parser, 'over the manifest', BenchmarkSettings)
    add_settings(parser, 'source', SourceOptions, 'image_topic', 'camera_models')


def run(arguments: argparse.Namespace) -> None:
    """Run or resume the benchmark, and write its report."""
    say = partial(print, flush=True)
    lines = run_benchmark(**vars(arguments), progress=progress, say=say)
    print(*lines, f'Report: {arguments.out / PAGE}', sep='\n')
