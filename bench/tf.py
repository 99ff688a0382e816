"""The memory and time that reading a bag's TF takes, up to the limit: python -m bench.tf [N...]."""

import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.data import print_table
from vpr_complement.core.stamps import SECOND
from vpr_complement.sources.bags.tf import MAX_TRANSFORMS

_READ = """
import pathlib, re, sys
from vpr_complement.core.errors import VprError
from vpr_complement.sources.detect import open_source
try:
    print(len(open_source(pathlib.Path(sys.argv[1])).truth))
except VprError:
    print('refused')
print(int(re.search(r'VmHWM:\\s*(\\d+)', pathlib.Path('/proc/self/status').read_text())[1]) * 1024)
"""


def _messages(count: int) -> Iterator[tuple[int, bytes]]:
    """Serialise odometry at 100 Hz with a correction at 10 Hz. Every message has its own stamp."""
    layout = struct.Struct('<4sIiII8sI12s7d')
    for number in range(count):
        stamp = 1_700_000_000 * SECOND + number * SECOND // 110
        moving = number % 11 > 0
        parent, child = (b'/odom', b'base_link') if moving else (b'/map', b'////odom')
        names = len(parent) + 1, parent, len(child) + 1, child  # Slashes keep the layout fixed.
        transform = moving * number / 110, 0, 0, 0, 0, 0.6, 0.8
        yield stamp, layout.pack(b'\0\1\0\0', 1, *divmod(stamp, SECOND), *names, *transform)


def _write(path: Path, count: int) -> None:
    """Write the tables of a db3 directly, which is ten times as quick as a bag writer."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type);
            CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);
            INSERT INTO topics VALUES
                (1, '/image', 'sensor_msgs/msg/Image'), (2, '/tf', 'tf2_msgs/msg/TFMessage');
            INSERT INTO messages VALUES (1, 1, 0, x'00');
        """)
        database.executemany('INSERT INTO messages VALUES (NULL, 2, ?, ?)', _messages(count))


def main(
    counts: tuple[int, ...] = (100_000, 1_000_000, MAX_TRANSFORMS, MAX_TRANSFORMS + 1),
) -> None:
    """Open each bag in a process of its own."""
    rows: list[list[object]] = []
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            _write(path := Path(folder) / 'tf.db3', count)
            start = time.monotonic()
            poses, peak = subprocess.check_output([sys.executable, '-c', _READ, path]).split()
            rows.append(
                [count, poses.decode(), int(peak) // 10**6, round(time.monotonic() - start)]
            )
    print_table(['TF messages', 'Poses', 'Peak MB', 'Seconds'], rows)


if __name__ == '__main__':
    main(tuple(map(int, sys.argv[1:]))) if sys.argv[1:] else main()
