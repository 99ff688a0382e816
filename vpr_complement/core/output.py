"""Output folders. A command deletes only files that we wrote, and only once their successors exist.

New output is written into a hidden folder inside the output folder, and moved up when it is whole.
A command that is killed during that move finishes it when it is run again.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import SCRATCH, locked, read_json, write_json

PLAN = 'plan.json'


@dataclass(frozen=True)
class OutputKind:
    """One kind of output folder, such as a map or a report."""

    name: str
    marker: str
    """The file that readers open first. It is moved in last, so output that has one is whole."""
    contents: Callable[[Path], Iterable[Path]]
    """Lists the files that we may have written into a folder, judging by the marker's content.

    For someone else's folder it lists nothing, or fails to make sense of the marker.
    """

    def files_in(self, folder: Path) -> list[Path]:
        """List our files that are in a folder, relative to it, with the marker last."""
        try:
            listed = {path.relative_to(folder) for path in self.contents(folder) if path.is_file()}
        except (VprError, OSError, ValueError, KeyError, TypeError, AttributeError):
            return []
        root = folder.resolve()
        # A file that is reached through a link lies in another folder, which is not ours to change.
        inside = (name for name in listed if (root / name).parent.resolve() == root / name.parent)
        return sorted(inside, key=lambda name: (name == Path(self.marker), name))

    def unfinished(self, out: Path) -> Path:
        """Say where new output is written until it is whole."""
        return out / f'{SCRATCH}-{self.name}'

    def check(self, out: Path, *, overwrite: bool) -> None:
        """Refuse a folder that holds something else, or our own output unless that may go."""
        if not self.files_in(out):
            if not is_vacant(out, f'{SCRATCH}-{self.name}'):
                raise VprError(
                    f'{out} holds something else, and no {self.name} of ours; choose another'
                )
        elif not overwrite:
            raise VprError(f'{out} exists; choose another --out, or replace it with --overwrite')


def is_vacant(path: Path, *ignored: str) -> bool:
    """Say whether a path is free, or a folder of nothing but half-written and ignored files."""
    if not path.is_dir():
        return not path.exists()
    return all(entry.name.startswith((f'{SCRATCH}.', *ignored)) for entry in path.iterdir())


def keep_apart(out: Path, *inputs: Path | str | None) -> None:
    """Refuse an output that holds one of the inputs, which replacing it would destroy."""
    for path in filter(None, inputs):
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise VprError(f'--out {out} holds the input {path}; choose another')


@contextlib.contextmanager
def writing(
    out: Path, kind: OutputKind, *, overwrite: bool, resume: bool = False, extend: bool = False
) -> Iterator[Path]:
    """Yield a folder to write into. If the block succeeds, its files replace those of `out`.

    With `resume`, the folder outlives a failure, and the next call goes on with it. With `extend`,
    it starts out holding the present output. With `overwrite`, it always starts out empty.
    """
    if out.exists() and not out.is_dir():
        raise VprError(f'{out} exists and is no folder; choose another')
    folder, created = kind.unfinished(out), not out.exists()
    replacement, whole = (folder.with_name(f'{folder.name}.{end}') for end in ('new', 'whole'))
    with locked(out):
        if whole.exists():
            _move_in(whole, out, kind)
        kind.check(out, overwrite=overwrite or extend)
        present = kind.files_in(out)
        shutil.rmtree(replacement, ignore_errors=True)
        if overwrite or not resume:
            shutil.rmtree(folder, ignore_errors=True)
        if overwrite and present:
            folder, resume = replacement, False
        elif present and not folder.exists():
            _link(present, out, replacement)
            replacement.rename(folder)
        folder.mkdir(exist_ok=True)
        try:
            yield folder
            _prepare(folder, out, kind, present)
            folder.rename(whole)
        except BaseException:
            if not (resume and _holds_new_work(folder)):
                shutil.rmtree(folder, ignore_errors=True)
                if created and not any(out.iterdir()):
                    out.rmdir()
            raise
        _move_in(whole, out, kind)


def check_plan(folder: Path, plan: dict[str, Any], out: Path) -> None:
    """Record what a resumable job was asked to do, and refuse to go on with another job's work."""
    earlier = read_json(folder / PLAN) if (folder / PLAN).exists() else None
    if earlier is None:
        folder.mkdir(exist_ok=True)
        write_json(folder / PLAN, plan)
    elif changed := [key for key in plan if earlier.get(key) != plan[key]]:
        raise VprError(
            f'{out} was started with other {changed[0]}; repeat that command, '
            'choose another --out, or start again with --overwrite'
        )


def _link(names: Iterable[Path], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source / name, target / name)
        except OSError:  # Memory cards and network drives have no hard links.
            shutil.copyfile(source / name, target / name)


def _holds_new_work(folder: Path) -> bool:
    return any(path.is_file() and path.stat().st_nlink == 1 for path in folder.rglob('*'))


def _prepare(folder: Path, out: Path, kind: OutputKind, present: list[Path]) -> None:
    """Put the new files safely on disk, and make sure that each has a place to go."""
    replaced, root = set(present), out.resolve()
    for name in kind.files_in(folder):
        for path in (name, *name.parents):
            free = not os.path.lexists(root / path) or path in replaced
            if not free and (path == name or not _is_plain_folder(root / path)):
                raise VprError(f'{out / path} is not ours, and is in the way; move it elsewhere')
        with (folder / name).open('rb') as file:
            os.fsync(file.fileno())


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _move_in(whole: Path, out: Path, kind: OutputKind) -> None:
    """Replace the old files by the new. Every step may be repeated after a crash."""
    new = kind.files_in(whole)
    for name in kind.files_in(out) if new else ():
        (out / name).unlink()
        with contextlib.suppress(OSError):  # Only folders that are now empty go.
            os.removedirs((out / name).parent)
    for name in new:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (whole / name).replace(out / name)
    shutil.rmtree(whole)
