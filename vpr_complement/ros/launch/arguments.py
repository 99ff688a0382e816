"""The launch files' arguments, and how to tell them from those of other launch files.

All launch files of one launch share their arguments. Nav2's bring-up has a `map` and a
`params_file` of its own, so each of ours may also be spelt with the prefix `vpr_`.
"""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from vpr_complement.core.errors import VprError
from vpr_complement.ros import topics
from vpr_complement.ros.launch.graph import parameter_descriptions
from vpr_complement.ros.launch.parameter_files import refuse_unknown_names
from vpr_complement.ros.parameters import LaunchOptions

_PREFIX = 'vpr_'
_ALSO_NAV2S = ('map', 'params_file')

TOPIC_ARGUMENTS = {
    # The argument `selection` is the selection file.
    'selection_topic' if topic == topics.SELECTION else topic.strip('/').replace('/', '_'): topic
    for topic in topics.DESCRIPTIONS
}
"""The argument that remaps each topic."""

_USUAL = ('map', 'run', 'selection', 'techniques', 'radius', 'viewer', 'autostart')
_ON_A_ROBOT = (*_USUAL, 'sleep', 'use_sim_time', 'use_respawn', 'lifecycle_manager')
_READING = ('image_topic', 'truth_topic', 'base_frame', 'truth_frame', 'truth', 'camera_models')
_DECLARED = {
    'robot': _ON_A_ROBOT,
    'nav2': _ON_A_ROBOT,
    'ekf': (*_ON_A_ROBOT, 'ekf_params_file'),
    'replay': (*_USUAL, 'source', 'rate', *_READING, 'domain'),
}
_DESCRIPTIONS = {
    'namespace': 'namespace of the nodes and their topics',
    'params_file': 'parameters of all nodes',
    'log_level': 'log level; by default info',
    'use_respawn': 'restart a node that dies',
    'lifecycle_manager': "start Nav2's manager for the technique nodes; by default beside AMCL",
    'ekf_params_file': "robot_localization's parameters; by default config/ekf.yaml",
    'domain': 'ROS domain; by default a free one',
    'vpr_map': "the map, beside Nav2's bring-up; map and params_file are then left to Nav2",
    'vpr_params_file': "parameters of all nodes, beside Nav2's bring-up",
}


def declared_arguments(launch_file: str) -> dict[str, str]:
    """Give the arguments that a launch file lists, with their descriptions."""
    texts = _DESCRIPTIONS | parameter_descriptions()
    texts |= {each.name: each.metadata['description'] for each in dataclasses.fields(LaunchOptions)}
    names = [*_DECLARED[launch_file], 'namespace', 'params_file', 'log_level']
    names += [_PREFIX + name for name in _ALSO_NAV2S]
    remaps = {
        name: f'remaps {topic}: {topics.DESCRIPTIONS[topic]}'
        for name, topic in TOPIC_ARGUMENTS.items()
    }
    return {name: texts[name] for name in names} | remaps


@dataclass(frozen=True)
class Arguments:
    """What a launch file was given. An argument that is empty counts as not given."""

    values: dict[str, str]
    namespace: str
    """The nodes' namespace, in full."""

    @classmethod
    def read(
        cls, launch_file: str, configurations: Mapping[str, str], typed: Collection[str] | None
    ) -> 'Arguments':
        """Pick this package's arguments out of all that a launch knows.

        `typed` names those on the command line, if the file was launched alone. Otherwise an
        argument that the file does not list may be another's, and so needs the prefix.
        """
        plain = set(declared_arguments(launch_file))
        known = plain | set(parameter_descriptions())
        if typed is not None:
            plain = known
            names = (name.removeprefix(_PREFIX) for name in typed)
            refuse_unknown_names(names, known, f'an argument of {launch_file}.launch.py')
        elif configurations.get(_PREFIX + 'map'):
            plain -= set(_ALSO_NAV2S)
        values = {name: configurations[name] for name in plain if configurations.get(name)}
        for name in known:
            if value := configurations.get(_PREFIX + name):
                values[name] = value
        if values.get('map', '').endswith('.yaml'):
            raise VprError(
                f"{values['map']} is Nav2's kind of map; give this package's map as vpr_map:="
            )
        pushed = configurations.get('ros_namespace', '')
        return cls(values, _namespace(pushed, values.get('namespace', '')))

    def flag(self, name: str, default: bool = False) -> bool:
        """Read an argument that is true or false."""
        value = self.values.get(name, str(default))
        if value.lower() not in ('true', 'false'):
            raise VprError(f'{name} must be true or false, not {value!r}')
        return value.lower() == 'true'

    @property
    def parameters(self) -> dict[str, str]:
        """The arguments that are the nodes' parameters, or that add nodes."""
        known = {*parameter_descriptions(), *(f.name for f in dataclasses.fields(LaunchOptions))}
        return {name: value for name, value in self.values.items() if name in known}

    @property
    def remappings(self) -> dict[str, str]:
        """The new name of each topic that has been given one."""
        return {
            topic: self.values[name]
            for name, topic in TOPIC_ARGUMENTS.items()
            if name in self.values
        }


def _namespace(pushed: str, given: str) -> str:
    """Join the including file's namespace and ours. Nav2 both pushes its own and passes it on."""
    pushed = '/' + pushed.strip('/')
    if given.startswith('/'):
        return '/' + given.strip('/')
    if pushed.endswith('/' + given.strip('/')) or not given:
        return pushed
    return f'{pushed.rstrip("/")}/{given.strip("/")}'
