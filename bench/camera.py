"""The live graph on a 1024x1024 Bayer camera and 35,000 places, against one plain node."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image, PointCloud2

from bench.data import CACHE, images, plain_map, print_rows, print_table, scored
from bench.large import large_map
from bench.protocol import compare_recall, hits
from vpr_complement.core.stamps import stamp_of
from vpr_complement.maps.map import Map
from vpr_complement.ros.codecs.clouds import decode_hypothesis
from vpr_complement.ros.codecs.messages import image_message
from vpr_complement.ros.codecs.statuses import values_of
from vpr_complement.ros.launch.graph import NodeSpec, robot_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import running
from vpr_complement.sources.pixels import Raw

PAIR = ('dino_vlad', 'pyramid')
_SET, _PLACES, _SECONDS = 'gardens_small', 35_000, 20
_CAMERA_HZ, _FLOOD_HZ = 11, 40
_RETRY_SECONDS = 10


def bayer(image: np.ndarray) -> bytearray:
    """Give an image as a serialised 1024x1024 mosaic."""
    large = cv2.resize(image, (1024, 1024))
    raw = large[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = large[::2, ::2, 2], large[1::2, 1::2, 0]
    return bytearray(serialize_message(image_message(0, Raw.of(raw, 'bayer_rggb8'))))


class Camera:
    """Publishes frames stamped by the steady clock, and notes how long each answer takes."""

    def __init__(self) -> None:
        self._node = rclpy.create_node('camera')
        self._images = self._node.create_publisher(Image, 'image', 5)
        self._frames = list(map(bayer, images(_SET, 'query')))
        self._sent = 0
        self._latencies: list[float] = []
        self.working: dict[str, float] = {}
        """Each technique node's own milliseconds a frame."""
        for topic in ('fused', 'alone'):
            self._node.create_subscription(PointCloud2, topic, self._on_answer, 50)
        self._node.create_subscription(DiagnosticArray, '/diagnostics', self._on_health, 50)

    def _on_answer(self, cloud: PointCloud2) -> None:
        self._latencies.append((time.monotonic_ns() - stamp_of(cloud)) / 1e6)

    def _on_health(self, message: DiagnosticArray) -> None:
        if latency := values_of(message.status[0]).get('latency_ms'):
            self.working[message.status[0].name] = latency

    def _send(self, frame: bytearray) -> int:
        stamp = time.monotonic_ns()
        frame[4:12] = np.array(divmod(stamp, 10**9), '<u4').tobytes()
        self._images.publish(bytes(frame))
        return stamp

    def hits(self, place_map: Map) -> dict[str, np.ndarray]:
        """Show every query once, at the nodes' own pace, and mark each technique's right answers.

        The map holds laps of the set's route, and the right place on any lap counts.
        """
        best: dict[tuple[str, int], int | None] = {}

        def note(technique: str, cloud: PointCloud2) -> None:
            best[technique, stamp_of(cloud)] = decode_hypothesis(cloud, place_map).best

        def answer(frame: bytearray) -> list[int | None]:
            while True:  # A frame that is sent before discovery is complete gets no answer.
                stamp, retry = self._send(frame), time.monotonic() + _RETRY_SECONDS
                while time.monotonic() < retry:
                    rclpy.spin_once(self._node, timeout_sec=0.1)
                    if all((name, stamp) in best for name in PAIR):
                        return [best[name, stamp] for name in PAIR]

        subscriptions = [
            self._node.create_subscription(
                PointCloud2, f'hypotheses/{name}', partial(note, name), 5
            )
            for name in PAIR
        ]
        answers = [answer(frame) for frame in self._frames]
        for subscription in subscriptions:
            self._node.destroy_subscription(subscription)
        data = scored(_SET)
        return {
            name: hits((p if p is None else p % len(data.places) for p in places), data.truths)
            for name, places in zip(PAIR, zip(*answers, strict=True), strict=True)
        }

    def film(self, hertz: float, seconds: float) -> np.ndarray:
        """Give the milliseconds from each answered frame's stamp to its answer."""
        self._latencies, start = [], time.monotonic()
        for number in range(1, round(hertz * seconds) + 1):
            frame, self._sent = self._frames[self._sent % len(self._frames)], self._sent + 1
            self._send(frame)
            while (left := start + number / hertz - time.monotonic()) > 0:
                rclpy.spin_once(self._node, timeout_sec=left)
        return np.array(self._latencies)

    def wait(self) -> None:
        """Film until a frame is answered."""
        while not len(self.film(20, 0.05)):
            pass

    def settle(self) -> None:
        """Let answers that are on their way come in."""
        self.film(0.5, 2)


@contextmanager
def plain_node(place_map: Path, *techniques: str) -> Iterator[psutil.Process]:
    """Run the baseline."""
    command = [sys.executable, '-m', 'bench.plain_node', str(place_map), *techniques]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.kill()  # A bare rclpy.spin sometimes sleeps through SIGTERM.


def keeping_up(camera: Camera) -> tuple[float, np.ndarray]:
    """Give the frames answered in a second at most, and the latencies at the camera's rate."""
    camera.wait()
    camera.film(_CAMERA_HZ, 12)  # Calibration fills its memory, and pages come in.
    most = len(camera.film(_FLOOD_HZ, _SECONDS / 2)) / (_SECONDS / 2)
    camera.settle()
    return most, camera.film(_CAMERA_HZ, _SECONDS)


def live(camera: Camera, place_map: Path) -> None:
    """Print the rates, latencies and overhead, and the recall of both sides."""
    with plain_node(place_map, *PAIR):
        results = {'One plain node': keeping_up(camera)}
        camera.settle()
        theirs = camera.hits(Map(place_map))
    camera.settle()
    with running(robot_graph({'map': str(place_map), 'pinned': PAIR}), {}) as supervisor:
        results['Ours'] = keeping_up(camera)
        working = max(camera.working.values())
        nodes = {name: psutil.Process(each.pid) for name, each in supervisor.processes.items()}
        before = {name: sum(each.cpu_times()[:2]) for name, each in nodes.items()}
        frames = len(camera.film(_CAMERA_HZ, _SECONDS / 2))
        used = {n: 1e3 * (sum(p.cpu_times()[:2]) - before[n]) / frames for n, p in nodes.items()}
        camera.settle()
        ours = camera.hits(Map(place_map))
    rows = [
        [name, f'{most:.1f}', f'{1 - len(ms) / (_CAMERA_HZ * _SECONDS):.1%}']
        + [f'{each:.0f}' for each in np.percentile(ms, [50, 95])]
        for name, (most, ms) in results.items()
    ]
    print_table(['', 'Frames a second', 'Dropped at 11 Hz', 'p50 ms', 'p95 ms'], rows)
    print(f'Ratio: {results["Ours"][0] / results["One plain node"][0]:.1f}x')
    rest = results['Ours'][1].mean() - working
    print(f"Latency beyond the slower node's {working:.1f} ms: {rest:.1f} ms, {rest / working:.0%}")
    describing = sum(used.pop(name) for name in PAIR)
    others = ', '.join(f'{name} {ms:.1f}' for name, ms in used.items())
    share = sum(used.values()) / describing
    print(f"CPU ms a frame beside the techniques' {describing:.1f}: {others}; {share:.0%}\n")
    recalls = [{'Recall@1': name, **compare_recall(theirs[name], ours[name])} for name in PAIR]
    print_rows(recalls)
    if any(row['Equal'] != 'yes' for row in recalls):
        sys.exit("our recall is below the plain node's, so the rates are not comparable")


def start_up(camera: Camera, technique: str) -> list[object]:
    """Time a node from its start to its first answer, and give its resident memory then."""
    place_map = plain_map(_SET).path
    spec = NodeSpec('technique', technique, {'map': str(place_map), 'techniques': [technique]})

    @contextmanager
    def ours() -> Iterator[psutil.Process]:
        with running([], {}) as supervisor:
            alone = dataclasses.replace(spec, parameters=spec.parameters | {'gated': False})
            supervisor.start(alone, ['-r', f'hypotheses/{technique}:=alone'])
            yield psutil.Process(supervisor.processes[technique].pid)

    def started(node: AbstractContextManager[psutil.Process]) -> tuple[float, float]:
        camera.settle()
        start = time.monotonic()
        with node as process:
            camera.wait()
            return time.monotonic() - start, process.memory_info().rss / 1e6

    (slow, large), (fast, small) = (
        np.median([started(node()) for _ in range(5)], axis=0)  # Discovery sometimes stalls.
        for node in (lambda: plain_node(place_map, technique), ours)
    )
    return [
        technique,
        f'{fast:.1f} / {slow:.1f} = {fast / slow:.2f}',
        f'{small:.0f} / {large:.0f} = {small / large:.2f}',
    ]


def main() -> None:
    """Print the tables."""
    with private_domain() as environment, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        os.environ.update(environment)
        rclpy.init()
        camera = Camera()
        live(camera, large_map(_SET, PAIR, _PLACES, Path(scratch) / 'map').path)
        rows = [start_up(camera, technique) for technique in ('gem', 'dino_vlad')]
        print_table(['Ours / a PyTorch node', 'Seconds to the first answer', 'Resident MB'], rows)
        rclpy.shutdown()
