"""vpr import"""

import argparse
from pathlib import Path

from rich.console import Console

from vpr_complement.cli.scoring import show_run
from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.pipeline.offline import import_scores
from vpr_complement.pipeline.scores import technique_name
from vpr_complement.report.console import complements_table
from vpr_complement.study.primary import complements, complements_in_words
from vpr_complement.study.runs import Run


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
        '--rename',
        type=renaming,
        metavar='OLD=NEW,...',
        help='give techniques other names, as when two inputs hold the same one',
    )
    parser.add_argument(
        '--route',
        action=argparse.BooleanOptionalAction,
        help='whether queries and places follow a route; by default, judged from the truth',
    )
    add_settings(parser, 'selection', SelectorSettings)
    add_settings(parser, 'localization', LocalizerSettings)


def renaming(text: str) -> dict[str, str]:
    """Read OLD=NEW, comma-separated."""
    pairs = [[name.strip() for name in pair.split('=')] for pair in text.split(',')]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError
    return dict(pairs)


def run(arguments: argparse.Namespace) -> None:
    """Score the results as if they came frame by frame."""
    result = import_scores(**vars(arguments), progress=progress)
    if primary := arguments.primary:
        summary = result.summary
        primary = primary if primary in summary['techniques'] else technique_name(primary)
        rows = complements([Run(arguments.out).dataset('', max_size=2)], primary)
        print(complements_in_words(primary, rows))
        Console(highlight=False).print(complements_table(rows))
        summary['pairs'] = {n: p for n, p in summary['pairs'].items() if primary in n.split('+')}
    show_run(arguments.out, result)
