"""Gathering the frames that many threads bring into batches."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vpr_complement.runtime.session import Stage

BATCH = 32
_MOST_WAITING = 128
"""Each frame that waits holds its decoded image."""


class Batcher:
    """Frames gather while the batch before them runs, so none waits for a batch to fill.

    Every batch is padded to one length: the kernels, and so a frame's answer, are then the same
    whichever frames it came with.
    """

    def __init__(self, stage: Stage, frames: int) -> None:
        self.frames, self._stage = frames, stage
        self._lock, self._thread = threading.Lock(), ThreadPoolExecutor(1)
        self._open: np.ndarray | None = None
        self._count = 0

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Run the stage on a batch of one."""
        with self._lock:
            if self._open is None or self._count == self.frames:
                self._open, self._count = np.zeros((self.frames, *frame.shape[1:]), frame.dtype), 0
                self._outputs = self._thread.submit(self._run, self._open)
            row, outputs = slice(self._count, self._count + 1), self._outputs
            self._open[row] = frame
            self._count += 1
        return outputs.result()[row].copy()

    def _run(self, batch: np.ndarray) -> np.ndarray:
        with self._lock:
            if self._open is batch:
                self._open = None
        return self._stage(batch)


def frames_to_fill(stages: Iterable[Stage]) -> int:
    """Count the frames that must be under way at once to fill these stages' batches."""
    return min(sum(each.frames for each in stages if isinstance(each, Batcher)), _MOST_WAITING)
