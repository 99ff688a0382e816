"""The processor time and memory that a run takes, from Linux's /proc."""

import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PERIOD = 5.0
"""Seconds between samples. Reading a process's memory takes some milliseconds."""
_NODE = re.compile(rb'vpr_complement(?:\.ros\.nodes\.|/vpr_)([a-z]+)\0')

Processes = Callable[[], list[int]]


class Usage(NamedTuple):
    """What the processes of a run took together, once they had started."""

    milliseconds: float
    """Of one core, for each frame."""
    megabytes: float
    """At most, with shared pages counted once."""
    processes: int


def this_process() -> list[int]:
    """List the one process of a run without ROS."""
    return [os.getpid()]


def launched_nodes() -> list[int]:
    """List our nodes that were launched together with this one, but for a player and a viewer.

    If no technique is among them, the nodes were started one by one, and none is listed.
    """
    kinds = {}
    for folder in Path('/proc').glob('[0-9]*'):
        with suppress(OSError):  # A process may end at any moment.
            is_sibling = int(_status(int(folder.name))[1]) == os.getppid()
            if is_sibling and (found := _NODE.search((folder / 'cmdline').read_bytes())):
                kinds[int(folder.name)] = found[1]
    listed = [process for process, kind in kinds.items() if kind not in (b'player', b'viewer')]
    return listed if b'technique' in kinds.values() else []


class UsageMeter:
    """Samples some processes every few seconds, from the first frame on."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._sampled_at = -math.inf
        self._ticks: dict[int, int] = {}
        self._spent = self._frames = self._unsampled = self._kilobytes = 0

    def count_frame(self) -> bool:
        """Count a frame, and say whether it is time for a sample."""
        self._unsampled += 1
        return time.monotonic() - self._sampled_at > _PERIOD

    def sample(self) -> Usage | None:
        """Give the usage so far; None if it cannot be told yet, or a process has just ended."""
        ticks, kilobytes = {}, 0
        with suppress(OSError, IndexError):
            for process in self._processes():
                rollup = Path(f'/proc/{process}/smaps_rollup').read_bytes()
                kilobytes += int(re.findall(rb'\nPss: +(\d+)', rollup)[0])
                ticks[process] = sum(map(int, _status(process)[11:13]))
        comparable = ticks and ticks.keys() == self._ticks.keys() and self._unsampled
        if comparable:
            self._spent += sum(ticks.values()) - sum(self._ticks.values())
            self._frames += self._unsampled
            self._kilobytes = max(self._kilobytes, kilobytes)
        self._ticks, self._unsampled, self._sampled_at = ticks, 0, time.monotonic()
        if not comparable:
            return None
        milliseconds = 1e3 * self._spent / os.sysconf('SC_CLK_TCK') / self._frames
        return Usage(milliseconds, self._kilobytes * 1024 / 1e6, len(ticks))


def _status(process: int) -> list[bytes]:
    """Give the fields of a process's `stat` that follow its name, which may hold spaces."""
    return Path(f'/proc/{process}/stat').read_bytes().rpartition(b')')[2].split()
