"""Running networks on an NVIDIA GPU, with what passes between them kept there."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.runtime.cache import quietly
from vpr_complement.runtime.session import session_options
from vpr_complement.runtime.traits import GPU_SUFFIX

PROVIDER, DEVICE = 'CUDAExecutionProvider', 'cuda'
_NHWC_SINCE, _TF32_SINCE = (1, 20), (1, 18)
"""The first releases of ONNX Runtime that take `prefer_nhwc` and `use_tf32`."""


class GpuError(VprError):
    """A network cannot be loaded on the GPU."""


def gpu_is_offered() -> bool:
    """Say whether this ONNX Runtime is built for a GPU, and the user has not hidden every GPU."""
    import onnxruntime

    hidden = os.environ.get('CUDA_VISIBLE_DEVICES') in ('', '-1')
    return not hidden and PROVIDER in onnxruntime.get_available_providers()


class GpuSession:
    """The last link of a chain of models on the GPU. Threads may share it.

    Calling it runs the whole chain: `before` and its predecessors, and then this model. Each
    is replayed as a CUDA graph where the model allows that. A graph belongs to the thread that
    captured it, so a chain has a thread of its own.
    """

    def __init__(
        self, model: Path, before: 'GpuSession | None', frames: int, channels_last: bool = False
    ) -> None:
        self._model, self._before, self._frames = model, before, frames
        self._channels_last = channels_last
        self._thread: ThreadPoolExecutor = before._thread if before else ThreadPoolExecutor(1)
        # A graph always reads one address, so it can follow only another graph, whose output stays.
        self._graph: bool = before._graph if before else True
        self._last_batch: np.ndarray | None = None
        self._input: Any = None
        self._output: Any = None
        self._session = self._thread.submit(self._load).result()

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """Run the models."""
        batch = np.ascontiguousarray(batch)
        return self._thread.submit(lambda: np.asarray(self._run(batch).numpy())).result()

    def _load(self) -> Any:
        try:
            return self._open()
        except Exception as error:  # ONNX Runtime's errors share no base class.
            if not self._graph:
                raise GpuError(
                    f'{self._model.name} cannot be loaded on the GPU: {error}'
                ) from error
            self._graph = False  # A step that only the CPU has, for one, rules a graph out.
            return self._load()

    def _open(self) -> Any:
        import onnxruntime

        options, providers = session_options(1, self._frames), [(PROVIDER, self._settings())]
        with quietly() as printed:
            if hasattr(onnxruntime, 'preload_dlls'):  # Finds CUDA's libraries from pip.
                onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(self._model, options, providers)
        # When a provider fails, ONNX Runtime takes the CPU and at most prints the cause.
        if PROVIDER not in session.get_providers():
            cause = re.search('EP Error ([^*].*?) when using', printed.getvalue(), re.DOTALL)
            raise GpuError(cause[1] if cause else "CUDA's or cuDNN's libraries did not load")
        return session

    def _settings(self) -> dict[str, int | str]:
        """Give only the options that this release knows, since it refuses any other."""
        import onnxruntime

        release = tuple(map(int, onnxruntime.__version__.split('.')[:2]))
        settings: dict[str, int | str] = {
            'enable_cuda_graph': int(self._graph),
            'cudnn_conv_algo_search': 'HEURISTIC',
        }
        if self._model.name.endswith(GPU_SUFFIX):
            if release >= _NHWC_SINCE:
                settings['prefer_nhwc'] = int(self._channels_last)
        elif release >= _TF32_SINCE:
            settings['use_tf32'] = 0
        else:  # NVIDIA's own switch keeps an fp32 network in full precision.
            os.environ.setdefault('NVIDIA_TF32_OVERRIDE', '0')
        return settings

    def _run(self, batch: np.ndarray) -> Any:
        """Give the output, still on the GPU. It is kept, so heads on one trunk run that once."""
        import onnxruntime

        if batch is self._last_batch:
            return self._output
        self._last_batch, replay = None, self._graph and self._output is not None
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
        self._last_batch = batch
        return self._output
