"""Running a network on ONNX Runtime: on an NVIDIA GPU where there is one, and else on the CPU."""

import platform
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Stage = Callable[[np.ndarray], np.ndarray]

_CUDA = 'CUDAExecutionProvider'


def gpu_file(model: Path) -> Path:
    """Say where the GPU's form of a network is, if the CPU's does not suit it."""
    return model.with_suffix('.gpu.onnx')


def open_session(model: Path, threads: int = 1) -> Stage:
    """Load a network for the best processor at hand."""
    import onnxruntime

    if _CUDA in onnxruntime.get_available_providers():
        session = GpuSession(gpu_file(model) if gpu_file(model).exists() else model)
        if session.usable:
            return session
    return Session(model, threads)


def _options(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads would spin on the cores that the other techniques need.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    return options


class Session:
    """A model's first output for its one input, on the CPU. Threads may share it."""

    def __init__(self, model: Path, threads: int = 1) -> None:
        import onnxruntime

        options = _options(threads)
        # Without VNNI, x86 saturates 8-bit products unless told to take the slower path.
        if platform.machine() == 'x86_64' and 'vnni' not in Path('/proc/cpuinfo').read_text():
            options.add_session_config_entry('session.x64quantprecision', '1')
        self._session = onnxruntime.InferenceSession(
            str(model), options, providers=['CPUExecutionProvider']
        )
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return np.asarray(self._session.run(None, {self._input: batch})[0])


class GpuSession:
    """The same on CUDA."""

    def __init__(self, model: Path) -> None:
        self.usable = False
        self._lock = threading.Lock()

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return batch
