"""Work on several frames at once, in order and in bounded memory."""

import ctypes
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar('Item')
Result = TypeVar('Result')

Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Wraps the items of a step, given its description and their number."""

_loading = threading.Lock()


class Mapper(Protocol):
    """`in_parallel`, or something that does its job elsewhere, such as on a cluster."""

    def __call__(self, work: Any, items: Iterable[Any], extra_threads: int = 0) -> Iterator[Any]:
        """Do the work on each item, and give the results in order."""


def silently(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    """Show no progress."""
    return items


class Portable:
    """Work that is costly to set up, such as loading networks, and may be sent to a cluster.

    Only its constructor's arguments are pickled. Each worker process builds it once from them.
    """

    def __init__(self, *arguments: Any) -> None:
        self._recipe = pickle.dumps((type(self), arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_run_portable, self._recipe)


def _run_portable(recipe: bytes, item: Any) -> Any:
    with _loading:
        work = _set_up(recipe)
    return work(item)


@lru_cache(1)
def _set_up(recipe: bytes) -> Any:
    kind, arguments = pickle.loads(recipe)
    return kind(*arguments)


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0))


def keep_freed_memory() -> None:
    """Tell glibc not to hand image-sized blocks back, only to fault them in again next frame."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if mallopt := getattr(ctypes.CDLL(None), 'mallopt', None):
        for option, megabytes in ((mmap_threshold, 32), (trim_threshold, 64), (top_pad, 32)):
            mallopt(option, megabytes << 20)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], extra_threads: int = 0
) -> Iterator[Result]:
    """Map over the items with one thread a core, reading only a few items ahead.

    Each item is worked on by a single thread, so its result is the same on any number of cores.
    Work that spends its time waiting, as for a GPU, needs `extra_threads` to keep the cores busy.
    """
    threads = cores() + extra_threads
    pending: deque[Future[Result]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
