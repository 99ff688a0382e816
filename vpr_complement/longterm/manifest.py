"""What a long-term benchmark compares, from a YAML file. docs/longterm.md describes it."""

import dataclasses
import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import read_text
from vpr_complement.core.settings import make_settings, setting
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.sources.source import SourceOptions
from vpr_complement.techniques.registry import DEFAULT_POOL
from vpr_complement.training.trainer import TrainingSettings

PRESET = Path(__file__).with_name('robotcar.yaml')

_LISTS = ('galleries', 'queries', 'train', 'radii')


@dataclass(frozen=True)
class BenchmarkSettings:
    """The manifest's own single values. A flag of the same name wins."""

    techniques: str = setting(','.join(DEFAULT_POOL), 'as for vpr map')
    floor: float | None = setting(
        None,
        "the least Recall@1 that is of use to you; by default four fifths of a fresh map's",
        0,
        1,
    )
    exact: bool = setting(False, "the papers' protocol: every frame, fp32, exhaustive search")
    skip_missing: bool = setting(False, 'leave out the recordings that do not exist')


@dataclass(frozen=True)
class Recording:
    """A gallery or a query."""

    name: str
    path: Path
    date: datetime.date | None = None
    """By default that of its first frame."""
    unusual: str = ''
    """Why it is left out of the second fit, such as night."""


@dataclass(frozen=True)
class Manifest:
    """A benchmark scores each query against each gallery, with each technique."""

    base: Path
    """Where the techniques' relative paths start."""
    galleries: list[Recording]
    queries: list[Recording]
    train: list[Recording]
    missing: list[Recording]
    radii: list[float]
    settings: BenchmarkSettings
    source: SourceOptions
    keyframes: KeyframePolicy
    training: TrainingSettings


def read_manifest(path: Path, flags: Mapping[str, Any]) -> Manifest:
    """Read a manifest or, given a folder of RobotCar traversals, the paper's."""
    file, base = (PRESET, path) if path.is_dir() else (path, path.parent)
    kinds = BenchmarkSettings, SourceOptions, KeyframePolicy, TrainingSettings
    known = {*_LISTS, *(field.name for kind in kinds for field in dataclasses.fields(kind))}
    try:
        content = _entries(yaml.load(read_text(file), _Text), known - {'truth', 'radius'})
        if isinstance(content.get('techniques'), list):
            content['techniques'] = ','.join(content['techniques'])
        if content.get('camera_models'):
            content['camera_models'] = str(base / Path(content['camera_models']).expanduser())
        groups = [_recordings(content.get(key) or [], base) for key in _LISTS[:3]]
        radii = sorted(set(map(float, _listed(content.get('radii', [5, 25])))))
        if not radii or not 0 <= radii[0] <= radii[-1] < float('inf'):
            raise ValueError('radii must be distances in metres')
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise VprError(f'{file}: {error}') from error
    values = content | {key: value for key, value in flags.items() if value is not None}
    settings = make_settings(BenchmarkSettings, values)
    missing = [each for group in groups for each in group if not each.path.exists()]
    if missing and not settings.skip_missing:
        raise VprError(f'{file} names {missing[0].path}, which does not exist')
    galleries, queries, train = ([each for each in g if each not in missing] for g in groups)
    for key, present, group in zip(_LISTS, (galleries, queries), groups, strict=False):
        if not present:
            wanted = f'; it needs one of {choices(each.path.name for each in group)}' * bool(group)
            raise VprError(f'{path} has no {key}{wanted}')
    if shared := {each.path.resolve() for each in train} & {q.path.resolve() for q in queries}:
        raise VprError(f'{file} trains on its own query {min(shared)}')
    return Manifest(
        Path() if flags.get('techniques') else base,
        *(galleries, queries, train, missing, radii, settings),
        make_settings(SourceOptions, values),
        make_settings(KeyframePolicy, {'spacing': 0 if settings.exact else None} | values),
        make_settings(TrainingSettings, values),
    )


class _Text(yaml.BaseLoader):
    """Leaves every value as text, since a folder may be called 2015-11-12 or 010."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f'{twice[0]} stands twice')
        return super().construct_mapping(node, deep)


def _entries(content: Any, known: set[str]) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise ValueError(f'expected some of the entries {choices(known)}')
    entries = {key.lower().replace('-', '_'): value for key, value in content.items()}
    if unknown := set(entries) - known:
        raise ValueError(f'unknown entry {choices(unknown)}; choices: {choices(known)}')
    return {key: value for key, value in entries.items() if value != ''}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _recordings(listed: Any, base: Path) -> list[Recording]:
    named = listed.items() if isinstance(listed, dict) else [('', each) for each in _listed(listed)]
    recordings: dict[str, Recording] = {}
    for name, value in named:
        entry = {'path': value} if isinstance(value, str) else value
        entry = _entries(entry, {'path', 'date', 'unusual'})
        if 'path' not in entry:
            raise ValueError(f'the recording {name or len(recordings) + 1} has no path')
        name = name or entry['path']
        if name in recordings:
            raise ValueError(f'{name} stands twice')
        try:
            day = datetime.date.fromisoformat(entry['date']) if 'date' in entry else None
        except ValueError:
            raise ValueError(f'write the date {entry["date"]} of {name} as YYYY-MM-DD') from None
        unusual = '' if entry.get('unusual', 'no').lower() in ('no', 'false') else entry['unusual']
        recordings[name] = Recording(name, base / Path(entry['path']).expanduser(), day, unusual)
    return list(recordings.values())
