"""What all of the nodes share: parameters, a steady timer, health, and a clean exit."""

import dataclasses
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node, PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Empty
from threadpoolctl import threadpool_limits

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import keep_freed_memory
from vpr_complement.core.settings import make_settings
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.statuses import array, status
from vpr_complement.ros.launch.graph import parameter_descriptions
from vpr_complement.ros.launch.parameter_files import refuse_unknown_names
from vpr_complement.ros.parameters import GraphParameters

Settings = TypeVar('Settings')

HARDWARE_ID = 'vpr_complement'
"""It marks the graph's entries among the robot's diagnostics."""
TICK = 0.25
"""Seconds between looks at deadlines and publishers. Each waking of rclpy takes 0.3 ms."""

stopping = threading.Event()
"""Set when the process should end, by a signal or by a node whose work is done."""


class LeanNode(Node):
    """The base of the graph's nodes, with the parameters that they all take.

    It does without rclpy's handlers of QoS events, which take half the time of each waking. The
    gate's diagnostics name any incompatible QoS instead.
    """

    is_of_graph = True
    """Whether `own_nodes` lists it."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        # One file serves all nodes, so a parameter of any of them is let through.
        given = [name for name in self._parameter_overrides if not self.has_parameter(name)]
        refuse_unknown_names(given, parameter_descriptions(), 'a parameter of any node')
        if self.is_of_graph:
            self.create_publisher(Empty, topics.GRAPH, 1)
        self.graph = declare(self, GraphParameters)
        self.frame_qos = topics.stream(lossless=self.graph.lossless)
        """The QoS of the topics that carry one message for each frame."""
        # This is noted before the node opens its map, so that no swap can go unnoticed.
        self._map_in_use = self.graph.map_path.resolve()

    def follow_swap(self) -> bool:
        """Look whether the map's link has been moved, and say whether this node can carry on."""
        target = self.graph.map_path.resolve()
        if target == self._map_in_use:
            return True
        self.get_logger().info(f'changing to the map {target}')
        self._map_in_use = target
        return self.change_map()

    def change_map(self) -> bool:
        """Take up the map that has been swapped in, or give False to be replaced by a new node."""
        return False

    def listen(self, topic: str, callback: Callable[[Any], None], qos: Any = None) -> None:
        """Subscribe to a DiagnosticArray topic of the graph, by default a per-frame one."""
        self.create_subscription(DiagnosticArray, topic, callback, qos or self.frame_qos)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Make a publisher."""
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options | {'event_callbacks': events})

    def create_subscription(self, *arguments: Any, **options: Any) -> Any:
        """Make a subscription."""
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        return super().create_subscription(*arguments, **{'event_callbacks': events} | options)


def declare(node: Node, kind: type[Settings], changeable: tuple[str, ...] = ()) -> Settings:
    """Declare a settings class's fields as described parameters, and read them."""
    values = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if not node.has_parameter(field.name):
            # Dynamic typing lets people write 2 for 2.0, and names as a list or as text.
            descriptor = ParameterDescriptor(
                description=field.metadata['description'],
                dynamic_typing=True,
                read_only=field.name not in changeable,
            )
            default = '' if isinstance(field.default, tuple) else field.default
            node.declare_parameter(field.name, default, descriptor)
        values[field.name] = node.get_parameter(field.name).value
    return make_settings(kind, values)


def steady_timer(node: Node, seconds: float, callback: Callable[[], None]) -> Any:
    """Call back on the steady clock, which runs on when a simulated one pauses or jumps."""
    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class _Chores:
    """A node's periodic work. It shares one timer, since waking costs more than most of it does."""

    def __init__(self, node: Node) -> None:
        self.by_ticks: list[tuple[int, Callable[[], None]]] = []
        self._ticks = 0
        steady_timer(node, TICK, self._tick)

    def _tick(self) -> None:
        self._ticks += 1
        for period, callback in self.by_ticks:
            if self._ticks % period == 0:
                callback()


def every(node: Node, seconds: float, callback: Callable[[], None]) -> None:
    """Call back at this period, which is rounded to a whole number of ticks."""
    if not hasattr(node, 'chores'):
        node.chores = _Chores(node)
    node.chores.by_ticks.append((max(1, round(seconds / TICK)), callback))


class Health(NamedTuple):
    """What is wrong with a node, if anything, and its counters."""

    problems: list[str]
    values: dict[str, Any]


def report_health(node: Node, health: Callable[[], Health]) -> None:
    """Publish a node's health each second, and log each problem as it appears."""
    publisher = node.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, topics.stream(10))
    logged: set[str] = set()

    def publish() -> None:
        problems, values = health()
        values['cpu_seconds'] = round(time.process_time(), 3)
        values['discovered'] = sorted(node.get_node_names())
        for problem in set(problems) - logged:
            node.get_logger().warning(problem)
        logged.clear()
        logged.update(problems)
        level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        entry = status(node.get_fully_qualified_name(), values, '; '.join(problems) or 'OK', level)
        entry.hardware_id = HARDWARE_ID
        publisher.publish(array(node.get_clock().now().nanoseconds, entry))

    every(node, 1.0, publish)


def run_node(make: Callable[[ExitStack], LeanNode]) -> int:
    """Run a node until it is told to stop. `make` may put the node's clean-up on the stack.

    After a swap of maps, `make` is called again for a new node, unless the old one carries on.
    A signal only sets a flag, so that no callback is cut off halfway through a frame.
    """
    if {'-h', '--help'} & set(sys.argv[1:]):
        print(_help(sys.modules[make.__module__]))
        return 0
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    # The nodes run side by side, so threads within each would only fight for the same cores.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    keep_freed_memory()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # Such as a parameter file that is not YAML.
        print(f'vpr: {VprError(error)}', file=sys.stderr)
        return 2
    try:
        while not stopping.is_set():
            _serve(make)
    except (VprError, OSError) as error:
        print(f'vpr: {error}', file=sys.stderr)
        return 2
    finally:
        rclpy.try_shutdown()
    return 0


def _help(module: ModuleType) -> str:
    """Describe the node that a module defines, with its parameters."""
    kind = Path(str(module.__file__)).stem
    described = parameter_descriptions(kind)
    rows = (f'  {name:22}{text}' for name, text in described.items())
    usage = f'usage: vpr_{kind} --ros-args -p NAME:=VALUE ...'
    return '\n'.join([usage, '', str(module.__doc__), '', 'parameters:', *rows])


def _serve(make: Callable[[ExitStack], LeanNode]) -> None:
    """Run a node until it is told to stop, or must be replaced after a swap of maps."""
    executor = SingleThreadedExecutor()
    with ExitStack() as stack:
        node = make(stack)
        outdated = threading.Event()
        # This also wakes the loop, which has no timeout, to see whether it should stop.
        every(node, 2 * TICK, lambda: None if node.follow_swap() else outdated.set())
        executor.add_node(node)
        while not (stopping.is_set() or outdated.is_set()):
            executor.spin_once()
    executor.shutdown()
    node.destroy_node()
