"""What the commands that make a run have in common."""

import argparse
from pathlib import Path

from rich.console import Console

from vpr_complement.cli.shared import add_output, add_settings
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.evaluation.run_folder import RunResult
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.report.console import leaderboard
from vpr_complement.sources.source import SourceOptions


def add_run_arguments(parser: argparse.ArgumentParser, selection: str) -> None:
    """Add the arguments for matching a recording with a map, given what --selection does."""
    parser.add_argument('place_map', metavar='MAP', help='a map from vpr map')
    parser.add_argument('source', metavar='SOURCE', help='a bag, or a folder of images')
    add_output(parser, 'run')
    parser.add_argument('--techniques', help="comma-separated; by default all of the map's")
    parser.add_argument('--selection', metavar='FILE', help=selection)
    add_settings(parser, 'selection', SelectorSettings)
    add_settings(parser, 'localization', LocalizerSettings)
    parser.add_argument(
        '--cascade',
        action=argparse.BooleanOptionalAction,
        help='while the pose is sure, confirm it by the cheapest means, as a robot does '
        '(default: on, unless frames are scored against truth)',
    )


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """Add those arguments, and the ones for scoring against truth."""
    add_run_arguments(parser, 'keep to the techniques and weights of this file')
    parser.add_argument(
        '--exact', action='store_true', help='insist on a map that was built with --exact'
    )
    add_settings(parser, 'source', SourceOptions)
    add_settings(parser, 'scoring', ScoringSettings)


def show_run(run: Path, result: RunResult) -> None:
    """Print a run's figures."""
    Console(highlight=False).print(leaderboard(result.summary))
    for warning in result.warnings:
        print(f'Warning: {warning}')
    print(f'Run: {run}')
