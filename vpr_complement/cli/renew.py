"""vpr renew"""

import argparse
from pathlib import Path

from vpr_complement.cli.shared import add_scheduler, add_settings, print_faults, progress
from vpr_complement.core.cluster import workers
from vpr_complement.core.settings import make_settings
from vpr_complement.longterm.renewal import RenewalSettings, renew
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import open_queries
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('map', metavar='MAP', type=Path, help='the map that has aged')
    parser.add_argument('source', metavar='SOURCE', type=Path, help='a newer recording, with truth')
    parser.add_argument('--out', type=Path, required=True, help='directory for the new map')
    add_scheduler(parser)
    add_settings(parser, 'renewal', RenewalSettings)
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Write the new map. It replaces none, since a robot may be using that."""
    given, old, out = vars(arguments), Map(arguments.map), arguments.out
    settings = make_settings(RenewalSettings, given)
    source = open_queries(old, arguments.source, make_settings(SourceOptions, given))
    with workers(arguments.scheduler) as mapper:
        new = renew(old, source, out, settings, mapper, progress)
    places = f'{len(new.places)} places ({len(new.places) - len(old.places)} new)'
    print(f'Map: {arguments.out}, {len(new.appearances)} appearances of {places}')
    print_faults(new.manifest.faults)
