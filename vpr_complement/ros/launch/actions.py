"""The graph's description as `ros2 launch` actions. This imports nothing that pip installs."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.isolation import private_domain

PACKAGE = 'vpr_complement'

Arguments = dict[str, tuple[str, str]]
"""Launch arguments by name, each with its default and its description."""

_held = ExitStack()
"""Keeps a replay's domain reserved until the launch ends."""


def robot(parameters: Sequence[str], topics: Mapping[str, str]) -> LaunchDescription:
    """Describe the robot's launch. The middleware's settings are left as they are."""

    def start(nodes: list[Any], arguments: dict[str, str]) -> list[Any]:
        options = {
            'remappings': [(topic, arguments[topic]) for topic in topics],
            'respawn': arguments['use_respawn'].lower() == 'true',
            'respawn_delay': 2.0,
        }
        return [_action(node, arguments, **options) for node in nodes]

    own = {topic: (topic, text) for topic, text in topics.items()}
    own['use_respawn'] = 'false', 'restart a node that dies'
    return _description('robot', parameters, own, start)


def replay(parameters: Sequence[str]) -> LaunchDescription:
    """Describe a replay's launch, in a private domain on loopback. It ends with the recording."""

    def start(nodes: list[Any], arguments: dict[str, str]) -> list[Any]:
        domain = int(arguments['domain']) if arguments['domain'] else None
        environment = _held.enter_context(private_domain(domain))
        return [
            LogInfo(msg=f'ROS_DOMAIN_ID={environment["ROS_DOMAIN_ID"]}, on loopback'),
            *(_action(n, arguments, on_exit=Shutdown(), additional_env=environment) for n in nodes),
        ]

    return _description('replay', parameters, {'domain': ('', 'by default a free one')}, start)


def _description(
    graph: str,
    parameters: Sequence[str],
    own: Arguments,
    start: Callable[[list[Any], dict[str, str]], list[Any]],
) -> LaunchDescription:
    """Declare the arguments. One that is left empty leaves its parameter to the parameter file."""
    texts = _ask('descriptions', {})
    params_file = Path(get_package_share_directory(PACKAGE)) / 'config' / f'{graph}.yaml'
    declared: Arguments = {
        **{name: ('', texts[name]) for name in parameters},
        **own,
        'namespace': ('', 'namespace of the nodes and their topics'),
        'params_file': (str(params_file), 'parameters of all nodes'),
        'log_level': ('info', 'log level'),
    }

    def opaque(context: LaunchContext) -> list[Any]:
        arguments = dict(context.launch_configurations)
        if not Path(arguments['params_file']).is_file():  # Launch itself would only warn.
            raise VprError(f'there is no parameter file {arguments["params_file"]}')
        given = {name: arguments[name] for name in parameters if arguments[name]}
        return start(_ask(graph, given), arguments)

    actions = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declared.items()
    ]
    return LaunchDescription([*actions, OpaqueFunction(function=opaque)])


def _ask(what: str, given: Mapping[str, str]) -> Any:
    """Call `describe.describe` in a process on the nodes' Python, which has the pip packages."""
    executable = Path(get_package_prefix(PACKAGE)) / 'lib' / PACKAGE / 'vpr_describe'
    done = subprocess.run(
        [executable, what], input=json.dumps(given), capture_output=True, text=True
    )
    if done.returncode:
        raise VprError(done.stderr.strip().rpartition('\n')[2])
    return json.loads(done.stdout)


def _action(node: Mapping[str, Any], arguments: Mapping[str, str], **options: Any) -> Node:
    # Left to itself, launch would read a path such as 2024 or `on` as YAML.
    parameters = {
        key: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for key, value in node['parameters'].items()
    }
    return Node(
        package=PACKAGE,
        executable=f'vpr_{node["kind"]}',
        name=node['name'],
        namespace=arguments['namespace'],
        parameters=[arguments['params_file'], parameters],
        ros_arguments=['--log-level', arguments['log_level']],
        output='screen',
        **options,
    )
