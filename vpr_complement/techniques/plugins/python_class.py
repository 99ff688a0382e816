"""A user's own Python class, from a file or from an entry point.

A map names such code and holds its hash, but never makes it run: a class runs only once the user
has named both it and its file on this machine, and an entry point only if it is installed.
"""

import ast
import hashlib
import importlib.metadata
import inspect
import os
import sys
import threading
import traceback
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.hashing import digest_of
from vpr_complement.runtime.cache import cache_folder
from vpr_complement.techniques.plugins.model import from_module
from vpr_complement.techniques.technique import Technique, unit
from vpr_complement.techniques.view import View

GROUP = 'vpr_complement.techniques'


def entry_points() -> dict[str, importlib.metadata.EntryPoint]:
    """Give the techniques that other installed packages offer, without loading them."""
    return {entry.name: entry for entry in importlib.metadata.entry_points(group=GROUP)}


@dataclass
class OwnCode(Technique):
    """Calls `describe(image)` of the user's class, on one thread at a time."""

    kind = 'own_code'
    summary = 'A class of your own'
    size = 0
    is_code = True

    origin: str = ''
    """`file.py:Class`, without the folder, or an entry point's name."""
    digest: str = ''

    def __post_init__(self) -> None:
        super().__post_init__()
        self._lock = threading.Lock()
        self.instance, digest = (
            _from_file(self.origin, self.digest) if ':' in self.origin else _installed(self.origin)
        )
        if self.digest not in ('', digest):
            raise VprError(
                f'{self.origin} has been edited since it described the map; run vpr map again'
            )
        self.digest = digest

    def weights(self) -> list[str]:
        """Name the code."""
        return self.trained_on or [f'{self.origin}@{self.digest[:16]}']

    def fit(self, views: Sequence[View]) -> None:
        """Call the class's `fit`, if it has one, and keep the arrays among its attributes."""
        if hasattr(self.instance, 'fit'):
            with _blaming(self.origin):
                self.instance.fit([_bgr(view) for view in views])
            kept = vars(self.instance).items()
            self.fitted = {key: value for key, value in kept if isinstance(value, np.ndarray)}

    def describe(self, view: View) -> np.ndarray:
        """Give the class's descriptor, as one vector of length one."""
        with self._lock, _blaming(self.origin):
            vars(self.instance).update(self.fitted)
            return unit(np.asarray(self.instance.describe(_bgr(view)), np.float32).ravel())


def named_file(path: Path, name: str) -> Technique:
    """Load a class that the user has named, and remember that maps may use it."""
    if not path.is_file():
        raise VprError(f'there is no file {path}')
    digest = digest_of(path)
    approval = _approval(f'{digest}:{name}')
    approval.parent.mkdir(parents=True, exist_ok=True)
    with atomically(approval) as scratch:
        scratch.write_bytes(bytes(path.resolve()))
    return _as_technique(OwnCode(f'{path.name}:{name}', digest))


def named_entry_point(name: str) -> Technique:
    """Load an installed class."""
    return _as_technique(OwnCode(name))


def _as_technique(own: OwnCode) -> Technique:
    if hasattr(own.instance, 'describe'):
        return own
    if hasattr(own.instance, 'state_dict'):
        return from_module(own.instance, own.origin, own.digest)
    raise VprError(f'{own.origin} has no method describe(image), and is no torch.nn.Module')


def _approval(key: str) -> Path:
    """Say where an approval is kept. It holds the path of the approved file."""
    return cache_folder() / 'named' / hashlib.sha256(key.encode()).hexdigest()


def _approved_file(digest: str, name: str) -> Path | None:
    """Give the file with this hash, if the user has approved this class of it."""
    if (approval := _approval(f'{digest}:{name}')).is_file():
        return Path(os.fsdecode(approval.read_bytes()))
    # Version 0.2.0 recorded only the file. That tells which class was meant if it has just one.
    if (approval := _approval(digest)).is_file():
        path = Path(os.fsdecode(approval.read_bytes()))
        with suppress(OSError, SyntaxError, ValueError):
            statements = ast.parse(path.read_bytes()).body
            if [each.name for each in statements if isinstance(each, ast.ClassDef)] == [name]:
                return path
    return None


def _from_file(origin: str, digest: str) -> tuple[Any, str]:
    """Give an instance of an approved class and its file's hash; no instance if that differs."""
    name = origin.rpartition(':')[2]
    if (path := _approved_file(digest, name)) is None:
        raise VprError(
            f'the map was described by {origin}, which runs only once you have named that very '
            f'file and class on this machine: vpr techniques FOLDER/{origin}'
        )
    if not path.is_file():
        raise VprError(f'{path} has gone; name it where it is now: vpr techniques FOLDER/{origin}')
    code = path.read_bytes()
    if (now := hashlib.sha256(code).hexdigest()) != digest:
        return None, now
    module = sys.modules[f'vpr_own_{digest}'] = types.ModuleType(f'vpr_own_{digest}')
    module.__file__ = str(path)
    with _blaming(origin):
        exec(compile(code, path, 'exec'), vars(module))
        return getattr(module, name)(), digest


def _installed(name: str) -> tuple[Any, str]:
    """Give an instance of an entry point's class, and the hash of its file."""
    if name not in (installed := entry_points()):
        raise VprError(f'the map needs the package that offers {name} under {GROUP}; install it')
    with _blaming(name):
        kind = installed[name].load()
        return kind(), digest_of(Path(inspect.getfile(kind)))


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    """Turn an error in the user's code into one line that names the class and the line."""
    try:
        yield
    except Exception as error:  # Anyone's code.
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if each.filename != __file__][:1]
        where = ''.join(f', line {each.lineno}' for each in theirs)
        raise VprError(f'{origin}{where}: {type(error).__name__}: {error}') from error


def _bgr(view: View) -> np.ndarray:
    image = view.image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
