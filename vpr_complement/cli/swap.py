"""vpr swap"""

import argparse
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.longterm.swap import swap
from vpr_complement.maps.link import previous


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('link', metavar='LINK', type=Path, help="what the nodes' map is set to")
    to = parser.add_mutually_exclusive_group(required=True)
    to.add_argument('map', metavar='MAP', type=Path, nargs='?', help='the map to use')
    to.add_argument('--back', action='store_true', help='use the map before')


def run(arguments: argparse.Namespace) -> None:
    """Make or move the link."""
    link = arguments.link
    if arguments.back and not previous(link).exists():
        raise VprError(f'{link} has no map before this one')
    place_map = swap(link, previous(link) if arguments.back else arguments.map)
    print(f'{link} is now {place_map.path}, map {place_map.map_id}')
