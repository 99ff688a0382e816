"""Running a robot's graph on a live camera, where there is no `ros2 launch`."""

import os
import site
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.arguments import Arguments
from vpr_complement.ros.launch.graph import NodeSpec
from vpr_complement.ros.launch.processes import PACKAGE, processes
from vpr_complement.ros.launch.supervisor import Supervisor, require_ros, running

_LOG_PERIOD = 1.0
_NEEDS_LAUNCH = ('use_respawn', 'lifecycle_manager')


def live(given: Mapping[str, str], say: Callable[[str], None] = print) -> None:
    """Run what robot.launch.py does with these arguments, until a node ends or Ctrl-C comes.

    The nodes use the caller's own ROS domain and middleware settings, as the camera does.
    """
    require_ros()
    arguments = Arguments.read('robot', given, given)
    if wanted := [name for name in _NEEDS_LAUNCH if arguments.flag(name)]:
        raise VprError(f'{wanted[0]} needs ros2 launch, from a ROS distribution')
    planned = processes('robot', arguments, _config_folder())
    common = ['-r', f'__ns:={arguments.namespace}']
    common += ['--log-level', arguments.values.get('log_level', 'info')]
    with running([], {}) as supervisor:
        for each in planned:
            rules = (word for rule in each.remappings.items() for word in ('-r', ':='.join(rule)))
            node = NodeSpec(each.executable.removeprefix('vpr_'), each.name, each.parameters)
            supervisor.start(node, [*common, *rules])
        domain = os.environ.get('ROS_DOMAIN_ID') or '0'
        say(f'Running {len(planned)} nodes on ROS_DOMAIN_ID={domain}; Ctrl-C stops them')
        done = threading.Event()
        relay = threading.Thread(target=_relay_logs, args=(supervisor, done, say))
        relay.start()
        try:
            supervisor.wait_for('gate')
        finally:
            done.set()
            relay.join()


def _relay_logs(supervisor: Supervisor, done: threading.Event, say: Callable[[str], None]) -> None:
    """Pass on each whole line that the nodes log, such as a warning that no image arrives."""
    said = dict.fromkeys(supervisor.processes, 0)
    while not done.wait(_LOG_PERIOD):
        for name, count in said.items():
            lines = supervisor.log_of(name).split('\n')[:-1]
            said[name] = len(lines)
            for line in lines[count:]:
                say(line)


def _config_folder() -> Path:
    """Find the parameter files: in a checkout, or wherever pip or colcon has installed them."""
    prefixes: Iterable[str | Path] = (
        *Path(__file__).parents,
        *(sys.prefix, site.getuserbase()),
        *filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)),
    )
    folders = [Path(__file__).parents[3], *(Path(each, 'share', PACKAGE) for each in prefixes)]
    for folder in folders:
        if (folder / 'config/robot.yaml').is_file():
            return folder / 'config'
    raise VprError(f'the installation lacks share/{PACKAGE}/config/robot.yaml; install it again')
