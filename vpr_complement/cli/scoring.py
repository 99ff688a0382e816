"""What `vpr evaluate`, `vpr replay` and `vpr import` have in common."""

import argparse
from pathlib import Path

from rich.console import Console

from vpr_complement.cli.shared import add_output, add_settings
from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json
from vpr_complement.evaluation.alignment import Alignment
from vpr_complement.evaluation.evaluator import SUMMARY
from vpr_complement.evaluation.judge import ScoringSettings
from vpr_complement.evaluation.log import Log
from vpr_complement.evaluation.staleness import in_words
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.maps.map import Map
from vpr_complement.report.console import leaderboard
from vpr_complement.sources.source import SourceOptions

_STALE_SHOWN = 5


def add_scoring_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments for scoring a recording against a map."""
    parser.add_argument('map', metavar='MAP', help='a map from vpr map')
    parser.add_argument(
        'source', metavar='SOURCE', help='a folder of images with poses.csv, or a bag'
    )
    add_output(parser, 'run')
    parser.add_argument('--techniques', help="comma-separated; by default all of the map's")
    parser.add_argument(
        '--selection', metavar='FILE', help='confirm the frozen choice of a selection.yaml'
    )
    parser.add_argument(
        '--exact', action='store_true', help='insist on a map that was built with --exact'
    )
    add_settings(parser, 'source', SourceOptions)
    add_settings(parser, 'scoring', ScoringSettings)
    add_settings(parser, 'selection', SelectorSettings)


def open_map(arguments: argparse.Namespace) -> Map:
    """Open the map to score against."""
    place_map = Map(Path(arguments.map))
    if arguments.exact and not place_map.manifest['exact']:
        raise VprError(f'the map {place_map.path} was built without --exact; build one with it')
    return place_map


def show_run(run: Path) -> None:
    """Print a run's figures, and refuse to pass off one in which nothing could be scored."""
    summary = read_json(run / SUMMARY)
    if not summary['queries']:
        cause = (
            'readable' if summary['unanswered'] == summary['frames'] else 'stamped near a true pose'
        )
        raise VprError(f'no frame of {summary["source"]} is {cause}, so {run} holds no figures')
    if summary['no_place_in_range'] == summary['queries']:
        raise VprError(
            f'no frame of {summary["source"]} is in range of any place, so the figures in {run} '
            "mean nothing: raise --radius, or give truth in the map's frame"
        )
    log = Log(run)
    alignment = Alignment(log.places, log.info.radius_for(log.places))
    for frame in log:
        alignment.add(frame)
    for problem in alignment.problems():
        raise VprError(f'the figures in {run} are wrong; {problem}')
    console = Console(highlight=False)
    console.print(leaderboard(summary))
    for part in summary['stale'][:_STALE_SHOWN]:
        print(f'Warning: {in_words(part)}')
    print(f'Run: {run}')
