"""Eight-bit networks, calibrated on a map's images and kept only where their ranking holds."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from vpr_complement.core.files import atomically
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import spread
from vpr_complement.runtime.cache import quietly
from vpr_complement.runtime.export import cached, exported
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.quantization.parameters import QUANTIZATION
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.traits import gpu_file

_PRODUCTS = ['MatMul', 'Attention']


def compile_network(network: Network, batches: Sequence[np.ndarray], out: Path) -> None:
    """Write the network with as much in 8 bits as still ranks these inputs as fp32 does.

    Without inputs, it stays in fp32 on a GPU too.
    """
    chosen = for_gpu = exported(network)
    with tempfile.TemporaryDirectory() as scratch:
        if network.quantise and len(batches) >= QUANTIZATION.min_images:
            chosen = _best_form(network, batches, Path(scratch))
        if network.half and batches:
            for_gpu = in_fp16(network)
        gpu_file(out).unlink(missing_ok=True)
        if for_gpu != chosen:
            from vpr_complement.runtime.quantization.sharing import share_weights

            with atomically(gpu_file(out)) as file:
                file.write_bytes(share_weights(for_gpu, chosen, out.name))
        with atomically(out) as copy:  # It comes last, since it marks the network as compiled.
            shutil.copyfile(chosen, copy)


def _best_form(network: Network, batches: Sequence[np.ndarray], scratch: Path) -> Path:
    """Give the most quantized form that ranks as fp32 does, on inputs that did not calibrate it."""
    checked, reference = spread(batches[1::2], QUANTIZATION.images), exported(network)
    expected: list[np.ndarray] = []
    for share in QUANTIZATION.fp32_shares:
        model = _quantised(network, share, spread(batches[::2], QUANTIZATION.images), scratch)
        if model is None:
            break
        expected = expected or list(in_parallel(Session(reference), checked))
        if ranks_alike(expected, in_parallel(Session(model), checked)):
            return model
    return reference


def ranks_alike(reference: Iterable[np.ndarray], other: Iterable[np.ndarray]) -> bool:
    """Say whether the distances between one model's outputs correlate with another's."""
    distances = []
    for outputs in (reference, other):
        rows = np.array([output.ravel() for output in outputs], np.float32)
        rows -= rows.mean(axis=0)
        products = rows @ rows.T
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        distances.append(np.sqrt(np.maximum(squares[np.triu_indices(len(rows), 1)], 0)))
    return bool(
        min(map(np.ptp, distances)) > 0
        and np.corrcoef(distances)[0, 1] >= QUANTIZATION.min_correlation
    )


def _quantised(
    network: Network, share: float, batches: list[np.ndarray], scratch: Path
) -> Path | None:
    """Quantize all but the first `share` of the layers. Give None if that leaves no layer."""
    import onnx
    from onnxruntime import quantization

    from vpr_complement.runtime.quantization import grid
    from vpr_complement.runtime.quantization.rounding import condition

    model = onnx.load(exported(network))
    nodes = list(model.graph.node)
    convolutions, products = (
        [index for index, node in enumerate(nodes) if node.op_type in kinds]
        for kinds in (['Conv'], _PRODUCTS)
    )
    layers = max(convolutions, products, key=len)
    spared = math.ceil(share * len(layers))
    if len(layers) <= spared:
        return None
    excluded = [node.name for node in nodes[: layers[spared]]]
    rounded = [nodes[index] for index in layers[spared:]]

    def write(out: Path, quantise: Callable[..., None], tops: dict[str, np.ndarray]) -> None:
        grids = grid.overrides(model, rounded, tops)
        options = {'TensorQuantOverrides': grids, 'DefaultTensorType': onnx.TensorProto.FLOAT}
        quantise(model, out, nodes_to_exclude=excluded, per_channel=True, extra_options=options)
        grid.certify(out, grids)

    if layers is products:
        # A transformer's ranges vary too much from image to image to fix.
        dynamic = partial(quantization.quantize_dynamic, op_types_to_quantize=_PRODUCTS)
        return cached(network, f'paired_from_{spared}', lambda out: write(out, dynamic, {}))
    feeds = ({'input': batch} for batch in batches)
    static = partial(
        quantization.quantize_static,
        calibration_data_reader=SimpleNamespace(get_next=partial(next, feeds, None)),
        op_types_to_quantize=['Conv', 'Add', 'Relu', 'MaxPool'],
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    tops = condition(model, batches, excluded)
    with quietly():
        write(scratch / 'int8.onnx', static, tops)
    return scratch / 'int8.onnx'


def in_fp16(network: Network) -> Path:
    """Give the network as one fp16 ONNX file."""
    reference = exported(network)
    return cached(network, 'fp16', lambda path: _write_fp16(reference, path))


def _write_fp16(reference: Path, out: Path) -> None:
    """Write a network in fp16, with the operators fused that ONNX Runtime has kernels for."""
    import onnx
    from onnxruntime.transformers import float16
    from onnxscript import ir
    from onnxscript.rewriter.ort_fusions import optimize_for_ort

    fused = ir.to_proto(optimize_for_ort(ir.load(reference))[0])
    model = float16.convert_float_to_float16(fused, keep_io_types=True)
    onnx.save(model, out, format='protobuf')
