"""Eight-bit networks, calibrated on a map's images and kept only where their ranking holds."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.techniques.export import exported, quietly
from vpr_complement.techniques.network import Network, Session

MIN_AGREEMENT = 0.985
"""On Nordland, a ResNet-50 trunk wholly in 8 bits loses recall, and agrees with fp32 to 0.97."""

_CHECKED = 16
_CALIBRATED = 16
_TOO_FEW = 8


def compile_network(network: Network, batches: Sequence[np.ndarray], out: Path) -> None:
    """Write the network in 8 bits if that ranks these inputs as fp32 does, and else in fp32."""
    reference = exported(network)
    if len(batches) >= _TOO_FEW:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / 'int8.onnx'
            with quietly():
                _quantise(network, reference, spread(batches[::2], _CALIBRATED), model)
            if agreement(reference, model, spread(batches[1::2], _CHECKED)) >= MIN_AGREEMENT:
                shutil.copyfile(model, out)
                return
    shutil.copyfile(reference, out)


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """Pick up to this many items, evenly from first to last."""
    count = min(most, len(items))
    return [items[round(index)] for index in np.linspace(0, len(items) - 1, count)]


def agreement(reference: Path, model: Path, batches: Sequence[np.ndarray]) -> float:
    """Correlate the distances between inputs under two models. 1 means the same ranking."""
    distances = []
    for path in (reference, model):
        outputs = np.array([output.ravel() for output in in_parallel(Session(path), batches)])
        rest = (outputs[index + 1 :] - output for index, output in enumerate(outputs))
        distances.append(np.concatenate([np.linalg.norm(gaps, axis=1) for gaps in rest]))
    return float(np.corrcoef(distances)[0, 1]) if min(map(np.ptp, distances)) > 0 else 0.0


class _Calibration:
    """Inputs in the shape of ONNX Runtime's CalibrationDataReader."""

    def __init__(self, batches: Sequence[np.ndarray]) -> None:
        self._feeds = ({'input': batch} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _quantise(network: Network, reference: Path, batches: list[np.ndarray], out: Path) -> None:
    import onnx
    from onnxruntime import quantization

    model = onnx.load(reference)
    if network.transformer:  # Its activations' ranges vary too much from image to image to fix.
        quantization.quantize_dynamic(model, out, op_types_to_quantize=['MatMul'], per_channel=True)
        return
    nodes = list(model.graph.node)
    convolutions = [index for index, node in enumerate(nodes) if node.op_type == 'Conv']
    quantization.quantize_static(
        model,
        out,
        _Calibration(batches),
        op_types_to_quantize=['Conv', 'Add', 'Relu'],
        nodes_to_exclude=[node.name for node in nodes[: convolutions[network.float_convolutions]]],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
