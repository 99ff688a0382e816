"""Writing output without losing anything: whole files or none, and one writer at a time."""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError

MAX_BYTES = 2**30
SCRATCH = '.vpr-partial'
"""Starts the name of whatever is still being written, or whose writer was killed."""


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """Give a key that sorts names as a person would: 2.jpg before 10.jpg."""
    parts = re.split(r'([0-9]+)', path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the real one's place only if the block succeeds."""
    scratch = path.with_name(f'{SCRATCH}.{os.getpid()}.{path.name}')
    try:
        yield scratch
        with scratch.open('rb') as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON, whole or not at all."""
    with atomically(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + '\n', encoding='utf-8')


def read_json(path: Path) -> Any:
    """Read a JSON file that this package wrote."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise VprError(f'{path} is damaged: {error}') from error


def read_text(path: Path) -> str:
    """Read a user's text file."""
    if path.stat().st_size > MAX_BYTES:
        raise VprError(f'{path} is larger than the limit of {MAX_BYTES >> 20} MiB')
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise VprError(f'{path} is not UTF-8 text; save it as UTF-8') from error


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Create a directory if need be and be its only writer. The lock dies with the process."""
    directory.mkdir(parents=True, exist_ok=True)
    handle = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise VprError(f'{directory} is being written by another process') from None
        for leftover in directory.glob(f'{SCRATCH}.*'):
            leftover.unlink()
        yield
    except OSError as error:
        if error.filename:
            raise
        # A write that fails, as on a full disk, does not say to which file.
        raise VprError(f'cannot finish writing {directory}: {error}') from error
    finally:
        os.close(handle)
