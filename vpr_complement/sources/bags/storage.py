"""One file of a bag, in each storage format. A ROS 2 file that was cut short gives what it has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import apsw
import zstandard
from mcap.reader import NonSeekingReader, SeekingReader
from rosbags.rosbag1 import Reader, ReaderError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from vpr_complement.core.errors import VprError

Topic = tuple[str, str]
"""A name and a type."""
Record = tuple[Topic, int, bytes]
"""A message's topic, time of recording and bytes."""

FOREIGN = ' encoded as '
"""Joins a type to its encoding if that is neither ROS 1's nor ROS 2's."""

_ros2_types = cache(lambda: get_typestore(Stores.LATEST))


class Storage(ABC):
    """A file's serialised messages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[Topic] = Counter()
        self.damage = ''
        """Why the file could not be read to its end, if it could not."""
        self._ros1_definitions: dict[str, str] = {}
        self._ros1_types = get_typestore(Stores.EMPTY)
        try:
            self._count()
        except Exception as error:  # Each format fails in its own library's ways.
            self.damage = str(error) or type(error).__name__

    def records(self, names: Collection[str]) -> Iterator[Record]:
        """Read these topics, each in the order of recording, as far as the damage."""
        if any(name in names for name, _ in self.counts):
            with suppress(*[Exception] if self.damage else []):
                yield from self._records(names)

    def deserialize(self, data: bytes, kind: str) -> Any:
        """Read a message. ROS 2's standard types are alike everywhere, so need no definition."""
        if definition := self._ros1_definitions.get(kind):
            if kind not in self._ros1_types.types:
                self._ros1_types.register(get_types_from_msg(definition, kind))
            return self._ros1_types.deserialize_ros1(data, kind)
        if data.startswith(zstandard.FRAME_HEADER):  # No CDR message starts so.
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        return _ros2_types().deserialize_cdr(data, kind)

    @abstractmethod
    def _count(self) -> None:
        """Fill in `counts`. If this fails, what it has counted so far is still readable."""

    @abstractmethod
    def _records(self, names: Collection[str]) -> Iterator[Record]:
        """Read these topics, failing where the file is damaged."""


class Mcap(Storage):
    """Read by its index or, since that is written last, from its start."""

    _indexed = False

    def _count(self) -> None:
        summary = None
        with suppress(Exception), self.path.open('rb') as file:
            summary = SeekingReader(file).get_summary()
        if summary and summary.statistics and summary.chunk_indexes and summary.channels:
            self._indexed = True
            for number, channel in summary.channels.items():
                topic = self._topic(channel, summary.schemas.get(channel.schema_id))
                self.counts[topic] += summary.statistics.channel_message_counts.get(number, 0)
            return
        for topic, _, _ in self._records(None):
            self.counts[topic] += 1

    def _records(self, names: Collection[str] | None) -> Iterator[Record]:
        with self.path.open('rb') as file:
            reader = (SeekingReader if self._indexed else NonSeekingReader)(
                file, validate_crcs=True
            )
            # Only the indexed reader can sort by time without holding the file in memory.
            for schema, channel, message in reader.iter_messages(
                names, log_time_order=self._indexed
            ):
                yield self._topic(channel, schema), message.log_time, message.data

    def _topic(self, channel: Any, schema: Any) -> Topic:
        """Name a channel's type. An MCAP file may hold ROS 1 messages, or ones not from ROS."""
        kind, encoding = schema.name if schema else '', channel.message_encoding
        if encoding == 'ros1' and schema:
            kind = kind if '/msg/' in kind else kind.replace('/', '/msg/', 1)
            self._ros1_definitions[kind] = schema.data.decode()
        elif encoding != 'cdr':
            kind = f'{kind}{FOREIGN}{encoding}'
        return channel.topic, kind


class Sqlite(Storage):
    """Read by row, since an index may point to pages that never reached the disk.

    The standard library's sqlite3 reads a row ahead, and so would lose the last whole one.
    """

    def _count(self) -> None:
        with closing(self._connect()) as database:
            topics = self._topics(database)
        self.counts.update(dict.fromkeys(topics.values(), 0))
        try:
            with closing(self._connect(lenient=False)) as database:
                database.execute('SELECT data FROM messages ORDER BY id DESC LIMIT 1').fetchall()
                numbers = database.execute('SELECT topic_id FROM messages NOT INDEXED')
                self.counts.update(Counter(topics[number] for (number,) in numbers))
        except apsw.Error:  # Only reading the messages shows how many are whole.
            for topic, _, _ in self._records([name for name, _ in topics.values()]):
                self.counts[topic] += 1
            raise

    def _records(self, names: Collection[str]) -> Iterator[Record]:
        with closing(self._connect()) as database:
            topics = {n: topic for n, topic in self._topics(database).items() if topic[0] in names}
            query = (
                'SELECT topic_id, timestamp, data FROM messages NOT INDEXED '
                f'WHERE topic_id IN ({", ".join("?" * len(topics))}) ORDER BY id'
            )
            for number, time, data in database.execute(query, list(topics)):
                yield topics[number], time, data

    def _connect(self, *, lenient: bool = True) -> apsw.Connection:
        # The last messages may be in a write-ahead log, which an immutable database leaves unread.
        mode = 'mode=ro' if Path(f'{self.path}-wal').exists() else 'immutable=1'
        address = f'{self.path.resolve().as_uri()}?{mode}'
        database = apsw.Connection(address, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)
        # This writes nothing, but lets a file be opened that is shorter than its header says.
        database.execute(f'PRAGMA writable_schema = {lenient:d}')
        return database

    def _topics(self, database: apsw.Connection) -> dict[int, Topic]:
        return {row[0]: row[1:] for row in database.execute('SELECT id, name, type FROM topics')}


class Ros1(Storage):
    """Always holds its types' definitions, and cannot be read without its index."""

    def _count(self) -> None:
        try:
            with Reader(self.path) as reader:
                links = list(reader.connections)
        except ReaderError as error:
            raise VprError(f'{error} If it was cut short, run rosbag reindex') from error
        for link in links:
            self.counts[link.topic, link.msgtype] += link.msgcount
            self._ros1_definitions[link.msgtype] = link.msgdef.data

    def _records(self, names: Collection[str]) -> Iterator[Record]:
        with Reader(self.path) as reader:
            wanted = [link for link in reader.connections if link.topic in names]
            for link, time, data in reader.messages(wanted):
                yield (link.topic, link.msgtype), time, data


STORAGES: dict[str, type[Storage]] = {'.mcap': Mcap, '.db3': Sqlite, '.bag': Ros1}
