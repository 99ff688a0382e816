"""Choosing where networks run: on an NVIDIA GPU where there is one, and else on the CPU."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vpr_complement.runtime import batching, gpu
from vpr_complement.runtime.gpu import GpuError, GpuSession
from vpr_complement.runtime.session import CPU_PROVIDER, Session, Stage, quick_kernels_may_overflow
from vpr_complement.runtime.traits import NetworkTraits, file_for_gpu, gpu_file

Models = Mapping[Path, NetworkTraits | None]
"""Network files, each of which runs on the output of the one before, with any recorded traits."""

_log = logging.getLogger(__name__)


def is_on_gpu(stages: Sequence[Stage]) -> bool:
    """Say whether these stages run on a GPU."""
    return any(isinstance(stage, (GpuSession, batching.Batcher)) for stage in stages)


def provider_of(stages: Sequence[Stage]) -> str:
    """Name ONNX Runtime's execution provider that runs these stages; nothing if there are none."""
    if not stages:
        return ''
    return gpu.PROVIDER if is_on_gpu(stages) else CPU_PROVIDER


def try_provider() -> str:
    """Run a tiny network where a map's would run, and name the provider. A GPU may fail."""
    from onnxruntime.datasets import get_example

    model = Path(get_example('sigmoid.onnx'))
    stage: Stage = GpuSession(model, None, 1) if gpu.gpu_is_offered() else Session(model)
    stage(np.zeros((3, 4, 5), np.float32))
    return provider_of([stage])


class Processors:
    """Loads each network once. In bulk, a GPU takes frames in batches where the networks can."""

    def __init__(self, threads: int = 1, *, bulk: bool = False) -> None:
        self._threads, self._bulk = threads, bulk
        self._failed: set[Path] = set()
        self._on_cpu: dict[Path, Session] = {}
        self._on_gpu: dict[tuple[Path, GpuSession | None, int, bool], GpuSession] = {}

    def stages(self, models: Models) -> list[Stage]:
        """Give what runs these models: one stage for them all on a GPU, or one each on the CPU."""
        chain = self._gpu_chain(models) if gpu.gpu_is_offered() else None
        return [chain] if chain else self.cpu_stages(models)

    def cpu_stages(self, models: Models) -> list[Stage]:
        """Give what runs these models on the CPU, even where there is a GPU."""
        for model, traits in models.items():
            if model not in self._on_cpu:
                if traits is None and quick_kernels_may_overflow():  # Only then do they matter.
                    traits = NetworkTraits.from_files(model)
                safe = traits is not None and traits.cannot_overflow
                self._on_cpu[model] = Session(model, self._threads, cannot_overflow=safe)
        return [self._on_cpu[model] for model in models]

    def _gpu_chain(self, models: Models) -> Stage | None:
        """Load the models on the GPU. Give None if any fails there, or is better off on the CPU."""
        known = {model: each or NetworkTraits.from_files(model) for model, each in models.items()}
        for model, traits in known.items():
            # An 8-bit network with no other form, as in a map of version 1, is quicker on the CPU.
            if model in self._failed or (traits.quantized and not gpu_file(model).exists()):
                return None
        batches = self._bulk and all(traits.takes_batches for traits in known.values())
        session, frames = None, batching.BATCH if batches else 1
        for model, traits in known.items():
            key = file_for_gpu(model), session, frames, not traits.multiplies_matrices
            if key not in self._on_gpu:
                try:
                    self._on_gpu[key] = GpuSession(*key)
                except GpuError as error:
                    _log.warning('%s; it runs on the CPU instead', error)
                    self._failed.add(model)
                    return None
            session = self._on_gpu[key]
        return batching.Batcher(session, frames) if session and batches else session
