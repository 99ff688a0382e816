"""Each network against plain fp32 PyTorch on the same cores."""

import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from bench.data import images, plain_map, print_table
from bench.reference import torch_stages
from vpr_complement.core.parallel import cores, in_parallel
from vpr_complement.maps.record import Loader
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View

NETWORKS = ('gem', 'pyramid', 'dino_vlad')
_TIMED, _BATCH = 48, 4


def milliseconds(describe: Callable[[], object], frames: int) -> float:
    """Give the best of three passes, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        describe()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times[1:]) / frames


def loaded(
    name: str, technique: str, threads: int = 1, *, bulk: bool = False
) -> tuple[Technique, Technique]:
    """Give a map's technique, and the same head and vocabulary on PyTorch."""
    place_map = plain_map(name)
    ours = Loader(place_map.path, threads, bulk=bulk).technique(
        technique, place_map.records[technique]
    )
    return ours, ours.running_on(torch_stages(technique))


def speed(technique: str) -> list[object]:
    """Time whole descriptions, a frame at a time on one core and on all, and in bulk."""
    pictures, row = images('corridor', 'query')[:_TIMED], [technique]

    def singly(describer: Technique) -> float:
        return milliseconds(lambda: [describer.describe(View(each)) for each in pictures], _TIMED)

    for threads in (1, cores()):
        ours, plain = loaded('corridor', technique, threads)
        torch.set_num_threads(threads)
        with threadpool_limits({'blas': 1}):
            row.append((singly(plain), singly(ours)))

    def batched() -> None:  # The baseline is let off its head.
        for start in range(0, _TIMED, _BATCH):
            batch = np.concatenate(
                [network_input(View(p)) for p in pictures[start : start + _BATCH]]
            )
            for stage in plain.stages:
                batch = stage(batch)

    ours = loaded('corridor', technique)[0]
    bulk = milliseconds(lambda: list(in_parallel(ours.describe, map(View, pictures))), _TIMED)
    row.append((milliseconds(batched, _TIMED), bulk))
    return [technique, *(f'{slow:.0f} / {fast:.1f} = {slow / fast:.1f}x' for slow, fast in row[1:])]


def main() -> None:
    """Print the table."""
    header = [
        'ms a frame, PyTorch / ours',
        'One core',
        f'{cores()} cores',
        f'{cores()} cores, in bulk',
    ]
    print_table(header, [speed(technique) for technique in NETWORKS])
