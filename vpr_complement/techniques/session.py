"""Running a network on ONNX Runtime: on an NVIDIA GPU where there is one, and else on the CPU."""

import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.techniques.cache import quietly

Stage = Callable[[np.ndarray], np.ndarray]

_CUDA = 'CUDAExecutionProvider'


def gpu_file(model: Path) -> Path:
    """Say where the GPU's form of a network is, if the CPU's does not suit it."""
    return model.with_suffix('.gpu.onnx')


def open_session(model: Path, threads: int = 1) -> Stage:
    """Load a network for the best processor at hand."""
    import onnxruntime

    if _CUDA in onnxruntime.get_available_providers():
        reduced = gpu_file(model).exists()
        # An 8-bit network with no other form, as in a map of version 1, is quicker on the CPU.
        if reduced or b'QuantizeLinear' not in model.read_bytes():
            session = GpuSession(gpu_file(model) if reduced else model, exact=not reduced)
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
    """The same on CUDA, replayed as a CUDA graph where the model allows that.

    A graph belongs to the thread that captured it, so each session has a thread of its own.
    """

    def __init__(self, model: Path, *, exact: bool) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._binding: Any = None
        self._graph = True
        self._model, self._exact = model, exact
        self._session = self._thread.submit(self._load).result()
        self.usable = _CUDA in self._session.get_providers()

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the model."""
        return self._thread.submit(self._run, np.ascontiguousarray(batch)).result()

    def _load(self) -> Any:
        import onnxruntime

        settings = {'enable_cuda_graph': int(self._graph), 'cudnn_conv_algo_search': 'HEURISTIC'}
        settings |= (
            {'use_tf32': 0}
            if self._exact
            else {'prefer_nhwc': int(b'MatMul' not in self._model.read_bytes())}
        )
        try:
            with quietly():
                if hasattr(onnxruntime, 'preload_dlls'):  # Finds CUDA's libraries from pip.
                    onnxruntime.preload_dlls()
                return onnxruntime.InferenceSession(
                    str(self._model), _options(1), providers=[(_CUDA, settings)]
                )
        except Exception:  # Such as a step that only the CPU has, which rules a graph out.
            if not self._graph:
                raise
            self._graph = False
            return self._load()

    def _run(self, batch: np.ndarray) -> np.ndarray:
        import onnxruntime

        name = self._session.get_inputs()[0].name
        if not self._graph:
            return np.asarray(self._session.run(None, {name: batch})[0])
        if self._binding is None:
            self._input = onnxruntime.OrtValue.ortvalue_from_numpy(batch, 'cuda', 0)
            self._binding = self._session.io_binding()
            self._binding.bind_ortvalue_input(name, self._input)
            self._binding.bind_output(self._session.get_outputs()[0].name, 'cuda')
            self._session.run_with_iobinding(self._binding)
            self._output = self._binding.get_outputs()[0]
        self._input.update_inplace(batch)
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._output.numpy())
