"""Gathering what several senders say of one frame, without hanging on a silent one."""

import math
from collections import OrderedDict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from vpr_complement.core.records import FrameRequest
from vpr_complement.core.stamps import Stamp

Item = TypeVar('Item')

_REMEMBERED = 256
"""The most closed frames, and the most frames without a request, that are remembered."""


@dataclass
class JoinedFrame(Generic[Item]):
    """One frame's items, by sender."""

    request: FrameRequest
    since: float
    items: dict[str, Item] = field(default_factory=dict)
    waiting: set[str] = field(default_factory=set)
    """Senders that have neither answered nor moved on to a later frame."""


class StampSynchronizer(Generic[Item]):
    """Releases frames in the order of their requests, once all have answered or time is up.

    Times are seconds of any steady clock. Items may come before their request.
    """

    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self._open: OrderedDict[Stamp, JoinedFrame[Item]] = OrderedDict()
        self._early: OrderedDict[Stamp, JoinedFrame[Item]] = OrderedDict()
        self._closed: deque[Stamp] = deque(maxlen=_REMEMBERED)

    def __len__(self) -> int:
        return len(self._open)

    def awaiting(self, sender: str) -> list[Stamp]:
        """List the frames that wait for a sender."""
        return [stamp for stamp, joined in self._open.items() if sender in joined.waiting]

    def open(self, request: FrameRequest, now: float, also: Iterable[str] = ()) -> None:
        """Start waiting for a request's senders, and for these others."""
        if request.stamp in self._open:
            return
        items = self._take_early(request.stamp, now).items
        waiting = {*request.expected, *also} - set(items)
        self._open[request.stamp] = JoinedFrame(request, now, items, waiting)

    def add(self, stamp: Stamp, sender: str, item: Item, now: float) -> None:
        """Take a sender's first item for a frame, and stop waiting for it on earlier frames."""
        if stamp in self._open:
            self._open[stamp].items.setdefault(sender, item)
            # By the order of the requests, since stamps go back when a bag loops.
            stamps = list(self._open)
            passed = stamps[: stamps.index(stamp) + 1]
        else:
            self._early[stamp] = self._take_early(stamp, now)
            self._early[stamp].items.setdefault(sender, item)
            if len(self._early) > _REMEMBERED:
                self._early.popitem(last=False)
            passed = [] if stamp in self._closed else [each for each in self._open if each < stamp]
        for each in passed:
            self._open[each].waiting.discard(sender)

    def pop(self, now: float) -> JoinedFrame[Item] | None:
        """Give the oldest frame if it is whole or overdue."""
        oldest = next(iter(self._open.values()), None)
        if oldest is None or (oldest.waiting and now - oldest.since < self.deadline):
            return None
        self._closed.append(oldest.request.stamp)
        return self._open.pop(oldest.request.stamp)

    def drain(self) -> list[JoinedFrame[Item]]:
        """Give every open frame as it stands."""
        frames = list(self._open.values())
        self._open.clear()
        return frames

    def _take_early(self, stamp: Stamp, now: float) -> JoinedFrame[Item]:
        """Take out the items that came before a frame's request."""
        early = self._early.pop(stamp, None)
        # An old item with this stamp is left over from before a looping bag started again.
        if early and now - early.since <= self.deadline:
            return early
        return JoinedFrame(FrameRequest(stamp), now)
