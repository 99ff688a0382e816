"""The entry point. Only the subcommand that is asked for is imported, so the rest cost nothing."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from vpr_complement import __version__
from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import keep_freed_memory

COMMANDS = {
    'demo': 'map, replay and report on a built-in synthetic site',
    'techniques': 'list the techniques, their weights, and whether each is ready',
    'inspect': 'say what a recording or a map holds, and what is wrong with it',
    'doctor': 'say whether this installation can run the nodes, and what to mend',
    'map': 'build a map from a recording, or add techniques to one',
    'evaluate': 'score a recording against a map, without ROS',
    'localize': 'give the poses that a robot would get from a recording; needs no truth',
    'replay': 'play a recording through the live ROS graph',
    'live': "run a robot's nodes on a live camera topic, without ros2 launch",
    'import': "make a run of other people's results, or merge runs",
    'report': 'say which pair to use, in a page with the whole study',
    'train': 'fine-tune or whiten a technique on recordings of a route',
    'longterm': 'measure how recall falls as a map ages',
    'renew': 'make a map that also holds a newer recording',
    'swap': "change a running robot's map, or change it back",
    'bag': 'write any source as a ROS 2 bag',
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise VprError(f'{message} (see {self.prog} --help)')


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. An error that the user can mend is one line, and exit status 2."""
    argv = sys.argv[1:] if argv is None else argv
    parser = _Parser(prog='vpr', description='Find, fuse and run the best pair of VPR techniques.')
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(metavar='COMMAND', required=True)
    # A supervisor's request to stop leaves things as tidy as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Work is spread over the cores frame by frame; on small matrices, BLAS threads only spin.
    os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Print a path's bytes even if they are no UTF-8.
        sys.stdout.reconfigure(errors='surrogateescape')
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if argv and argv[0] == name:
                file = 'import_' if name == 'import' else name
                module = importlib.import_module(f'vpr_complement.cli.{file}')
                module.add_arguments(command)
                command.set_defaults(command=module.run)
        arguments = parser.parse_args(argv)
        vars(arguments).pop('command')(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As when `head` has read enough. Python would flush again on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (VprError, OSError) as error:
        print(f'vpr: {error}', file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print('vpr: interrupted', file=sys.stderr)
        return 130
    return 0
