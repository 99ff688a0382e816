"""The graph's description as JSON, for the launch files.

`ros2 launch` runs on the system's Python, which lacks this package's pip dependencies. So it asks
this executable, which runs on the nodes' own.
"""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.output import is_vacant
from vpr_complement.ros.launch.graph import SETTINGS, replay_graph, robot_graph
from vpr_complement.ros.parameters import LaunchOptions


def describe(what: str, given: dict[str, str]) -> Any:
    """Give the nodes of `robot` or `replay`, or the `descriptions` of all parameters."""
    if what == 'descriptions':
        kinds = [LaunchOptions, *(kind for group in SETTINGS.values() for kind in group)]
        fields = (field for kind in kinds for field in dataclasses.fields(kind))
        texts = {field.name: field.metadata['description'] for field in fields}
        return texts | {'use_sim_time': 'take the time from /clock'}
    if what == 'robot':
        return [dataclasses.asdict(node) for node in robot_graph(given)]
    if 'source' not in given:
        raise VprError('no recording was given; add source:=FOLDER_OR_BAG')
    nodes = replay_graph(given)
    if 'run' in given and not is_vacant(Path(given['run']).expanduser()):
        raise VprError(f'{given["run"]} exists; choose another run:=')
    return [dataclasses.asdict(node) for node in nodes]


def main() -> int:
    """Take what to describe as an argument, and the given parameters on standard input."""
    try:
        json.dump(describe(sys.argv[1], json.load(sys.stdin)), sys.stdout)
    except (VprError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == '__main__':
    sys.exit(main())
