"""The networks on a GPU against eager fp32 PyTorch there, and whether recall stays equal."""

from functools import partial

import numpy as np
import onnxruntime
import torch

from bench import whole
from bench.data import images, print_table
from bench.networks import NETWORKS, loaded, milliseconds
from bench.reference import torch_stages
from vpr_complement.core.parallel import in_parallel
from vpr_complement.runtime.batching import frames_to_fill
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.view import View

_TIMED, _BATCH = 384, 32


def speed(technique: str) -> list[object]:
    """Time from the network's input on the host to its output there, and whole descriptions."""
    ours, plain = loaded('corridor', technique)
    plain = plain.running_on(torch_stages(technique, 'cuda'))
    pictures = (images('corridor', 'query') * 4)[:_TIMED]
    inputs = [network_input(View(each)) for each in pictures]
    batches = [np.concatenate(inputs[n : n + _BATCH]) for n in range(0, _TIMED, _BATCH)]

    def through(stages: list, batch: np.ndarray) -> None:
        for stage in stages:
            batch = stage(batch)

    bulk = loaded('corridor', technique, bulk=True)[0].stages
    one_of_many = partial(through, bulk)
    pairs = [
        [lambda each=each: [through(each.stages, x) for x in inputs] for each in (plain, ours)],
        [lambda each=each: [each.describe(View(p)) for p in pictures] for each in (plain, ours)],
        [
            lambda: [through(plain.stages, batch) for batch in batches],
            lambda: list(in_parallel(one_of_many, inputs, frames_to_fill(bulk))),
        ],
    ]
    times = [[milliseconds(work, _TIMED) for work in pair] for pair in pairs]
    return [technique, *(f'{slow:.2f} / {fast:.2f} = {slow / fast:.1f}x' for slow, fast in times)]


def main() -> None:
    """Print the tables."""
    if 'CUDAExecutionProvider' not in onnxruntime.get_available_providers():
        print('Unmeasured: this needs a GPU, with onnxruntime-gpu and a CUDA build of PyTorch.')
        return
    print(torch.cuda.get_device_name(), '\n')
    header = ['ms a frame, PyTorch / ours', 'One frame', 'With preprocessing and head', 'In bulk']
    print_table(header, [speed(technique) for technique in NETWORKS])
    whole.main('cuda')
