"""Running a robot's graph on a live camera, where there is no `ros2 launch`."""

import json
import os
import site
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.graph import NodeSpec
from vpr_complement.ros.launch.supervisor import Supervisor, require_ros, running

_LOG_PERIOD = 1.0
PACKAGE = 'vpr_complement'


def live(given: Mapping[str, str], say: Callable[[str], None] = print) -> None:
    """Run what robot.launch.py does with these arguments, until a node ends or Ctrl-C comes.

    The nodes use the caller's own ROS domain and middleware settings, as the camera does.
    """
    require_ros()
    plan = _plan(given)
    planned = plan['processes']
    if plan['respawn'] or any(each['package'] != PACKAGE for each in planned):
        name = 'use_respawn' if plan['respawn'] else 'lifecycle_manager'
        raise VprError(f'{name} needs ros2 launch, from a ROS distribution')
    common = ['-r', f'__ns:={plan["namespace"]}', '--log-level', plan['log_level']]
    with running([], {}) as supervisor:
        for each in planned:
            rules = (
                word for rule in each['remappings'].items() for word in ('-r', ':='.join(rule))
            )
            kind = each['executable'].removeprefix('vpr_')
            supervisor.start(NodeSpec(kind, each['name'], each['parameters']), [*common, *rules])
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


def _plan(given: Mapping[str, str]) -> Any:
    """Ask what to start, as the launch files do. That imports ROS, and so has its own process."""
    state = {'configurations': dict(given), 'typed': list(given), 'config': str(_config_folder())}
    command = [sys.executable, '-m', f'{PACKAGE}.ros.launch.describe', 'robot']
    done = subprocess.run(command, input=json.dumps(state), capture_output=True, text=True)
    if done.returncode:
        raise VprError(done.stderr.strip().rpartition('\n')[2])
    return json.loads(done.stdout)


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
