"""A user's own network: an ONNX file, or a PyTorch module."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.runtime.export import exported
from vpr_complement.runtime.network import SIDE, Network
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.weights import InMemory, OnnxFile
from vpr_complement.techniques.preprocessing import planes, stretched
from vpr_complement.techniques.technique import ImageNetEmbedding
from vpr_complement.techniques.view import View, luma

_PIXELS = {1: 'float32', 2: 'uint8', 10: 'float16'}
"""By ONNX's number for the type."""


@dataclass
class OwnModel(ImageNetEmbedding):
    """Floating-point colour is normalised as for ImageNet, and grey scaled from 0 to 1."""

    kind = 'own_model'
    summary = 'A network of your own'
    size = 0

    channels: int = 3
    channels_last: bool = False
    pixels: str = 'float32'

    def prepare(self, view: View) -> np.ndarray:
        """Give the image in the model's layout."""
        image, raw = stretched(view, self.height, self.width), self.pixels == 'uint8'
        if self.channels == 1:
            batch = luma(image)[None, None] / (1 if raw else 255)
        else:
            batch = planes(image)[:, ::-1] if raw else super().prepare(view)
        batch = batch.transpose(0, 2, 3, 1) if self.channels_last else batch
        return np.ascontiguousarray(batch, self.pixels)


def from_onnx(path: Path) -> OwnModel:
    """Read what a model takes from its input. It runs as it is, in its own precision."""
    network = Network('own', OnnxFile(path), quantise=False)
    model, graph = exported(network), network.weights.load().graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [each.type.tensor_type for each in graph.input if each.name not in constants]
    shape = [dim.dim_value for dim in inputs[0].shape.dim] if len(inputs) == 1 else []
    last = len(shape) == 4 and shape[1] not in (1, 3) and shape[3] in (1, 3)
    if len(shape) != 4 or inputs[0].elem_type not in _PIXELS:
        raise VprError(f'{path} must take one image: 1 x 3 x height x width, in floats or bytes')
    channels, height, width = (shape[3], *shape[1:3]) if last else shape[1:]
    technique = OwnModel(
        height or SIDE, width or SIDE, channels or 3, last, _PIXELS[inputs[0].elem_type]
    )
    technique.networks = [network]
    try:
        Session(model)(technique.prepare(View(np.zeros((1, 1), np.uint8))))
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise VprError(f'{path} does not run on one image: {error}') from error
    return technique


def from_module(module: Any, origin: str, code: str) -> OwnModel:
    """Take a module, whose `size` is the height and width that it wants."""
    height, width = np.broadcast_to(getattr(module, 'size', SIDE), 2).tolist()
    technique, shape = OwnModel(height, width), (1, 3, height, width)
    technique.networks = [Network('own', InMemory(module, origin, code), input_shape=shape)]
    technique.is_code = True
    return technique
