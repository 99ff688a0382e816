"""Running a network on ONNX Runtime, on the CPU."""

import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.runtime.traits import BATCH_AXIS

Stage = Callable[[np.ndarray], np.ndarray]

CPU_PROVIDER = 'CPUExecutionProvider'


def session_options(threads: int, frames: int = 1) -> Any:
    """Give the options for a network that is always given this many frames."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_free_dimension_override_by_name(BATCH_AXIS, frames)
    # Idle threads would spin on the cores that the other techniques need.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    return options


class Session:
    """A model's first output for its one input, on the CPU. Threads may share it."""

    def __init__(
        self, model: Path | bytes, threads: int = 1, *, cannot_overflow: bool = False
    ) -> None:
        import onnxruntime

        options = session_options(threads)
        if not cannot_overflow and quick_kernels_may_overflow():
            options.add_session_config_entry('session.x64quantprecision', '1')
        self._session = onnxruntime.InferenceSession(model, options, providers=[CPU_PROVIDER])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return self.outputs(batch)[0]

    def outputs(self, batch: np.ndarray) -> list[np.ndarray]:
        """Give every one of its outputs."""
        return list(self._session.run(None, {self._input: batch}))


def quick_kernels_may_overflow() -> bool:
    """Say whether this processor sums 8-bit products in 16 bits, as x86 without VNNI does."""
    return platform.machine() == 'x86_64' and 'vnni' not in Path('/proc/cpuinfo').read_text()
