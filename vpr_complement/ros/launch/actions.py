"""The graph's description as `ros2 launch` actions. This imports nothing that pip installs."""

import asyncio
import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ament_index_python.packages import (
    PackageNotFoundError,
    get_package_prefix,
    get_package_share_directory,
)
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    LogInfo,
    OpaqueCoroutine,
    OpaqueFunction,
    Shutdown,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.watchdog import (
    PERIOD,
    PROGRESS_FILE,
    STATE_FOLDER,
    GraphWatchdog,
    Patience,
    WatchedNode,
)

PACKAGE = 'vpr_complement'

_held = ExitStack()
"""Keeps a replay's domain reserved, and the scratch folders, until the launch ends."""
atexit.register(_held.close)


def description(launch_file: str) -> LaunchDescription:
    """Describe one of the package's launch files, by its name."""

    def start(context: LaunchContext) -> list[Any]:
        plan = _ask(launch_file, _state_of(context))
        _keep_known_parameters(context, plan['known_parameters'])
        scratch = _held.enter_context(tempfile.TemporaryDirectory(prefix='vpr-'))
        return (_replay if launch_file == 'replay' else _robot)(plan, Path(scratch))

    declarations = [
        DeclareLaunchArgument(name, default_value='', description=text)
        for name, text in _ask(launch_file, {}).items()
    ]
    # Without the group, these defaults would replace those of the files that are included later.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=start)])])


def _state_of(context: LaunchContext) -> dict[str, Any]:
    configurations = context.launch_configurations
    alone = PACKAGE in sys.argv  # As in: ros2 launch vpr_complement robot.launch.py
    return {
        'configurations': {k: v for k, v in configurations.items() if isinstance(v, str)},
        'typed': [word.partition(':=')[0] for word in context.argv] if alone else None,
        'config': str(Path(get_package_share_directory(PACKAGE)) / 'config'),
    }


def _keep_known_parameters(context: LaunchContext, known: list[str]) -> None:
    """Leave out what an including file has set for all of its nodes, if ours would refuse it."""
    configurations = context.launch_configurations
    if shared := configurations.get('global_params'):
        kept = [each for each in shared if not isinstance(each, tuple) or each[0] in known]
        configurations['global_params'] = kept


def _robot(plan: Mapping[str, Any], scratch: Path) -> list[Any]:
    """Start a robot's processes. The middleware's settings are left as they are."""
    options = {'respawn': plan['respawn'], 'respawn_delay': 2.0}
    environment = {STATE_FOLDER: str(scratch)}
    return [_node(each, plan, additional_env=environment, **options) for each in plan['processes']]


def _replay(plan: Mapping[str, Any], scratch: Path) -> list[Any]:
    """Start a replay in a private domain on loopback. It ends with the recording, or a failure."""
    domain = plan['domain']
    if domain and not domain.isdecimal():
        raise VprError(f'domain must be a whole number, not {domain!r}')
    progress_file = scratch / 'progress.json'
    environment = _held.enter_context(private_domain(int(domain) if domain else None))
    environment[PROGRESS_FILE] = str(progress_file)

    def end(event: Any, context: LaunchContext) -> Any:
        name = nodes[event.action]['name']
        if (name, event.returncode) != ('player', 0) and not context.is_shutdown:
            raise VprError(f'the node {name} ended with status {event.returncode}')
        return None if context.is_shutdown else Shutdown()

    nodes: dict[Node, Any] = {
        _node(each, plan, on_exit=end, additional_env=environment): each
        for each in plan['processes']
    }
    return [
        LogInfo(msg=f'ROS_DOMAIN_ID={environment["ROS_DOMAIN_ID"]}, on loopback'),
        *nodes,
        OpaqueCoroutine(coroutine=_watch, args=[nodes, progress_file], ignore_context=True),
    ]


async def _watch(nodes: Mapping[Node, Any], progress_file: Path) -> None:
    """End the launch with an error if a node stays stopped, or hangs while it is waited for."""
    while not all('pid' in (action.process_details or ()) for action in nodes):
        await asyncio.sleep(PERIOD)
    watched = [
        WatchedNode(
            each['executable'].removeprefix('vpr_'),
            each['name'],
            each['parameters'],
            action.process_details['pid'],
        )
        for action, each in nodes.items()
    ]
    watchdog = GraphWatchdog(watched, progress_file, Patience(), lambda s: print(s, flush=True))
    try:
        while True:
            watchdog.look()
            await asyncio.sleep(PERIOD)
    finally:
        for node in watchdog.stopped():  # It can then finish its work too.
            os.kill(node.pid, signal.SIGCONT)


def _ask(launch_file: str, state: Mapping[str, Any]) -> Any:
    """Call `describe.describe` in a process on the nodes' Python, which has the pip packages."""
    executable = Path(get_package_prefix(PACKAGE)) / 'lib' / PACKAGE / 'vpr_describe'
    done = subprocess.run(
        [executable, launch_file], input=json.dumps(state), capture_output=True, text=True
    )
    if done.returncode:
        raise VprError(done.stderr.strip().rpartition('\n')[2])
    return json.loads(done.stdout)


def _node(process: Mapping[str, Any], plan: Mapping[str, Any], **options: Any) -> Node:
    try:
        get_package_prefix(package := process['package'])
    except PackageNotFoundError:
        debian = f'ros-{os.environ.get("ROS_DISTRO", "$ROS_DISTRO")}-{package.replace("_", "-")}'
        raise VprError(f'{process["name"]} needs the package {package}; install {debian}') from None
    # Left to itself, launch would read a path such as 2024 or `on` as YAML.
    parameters = {
        key: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for key, value in process['parameters'].items()
    }
    return Node(
        package=package,
        executable=process['executable'],
        name=process['name'],
        namespace=plan['namespace'],
        parameters=[*process['files'], parameters],
        remappings=list(process['remappings'].items()),
        ros_arguments=['--log-level', plan['log_level']],
        output='screen',
        **options,
    )
