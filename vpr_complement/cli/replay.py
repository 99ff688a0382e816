"""vpr replay"""

import argparse
from functools import partial

from vpr_complement.cli.scoring import add_scoring_arguments, show_run
from vpr_complement.cli.shared import add_settings
from vpr_complement.ros.launch.replay import replay
from vpr_complement.ros.parameters import GraphParameters, PlayerParameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    add_scoring_arguments(parser)
    add_settings(parser, 'pace', PlayerParameters, 'rate')
    add_settings(parser, 'with --rate', GraphParameters, 'deadline')
    parser.add_argument(
        '--delay',
        type=delay,
        action='append',
        default=[],
        metavar='NAME=SECONDS',
        help="slow a technique's node down, to try out a slower computer",
    )
    parser.add_argument(
        '--domain',
        type=int,
        choices=range(233),
        metavar='ID',
        help='ROS domain; by default a free one',
    )


def delay(text: str) -> tuple[str, float]:
    """Read NAME=SECONDS."""
    name, seconds = text.split('=')
    if not 0 <= float(seconds) <= 3600:
        raise ValueError
    return name, float(seconds)


def run(arguments: argparse.Namespace) -> None:
    """Play the recording through the nodes, in a private domain on loopback."""
    show_run(arguments.out, replay(**vars(arguments), say=partial(print, flush=True)))
