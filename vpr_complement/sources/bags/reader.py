"""The messages of a ROS 1 or ROS 2 bag, whole or as a power loss left it, without ROS."""

import itertools
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import zstandard
from rosbags.serde import SerdeError

from vpr_complement.core.errors import VprError
from vpr_complement.sources.bags.files import COMPRESSED, kind_of
from vpr_complement.sources.bags.storage import STORAGES, Record, Storage

_TRIED = 10
"""A topic is given up if this many of its first messages are corrupt."""


class BagReader:
    """A bag's files, one after another."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self._parts = {file: STORAGES[kind_of(file)](self._unpacked(file)) for file in files}
        self.topics: dict[str, tuple[str, int]] = {}
        """Each topic's type and number of messages."""
        for part in self._parts.values():
            for (name, kind), count in part.counts.items():
                self.topics[name] = kind, count + self.topics.get(name, ('', 0))[1]
        damaged = {file: part for file, part in self._parts.items() if part.damage}
        if damaged and not any(count for _, count in self.topics.values()):
            cause = next(iter(damaged.values())).damage
            raise VprError(f'{path} is not a readable bag, or ends before any message: {cause}')
        self.faults = [
            f'{file} is cut short or damaged; its first {part.counts.total()} messages are read'
            for file, part in damaged.items()
        ]

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, time of recording and message; None for a message that is corrupt."""
        for part, ((name, kind), time, data) in self._records(topics):
            try:
                message = part.deserialize(data, kind)
            except (SerdeError, zstandard.ZstdError):
                message = None
            yield name, time, message

    def of_types(self, types: Collection[str]) -> list[str]:
        """List the topics of these types that have any message."""
        return [name for name, (kind, count) in self.topics.items() if kind in types and count]

    def first(self, topic: str) -> Any:
        """Give a topic's first message that is not corrupt, or None."""
        messages = itertools.islice(self.messages([topic]), _TRIED)
        return next((message for _, _, message in messages if message), None)

    def times(self) -> Iterator[tuple[str, int]]:
        """Yield the topic and time of recording of every message."""
        return ((name, time) for _, ((name, _), time, _) in self._records(self.topics))

    def _records(self, topics: Collection[str]) -> Iterator[tuple[Storage, Record]]:
        for file, part in self._parts.items():
            try:
                yield from ((part, record) for record in part.records(topics))
            except Exception as error:  # Each format fails in its own library's ways.
                raise VprError(f'{file} is not a readable bag: {error}') from error

    def _unpacked(self, file: Path) -> Path:
        """Give a file that can be read at random: itself, or a copy for as long as this lives."""
        if file.suffix != COMPRESSED:
            return file
        copy = Path(tempfile.mkdtemp(prefix='vpr-')) / file.stem
        weakref.finalize(self, shutil.rmtree, copy.parent)
        try:
            with zstandard.open(file) as packed, copy.open('wb') as unpacked:
                shutil.copyfileobj(packed, unpacked)
        except (OSError, zstandard.ZstdError) as error:
            raise VprError(f'cannot unpack {file} into {copy.parent}: {error}') from error
        return copy
