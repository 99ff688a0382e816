"""vpr techniques"""

import argparse
import json

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vpr_complement.maps.catalogue import TechniqueStatus, check_techniques, list_techniques
from vpr_complement.maps.naming import FORMS

_READY = {True: 'yes', False: 'no', None: 'unchecked'}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'named', nargs='*', metavar='TECHNIQUE', help=f'fetch, load and check these: {FORMS}'
    )
    parser.add_argument('--json', action='store_true', help='print JSON instead of a table')


def run(arguments: argparse.Namespace) -> None:
    """List every technique without fetching or running any, or check those that are named."""
    rows = check_techniques(','.join(arguments.named)) if arguments.named else list_techniques()
    if arguments.json:
        print(json.dumps(list(map(vars, rows)), indent=2))
    else:
        _print_table(rows)


def _print_table(rows: list[TechniqueStatus]) -> None:
    table = Table('Technique', 'Weights', 'Licence', 'Values', 'Ready', box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = 'fold'
    for row in rows:
        name, size = row.name + '*' * row.default, row.size or '-'
        cells = name, row.weights, row.licence, size, _READY[row.ready]
        table.add_row(*(Text(str(cell)) for cell in cells))
    Console(highlight=False).print(table)
    if any(row.default for row in rows):
        print('* in the default pool')
    for row in rows:
        if row.missing:
            print(f'{row.name}: {row.missing}')
