"""vpr doctor"""

import argparse
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.ros.doctor import examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('--map', type=Path, help='also load this map, as the nodes would')


def run(arguments: argparse.Namespace) -> None:
    """Print each check. It is an error if the nodes cannot run."""
    failed = []
    for finding in examine(arguments.map):
        print(f'{finding.verdict:4}  {finding.subject}: {finding.text}', flush=True)
        failed += [finding.subject] if finding.verdict == 'FAIL' else []
    if failed:
        raise VprError(f'the nodes cannot run here; mend {choices(failed)}')
    print('The nodes can run here.')
