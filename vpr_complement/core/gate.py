"""Choosing the frames that every awake technique answers."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from vpr_complement.core.records import FrameRequest, Selection
from vpr_complement.core.stamps import Stamp
from vpr_complement.core.synchronizer import StampSynchronizer

Payload = TypeVar('Payload')

SELECTOR = '_selector'
"""The selector's name among the senders of a frame. No technique can have it."""

PLANNER = '_planner'
"""The name of its plan among them. Only a lossless replay waits for that."""

Amend = Callable[[FrameRequest, bool], FrameRequest | None]
"""Cuts a frame's request down, given whether the nodes are free. None holds the frame back."""

_REMEMBERED = 256
"""The gate remembers when it released this many frames, to judge whether answers are late."""


class Gate(Generic[Payload]):
    """Lets the newest frame through once the one before is answered, and drops the rest.

    A frame that the cascade carries needs no answer, and passes at once.
    The selector's answer is waited for too, since it says who sleeps through the next frame.
    Whoever misses the deadline is not waited for until it answers in time again.
    """

    def __init__(
        self,
        techniques: Iterable[str],
        deadline: float = math.inf,
        amend: Amend = lambda request, is_free: request if is_free else None,
    ) -> None:
        self._amend = amend
        self.waits_for_plans = False
        self.alive = {*techniques, SELECTOR}
        """The senders that are waited for."""
        self.silent: set[str] = set()
        """The senders that missed their last deadline."""
        self.selection = Selection((), '')
        """The latest selection, which says which techniques sleep."""
        self.received = self.passed = self.dropped = self.repeated = 0
        self._synchronizer: StampSynchronizer[None] = StampSynchronizer(deadline)
        self._held: tuple[Stamp, Payload] | None = None
        self._last_stamp: Stamp | None = None
        self._drops_reported = 0
        self._released: OrderedDict[Stamp, float] = OrderedDict()

    def offer(self, stamp: Stamp, payload: Payload) -> None:
        """Take a frame from the camera."""
        self.received += 1
        if stamp == self._last_stamp:  # Its answers could not be told from the other frame's.
            self.repeated += 1
            self.dropped += 1
            return
        self.dropped += self._held is not None
        self._held, self._last_stamp = (stamp, payload), stamp

    def answered(self, stamp: Stamp, technique: str, now: float) -> None:
        """Note that a technique, or the selector, has answered a frame."""
        self._synchronizer.add(stamp, technique, None, now)
        if (
            technique != PLANNER
            and stamp in self._released
            and now - self._released[stamp] <= self._synchronizer.deadline
        ):
            self.alive.add(technique)
            self.silent.discard(technique)

    def release(self, now: float) -> tuple[FrameRequest, Payload] | None:
        """Give the next frame to answer, if it is time for one."""
        if done := self._synchronizer.pop(now):
            self.silent |= done.waiting
            self.alive -= done.waiting
        is_free = not self._synchronizer
        if self._held is None or (self.waits_for_plans and not is_free):
            return None
        stamp, payload = self._held
        asleep = self.selection.asleep
        expected = frozenset(self.alive - asleep - {SELECTOR})
        dropped = self.dropped - self._drops_reported
        whole = FrameRequest(
            stamp, expected, asleep, self.selection.summoned, dropped, self.received
        )
        if not (request := self._amend(whole, is_free)):
            return None
        self._held, self._drops_reported = None, self.dropped
        self.passed += 1
        also = set() if request.carried else self.alive & {SELECTOR}
        if (also := also | ({PLANNER} if self.waits_for_plans else set())) or not request.carried:
            self._synchronizer.open(request, now, also)
        self._released[stamp] = now
        if len(self._released) > _REMEMBERED:
            self._released.popitem(last=False)
        return request, payload


class DropCounter:
    """Counts as dropped the frames whose requests were missed, as they are during a restart."""

    def __init__(self, counted: int = 0) -> None:
        self._number = counted

    def start(self, counted: int) -> None:
        """Start from the frames that a run has counted already, unless requests have come since."""
        self._number = self._number or counted

    def settle(self, request: FrameRequest) -> FrameRequest:
        """Give back a request, with all frames since the one before counted as dropped."""
        between, self._number = request.number - self._number - 1, request.number
        # A restarted gate numbers from 1 again.
        return dataclasses.replace(request, dropped=max(between, request.dropped))
