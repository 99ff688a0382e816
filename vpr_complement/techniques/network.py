"""The networks that techniques run: what they are made of, and running them without torch."""

import platform
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from vpr_complement.techniques.view import View

SIDE = 224

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


@dataclass(frozen=True)
class Weights:
    """A model on the Hugging Face hub, at a fixed revision."""

    repository: str
    revision: str
    licence: str


@dataclass(frozen=True)
class Network:
    """One stage of a backbone. Techniques whose chains start alike share those stages' work."""

    name: str
    """Also the name of the function in `backbones` that builds it."""
    weights: Weights
    input_shape: tuple[int, ...] = (1, 3, SIDE, SIDE)
    transformer: bool = False
    float_convolutions: int = 0
    """How many of the first convolutions are too sensitive to run in 8 bits."""


RESNET50 = Weights('microsoft/resnet-50', '34c2154c194f829b11125337b98c8f5f9965ff19', 'Apache-2.0')
DINOV2_SMALL = Weights(
    'facebook/dinov2-small', 'ed25f3a31f01632728cabb09d1542f84ab7b0056', 'Apache-2.0'
)

# Quantising the stem and first stage too makes the features' error about five times as large.
RESNET50_TRUNK = Network('resnet50_trunk', RESNET50, float_convolutions=11)
RESNET50_GEM = Network('resnet50_gem', RESNET50, (1, 1024, SIDE // 16, SIDE // 16))
DINOV2_TOKENS = Network('dinov2_tokens', DINOV2_SMALL, transformer=True)


def network_input(view: View) -> np.ndarray:
    """Give a batch of one RGB image, normalised as for ImageNet."""

    def normalise() -> np.ndarray:
        square = view.square(SIDE, cv2.INTER_CUBIC)  # As both models' own preprocessing does.
        planes = np.atleast_3d(square).transpose(2, 0, 1)[::-1]
        scaled = np.ascontiguousarray(planes) * np.float32(1 / 255)
        return np.asarray((scaled - _IMAGENET_MEAN) / _IMAGENET_STD)[None]

    return view.once('network input', normalise)


class Session:
    """An ONNX model of one input and one output, on ONNX Runtime. Threads may share it."""

    def __init__(self, model: Path, threads: int = 1) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would spin on the cores that the other techniques need.
        options.add_session_config_entry('session.force_spinning_stop', '1')
        # Without VNNI, x86 saturates 8-bit products unless told to take the slower path.
        if platform.machine() == 'x86_64' and 'vnni' not in Path('/proc/cpuinfo').read_text():
            options.add_session_config_entry('session.x64quantprecision', '1')
        self._session = onnxruntime.InferenceSession(
            str(model), options, providers=['CPUExecutionProvider']
        )

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return np.asarray(self._session.run(None, {'input': batch})[0])
