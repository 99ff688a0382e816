"""ROS's parameter files, read before any node starts so that a mistake in one is named once."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.ros.launch.graph import SETTINGS, NodeSpec, parameter_descriptions

_PARAMETERS = 'ros__parameters'
_EVERY_NODE = '/**'


def refuse_unknown_names(given: Iterable[str], known: Iterable[str], what: str) -> None:
    """Refuse a name that is not known, and suggest the nearest one that is."""
    known = sorted(known)
    for name in sorted(set(given).difference(known)):
        nearest = difflib.get_close_matches(name, known, 1)
        hint = f'did you mean {nearest[0]}?' if nearest else 'docs/nodes.md lists them'
        raise VprError(f'{name} is not {what}; {hint}')


class Section(NamedTuple):
    """The parameters that a file gives to the nodes whose names match a pattern."""

    file: Path
    pattern: str
    values: dict[str, Any]

    def matches(self, namespace: str, name: str) -> bool:
        """Say whether it is for this node. As in Nav2, the pattern may leave the namespace out."""
        wildcards = {'**': r'(/\w+)*', '*': r'/\w+'}
        parts = filter(None, self.pattern.split('/'))
        pattern = ''.join(wildcards.get(part, '/' + re.escape(part)) for part in parts)
        return any(re.fullmatch(pattern, f'{each}/{name}') for each in (namespace.rstrip('/'), ''))

    @property
    def is_for_one_node(self) -> bool:
        """Whether its pattern ends with a node's name, and not with a wildcard."""
        return not self.pattern.endswith('*')


def read_sections(file: Path) -> list[Section]:
    """Read a parameter file."""
    if not file.is_file():
        raise VprError(f'there is no parameter file {file}')

    def sections(pattern: str, content: Any) -> Iterator[Section]:
        if not isinstance(content, dict):
            raise VprError(
                f'{file} is not a parameter file: {pattern or "it"} has no {_PARAMETERS}'
            )
        for key, inner in content.items():
            if key == _PARAMETERS and isinstance(inner, dict):
                yield Section(file, pattern, {str(name): inner[name] for name in inner})
            elif key != _PARAMETERS:
                yield from sections(f'{pattern}/{str(key).strip("/")}', inner)

    try:
        return list(sections('', yaml.safe_load(read_text(file))))
    except yaml.YAMLError as error:
        raise VprError(f'{file} is not a parameter file: {error}') from error


class ParameterFiles:
    """What some files say to the graph. A later file wins, and within one a node's own section."""

    def __init__(self, files: Iterable[Path], namespace: str) -> None:
        self._namespace = namespace
        self._sections = [
            section
            for file in files
            for section in sorted(read_sections(file), key=lambda each: each.is_for_one_node)
        ]

    def shared(self) -> dict[str, Any]:
        """Give the values that are the same for all nodes, and so may shape the graph."""
        values: dict[str, Any] = {}
        for section in self._sections:
            if section.pattern == _EVERY_NODE:
                values |= section.values
            else:
                values = {key: values[key] for key in values.keys() - section.values.keys()}
        return values

    def values_for(self, node: NodeSpec) -> Mapping[str, Any]:
        """Give the values for one node."""
        values: dict[str, Any] = {}
        for section in self._sections:
            if section.matches(self._namespace, node.name):
                values |= section.values
        return values

    def check(self, nodes: Iterable[NodeSpec]) -> None:
        """Refuse a misspelt parameter or node. Sections for other programs are left alone."""
        kinds = {kind: kind for kind in SETTINGS} | {node.name: node.kind for node in nodes}
        ours: set[Path] = set()
        foreign: set[Path] = set()
        for section in self._sections:
            name, file = section.pattern.rpartition('/')[2], section.file
            if any(section.matches(self._namespace, each) for each in kinds):
                ours.add(file)
                known = parameter_descriptions(kinds.get(name))
                node = f'the node {name}' if name in kinds else 'any node'
                refuse_unknown_names(
                    section.values, known, f'a parameter of {node}, but {file} sets it'
                )
            elif section.values.keys() - parameter_descriptions().keys():
                foreign.add(file)
            elif name not in kinds and difflib.get_close_matches(name, SETTINGS, 1, 0.8):
                refuse_unknown_names([name], kinds, f'a node, but {file} names it')
        for file in foreign - ours:
            raise VprError(
                f"{file} has no parameters for this package's nodes; if it is Nav2's, give this "
                "package's map as vpr_map:=, which leaves map and params_file to Nav2"
            )
