"""vpr replay"""

import argparse
from functools import partial
from pathlib import Path

from vpr_complement.cli.scoring import add_scoring_arguments, check_run, open_map, show_run
from vpr_complement.cli.shared import add_settings
from vpr_complement.core.output import keep_apart
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.evaluator import new_run
from vpr_complement.ros.launch.graph import replay_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import require_ros, running
from vpr_complement.ros.parameters import GraphParameters, PlayerParameters
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions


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
    require_ros()
    place_map, out = open_map(arguments), arguments.out
    given = vars(arguments) | {'frozen': True, 'delay': None}
    source = partial(open_source, Path(arguments.source), make_settings(SourceOptions, given))
    keep_apart(out, arguments.map, arguments.source, arguments.truth, arguments.selection)
    with new_run(out, place_map.map_id, arguments.source, overwrite=arguments.overwrite) as folder:
        nodes = replay_graph(given | {'run': str(folder)}, dict(arguments.delay))
        with private_domain(arguments.domain) as environment:
            domain = environment['ROS_DOMAIN_ID']
            print(f'Replaying on loopback: {len(nodes)} nodes, ROS_DOMAIN_ID={domain}', flush=True)
            with running(nodes, environment) as supervisor:
                supervisor.wait_for('player')
        warnings = check_run(folder, source)
    show_run(out, warnings)
