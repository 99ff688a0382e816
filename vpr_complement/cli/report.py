"""vpr report"""

import argparse
from pathlib import Path

from vpr_complement.cli.shared import add_output
from vpr_complement.report.console import estimate_in_words, poses_in_words
from vpr_complement.report.output import PAGE
from vpr_complement.report.page import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('runs', metavar='RUN', type=Path, nargs='+', help='each one is a data set')
    add_output(parser, 'report')
    parser.add_argument(
        '--primary', metavar='NAME', help='open with what complements this technique'
    )
    parser.add_argument(
        '--latency-budget',
        type=float,
        default=0.0,
        metavar='SECONDS',
        help='recommend only what takes at most this long a frame, on one core',
    )
    parser.add_argument(
        '--radius', type=metres, help="score at this radius instead of each run's own"
    )
    parser.add_argument(
        '--heading', type=float, help='score with this heading tolerance, in degrees'
    )
    parser.add_argument(
        '--radii',
        type=metres,
        nargs='+',
        default=[],
        help='radii for Recall@N; by default they suit the site',
    )
    parser.add_argument(
        '--max-techniques',
        type=int,
        choices=range(2, 9),
        metavar='N',
        help='the largest sets to fuse (default: 4, or fewer for over nine techniques)',
    )


def metres(text: str) -> float:
    """Read a distance."""
    if not 0 <= float(text) < float('inf'):
        raise ValueError
    return float(text)


def run(arguments: argparse.Namespace) -> None:
    """Write the page, its tables and figures, and the selection file."""
    result = report(**vars(arguments))
    print(result.sentence())
    if result.recommendation:
        print(result.recommendation.certainty())
    for name, poses in result.poses.items():
        print(f'{name}: {poses_in_words(poses)}')
        if estimate := result.estimates.get(name):
            print(f'{name}: {estimate_in_words(estimate)}')
    print(f'Report: {arguments.out / PAGE}')
    for each in result.deployments:
        print(f'Selection: {arguments.out / each.file}')
        if not each.is_imported:
            print(f'Launch: {each.launch(arguments.out)}')
