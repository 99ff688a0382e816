"""The work of `in_parallel`, on a Dask cluster."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import Mapper, in_parallel

_CONNECTING = 10
_WORKERS_WAIT = 120


@contextmanager
def workers(scheduler: str | None) -> Iterator[Mapper]:
    """Give this machine's cores or, given a scheduler's address, its cluster's."""
    if not scheduler:
        yield in_parallel
        return
    try:
        import distributed
    except ImportError as error:
        raise VprError('--scheduler needs Dask: install the [cluster] extra') from error
    logging.getLogger('distributed.client').setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(scheduler, timeout=_CONNECTING, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VprError(f'no Dask scheduler answers at {scheduler}: {error}') from error

    def threads() -> int:
        try:
            client.wait_for_workers(1, _WORKERS_WAIT)
        except TimeoutError as error:
            raise VprError(f'the Dask scheduler at {scheduler} has no workers') from error
        return int(sum(client.nthreads().values()))

    def result(future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_CONNECTING)
            except (TimeoutError, distributed.TimeoutError):
                threads()
            except VprError as error:
                raise VprError(f'on a worker, which must see the same paths: {error}') from error
            except Exception as error:  # Whatever befell the worker or the connection.
                raise VprError(f'the cluster at {scheduler} failed: {error!r}') from error

    def on_cluster(work: Any, items: Iterable[Any], extra_threads: int = 0) -> Iterator[Any]:
        # The workers have threads of their own. Dask runs a dead worker's tasks again elsewhere,
        # and `partial` keeps it from searching an item for tasks.
        submitted = (client.submit(_run, partial(work, item), pure=False) for item in items)
        pending = deque(itertools.islice(submitted, 4 * threads()))
        while pending:
            pending.extend(itertools.islice(submitted, 1))
            yield result(pending.popleft())

    with client:
        yield on_cluster


def _run(task: Callable[[], Any]) -> Any:
    threadpool_limits(1)  # As on local cores, so that the results are the same.
    return task()
