"""selection.yaml: a chosen set of techniques with its weights, for one map."""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.core.records import TechniqueSet
from vpr_complement.core.settings import names

VERSION = 2


@dataclass(frozen=True)
class SelectionFile:
    """What a selector needs to start as well as it ended an earlier run."""

    map_id: int
    techniques: TechniqueSet
    weights: dict[str, float]

    def to_yaml(self) -> str:
        """Give the file's text."""
        content = {
            'version': VERSION,
            **dataclasses.asdict(self),
            'techniques': list(self.techniques),
        }
        header = "# Give this file to the robot's launch file as selection:=, with its map.\n"
        return header + yaml.safe_dump(content, sort_keys=False)


def read_selection_file(path: Path, map_id: int, related: Collection[int] = ()) -> SelectionFile:
    """Read a selection file, and refuse one that was made on neither this map nor a related one."""
    try:
        content = yaml.safe_load(read_text(path))
        if not isinstance(content, dict):
            raise ValueError('it holds no entries')
        if int(content['version']) > VERSION:
            raise VprError(f'{path} is from a newer release of vpr_complement; upgrade')
        subset = tuple(sorted(set(names(content['techniques']))))
        weights = {name: _weight(content['weights'], name) for name in subset}
        saved = SelectionFile(int(content['map_id']), subset, weights)
    except KeyError as error:
        raise VprError(f'{path} lacks the entry {error}; vpr report writes whole files') from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise VprError(f'{path} is not a selection file from vpr report: {error}') from error
    if not subset:
        raise VprError(f'{path} names no technique')
    if saved.map_id not in (map_id, *related):
        raise VprError(f'{path} was made on map {saved.map_id}, and this is map {map_id}')
    return saved


def _weight(weights: Any, name: str) -> float:
    value = weights[name]
    if value is None or not 0 < float(value) < math.inf:
        raise ValueError(f'{name} cannot be {"empty" if value is None else value}')
    return float(value)
