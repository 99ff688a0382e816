"""Keeping a lost localiser's poses from being taken for truth."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from vpr_complement.core.records import Pose
from vpr_complement.localization.sighting import Sighting
from vpr_complement.localization.witness import Witness

Item = TypeVar('Item')

_HELD_FRAMES, _HELD_SECONDS = 40, 4.0
"""The longest that a frame waits for our next pose. The selector waits 64 frames for truth."""


class WitnessFilter(Generic[Item]):
    """Passes frames on in order, each with the localiser's pose unless ours contradict it.

    After a kidnap it takes us some frames to find the robot again. So a frame without a pose of
    ours waits a little for the next one, and shares its verdict. Frames that we never recognise
    keep their truth, since scoring only the recognised ones would flatter every technique.
    """

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.withheld = 0
        """How many frames have lost their truth."""
        self._held: deque[tuple[float, Item, Pose | None]] = deque()

    def add(
        self, item: Item, theirs: Pose | None, ours: Sighting | None, now: float
    ) -> Iterator[tuple[Item, Pose | None]]:
        """Take a frame with the two poses of its stamp, and give the frames that are settled."""
        if theirs and ours:
            # Until the localiser agrees again, there is no telling when it found its way back.
            if self.witness.verdict.contradicted:
                yield from self.flush()
            self.witness.compare(ours, theirs)
        self._held.append((now, item, theirs))
        if theirs and ours:
            yield from self.flush()
        yield from self.overdue(now)

    def overdue(self, now: float) -> Iterator[tuple[Item, Pose | None]]:
        """Give the frames that have waited long enough, or that have no truth to wait for."""
        while self._held:
            since, _, theirs = self._held[0]
            if theirs and len(self._held) <= _HELD_FRAMES and now - since < _HELD_SECONDS:
                return
            yield self._release()

    def flush(self) -> Iterator[tuple[Item, Pose | None]]:
        """Give every frame, under the present verdict."""
        while self._held:
            yield self._release()

    def _release(self) -> tuple[Item, Pose | None]:
        _, item, theirs = self._held.popleft()
        if theirs and self.witness.verdict.contradicted:
            self.withheld += 1
            return item, None
        return item, theirs
