"""The graph's description as `ros2 launch` actions."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from vpr_complement.core.errors import VprError
from vpr_complement.evaluation.evaluator import vacate_run
from vpr_complement.ros.graph import SETTINGS, NodeSpec, replay_graph, robot_graph
from vpr_complement.ros.isolation import private_domain
from vpr_complement.ros.parameters import LaunchOptions

PACKAGE = 'vpr_complement'

_held = ExitStack()
"""Keeps a replay's domain reserved until the launch ends."""


def config_file(name: str) -> str:
    """Give the path of an installed file of config/."""
    return str(Path(get_package_share_directory(PACKAGE)) / 'config' / name)


def robot(
    parameters: Sequence[str], remappable: Mapping[str, str], params_file: str
) -> LaunchDescription:
    """Describe the robot's launch. The middleware's settings are left as they are."""

    def start(arguments: dict[str, str], given: dict[str, str]) -> list[Any]:
        remappings = [(topic, arguments[topic]) for topic in remappable]
        respawn = arguments['use_respawn'].lower() == 'true'
        options = {'remappings': remappings, 'respawn': respawn, 'respawn_delay': 2.0}
        return [_action(node, arguments, **options) for node in robot_graph(given)]

    extra = [
        DeclareLaunchArgument(t, default_value=t, description=text)
        for t, text in remappable.items()
    ]
    extra.append(
        DeclareLaunchArgument(
            'use_respawn', default_value='false', description='restart a node that dies'
        )
    )
    return _description(parameters, extra, params_file, start)


def replay(parameters: Sequence[str], params_file: str) -> LaunchDescription:
    """Describe a replay's launch, in a private domain on loopback. It ends with the recording."""

    def start(arguments: dict[str, str], given: dict[str, str]) -> list[Any]:
        if 'source' not in given:
            raise VprError('no recording was given; add source:=FOLDER_OR_BAG')
        nodes = replay_graph(given)
        if 'run' in given:
            vacate_run(Path(given['run']).expanduser(), overwrite=False)
        domain = int(arguments['domain']) if arguments['domain'] else None
        environment = _held.enter_context(private_domain(domain))
        options = {'additional_env': environment}
        actions = [_action(node, arguments, on_exit=Shutdown(), **options) for node in nodes]
        return [LogInfo(msg=f'ROS_DOMAIN_ID={environment["ROS_DOMAIN_ID"]}, on loopback'), *actions]

    extra = [
        DeclareLaunchArgument(
            'domain', default_value='', description='ROS domain; by default a free one'
        )
    ]
    return _description(parameters, extra, params_file, start)


def _description(
    parameters: Sequence[str],
    extra: list[DeclareLaunchArgument],
    params_file: str,
    start: Callable[[dict[str, str], dict[str, str]], list[Any]],
) -> LaunchDescription:
    """An argument that is left empty leaves its parameter to the parameter file."""
    kinds = {kind for group in SETTINGS.values() for kind in group} | {LaunchOptions}
    texts = {
        f.name: f.metadata['description']
        for kind in sorted(kinds, key=str)
        for f in dataclasses.fields(kind)
    }
    texts['use_sim_time'] = 'take the time from /clock'
    declared = [
        DeclareLaunchArgument(name, default_value='', description=texts[name])
        for name in parameters
    ]
    usual = [
        DeclareLaunchArgument(
            'namespace', default_value='', description='namespace of nodes and topics'
        ),
        DeclareLaunchArgument(
            'params_file', default_value=params_file, description='parameters of all nodes'
        ),
        DeclareLaunchArgument('log_level', default_value='info', description='log level'),
    ]

    def opaque(context: LaunchContext) -> list[Any]:
        arguments = dict(context.launch_configurations)
        return start(arguments, {name: arguments[name] for name in parameters if arguments[name]})

    return LaunchDescription([*declared, *extra, *usual, OpaqueFunction(function=opaque)])


def _action(node: NodeSpec, arguments: Mapping[str, str], **options: Any) -> Node:
    # Left to itself, launch would read a path such as 2024 or `on` as YAML.
    parameters = {
        key: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for key, value in node.parameters.items()
    }
    return Node(
        package=PACKAGE,
        executable=f'vpr_{node.kind}',
        name=node.name,
        namespace=arguments['namespace'],
        parameters=[arguments['params_file'], parameters],
        ros_arguments=['--log-level', arguments['log_level']],
        output='screen',
        **options,
    )
