"""A launch file's arguments and processes as JSON.

`ros2 launch` runs on the system's Python, which lacks this package's pip dependencies. So it asks
this executable, which runs on the nodes' own.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.arguments import Arguments, declared_arguments
from vpr_complement.ros.launch.graph import parameter_descriptions
from vpr_complement.ros.launch.processes import processes


def describe(launch_file: str, launch: Mapping[str, Any]) -> dict[str, Any]:
    """Give the arguments to declare or, if the state of a launch is given, what to start."""
    if not launch:
        return declared_arguments(launch_file)
    arguments = Arguments.read(launch_file, launch['configurations'], launch['typed'])
    started = processes(launch_file, arguments, Path(launch['config']))
    return {
        'processes': [dataclasses.asdict(each) for each in started],
        'namespace': arguments.namespace,
        'log_level': arguments.values.get('log_level', 'info'),
        'respawn': arguments.flag('use_respawn'),
        'domain': arguments.values.get('domain'),
        'known_parameters': sorted(parameter_descriptions()),
    }


def main() -> int:
    """Take the launch file's name as an argument, and the launch's state on standard input."""
    try:
        json.dump(describe(sys.argv[1], json.load(sys.stdin)), sys.stdout)
    except (VprError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == '__main__':
    sys.exit(main())
