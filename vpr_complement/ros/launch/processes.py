"""The processes that each launch file starts: the graph, and Nav2's or robot_localization's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.output import is_vacant
from vpr_complement.core.settings import make_settings
from vpr_complement.ros import topics
from vpr_complement.ros.launch.arguments import Arguments
from vpr_complement.ros.launch.graph import NodeSpec, node_spec, replay_graph, robot_graph
from vpr_complement.ros.launch.parameter_files import ParameterFiles
from vpr_complement.ros.parameters import GraphParameters

PACKAGE = 'vpr_complement'
MANAGER = 'lifecycle_manager_vpr'
EKF = 'ekf_filter_node_map'
"""A robot may have an `ekf_filter_node` already, for its odometry."""


@dataclass(frozen=True)
class Process:
    """One node of any package, as `ros2 launch` needs to know it."""

    package: str
    executable: str
    name: str
    parameters: dict[str, Any]
    remappings: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """Parameter files, over which `parameters` win."""


def processes(launch_file: str, arguments: Arguments, config: Path) -> list[Process]:
    """Describe all that a launch file starts. `config` is the folder of the package's own files."""
    files = ParameterFiles(_files(launch_file, arguments, config), arguments.namespace)
    given = files.shared() | arguments.parameters
    nodes = _replay(given) if launch_file == 'replay' else robot_graph(given)
    remappings, others = arguments.remappings, []
    if launch_file == 'ekf':
        nodes.append(node_spec('relay', 'relay', given))
        others.append(_ekf(arguments, given, config))
        # The filter is the localiser whose estimate is checked, and corrected after a kidnap.
        remappings = {topics.AMCL_POSE: others[0].remappings['odometry/filtered']} | remappings
    files.check(nodes)
    own = []
    for node in nodes:
        from_files = node_spec(node.kind, node.name, files.values_for(node)).parameters
        parameters = from_files | node.parameters
        own.append(Process(PACKAGE, f'vpr_{node.kind}', node.name, parameters, remappings))
    if launch_file != 'replay' and arguments.flag('lifecycle_manager', launch_file == 'nav2'):
        others.append(_manager([each for each in own if each.executable == 'vpr_technique']))
    return own + others


def _files(launch_file: str, arguments: Arguments, config: Path) -> list[Path]:
    """List the parameter files. Beside a localiser, the user's comes on top of the package's."""
    given = arguments.values.get('params_file')
    users = [Path(given).expanduser()] if given else []
    if launch_file in ('nav2', 'ekf'):
        return [config / 'robot.yaml', config / 'nav2.yaml', *users]
    return users or [config / f'{launch_file}.yaml']


def _replay(given: dict[str, Any]) -> list[NodeSpec]:
    if 'source' not in given:
        raise VprError('no recording was given; add source:=FOLDER_OR_BAG')
    nodes = replay_graph(given)
    if 'run' in given and not is_vacant(Path(given['run']).expanduser()):
        raise VprError(f'{given["run"]} exists; choose another run:=')
    return nodes


def _manager(techniques: list[Process]) -> Process:
    """Describe Nav2's lifecycle manager, and leave the starting of the technique nodes to it."""
    autostart = all(each.parameters.get('autostart', True) for each in techniques)
    for each in techniques:
        each.parameters['autostart'] = False
    parameters = {
        'node_names': [each.name for each in techniques],
        'autostart': autostart,
        'bond_timeout': 0.0,  # These nodes keep no bond.
    }
    return Process('nav2_lifecycle_manager', 'lifecycle_manager', MANAGER, parameters)


def _ekf(arguments: Arguments, given: dict[str, Any], config: Path) -> Process:
    """Describe robot_localization's filter, as the owner of the transform from map to odom."""
    file = Path(arguments.values.get('ekf_params_file', config / 'ekf.yaml')).expanduser()
    if not file.is_file():  # Launch itself would only warn.
        raise VprError(f'there is no parameter file {file}')
    place_map = make_settings(GraphParameters, given).open_map()
    parameters: dict[str, Any] = dict.fromkeys(('map_frame', 'world_frame'), place_map.frame_id)
    parameters['use_sim_time'] = str(given.get('use_sim_time')).lower() == 'true'
    if base := given.get('base_frame'):
        parameters['base_link_frame'] = base

    # Tracked poses are coarser and not free of odometry, but such a map gives no others.
    has_landmarks = place_map.manifest.features and any(r.calibration for r in place_map.recordings)

    def named(topic: str) -> str:
        return arguments.remappings.get(topic, topic)

    remappings = {
        'odom': named(topics.EKF_ODOMETRY),
        'measurement': named(topics.MEASUREMENT if has_landmarks else topics.POSE),
        'odometry/filtered': named(topics.EKF_ESTIMATE),
        'rostopic://set_pose': named(topics.INITIAL_POSE),
        '/tf': named(topics.TF),
        '/tf_static': named(topics.TF_STATIC),
    }
    return Process('robot_localization', 'ekf_node', EKF, parameters, remappings, [str(file)])
