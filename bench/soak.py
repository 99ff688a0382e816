"""A long drive through the live graph with faults: is each frame counted, and is memory flat?

The map is of a synthetic street, with `hog` and `cohog` at 64 px so that frames are cheap. This
process is the camera, the truth and a third, outside technique.
"""

import os
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image, PointCloud2

from bench.data import print_table
from bench.street import Street, clear, write_drive
from vpr_complement.core.files import read_json
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND, Stamp, stamp_of
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.messages import header, image_message, odometry_message
from vpr_complement.ros.codecs.statuses import decode_request
from vpr_complement.ros.launch.graph import NodeSpec, robot_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import Supervisor, running
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import Raw, decode, shrink
from vpr_complement.techniques.methods.cohog import CoHog
from vpr_complement.techniques.methods.hog import Hog

FRAMES = 100_000
PLACES, SIDE = 100, 64
LAP = 5_000
"""Frames after which the stamps start over, as a looping bag's do."""
WARM_UP = 0.2
"""The share of the frames that pass before memory is measured. Every kill falls within it."""
FLAT = 0.05
_KILLED = ('evaluator', 'selector', 'hog', 'cohog')
_LEAD = 16
"""The most frames that the camera runs ahead of a healthy evaluator."""


def _place(stamp: Stamp) -> int:
    return stamp // (SECOND // 10) % PLACES


def _has_truth(stamp: Stamp) -> bool:
    return stamp // (SECOND // 10) % 500 >= 10


def _is_corrupt(stamp: Stamp) -> bool:
    return stamp // (SECOND // 10) % 250 == 77


class Drive:
    """Sends each frame as soon as the gate has let the one before through."""

    def __init__(self, supervisor: Supervisor, specs: list[NodeSpec], street: Path) -> None:
        self.sent, self.faults = 0, Counter[str]()
        self.memory: dict[str, list[int]] = defaultdict(list)
        self._supervisor, self._specs = supervisor, {spec.name: spec for spec in specs}
        frames = open_source(street).frames()
        self._pictures = [Raw.of(shrink(decode(frame.picture), SIDE)) for frame in frames]
        self._node = node = rclpy.create_node('drive')
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._images = node.create_publisher(Image, topics.IMAGE, 5)
        self._truth = node.create_publisher(Odometry, topics.GROUND_TRUTH, 200)
        self._outside = node.create_publisher(PointCloud2, f'{topics.HYPOTHESES}/outside', 32)
        node.create_subscription(DiagnosticArray, topics.FRAME_REQUESTS, self._on_request, 32)
        node.create_subscription(DiagnosticArray, topics.OUTCOME, self._on_outcome, 32)
        self._step = self._passed = 0
        self._unscored: list[Stamp] = []
        self._withheld: list[Stamp] = []
        self._down: dict[str, tuple[int, Callable[[], None]]] = {}

    def run(self, frames: int) -> None:
        """Drive, and then wait for the last frame to be scored."""
        self._until(lambda: self._node.count_subscribers(topics.FRAME_REQUESTS) == 3)  # With ours.
        self._until(lambda: self._node.count_subscribers(topics.ALL_REQUESTS) == 2)
        self._until(self._truth.get_subscription_count)
        self._until(self._images.get_subscription_count)
        kills = {int(frames * WARM_UP * n / 10): name for n, name in enumerate(_KILLED, 1)}
        while self.sent < frames:
            self._step += 1
            calm = self.sent > frames - 200
            if not calm:
                self._upset(kills.get(self._step))
            self._frame(calm)
            if self._step % 100 == 0 and self.sent >= frames * WARM_UP:
                for name, process in self._supervisor.processes.items():
                    # The kernel evicts pages of libraries at will, which would hide a leak.
                    memory = psutil.Process(process.pid).memory_info()
                    self.memory[name].append(memory.rss - memory.shared)
        self._until(lambda: not self._unscored)

    def _upset(self, killed: str | None) -> None:
        if killed:
            self.faults[f'{killed} killed'] += 1
            self._supervisor.processes[killed].kill()
            self._supervisor.processes[killed].wait()
            spec = self._specs[killed]
            self._down[killed] = self._step + 50, partial(self._supervisor.start, spec)
        elif self._step % 2_000 == 1_500 and not self._down:
            name = _KILLED[self._step // 2_000 % len(_KILLED)]
            self.faults[f'{name} hung'] += 1
            process = self._supervisor.processes[name]
            process.send_signal(signal.SIGSTOP)
            self._down[name] = self._step + 50, lambda: process.send_signal(signal.SIGCONT)

    def _frame(self, calm: bool) -> None:
        for name, (step, mend) in list(self._down.items()):
            if step <= self._step:
                del self._down[name]
                mend()
        self.faults['stamps start over'] += self._step % LAP == 0
        stamp = (10_000 + self._step % LAP) * (SECOND // 10)
        image = serialize_message(image_message(stamp, self._pictures[_place(stamp)]))
        if _is_corrupt(stamp):
            self.faults['corrupt frame'] += 1
            image = image[: len(image) // 2]
        self._withheld.append(stamp)
        if calm or self._step % 300 >= 8:
            for held in self._withheld:
                pose = Pose(_place(held), 0, 0, 0) if _has_truth(held) else None
                self._truth.publish(odometry_message(held, 'map', pose))
            self._withheld.clear()
        self.faults['late truth'] += bool(self._withheld)
        self.faults['no truth'] += not _has_truth(stamp)
        copies = 2 if self._step % 200 == 120 and not calm else 1
        self.faults['repeated stamp'] += copies - 1
        for _ in range(copies):
            self._images.publish(image)
            self.sent += 1
        if self._step % 100 in (40, 41) and not calm:
            self.faults['frame in a burst'] += 1
            return
        self._until(lambda: self._passed == stamp)
        if 'evaluator' not in self._down:
            self._until(lambda: len(self._unscored) <= _LEAD, patience=5, must=False)

    def _on_request(self, message: DiagnosticArray) -> None:
        self._passed = stamp = decode_request(message).stamp
        self._unscored.append(stamp)
        cloud = PointCloud2(header=header(stamp))
        if _place(stamp) == 33:
            self.faults['malformed hypothesis'] += 1
            cloud.width = cloud.height = 7
        self._outside.publish(cloud)

    def _on_outcome(self, message: DiagnosticArray) -> None:
        if stamp_of(message) in self._unscored:
            del self._unscored[: self._unscored.index(stamp_of(message)) + 1]

    def _until(
        self, condition: Callable[[], Any], patience: float = 300, must: bool = True
    ) -> None:
        give_up = time.monotonic() + patience
        while not condition():
            if time.monotonic() > give_up:
                if must:
                    raise TimeoutError(f'the graph stalled after {self.sent} frames')
                return
            self._executor.spin_once(timeout_sec=0.1)


def _small_map(root: Path) -> Map:
    write_drive(root / 'street', Street(PLACES), ((float(x), clear) for x in range(PLACES)))
    techniques = {'hog': Hog(side=SIDE), 'cohog': CoHog(side=SIDE)}
    return build_map(root / 'street', root / 'map', techniques)


def _misjudged(run: Path) -> int:
    """Count the logged frames with a truth or an answer that the drive cannot have given them."""
    wrong = 0
    for frame in RunLog(run):
        stamp, pose = frame.request.stamp, frame.truth and frame.truth.pose
        wrong += bool(pose and not (_has_truth(stamp) and pose.x == _place(stamp)))
        wrong += _is_corrupt(stamp) and bool({'hog', 'cohog'} & set(frame.hypotheses))
    return wrong


def main(frames: int = FRAMES) -> None:
    """Print the tables, and fail if a frame is lost or a node grows."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, private_domain() as environment:
        root = Path(scratch)
        specs = robot_graph({'map': str(_small_map(root).path), 'run': str(root / 'run')})
        with mock.patch.dict(os.environ, environment), running(specs, environment) as supervisor:
            rclpy.init()
            drive = Drive(supervisor, specs, root / 'street')
            drive.run(frames)
            rclpy.shutdown()
        summary, wrong = read_json(root / 'run/summary.json'), _misjudged(root / 'run')
    counts = [summary[key] for key in ('queries', 'without_truth', 'unanswered', 'dropped')]
    counts[0] += summary['unsampled']
    lost, minutes = drive.sent - sum(counts), f'{(time.monotonic() - start) / 60:.1f}'
    titles = ['Sent', 'Scored', 'Without truth', 'Unanswered', 'Dropped', 'Unaccounted for']
    print_table([*titles, 'Misjudged', 'Minutes'], [[drive.sent, *counts, lost, wrong, minutes]])
    print_table(['Fault', 'Times'], [list(item) for item in sorted(drive.faults.items())])
    growth = {name: max(sizes) / sizes[0] - 1 for name, sizes in drive.memory.items()}
    print_table(
        ['Node', 'Private MB after warm-up', 'Peak', 'Growth'],
        [
            [name, f'{sizes[0] / 1e6:.1f}', f'{max(sizes) / 1e6:.1f}', f'{growth[name]:.1%}']
            for name, sizes in drive.memory.items()
        ],
    )
    if lost or wrong or max(growth.values()) > FLAT:
        sys.exit('the soak failed')
