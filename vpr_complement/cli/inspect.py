"""vpr inspect"""

import argparse
import json
from pathlib import Path

from vpr_complement.cli.shared import add_settings, progress
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.inspection import inspect_source
from vpr_complement.maps.map import Map
from vpr_complement.report.inspection import describe
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('source', metavar='SOURCE', type=Path, help='any recording')
    parser.add_argument('--map', type=Path, help='a map to compare the route with')
    parser.add_argument('--json', action='store_true', help='print the findings as JSON')
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Print the findings. Faults of the recording are among them, and are no error."""
    options = make_settings(SourceOptions, vars(arguments))
    place_map = Map(arguments.map) if arguments.map else None
    found = inspect_source(arguments.source, options, place_map, progress)
    print(json.dumps(found.as_json(), indent=2) if arguments.json else '\n'.join(describe(found)))
