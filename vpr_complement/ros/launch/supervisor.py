"""Running the graph's processes without `ros2 launch`, and leaving none behind."""

import ctypes
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.graph import NodeSpec
from vpr_complement.ros.launch.watchdog import (
    PERIOD,
    PROGRESS_FILE,
    STATE_FOLDER,
    GraphWatchdog,
    Patience,
    WatchedNode,
)

_PR_SET_PDEATHSIG = 1
_GRACE = 10.0
"""Seconds that the nodes get to stop before they are killed."""
_PATIENCE = Patience()


def has_ros() -> bool:
    """Say whether the nodes can run here."""
    return importlib.util.find_spec('rclpy') is not None


def require_ros() -> None:
    """Refuse to go on without ROS."""
    if not has_ros():
        raise VprError(
            "ROS 2 is not installed: source your distribution's setup.bash, or install this "
            'package with its [ros] extra; vpr evaluate needs neither'
        )


class Supervisor:
    """The processes of a graph. What they log is kept, to explain a failure."""

    def __init__(self, scratch: Path, environment: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._progress_file = scratch / 'progress.json'
        own = {'ROS_LOG_DIR': str(scratch), PROGRESS_FILE: str(self._progress_file)}
        own[STATE_FOLDER] = str(scratch)
        self._environment = {**os.environ, **own, **environment}
        self._nodes: list[NodeSpec] = []
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, node: NodeSpec, arguments: Sequence[str] = ()) -> None:
        """Start a node, with any further ROS arguments."""
        self._nodes.append(node)
        file = self._scratch / f'{node.name}.yaml'
        # JSON is YAML with all text quoted, so ROS does not take `on` or `12` for a bool or number.
        content = json.dumps({'/**': {'ros__parameters': node.parameters}}, ensure_ascii=False)
        file.write_text(content, encoding='utf-8', errors='surrogateescape')
        module = f'vpr_complement.ros.nodes.{node.kind}'
        ros = ['--ros-args', '-r', f'__node:={node.name}', '--params-file', str(file), *arguments]
        prctl = ctypes.CDLL(None).prctl
        with (self._scratch / f'{node.name}.log').open('wb') as log:
            self.processes[node.name] = subprocess.Popen(
                [sys.executable, '-m', module, *ros],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stderr=log,
                # Ctrl-C comes to us alone, and the node stops too if we are killed outright.
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
            )

    def wait_for(self, name: str, patience: Patience = _PATIENCE) -> None:
        """Wait for one node to finish. Any node's failure, or another's end, is an error.

        So is a node that stays stopped, and one that hangs while the player is waiting for it.
        """
        watched = [
            WatchedNode(node.kind, node.name, node.parameters, self.processes[node.name].pid)
            for node in self._nodes
        ]
        watchdog = GraphWatchdog(watched, self._progress_file, patience, _say)
        while not (finished := self._has_finished(name)) or watchdog.stopped():
            watchdog.look(finished=finished)
            time.sleep(PERIOD)

    def _has_finished(self, name: str) -> bool:
        for other, process in self.processes.items():
            status = process.poll()
            if status is not None and (other, status) != (name, 0):
                raise VprError(self._explain(other, status))
        return self.processes[name].returncode == 0

    def stop(self) -> None:
        """Ask every node to stop, and kill those that will not."""
        for process in self.processes.values():
            process.terminate()
            process.send_signal(signal.SIGCONT)  # A stopped node can then finish its work too.
        give_up = time.monotonic() + _GRACE
        for process in self.processes.values():
            try:
                process.wait(max(0.0, give_up - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def log_of(self, name: str) -> str:
        """Give what a node has logged."""
        return (self._scratch / f'{name}.log').read_text(errors='replace')

    def _explain(self, name: str, status: int) -> str:
        """Give the error that an ended node printed, or else its status and last line."""
        lines = self.log_of(name).strip().splitlines() or ['it logged nothing']
        own = [line.removeprefix('vpr: ') for line in lines if line.startswith('vpr: ')]
        return own[-1] if own else f'the node {name} ended with status {status}: {lines[-1]}'


def _say(text: str) -> None:
    # On a terminal, the cursor rests at the end of the player's live table.
    print(f'\n{text}' if sys.stdout.isatty() else text, flush=True)


@contextmanager
def running(nodes: Sequence[NodeSpec], environment: Mapping[str, str]) -> Iterator[Supervisor]:
    """Run nodes for the length of a block."""
    with tempfile.TemporaryDirectory(prefix='vpr-') as scratch:
        supervisor = Supervisor(Path(scratch), environment)
        try:
            for node in nodes:
                supervisor.start(node)
            yield supervisor
        finally:
            # A second Ctrl-C must not cut this short.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            supervisor.stop()
            signal.signal(signal.SIGINT, handler)
