"""What `vpr evaluate`, `vpr replay` and `vpr import` have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from vpr_complement.cli.shared import add_output, add_settings
from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json
from vpr_complement.evaluation.evaluator import SUMMARY
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.evaluation.staleness import in_words
from vpr_complement.evaluation.truth_check import check_frames
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.maps.map import Map
from vpr_complement.report.console import leaderboard
from vpr_complement.sources import faults
from vpr_complement.sources.source import Source, SourceOptions

_SHOWN = 5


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


def check_run(run: Path, source: Callable[[], Source] | None = None) -> list[str]:
    """Refuse a run whose figures mean nothing, and give the warnings about any other.

    The source is read again only if there are frames that nothing matched, to say why.
    """
    summary, log, warnings = read_json(run / SUMMARY), RunLog(run), []
    name = summary['source']
    silent = {f.request.stamp for f in log if all(h.best is None for h in f.hypotheses.values())}
    if source is not None and silent:
        found = faults.image_faults(frame for frame in source().frames() if frame.stamp in silent)
        faults.refuse_most(found, summary['frames'], name)
        warnings += [f'frames of no use: {faults.in_words(found)}'] * bool(found)
    if not summary['queries']:
        cause = 'answered' if summary['without_truth'] == 0 else 'stamped near a true pose'
        raise VprError(f'no frame of {name} is {cause}, so there are no figures')
    if summary['no_place_in_range'] == summary['queries']:
        raise VprError(
            f'no frame of {name} is in range of any place, so the figures mean nothing: '
            "raise --radius, or give truth in the map's frame"
        )
    check = check_frames(log.places, log.places.radius(log.info.radius), log)
    check.require_sound(name)
    warnings += [f'{each}; vpr report leaves them out' for each in check.findings()[:_SHOWN]]
    return warnings + [in_words(part) for part in summary['stale'][:_SHOWN]]


def show_run(run: Path, warnings: list[str]) -> None:
    """Print a run's figures."""
    Console(highlight=False).print(leaderboard(read_json(run / SUMMARY)))
    for warning in warnings:
        print(f'Warning: {warning}')
    print(f'Run: {run}')
