"""vpr inspect"""

import argparse
import json
from pathlib import Path

from vpr_complement.cli.shared import add_settings, progress
from vpr_complement.core.errors import VprError
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.inspection import inspect_source
from vpr_complement.maps.map import MANIFEST, MAP, Map
from vpr_complement.report.inspection import describe
from vpr_complement.report.map_summary import MapSummary
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('source', metavar='SOURCE', type=Path, help='any recording, or a map')
    parser.add_argument('--map', type=Path, help='a map to compare the route with')
    parser.add_argument('--json', action='store_true', help='print the findings as JSON')
    add_settings(parser, 'source', SourceOptions)


def _is_map(path: Path) -> bool:
    """Say whether a folder is a map of ours. A recording may have a map.json of its own."""
    is_whole = all((path / name).is_file() for name in (MANIFEST, 'places.npy'))
    return is_whole or MAP.unfinished(path).is_dir()


def run(arguments: argparse.Namespace) -> None:
    """Print the findings. Faults of the recording are among them, and are no error."""
    if _is_map(arguments.source):
        if arguments.map:
            raise VprError(f'{arguments.source} is a map; --map compares a recording with one')
        summary = MapSummary(Map(arguments.source))
        lines = [json.dumps(summary.as_json(), indent=2)] if arguments.json else summary.lines()
        print('\n'.join(lines))
        return
    options = make_settings(SourceOptions, vars(arguments))
    place_map = Map(arguments.map) if arguments.map else None
    found = inspect_source(arguments.source, options, place_map, progress)
    print(json.dumps(found.as_json(), indent=2) if arguments.json else '\n'.join(describe(found)))
