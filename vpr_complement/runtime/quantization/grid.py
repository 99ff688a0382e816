"""The 8-bit grid of a layer's weights, chosen so that no processor overflows on it.

Without VNNI, x86's quick kernels add the products of each two neighbouring weights in 16 bits.
Inputs reach 255, so that is exact only while the two weights' sum stays within 128.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from vpr_complement.runtime.traits import NO_OVERFLOW

LEVELS, MOST_SUM = 127, 128


def as_multiplied(weights: np.ndarray) -> np.ndarray:
    """Give each output's weights as a row, in the order in which the kernels take them."""
    if weights.ndim == 2:
        return weights.T
    return np.moveaxis(weights, 1, -1).reshape(len(weights), -1)


def reach(rows: np.ndarray) -> np.ndarray:
    """Give the value of each row's highest 8-bit level: its largest weight or sum of a pair."""
    return np.asarray(np.maximum(np.abs(rows).max(axis=1), _largest_sum(rows)))


def overrides(model: Any, layers: list[Any], chosen: dict[str, np.ndarray]) -> dict[str, Any]:
    """Give these layers' grids as ONNX Runtime's quantiser takes them.

    `chosen` has the highest levels of the weight tensors that are rounded already, by name.
    """
    tensors, grids = {each.name: each for each in model.graph.initializer}, {}
    for node in layers:
        tensor = tensors.get(node.input[1])
        if tensor and (node.op_type == 'Conv' or len(tensor.dims) == 2):
            tops = chosen.get(tensor.name)
            if tops is None:
                tops = reach(as_multiplied(numpy_helper.to_array(tensor)))
            axis = int(node.op_type != 'Conv')
            grids[tensor.name] = [{'axis': axis, 'rmin': -top, 'rmax': top} for top in tops]
    return grids


def certify(path: Path, grids: dict[str, Any]) -> None:
    """Mark a quantised model for the quick kernels, if all of its weights kept to these grids."""
    model = onnx.load(path, format='protobuf')
    if all(
        each.name.removesuffix('_quantized') in grids
        and _largest_sum(as_multiplied(numpy_helper.to_array(each))).max() <= MOST_SUM
        for each in model.graph.initializer
        if each.data_type == onnx.TensorProto.INT8 and len(each.dims) > 1
    ):
        model.metadata_props.add(key=NO_OVERFLOW)
        onnx.save(model, path, format='protobuf')


def _largest_sum(rows: np.ndarray) -> np.ndarray:
    sums = np.add(rows[:, :-1:2], rows[:, 1::2], dtype=np.float32)
    return np.asarray(np.abs(sums).max(axis=1, initial=0))
