"""Running networks on an NVIDIA GPU, with what passes between them kept there."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.techniques.cache import quietly
from vpr_complement.techniques.session import session_options

PROVIDER, DEVICE = 'CUDAExecutionProvider', 'cuda'
_SUFFIX = '.gpu.onnx'


def gpu_file(model: Path) -> Path:
    """Say where the GPU's form of a network is, if the CPU's does not suit it."""
    return model.with_suffix(_SUFFIX)


def gpu_form(model: Path) -> Path | None:
    """Give the file to run on a GPU, unless the CPU is the better choice or the only one."""
    import onnxruntime

    if PROVIDER not in onnxruntime.get_available_providers():
        return None
    if gpu_file(model).exists():
        return gpu_file(model)
    # An 8-bit network with no other form, as in a map of version 1, is quicker on the CPU.
    return None if b'QuantizeLinear' in model.read_bytes() else model


class GpuSession:
    """A model's first output for the input of the first model before it. Threads may share it.

    It is replayed as a CUDA graph where the model allows that. A graph belongs to the thread that
    captured it, so a chain of models has a thread of its own.
    """

    def __init__(self, model: Path, before: 'GpuSession | None', frames: int) -> None:
        self._model, self._before, self._frames = model, before, frames
        self._thread: ThreadPoolExecutor = before._thread if before else ThreadPoolExecutor(1)
        # A graph reads from one address, which only another graph's output keeps.
        self._graph: bool = before._graph if before else True
        self._held: np.ndarray | None = None
        self._input: Any = None
        self._output: Any = None
        self._session = self._thread.submit(self._load).result()
        self.usable = PROVIDER in self._session.get_providers()

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the models."""
        batch = np.ascontiguousarray(batch)
        return self._thread.submit(lambda: np.asarray(self._run(batch).numpy())).result()

    def _load(self) -> Any:
        import onnxruntime

        settings = {'enable_cuda_graph': int(self._graph), 'cudnn_conv_algo_search': 'HEURISTIC'}
        settings |= (
            {'prefer_nhwc': int(b'MatMul' not in self._model.read_bytes())}
            if self._model.name.endswith(_SUFFIX)
            else {'use_tf32': 0}
        )
        try:
            with quietly():
                if hasattr(onnxruntime, 'preload_dlls'):  # Finds CUDA's libraries from pip.
                    onnxruntime.preload_dlls()
                return onnxruntime.InferenceSession(
                    self._model, session_options(1, self._frames), [(PROVIDER, settings)]
                )
        except Exception:  # Such as a step that only the CPU has, which rules a graph out.
            if not self._graph:
                raise
            self._graph = False
            return self._load()

    def _run(self, batch: np.ndarray) -> Any:
        """Give the output on the GPU. Heads that ask for one batch in turn share the work."""
        import onnxruntime

        if batch is self._held:
            return self._output
        self._held, replay = None, self._graph and self._output is not None
        if self._before:
            self._input = self._before._run(batch)
        elif replay:
            self._input.update_inplace(batch)
        else:
            self._input = onnxruntime.OrtValue.ortvalue_from_numpy(batch, DEVICE, 0)
        if not replay:
            self._binding = self._session.io_binding()
            self._binding.bind_ortvalue_input(self._session.get_inputs()[0].name, self._input)
            self._binding.bind_output(self._session.get_outputs()[0].name, DEVICE)
        self._session.run_with_iobinding(self._binding)
        if not replay:
            self._output = self._binding.get_outputs()[0]
        self._held = batch
        return self._output
