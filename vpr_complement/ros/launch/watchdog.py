"""Telling a node that has stopped or hung from one that is merely slow. This needs no ROS.

The player keeps a file up to date with the nodes that it is waiting for, and Linux says whether
each of them is working, asleep or stopped. A slow node works, whereas a deadlocked one sleeps, so
a node may work for far longer than it may sleep.
"""

import json
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vpr_complement.core.errors import VprError

PROGRESS_FILE = 'VPR_PROGRESS_FILE'
"""The environment variable that tells the player where to write its progress."""
STATE_FOLDER = 'VPR_STATE_FOLDER'
"""The environment variable that names a folder where a node keeps what must outlive a restart."""
PERIOD = 0.2
"""Seconds between looks at the nodes."""
_HEARTBEAT = 2.0
"""If the player's progress is older than this many seconds, the player itself is held up."""

State = Literal['working', 'asleep', 'stopped']


class Progress(NamedTuple):
    """How far the player has come, and which nodes it is waiting for."""

    frames: int
    """The number of frames played, which is 0 while the graph starts."""
    awaited: Sequence[str]
    """The nodes that the player is waiting for. A technique stands for the node that runs it."""
    written: float = 0.0
    """When the player wrote this, by `time.monotonic`, which all processes share."""

    def write(self, file: Path) -> None:
        """Replace the file, so that a reader never sees half of it."""
        partial = file.with_suffix('.partial')
        partial.write_text(json.dumps(self))
        partial.replace(file)

    @classmethod
    def read(cls, file: Path) -> 'Progress':
        """Read the file. Until the player has started, there is none."""
        return cls(*json.loads(file.read_text())) if file.exists() else cls(0, ())


@dataclass(frozen=True)
class Patience:
    """Seconds for which a node is waited for, over one frame or over its start."""

    unannounced: float = 10.0
    """After this, the wait is announced."""
    stopped: float = 20.0
    """Stopped by a signal or by a debugger."""
    asleep: float = 60.0
    """With all of its threads asleep, beyond any delay that it was asked to add."""
    asleep_at_start: float = 300.0
    """The same while it starts, when it may be waiting for a download."""
    working: float = 1800.0
    """Only an endless loop works for this long."""


class StuckNodeError(VprError):
    """A node that is not worth waiting for any longer."""

    def __init__(self, node: str, symptom: str) -> None:
        super().__init__(f'gave up waiting for the node {node}, which {symptom}')
        self.node = node


def process_state(pid: int) -> State:
    """Say what a process is doing. It works if any thread or child is running or on the disk."""
    states: set[str] = set()
    children: list[str] = []
    with suppress(OSError):  # A process may end while it is being read, and so may a thread.
        for thread in Path(f'/proc/{pid}/task').iterdir():
            with suppress(OSError):
                states.add((thread / 'stat').read_text('latin-1').rpartition(') ')[2][:1])
                children += (thread / 'children').read_text().split()
    if states & {'R', 'D'} or any(process_state(int(each)) == 'working' for each in children):
        return 'working'
    return 'stopped' if states & {'T', 't'} else 'asleep'


class Watchdog:
    """Adds up the time that each awaited node spends in each state, and judges it."""

    def __init__(
        self, delays: Mapping[str, float], patience: Patience, say: Callable[[str], None]
    ) -> None:
        """`delays` are the seconds for which nodes were asked to sleep on each frame."""
        self._delays, self._patience, self._say = delays, patience, say
        self._spent: defaultdict[tuple[str, State], float] = defaultdict(float)
        self._stopped: dict[str, float] = {}
        self._announced: set[str] = set()
        self._frames = 0

    def observe(self, progress: Progress, states: Mapping[str, State], seconds: float) -> None:
        """Count the seconds since the last call, in which the nodes were in these states.

        A stopped node is judged even if nobody waits for it, as when a replay runs at a rate.
        """
        stopped = [node for node, state in states.items() if state == 'stopped']
        self._stopped = {node: self._stopped.get(node, 0) + seconds for node in stopped}
        if progress.frames != self._frames:
            self._frames = progress.frames
            self._spent.clear()
            self._announced &= set(stopped)
        for node in stopped:
            self._judge_stopped(node)
        # The others may only be waiting for a stopped node, so they are not blamed meanwhile.
        for node in () if stopped else progress.awaited:
            self._spent[node, states[node]] += seconds
            self._judge_awaited(node)

    def _judge_stopped(self, node: str) -> None:
        limit = self._patience.stopped
        if self._stopped[node] > self._patience.unannounced:
            self._announce(node, 'which a signal or a debugger has stopped')
        if self._stopped[node] > limit:
            raise StuckNodeError(node, f'a signal or a debugger has kept stopped for {limit:g} s')

    def _judge_awaited(self, node: str) -> None:
        asleep, working = self._spent[node, 'asleep'], self._spent[node, 'working']
        patience = self._patience
        task = f'on frame {self._frames}' if self._frames else 'while starting'
        delay = self._delays.get(node, 0.0)
        if asleep + working > delay + patience.unannounced:
            self._announce(node, f'which is taking long {task}')
        limit = delay + (patience.asleep if self._frames else patience.asleep_at_start)
        if asleep > limit:
            raise StuckNodeError(node, f'has hung {task}: it has been idle for {limit:g} s')
        if working > patience.working:
            raise StuckNodeError(
                node, f'has hung {task}: it has worked for {patience.working:g} s without an end'
            )

    def _announce(self, node: str, reason: str) -> None:
        if node not in self._announced:
            self._announced.add(node)
            self._say(f'Waiting for the node {node}, {reason}')


class WatchedNode(NamedTuple):
    """A node of the graph, and its process."""

    kind: str
    name: str
    parameters: Mapping[str, Any]
    pid: int


class GraphWatchdog:
    """Shows a `Watchdog` the processes of a replay, for `vpr replay` and for its launch file."""

    def __init__(
        self,
        nodes: Sequence[WatchedNode],
        progress_file: Path,
        patience: Patience,
        say: Callable[[str], None],
    ) -> None:
        self._nodes, self._progress_file = {node.name: node for node in nodes}, progress_file
        delays = {node.name: node.parameters.get('delay', 0.0) for node in nodes}
        self._watchdog = Watchdog(delays, patience, say)

    def stopped(self) -> list[WatchedNode]:
        """List the nodes that a signal or a debugger has stopped."""
        return [node for node in self._nodes.values() if process_state(node.pid) == 'stopped']

    def look(self, *, finished: bool = False) -> None:
        """Judge the nodes, once in each `PERIOD`. One that has hung is killed, and named."""
        states = {name: process_state(node.pid) for name, node in self._nodes.items()}
        try:
            # Counting periods, rather than reading a clock, leaves out a pause of our own.
            self._watchdog.observe(
                Progress(0, ()) if finished else self._progress(), states, PERIOD
            )
        except StuckNodeError as error:
            if states[error.node] != 'stopped':  # A hung node would ignore a request to stop.
                os.kill(self._nodes[error.node].pid, signal.SIGKILL)
            raise

    def _progress(self) -> Progress:
        """Read the player's progress, with each awaited technique replaced by its node."""
        progress = Progress.read(self._progress_file)
        held_up = time.monotonic() - progress.written > _HEARTBEAT
        awaited = {'player'} if held_up else set(progress.awaited)
        nodes = [
            node.name
            for node in self._nodes.values()
            if awaited.intersection(
                node.parameters['techniques'] if node.kind == 'technique' else [node.kind]
            )
        ]
        return progress._replace(awaited=nodes)
