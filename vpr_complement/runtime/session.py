"""Running a network on ONNX Runtime, on the CPU."""

import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.runtime.network import FRAMES

Stage = Callable[[np.ndarray], np.ndarray]

CPU_PROVIDER = 'CPUExecutionProvider'
NO_OVERFLOW = 'vpr_no_overflow'
"""The key in a model's metadata that says that its 8-bit weights are on `grid`'s grids."""


def session_options(threads: int, frames: int = 1) -> Any:
    """Give the options for a network that is always given this many frames."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_free_dimension_override_by_name(FRAMES, frames)
    # Idle threads would spin on the cores that the other techniques need.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    return options


class Session:
    """A model's first output for its one input, on the CPU. Threads may share it."""

    def __init__(self, model: Path | bytes, threads: int = 1) -> None:
        import onnxruntime

        options = session_options(threads)
        if _may_overflow(model):
            options.add_session_config_entry('session.x64quantprecision', '1')
        self._session = onnxruntime.InferenceSession(model, options, providers=[CPU_PROVIDER])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return self.outputs(batch)[0]

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]:
        """Give every one of its outputs."""
        return list(self._session.run(None, {self._input: batch}))


def _may_overflow(model: Path | bytes) -> bool:
    """Say whether 8-bit products need the slower, exact kernels on this processor."""
    if platform.machine() != 'x86_64' or 'vnni' in Path('/proc/cpuinfo').read_text():
        return False
    return NO_OVERFLOW.encode() not in (model.read_bytes() if isinstance(model, Path) else model)
