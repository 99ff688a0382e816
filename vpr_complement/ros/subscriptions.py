"""Subscriptions that adapt to whoever publishes."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.node import Node, SubscriptionEventCallbacks
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from sensor_msgs.msg import PointCloud2

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.records import MAX_TECHNIQUES, NAME, Hypothesis
from vpr_complement.core.stamps import Stamp, stamp_of
from vpr_complement.maps.map import Map
from vpr_complement.ros import topics
from vpr_complement.ros.codecs.clouds import decode_hypothesis
from vpr_complement.ros.node import TICK, every

_LOOK_PERIOD = 2.0
"""Seconds after which a publisher that has taken another's place is noticed."""


def _type_name(kind: Any) -> str:
    return f'{kind.__module__.partition(".")[0]}/msg/{kind.__name__}'


def node_names(endpoints: Iterable[Any]) -> set[str]:
    """Give the full names of the nodes that own some publishers or subscriptions."""
    known = (each for each in endpoints if each.node_name != '_NODE_NAME_UNKNOWN_')
    return {f'{each.node_namespace.rstrip("/")}/{each.node_name}' for each in known}


def own_nodes(node: Node) -> set[str]:
    """Give the full names of this graph's nodes, whatever they and their topics are called."""
    return node_names(node.get_publishers_info_by_topic(node.resolve_topic_name(topics.GRAPH)))


def hypothesis_topic(node: Node, technique: str) -> str:
    """Give a technique's topic. Remapping their common prefix moves those of all techniques."""
    return f'{node.resolve_topic_name(topics.HYPOTHESES)}/{technique}'


def qos_conflicts(node: Node, names: Iterable[str]) -> list[str]:
    """Name each publisher and subscriber of these topics that cannot connect, and say why."""
    conflicts = set()
    for topic in map(node.resolve_topic_name, names):
        ends = node.get_publishers_info_by_topic(topic), node.get_subscriptions_info_by_topic(topic)
        for writer, reader in itertools.product(*ends):
            verdict, why = qos_check_compatible(writer.qos_profile, reader.qos_profile)
            if verdict == QoSCompatibility.ERROR:
                conflicts.add(
                    f'incompatible QoS on {topic}, from {writer.node_name} to {reader.node_name}: '
                    + why.replace('ERROR: ', '').strip('; ')
                )
    return sorted(conflicts)


class AdaptiveSubscription:
    """Subscribes with the publisher's own type and reliability, and again if those change.

    A reliable reader hears nothing from a best-effort writer, and a best-effort reader loses
    large images that a reliable writer would have sent again.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        kinds: Sequence[Any],
        callback: Callable[[Any], None],
        depth: int,
        *,
        raw: bool = False,
        count_losses: bool = False,
    ) -> None:
        self._count_losses = count_losses
        self.lost = 0
        """With `count_losses`, the messages from a best-effort publisher that never came."""
        self.is_reliable = True
        self._node, self._topic, self._callback = node, topic, callback
        self._kinds = {_type_name(kind): kind for kind in kinds}
        self._depth, self._raw = depth, raw
        self._subscription: Any = None
        self._terms: tuple[Any, bool, bool] | None = None
        self.name = node.resolve_topic_name(topic)
        self.kind: Any = None
        """The type of message, once a publisher has been seen."""
        self.publishers: list[Any] = []
        self.problem = ''
        self.look()
        every(node, TICK, self._look_if_changed)
        every(node, _LOOK_PERIOD, self.look)

    def _look_if_changed(self) -> None:
        """Count the publishers, which is far cheaper than listing them."""
        if self._node.count_publishers(self.name) != len(self.publishers):
            self.look()

    def look(self) -> None:
        """Look for publishers, and subscribe to suit them."""
        found = self._node.get_publishers_info_by_topic(self._topic)
        self.publishers = [each for each in found if each.topic_type in self._kinds]
        self.problem = ''
        if not self.publishers:
            if found:
                self.problem = (
                    f'{self.name} is a {found[0].topic_type}; choices: {choices(self._kinds)}'
                )
            return
        offers = [each.qos_profile for each in self.publishers]
        terms = (
            self._kinds[min(each.topic_type for each in self.publishers)],
            all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers),
            all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
        )
        if terms == self._terms:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.kind, reliable, latched = self._terms = terms
        qos: QoSProfile = topics.stream(self._depth, lossless=latched)
        qos.reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self.is_reliable, self._subscription = reliable, None
        subscribe = partial(
            self._node.create_subscription,
            self.kind,
            self._topic,
            self._callback,
            qos,
            raw=self._raw,
        )
        if self._count_losses and not reliable:
            events = SubscriptionEventCallbacks(
                message_lost=self._on_lost, use_default_callbacks=False
            )
            with suppress(RuntimeError):  # Not every middleware counts them.
                self._subscription = subscribe(event_callbacks=events)
        self._subscription = self._subscription or subscribe()

    def _on_lost(self, event: Any) -> None:
        self.lost += event.total_count_change


class HypothesisFeed:
    """Hears every topic under hypotheses/, including those of nodes from elsewhere.

    The callback gets None for a frame that was answered with nothing usable.
    """

    def __init__(
        self,
        node: Node,
        techniques: Iterable[str],
        callback: Callable[[Stamp, str, Hypothesis | None], None],
        place_map: Map | None = None,
        *,
        lossless: bool,
    ) -> None:
        self._node, self._callback, self._map = node, callback, place_map
        self._names = set(techniques)
        self._refusals: dict[str, str] = {}
        for name in self._names:
            qos = topics.stream(lossless=lossless)
            topic = hypothesis_topic(node, name)
            node.create_subscription(PointCloud2, topic, partial(self._on_cloud, name), qos)
        every(node, 1.0, self._look)

    def problems(self) -> list[str]:
        """Name the hypotheses that were refused since the last call."""
        refusals, self._refusals = self._refusals, {}
        return [
            f'refused a hypothesis from {name}: {why}' for name, why in sorted(refusals.items())
        ]

    def _look(self) -> None:
        prefix = hypothesis_topic(self._node, '')
        for topic, _ in self._node.get_topic_names_and_types():
            name = topic.removeprefix(prefix)
            if name in self._names or name == topic:
                continue
            if not NAME.fullmatch(name):
                self._refusals[name] = f'its name does not match {NAME.pattern}'
            elif len(self._names) >= MAX_TECHNIQUES:
                self._refusals[name] = f'there are {MAX_TECHNIQUES} techniques already'
            else:
                self._names.add(name)
                AdaptiveSubscription(
                    self._node, topic, [PointCloud2], partial(self._on_cloud, name), 32
                )

    def _on_cloud(self, name: str, cloud: PointCloud2) -> None:
        hypothesis = None
        try:
            hypothesis = decode_hypothesis(cloud, self._map) if self._map else None
        except VprError as error:
            self._refusals[name] = str(error)
        self._callback(stamp_of(cloud), name, hypothesis)
