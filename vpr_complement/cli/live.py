"""vpr live"""

import argparse
from contextlib import suppress
from functools import partial

from vpr_complement.ros.launch.live import live

_FLAGS = {
    'image': ('TOPIC', "the camera's images, raw or compressed (default: image)"),
    'selection': ('FILE', 'start from the techniques and weights of this file'),
    'run': ('FOLDER', 'keep a run here, with the poses in trajectory.tum'),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('map', metavar='MAP', help='a map from vpr map')
    for name, (metavar, text) in _FLAGS.items():
        parser.add_argument(f'--{name}', metavar=metavar, help=text)
    parser.add_argument(
        '--set',
        type=assignment,
        nargs='+',
        action='extend',
        default=[],
        metavar='NAME:=VALUE',
        help='any other arguments of robot.launch.py, such as odom:=/wheel/odometry',
    )


def assignment(text: str) -> tuple[str, str]:
    """Read NAME:=VALUE."""
    name, value = text.split(':=', 1)
    return name, value


def run(arguments: argparse.Namespace) -> None:
    """Run a robot's nodes. Ctrl-C is the usual way to end that, and so is no error."""
    flags = {name: value for name in ('map', *_FLAGS) if (value := getattr(arguments, name))}
    with suppress(KeyboardInterrupt):
        live(dict(arguments.set) | flags, partial(print, flush=True))
