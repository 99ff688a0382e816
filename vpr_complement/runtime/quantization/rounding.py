"""Rewriting a network's first, small convolutions, which lose most in 8 bits, so they lose less.

A tensor's channels share one scale, so weak channels are amplified (Nagel et al. 2019). Then each
weight's rounding is made up for in the weights that follow it (Frantar et al. 2022).
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from vpr_complement.core.parallel import in_parallel
from vpr_complement.runtime.quantization.grid import LEVELS, MOST_SUM, as_multiplied, reach
from vpr_complement.runtime.quantization.parameters import QUANTIZATION
from vpr_complement.runtime.session import Session

_LINEAR = ('Relu', 'MaxPool', 'Add')
"""The operators f for which f(s x) = s f(x) for any positive scale s."""


def condition(
    model: Any, batches: Sequence[np.ndarray], spared: Sequence[str]
) -> dict[str, np.ndarray]:
    """Rescale and round a model's first convolutions in place, for inputs like these batches.

    The nodes named in `spared` will stay in fp32, so they are not rounded. For each weight tensor
    that is, give the value of each output channel's highest 8-bit level.
    """
    uses = Counter(name for node in model.graph.node for name in node.input)
    tensors = {each.name: each for each in model.graph.initializer if uses[each.name] == 1}
    plain = [node for node in model.graph.node if _is_plain(node, tensors)]
    first = list(takewhile(lambda node: _is_small(tensors[node.input[1]].dims), plain))
    if not (groups := _scalable(model.graph, first, plain)):
        return {}
    layers = [n for n in plain if n in first or any(n.input[0] in group for group in groups)]
    arrays = {k: numpy_helper.to_array(tensors[k]).copy() for n in layers for k in n.input[1:]}
    rounded = [(node, arrays[node.input[1]]) for node in first if node.name not in spared]
    peaks, moments = _measure(model, groups, rounded, batches)
    gains: dict[str, np.ndarray] = {}
    tops = {}
    for group in groups:
        readers = [arrays[node.input[1]] for node in layers if node.input[0] in group]
        seen = [peaks[name] for name in group if name in peaks]
        if readers and len({len(each) for each in seen}) == 1:  # Else an addition broadcasts.
            gains |= dict.fromkeys(group, _gain(np.max(seen, axis=0), readers))
    for node in layers:
        weights = arrays[node.input[1]]
        before = gains.get(node.input[0], np.ones(weights.shape[1], np.float32))
        weights /= before[:, None, None]
        for name in node.input[1:]:
            arrays[name].T[...] *= gains.get(node.output[0], 1)
        if node.output[0] in moments:
            scale, rows = np.tile(before, weights[0, 0].size), as_multiplied(weights)
            top = tops[node.input[1]] = reach(rows)
            rows = _rounded(rows, top, moments[node.output[0]] * np.outer(scale, scale))
            np.moveaxis(weights, 1, -1).flat[:] = rows
    for name, array in arrays.items():
        tensors[name].CopyFrom(numpy_helper.from_array(array, name))
    return tops


def _is_plain(node: Any, tensors: dict[str, Any]) -> bool:
    """Say whether a node is a dense 2-D convolution in fp32, with weights of its own."""
    if node.op_type != 'Conv' or not all(name in tensors for name in node.input[1:]):
        return False
    weights = tensors[node.input[1]]
    dense = all(
        max([each.i, *each.ints]) == 1
        for each in node.attribute
        if each.name in ('group', 'dilations')
    )
    return dense and len(weights.dims) == 4 and weights.data_type == TensorProto.FLOAT


def _is_small(shape: Sequence[int]) -> bool:
    return (
        math.prod(shape) <= QUANTIZATION.max_weights
        and math.prod(shape[1:]) <= QUANTIZATION.max_inputs
    )


def _scalable(graph: Any, makers: list[Any], readers: list[Any]) -> list[frozenset[str]]:
    """Find the groups of tensors whose channels can be rescaled without changing the result.

    Tensors that are added together share a group. A group qualifies if only the convolutions in
    `makers` write it and only those in `readers` read it, since their weights absorb the scale.
    """
    groups = {node.output[0]: frozenset(node.output) for node in makers}
    fixed, read = {each.name for each in graph.output}, {node.output[0] for node in readers}
    for node in graph.node:
        if node.op_type in _LINEAR and all(name in groups for name in node.input):
            joined = frozenset(node.output[:1]).union(*(groups[name] for name in node.input))
            groups |= dict.fromkeys(joined, joined)
        elif node.output[0] not in read:
            fixed.update(node.input)
    return [group for group in dict.fromkeys(groups.values()) if not group & fixed]


def _measure(
    model: Any,
    groups: list[frozenset[str]],
    layers: list[tuple[Any, np.ndarray]],
    batches: Sequence[np.ndarray],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Give tensors' peaks by channel, and the second moments of what these layers multiply."""
    clipped = {node.input[0] for node in model.graph.node if node.op_type == 'Relu'}
    watched = frozenset().union(*groups) - clipped
    names = sorted(watched | {node.input[0] for node, _ in layers})
    session = Session(_as_far_as(model, names).SerializeToString())
    peaks: dict[str, np.ndarray] = {}
    moments: dict[str, np.ndarray] = {}

    def measure(batch: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        values = dict(zip(names, session.outputs(batch), strict=True))
        patches = {n.output[0]: _patches(values[n.input[0]][0], weights) for n, weights in layers}
        return (
            {name: np.abs(values[name]).max(axis=(0, 2, 3)) for name in watched},
            {name: each.T @ each for name, each in patches.items()},
        )

    for highest, products in in_parallel(measure, batches):
        peaks = {name: np.maximum(each, peaks.get(name, 0)) for name, each in highest.items()}
        moments = {name: each + moments.get(name, 0) for name, each in products.items()}
    return peaks, moments


def _as_far_as(model: Any, outputs: list[str]) -> Any:
    """Give the start of a model, with these tensors as its outputs."""
    nodes = list(model.graph.node)
    while not set(nodes[-1].output) & set(outputs):
        nodes.pop()
    used = {name for node in nodes for name in node.input}
    weights = [each for each in model.graph.initializer if each.name in used]
    ends = [ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, 'start', model.graph.input[:1], ends, weights)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _patches(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give a sample of what a layer's kernel covers, one patch a row."""
    padded = np.pad(planes, [(0, 0), *((side // 2,) * 2 for side in weights.shape[2:])])
    step = max(1, min(planes.shape[1:]) // QUANTIZATION.patches_per_side)
    windows = sliding_window_view(padded, weights.shape[1:])[0, ::step, ::step]
    return as_multiplied(windows.reshape(-1, *weights.shape[1:]))


def _gain(peaks: np.ndarray, readers: list[np.ndarray]) -> np.ndarray:
    """Give what to multiply each channel by."""
    sizes = [_relative(np.abs(each).max(axis=(2, 3))).max(axis=0) for each in readers]
    share = QUANTIZATION.activations_share
    gain = _relative(peaks) ** -share
    return np.asarray(gain * np.max(sizes, axis=0) ** (1 - share), np.float32)


def _relative(sizes: np.ndarray) -> np.ndarray:
    """Give each size as a share of the largest in its row, with a floor that limits the gain."""
    largest = np.maximum(sizes.max(axis=-1, keepdims=True), 1e-12)
    return np.asarray(np.maximum(sizes / largest, 1 / QUANTIZATION.max_gain))


def _rounded(rows: np.ndarray, tops: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Round to each output's grid, for the least error on inputs with these moments."""
    damping = QUANTIZATION.damping * moments.diagonal().mean() + 1e-12
    spread = np.linalg.cholesky(np.linalg.inv(moments + damping * np.eye(len(moments)))).T
    steps = np.maximum(tops, 1e-12) / LEVELS
    levels = rows.T.astype(np.float64, order='C') / steps
    for index, level in enumerate(levels):
        partner = np.rint(levels[index - 1]) * (index % 2)
        code = np.rint(level).clip(-LEVELS, LEVELS).clip(-MOST_SUM - partner, MOST_SUM - partner)
        levels[index:] -= np.outer(spread[index, index:] / spread[index, index], level - code)
    return np.asarray((levels * steps).T, np.float32)
