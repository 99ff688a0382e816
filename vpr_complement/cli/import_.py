"""vpr import"""

import argparse
from pathlib import Path

from vpr_complement.cli.scoring import show_run
from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.pipeline.offline import import_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'inputs',
        metavar='SCORES',
        type=Path,
        nargs='+',
        help="matrices, descriptors, VPR-Bench's results or runs, of the same queries",
    )
    parser.add_argument('--truth', type=Path, metavar='FILE', help="each query's right places")
    add_output(parser, 'run')
    parser.add_argument(
        '--distances',
        nargs='?',
        const=True,
        default=(),
        type=lambda text: [name for name in text.split(',') if name],
        metavar='NAMES',
        help='the matrices in which lower is better, comma-separated; alone, all of them',
    )
    parser.add_argument(
        '--route',
        action=argparse.BooleanOptionalAction,
        help='whether queries and places follow a route; by default, judged from the truth',
    )
    add_settings(parser, 'selection', SelectorSettings)
    add_settings(parser, 'localization', LocalizerSettings)


def run(arguments: argparse.Namespace) -> None:
    """Score the results as if they came frame by frame."""
    show_run(arguments.out, import_scores(**vars(arguments), progress=progress))
