"""From the hub's weights to an ONNX file, once for each machine."""

import contextlib
import importlib.util
import io
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.techniques.network import Network, Weights

_RECIPE = 1
"""Raise this when `backbones` changes what it builds, so that cached exports are not reused."""
_OPSET, _IR_VERSION = 18, 8  # The oldest that torch writes; ONNX Runtime 1.14 reads them.
_BUILDERS = ('torch', 'transformers', 'onnx', 'onnxscript')


def missing_packages() -> list[str]:
    """Name the packages that building a map with networks needs, and that are not installed."""
    return [name for name in _BUILDERS if importlib.util.find_spec(name) is None]


def cached_export(network: Network) -> Path:
    """Say where a network's fp32 export is kept, whether or not it has been made."""
    cache = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'vpr_complement'
    return cache / f'{network.name}-{network.weights.revision[:12]}-{_RECIPE}.onnx'


def download(weights: Weights) -> Path:
    """Fetch weights into the hub's cache unless they are there, and give their folder."""
    import huggingface_hub as hub

    repository, revision = weights.repository, weights.revision
    try:
        with quietly():
            for name in ('config.json', 'model.safetensors'):
                if not hub.try_to_load_from_cache(repository, name, revision=revision):
                    # This fails at once when the hub is out of reach; a download retries for long.
                    hub.get_hf_file_metadata(hub.hf_hub_url(repository, name, revision=revision))
                file = hub.hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise VprError(
            f'cannot download {weights.repository} from huggingface.co ({type(error).__name__}); '
            'connect and try again, or use the techniques that need no weights: hog, cohog'
        ) from error
    return Path(file).parent


def exported(network: Network) -> Path:
    """Give the network as an fp32 ONNX file."""
    if missing := missing_packages():
        raise VprError(
            f'building a map with {network.weights.repository} needs {", ".join(missing)}: '
            'install this package with its [map] extra, or use the techniques hog, cohog'
        )
    path = cached_export(network)
    if not path.exists():
        weights = download(network.weights)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomically(path) as scratch, quietly():
            _export(network, weights, scratch)
    return path


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide the advice and progress bars of the libraries that build models."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter('ignore')
            yield
    finally:
        logging.disable(logging.NOTSET)


def _export(network: Network, weights: Path, out: Path) -> None:
    import onnx
    import safetensors
    import torch

    from vpr_complement.techniques import backbones

    try:
        module = getattr(backbones, network.name)(weights).eval()
    except (OSError, safetensors.SafetensorError) as error:
        raise VprError(
            f'the weights in {weights} are damaged; delete them and try again'
        ) from error
    program = torch.onnx.export(
        module,
        (torch.zeros(network.input_shape),),
        input_names=['input'],
        output_names=['output'],
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # Metadata holds stack traces with this machine's paths, and needs a newer IR version.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    model.ir_version = _IR_VERSION
    onnx.save(model, out, format='protobuf')
