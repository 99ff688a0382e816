"""Each network against plain fp32 PyTorch on the same cores, and whether its recall is equal."""

import copy
import math
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers
from threadpoolctl import threadpool_limits

from bench.data import RADII, image_map, images, print_table, scored
from bench.reference import torch_stages
from vpr_complement.core.parallel import cores, in_parallel
from vpr_complement.maps.record import Loader
from vpr_complement.techniques.network import network_input
from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View

NETWORKS = ('gem', 'pyramid', 'dino_vlad')
_TIMED, _BATCH = 48, 16


def milliseconds(describe: Callable[[], object], frames: int) -> float:
    """Give the best of three passes, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        describe()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times[1:]) / frames


def loaded(name: str, technique: str, threads: int = 1) -> tuple[Technique, Technique]:
    """Give a map's technique, and the same head and vocabulary on PyTorch."""
    place_map = image_map(name)
    ours = Loader(place_map.path, threads).technique(technique, place_map.records[technique])
    plain = copy.copy(ours)
    plain.stages = torch_stages(technique)
    return ours, plain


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


def recall(name: str) -> list[list[object]]:
    """Compare each query's best place, from the default map and from fp32 PyTorch throughout."""
    data, plain = scored(name), {technique: loaded(name, technique)[1] for technique in NETWORKS}
    torch.set_num_threads(1)

    def describe(picture: np.ndarray) -> dict[str, np.ndarray]:
        view = View(picture)
        return {technique: describer.describe(view) for technique, describer in plain.items()}

    places, queries = (list(in_parallel(describe, images(name, part))) for part in ('ref', 'query'))
    rows = []
    for technique in NETWORKS:
        scores = (
            np.array([q[technique] for q in queries]) @ np.array([p[technique] for p in places]).T
        )
        before, after = (
            np.array(
                [
                    row.argmax() in truth.places
                    for row, truth in zip(matrix, data.truths, strict=True)
                ]
            )
            for matrix in (scores, data.matrices[technique][0])
        )
        lost, gained = int((before & ~after).sum()), int((after & ~before).sum())
        equal = lost - gained <= 0.01 * len(before) + 2 * math.sqrt(lost + gained)
        rows.append(
            [name, technique, before.mean(), after.mean(), lost, gained, 'yes' if equal else 'NO']
        )
    return rows


def main() -> None:
    """Print the tables."""
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    header = [
        'ms a frame, PyTorch / ours',
        'One core',
        f'{cores()} cores',
        f'{cores()} cores, in bulk',
    ]
    print_table(header, [speed(technique) for technique in NETWORKS])
    header = ['Set', 'Technique', 'PyTorch', 'Ours', 'Lost', 'Gained', 'Equal']
    print_table(header, [row for name in RADII for row in recall(name)])
