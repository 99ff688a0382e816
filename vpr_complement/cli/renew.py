"""vpr renew"""

import argparse
from pathlib import Path

from vpr_complement.cli.shared import add_scheduler, add_settings, print_faults, progress
from vpr_complement.longterm.renewal import RenewalSettings, renew
from vpr_complement.maps.map import Map
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('place_map', metavar='MAP', type=Path, help='the map that has aged')
    parser.add_argument(
        'source',
        metavar='SOURCE',
        type=Path,
        help='a newer recording; without truth, it is localized first',
    )
    parser.add_argument('--out', type=Path, required=True, help='directory for the new map')
    add_scheduler(parser)
    add_settings(parser, 'renewal', RenewalSettings)
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Write the new map."""
    old, new = Map(arguments.place_map), renew(**vars(arguments), progress=progress)
    places = f'{len(new.places)} places ({len(new.places) - len(old.places)} new)'
    print(f'Map: {arguments.out}, {len(new.appearances)} appearances of {places}')
    print_faults(new.manifest.faults)
