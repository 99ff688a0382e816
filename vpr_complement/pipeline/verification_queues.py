"""The two ends of live verification, which is slower than the frames and must not hold them up.

The verifier takes the newest frame whenever it is free, and says which frames it has passed over.
The selector keeps each proposed frame until it has word of that frame or of a later one.
"""

import threading
from collections import OrderedDict, deque
from dataclasses import dataclass
from typing import Generic, TypeVar

from vpr_complement.core.records import Verification
from vpr_complement.core.stamps import Stamp

Item = TypeVar('Item')

_REMEMBERED = 256
"""The most frames whose candidates, or whose times of proposal, are remembered."""


@dataclass
class _Proposed(Generic[Item]):
    stamp: Stamp
    item: Item
    since: float
    waiting: bool
    found: Verification | None = None


class ProposalQueue(Generic[Item]):
    """The selector's end. It gives frames back in order, each with its verification if it got one.

    A verifier that misses the deadline is not waited for until it answers in time again.
    """

    def __init__(self, deadline: float) -> None:
        self.has_verifier = False
        self.is_silent = False
        """Whether the verifier has missed its last deadline."""
        self._deadline = deadline
        self._frames: deque[_Proposed[Item]] = deque()
        self._proposed_at: OrderedDict[Stamp, float] = OrderedDict()

    def add(self, stamp: Stamp, item: Item, now: float, *, verifiable: bool) -> None:
        """Take a frame that has just been proposed."""
        self._frames.append(_Proposed(stamp, item, now, verifiable))
        self._proposed_at[stamp] = now
        self._proposed_at.move_to_end(stamp)
        if len(self._proposed_at) > _REMEMBERED:
            self._proposed_at.popitem(last=False)

    def answered(self, stamp: Stamp, found: Verification | None, now: float) -> None:
        """Take the verifier's word on a frame; None if it passed that one over."""
        since = self._proposed_at.get(stamp)
        if found is not None and since is not None and now - since <= self._deadline:
            self.is_silent = False
        waiting = [frame for frame in self._frames if frame.waiting]
        stamps = [frame.stamp for frame in waiting]
        if stamp in stamps:  # By their order, since stamps go back when a bag loops.
            for frame in waiting[: stamps.index(stamp) + 1]:
                frame.waiting = False
            waiting[stamps.index(stamp)].found = found

    def pop(self, now: float) -> tuple[Item, Verification | None] | None:
        """Give the oldest frame, unless its verification may still come in time."""
        if not self._frames:
            return None
        oldest = self._frames[0]
        if oldest.waiting and self.has_verifier and not self.is_silent:
            if now - oldest.since < self._deadline:
                return None
            self.is_silent = True
        self._frames.popleft()
        return oldest.item, oldest.found


class NewestFrame(Generic[Item]):
    """The verifier's end. One thread puts in images and candidates, and another waits for them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._image: tuple[Stamp, Item] | None = None
        self._candidates: OrderedDict[Stamp, tuple[int, ...]] = OrderedDict()
        self._is_closed = False
        self.missed = 0
        """How many frames had candidates, and were passed over."""

    def add_image(self, stamp: Stamp, image: Item) -> None:
        """Take a frame's image, in place of any that is still waiting."""
        with self._changed:
            self._image = stamp, image
            self._changed.notify()

    def add_candidates(self, stamp: Stamp, candidates: tuple[int, ...]) -> None:
        """Take a frame's candidates, which may come before or after its image."""
        with self._changed:
            self._candidates.pop(stamp, None)
            self._candidates[stamp] = candidates
            if len(self._candidates) > _REMEMBERED:
                self._candidates.popitem(last=False)
            self._changed.notify()

    def close(self) -> None:
        """End all waiting."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def take(self) -> tuple[Stamp, Item] | None:
        """Wait for an image. None means that the queue has been closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._image or self._is_closed)
            image, self._image = self._image, None
            return None if self._is_closed else image

    def pass_over(self, taken: Stamp) -> Stamp | None:
        """Forget the frames before the one taken, and name the last of them that had candidates."""
        last = None
        with self._changed:
            while self._candidates and next(iter(self._candidates)) != taken:
                stamp, candidates = self._candidates.popitem(last=False)
                if candidates:
                    last, self.missed = stamp, self.missed + 1
        return last

    def candidates_of(self, taken: Stamp) -> tuple[int, ...]:
        """Wait for the taken frame's candidates, unless a newer frame's come in their place."""

        def is_settled() -> bool:
            overtaken = self._image is not None and self._image[0] in self._candidates
            return taken in self._candidates or overtaken or self._is_closed

        with self._changed:
            self._changed.wait_for(is_settled)
            if taken not in self._candidates:
                return ()
            self.pass_over(taken)
            return self._candidates.pop(taken)
