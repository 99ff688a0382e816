"""From a network's weights to an ONNX file, once for each machine."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.runtime.cache import cache_folder, quietly
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.traits import BATCH_AXIS
from vpr_complement.runtime.weights import WEIGHTLESS, OnnxFile, Weights

_RECIPE = 4
"""Raise this when any builder changes its network, so that cached exports are not reused."""
_OPSET, _IR_VERSION = 18, 8  # The oldest that torch writes; ONNX Runtime 1.14 reads them.


def require_packages(weights: Weights) -> None:
    """Refuse weights that this installation cannot build."""
    if missing := weights.missing_packages():
        raise VprError(
            f'building a map with {weights.origin} needs {", ".join(missing)}: '
            'install this package with its [map] extra and whatever else is named, '
            f'or use the techniques {WEIGHTLESS}'
        )


def cached(network: Network, form: str, write: Callable[[Path], None]) -> Path:
    """Give a form of a network from the cache, writing it first if it is not there."""
    size = 'x'.join(map(str, network.input_shape))
    path = (
        cache_folder() / f'{network.name}-{network.weights.key[:12]}-{size}-{_RECIPE}.{form}.onnx'
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomically(path) as scratch, quietly():
            write(scratch)
    return path


def exported(network: Network) -> Path:
    """Give the network as one fp32 ONNX file."""
    require_packages(network.weights)
    return cached(network, 'fp32', lambda out: _export(network, out))


def module_of(network: Network) -> Any:
    """Give the network as a PyTorch module."""
    require_packages(network.weights)
    with quietly(), _blaming(network, 'cannot be loaded as'):
        module = network.weights.load()
        if network.builder:
            module = pkgutil.resolve_name(network.builder)(module)
    return module.eval()


@contextmanager
def _blaming(network: Network, fault: str) -> Iterator[None]:
    """Turn any error into one that names the weights, and delete them if they were downloaded."""
    try:
        yield
    except VprError:
        raise
    except Exception as error:  # Each format, and anyone's code, fails in its own way.
        cause = error.__cause__ or error
        raise VprError(
            f'{network.weights.origin} {fault} {network.name} '
            f'({type(cause).__name__}: {str(cause).strip()[:200]}); {network.weights.reject()}'
        ) from error


def _export(network: Network, out: Path) -> None:
    import onnx

    ready = isinstance(network.weights, OnnxFile)
    onnx.save(network.weights.load() if ready else _trace(network), out, format='protobuf')


def _trace(network: Network) -> Any:
    module = module_of(network)
    import torch

    # PyTorch takes a length of one to be fixed.
    shape = (2, *network.input_shape[1:]) if network.half else network.input_shape
    axes: dict[int, Any] = {0: BATCH_AXIS} if network.half else {}
    if network.stride:
        axes |= {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    with _blaming(network, 'cannot be exported to ONNX as'):
        program = torch.onnx.export(
            module,
            (torch.zeros(shape),),
            input_names=['input'],
            opset_version=_OPSET,
            dynamic_shapes=(axes,) if axes else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.output[network.outputs :]  # Such as attention maps.
    # Metadata holds stack traces with this machine's paths, and needs a newer IR version.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    model.ir_version = _IR_VERSION
    return model
