"""vpr techniques"""

import argparse
import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vpr_complement.maps.naming import FORMS, named_techniques
from vpr_complement.sources.synthetic.street import Street
from vpr_complement.techniques.plugins.python_class import OwnCode, entry_points
from vpr_complement.techniques.registry import DEFAULT_POOL, TECHNIQUES
from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View

_READY = {True: 'yes', False: 'no', None: 'unchecked'}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'named', nargs='*', metavar='TECHNIQUE', help=f'fetch, load and check these: {FORMS}'
    )
    parser.add_argument('--json', action='store_true', help='print JSON instead of a table')


def run(arguments: argparse.Namespace) -> None:
    """List every technique without fetching or running any, or check those that are named."""
    if arguments.named:
        named = named_techniques(','.join(arguments.named))
        rows = [_checked(name, technique) for name, technique in named.items()]
    else:
        rows = [_row(name, kind()) for name, kind in TECHNIQUES.items()]
        rows += [
            {'name': name, 'summary': 'An installed class', 'weights': entry.value}
            | {'licence': '', 'size': None, 'ready': None, 'default': False}
            | {'missing': f'check it with: vpr techniques {name}'}
            for name, entry in entry_points().items()
            if name not in TECHNIQUES
        ]
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return
    table = Table('Technique', 'Weights', 'Licence', 'Values', 'Ready', box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = 'fold'
    for row in rows:
        name, size = row['name'] + '*' * row['default'], row['size'] or '-'
        cells = name, row['weights'], row['licence'], size, _READY[row['ready']]
        table.add_row(*(Text(str(cell)) for cell in cells))
    Console(highlight=False).print(table)
    if any(row['default'] for row in rows):
        print('* in the default pool')
    for row in rows:
        if row['missing']:
            print(f'{row["name"]}: {row["missing"]}')


def _row(name: str, technique: Technique) -> dict[str, Any]:
    weights = technique.sources()
    packages = sorted({package for each in weights for package in each.missing_packages()})
    missing = [f'pip install {" ".join(packages)}'] if packages else []
    missing += filter(None, (each.to_fetch() for each in weights))
    return {
        'name': name,
        'summary': technique.summary,
        'weights': ', '.join(each.origin for each in weights) or 'none',
        'licence': ', '.join(filter(None, (each.licence for each in weights))),
        'size': technique.size,
        'ready': not missing,
        'missing': '; '.join(missing),
        'default': name in DEFAULT_POOL,
    }


def _checked(name: str, technique: Technique) -> dict[str, Any]:
    technique.check()
    technique = technique.in_fp32()
    row = _row(name, technique) | {'ready': True, 'missing': ''}
    is_own_class = isinstance(technique, OwnCode)
    # A built-in technique that must be fitted cannot describe anything until there is a map.
    if is_own_class or technique.trained_on or type(technique).fit is Technique.fit:
        street = Street(technique.sample)
        if is_own_class and not technique.trained_on:
            technique.fit([View(street.view(metres)) for metres in range(technique.sample)])
        first = technique.descriptor(View(street.view(0)))
        technique.shape, row['size'] = first.shape, first.size
        # The second image has another size, which must not change the descriptor's.
        second = technique.descriptor(View(street.view(technique.sample / 2)[8:, 8:].copy()))
        if not (first.any() or second.any()):
            row |= {'ready': False, 'missing': 'it gives only zeros or NaN for the test images'}
    return row | {'weights': ', '.join(technique.weights()) or row['weights']}
