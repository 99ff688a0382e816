"""From what a user writes after --techniques to the techniques themselves."""

import dataclasses
from pathlib import Path

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import MAX_TECHNIQUES, NAME, normalised
from vpr_complement.core.settings import names
from vpr_complement.maps.trained import read_trained
from vpr_complement.runtime.downloads import CHECKSUM
from vpr_complement.runtime.weights import AuthorsFiles
from vpr_complement.techniques.plugins.model import from_onnx
from vpr_complement.techniques.plugins.python_class import (
    entry_points,
    named_entry_point,
    named_file,
)
from vpr_complement.techniques.registry import PRESETS, TECHNIQUES
from vpr_complement.techniques.technique import Technique

FORMS = (
    f'a preset ({", ".join(PRESETS)}), '
    'NAME, NAME=WEIGHTS, NAME=sha256:DIGITS, [NAME=]model.onnx, [NAME=]file.py:Class '
    'or [NAME=]TRAINED_FOLDER'
)


def entries(text: str, base: Path = Path()) -> list[tuple[str, str]]:
    """Split a comma-separated list into each entry's name and its path or hash, if it has one."""
    found = []
    for entry in map(str.strip, text.split(',')):
        name, equals, target = entry.partition('=')
        if equals and NAME.fullmatch(name := name.strip().lower()):
            if not _is_checksum(target := target.strip()):
                target = str(base / Path(target).expanduser())
            found.append((name, target))
        elif set(entry) & set('./:') or (entry and _is_folder(entry, base)):
            path = base / Path(entry).expanduser()
            found.append((normalised(_stem(path)), str(path)))
        else:
            found += [(name, '') for each in names(entry) for name in PRESETS.get(each, [each])]
    return list(dict.fromkeys(found))


def named_techniques(text: str, base: Path = Path()) -> dict[str, Technique]:
    """Make each technique of a list. Relative paths start from the base."""
    listed, techniques = entries(text, base), {}
    if len(listed) > MAX_TECHNIQUES:
        raise VprError(f'there are {len(listed)} techniques, and the limit is {MAX_TECHNIQUES}')
    for name, target in listed:
        if name in techniques:
            raise VprError(f'two techniques are called {name}; write OTHER={target or "PATH"}')
        techniques[name] = _technique(name, target)
    return techniques


def paths_in(text: str) -> list[str]:
    """List the files and folders that a list of techniques names."""
    targets = (target for _, target in entries(text) if target and not _is_checksum(target))
    return [target.partition('.py:')[0] for target in targets]


def _is_checksum(target: str) -> bool:
    return target.lower().startswith('sha256:')


def _is_folder(entry: str, base: Path) -> bool:
    return entry.lower() not in {*TECHNIQUES, *PRESETS, *entry_points()} and (base / entry).is_dir()


def _stem(path: Path) -> str:
    """Name a technique after its class, or else after its file or folder."""
    file, _, kind = path.name.partition('.py:')
    return kind or (path.resolve().name if path.is_dir() else Path(file).stem)


def _technique(name: str, target: str) -> Technique:
    """Make the technique of one entry. `target` is its path or hash, or is empty."""
    if name in TECHNIQUES:
        technique = TECHNIQUES[name]()
        return _with_weights(technique, target) if target else technique
    if not target:
        if name not in entry_points():
            known = choices([*TECHNIQUES, *PRESETS, *entry_points()])
            raise VprError(f'unknown technique {name!r}; choices: {known}')
        return named_entry_point(name)
    file, colon, kind = target.rpartition(':')
    if colon and file.endswith('.py'):
        return named_file(Path(file), kind)
    path = Path(target)
    if not path.exists():
        raise VprError(f'there is no {path} for the technique {name}')
    if path.is_dir():
        return read_trained(path)
    if path.suffix.lower() == '.onnx':
        return from_onnx(path)
    raise VprError(f'{path} is no technique; write {FORMS}')


def _with_weights(technique: Technique, target: str) -> Technique:
    """Give a built-in technique the user's copy of its authors' file, or the hash to expect."""
    first = technique.networks[0] if technique.networks else None
    if not (first and isinstance(first.weights, AuthorsFiles)) or '.py:' in target:
        raise VprError(
            f'{technique.kind} is the name of a built-in technique; write OTHER={target}'
        )
    if _is_checksum(target):
        if not CHECKSUM.fullmatch(target):
            raise VprError(f'{target} is not a hash: write 64 hexadecimal digits after sha256:')
        main, *others = first.weights.files
        files = dataclasses.replace(main, checksum=target), *others
        weights = dataclasses.replace(first.weights, files=files)
    else:
        weights = dataclasses.replace(first.weights, given=Path(target))
    technique.networks[0] = dataclasses.replace(first, weights=weights)
    return technique
