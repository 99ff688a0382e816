"""vpr swap"""

import argparse
from pathlib import Path

from vpr_complement.longterm.swap import swap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('link', metavar='LINK', type=Path, help="what the nodes' map is set to")
    to = parser.add_mutually_exclusive_group(required=True)
    to.add_argument('map', metavar='MAP', type=Path, nargs='?', help='the map to use')
    to.add_argument('--back', action='store_true', help='use the map before')


def run(arguments: argparse.Namespace) -> None:
    """Make or move the link."""
    place_map = swap(arguments.link, arguments.map)
    print(f'{arguments.link} is now {place_map.path}, map {place_map.map_id}')
