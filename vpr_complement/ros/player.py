"""The player node: a recording as a camera, its truth and a clock, with a live table."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import SECOND, Stamp
from vpr_complement.maps.queries import open_queries
from vpr_complement.report.console import LiveBoard
from vpr_complement.ros import topics
from vpr_complement.ros.messages import image_message, time_of, truth_message
from vpr_complement.ros.node import declare, every, run_node, stopping
from vpr_complement.ros.parameters import GraphParameters, PlayerParameters
from vpr_complement.ros.statuses import decode_answer, decode_statistics
from vpr_complement.sources.pixels import uncompressed
from vpr_complement.sources.pose_messages import stamp_of
from vpr_complement.sources.source import SourceOptions

_LISTENERS = 3
"""The gate, the selector and the evaluator."""
_SETTLE = 0.5


class PlayerNode(Node):
    """Plays once the graph is up, has the evaluator finish the run, and then stops."""

    def __init__(self, stack: ExitStack, **options: Any) -> None:
        super().__init__('player', **options)
        self._graph, own = declare(self, GraphParameters), declare(self, PlayerParameters)
        self._map = self._graph.open_map()
        self._techniques = self._graph.techniques or self._map.choose()
        reading = declare(self, SourceOptions)
        self._source = open_queries(self._map, Path(own.source).expanduser(), reading)
        self._rate = own.rate
        self._acknowledged: Stamp | None = None
        self._board = stack.enter_context(LiveBoard(len(self._source)))

        lossless = self._graph.lossless
        self._clock_out = self.create_publisher(Clock, '/clock', topics.stream(10))
        self._images = self.create_publisher(
            Image, topics.IMAGE, topics.stream(5, lossless=lossless)
        )
        self._truth = self.create_publisher(
            Odometry, topics.GROUND_TRUTH, topics.stream(lossless=lossless)
        )
        self.create_subscription(
            DiagnosticArray, topics.OUTCOME, self._on_outcome, topics.stream(lossless=lossless)
        )
        self.create_subscription(
            DiagnosticArray, topics.SELECTION, self._on_selection, topics.latched(8)
        )
        self.create_subscription(
            DiagnosticArray, topics.STATISTICS, self._on_statistics, topics.latched()
        )
        self._finish = self.create_client(Trigger, topics.FINISH)
        self._script = self._play()
        self._timer = every(self, 0.05, self._resume)

    def _on_outcome(self, message: DiagnosticArray) -> None:
        self._acknowledged = stamp_of(message)
        self._resume()

    def _on_selection(self, message: DiagnosticArray) -> None:
        self._board.selected(decode_answer(message).selection)

    def _on_statistics(self, message: DiagnosticArray) -> None:
        self._board.show(decode_statistics(message))

    def _resume(self) -> None:
        """Run the script until it next waits. It yields the longest that it wants to wait."""
        seconds = next(self._script, None)
        if seconds is None:
            stopping.set()
        else:
            self._timer.timer_period_ns = max(1, int(min(seconds, 0.05) * SECOND))
            self._timer.reset()

    def _play(self) -> Iterator[float]:
        while not self._graph_is_up():
            yield 1.0
        due = time.monotonic() + (_SETTLE if self._rate else 0)
        last: Stamp | None = None
        for frame in self._source.frames():
            image = image_message(frame.stamp, uncompressed(frame.picture))
            if self._rate:
                due += (
                    max(0, frame.stamp - (frame.stamp if last is None else last))
                    / SECOND
                    / self._rate
                )
                yield 0.0
                while (wait := due - time.monotonic()) > 0:
                    yield wait
            while not self._rate and self._acknowledged != last:
                yield 1.0
            self._publish(frame, image)
            last = frame.stamp
        give_up = time.monotonic() + 3 * self._graph.patience + 5
        while self._acknowledged != last and time.monotonic() < give_up:
            yield 1.0
        finished = self._finish.call_async(Trigger.Request())
        while not finished.done() and time.monotonic() < give_up + 5:
            yield 0.01

    def _publish(self, frame: Frame, image: Image) -> None:
        pose = self._source.truth.at(frame.stamp)
        self._clock_out.publish(Clock(clock=time_of(frame.stamp)))
        self._truth.publish(truth_message(frame.stamp, self._map.frame_id, pose))
        self._images.publish(image)

    def _graph_is_up(self) -> bool:
        answers = [f'{topics.HYPOTHESES}/{name}' for name in self._techniques]
        if not all(
            self.count_publishers(t) and self.count_subscribers(t) >= _LISTENERS for t in answers
        ):
            return False
        answering = {
            each.node_name for topic in answers for each in self.get_publishers_info_by_topic(topic)
        }
        watching = {
            each.node_name for each in self.get_subscriptions_info_by_topic(topics.GATED_IMAGE)
        }
        heard = self._images.get_subscription_count() and self._truth.get_subscription_count()
        return bool(heard and answering <= watching and self._finish.service_is_ready())


def main() -> int:
    """Run the node."""
    return run_node(PlayerNode)


if __name__ == '__main__':
    sys.exit(main())
