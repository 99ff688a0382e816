"""Letting a network's form for a GPU read its weights from the file of its form for a CPU.

ONNX lets a tensor lie at any offset of another file. ONNX Runtime turns such a tensor into fp16
once, when it loads the network, so the GPU computes as it would with weights of its own.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_LEAST_VALUES = 4096
"""A smaller tensor is not worth the nodes that convert it."""
_FP16_ERROR = 1e-3


def share_weights(for_gpu: Path, for_cpu: Path, name: str) -> bytes:
    """Give the GPU's form without the weights of the CPU's, which will lie beside it as `name`."""
    model, content = onnx.load(for_gpu, format='protobuf'), for_cpu.read_bytes()
    theirs = {each.name: each for each in onnx.load_from_string(content).graph.initializer}
    tensors, nodes, position = [], [], 0
    for own in model.graph.initializer:
        stored = theirs.get(f'{own.name}_quantized') or theirs.get(own.name)
        scales = _scales(own, stored, theirs.get(f'{own.name}_scale')) if stored else None
        if not stored or scales is None:
            tensors.append(own)
            continue
        # The tensors mostly lie in the same order, which spares searching from the start.
        position = content.find(stored.raw_data, position)
        position = position if position >= 0 else content.index(stored.raw_data)
        codes, wide, scale, scaled = (f'{own.name}_{n}' for n in ('codes', 'wide', 'by', 'scaled'))
        tensors += [
            _reference(codes, stored, name, position),
            numpy_helper.from_array(scales, scale),
        ]
        nodes += [
            helper.make_node('Cast', [codes], [wide], to=TensorProto.FLOAT),
            helper.make_node('Mul', [wide, scale], [scaled]),
            helper.make_node('Cast', [scaled], [own.name], to=own.data_type),
        ]
    graph = model.graph
    graph.CopyFrom(
        helper.make_graph([*nodes, *graph.node], graph.name, graph.input, graph.output, tensors)
    )
    return bytes(model.SerializeToString())


def _scales(own: Any, stored: Any, steps: Any) -> np.ndarray | None:
    """Give the factors that turn the stored tensor into our own, apart from rounding.

    There are none if it holds other weights, as a layer does that was rescaled for 8 bits.
    """
    wanted = numpy_helper.to_array(own)
    if wanted.dtype.kind != 'f' or wanted.size < _LEAST_VALUES or not stored.raw_data:
        return None
    if stored.dims != own.dims:
        return None
    scales, tolerance = np.ones((), np.float32), _FP16_ERROR * np.abs(wanted).max()
    if stored.data_type == TensorProto.INT8 and steps:
        # A matrix has a step for each column, and a convolution one for each output channel.
        shape = (-1,) if wanted.ndim == 2 else (-1, *[1] * (wanted.ndim - 1))
        scales = numpy_helper.to_array(steps).reshape(shape)
        tolerance = tolerance + scales
    close = np.abs(numpy_helper.to_array(stored) * scales - wanted) <= tolerance
    return scales if close.all() else None


def _reference(name: str, stored: Any, file: str, offset: int) -> Any:
    tensor = TensorProto(
        name=name, dims=stored.dims, data_type=stored.data_type, data_location=TensorProto.EXTERNAL
    )
    for key, value in {'location': file, 'offset': offset, 'length': len(stored.raw_data)}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
