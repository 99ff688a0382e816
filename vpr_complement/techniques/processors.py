"""Choosing where networks run: on an NVIDIA GPU where there is one, and else on the CPU."""

from collections.abc import Sequence
from pathlib import Path

from vpr_complement.techniques import batching
from vpr_complement.techniques.gpu import GpuSession, gpu_form
from vpr_complement.techniques.network import FRAMES
from vpr_complement.techniques.session import Session, Stage


class Processors:
    """Loads each network once. In bulk, a GPU takes frames in batches where the networks can."""

    def __init__(self, threads: int = 1, *, bulk: bool = False) -> None:
        self._threads, self._bulk = threads, bulk
        self._on_cpu: dict[Path, Session] = {}
        self._on_gpu: dict[tuple[Path, GpuSession | None, int], GpuSession] = {}

    def stages(self, models: Sequence[Path]) -> list[Stage]:
        """Give what runs these models, each on the output of the one before."""
        if chain := self._gpu_chain(models):
            return [chain]
        for model in models:
            if model not in self._on_cpu:
                self._on_cpu[model] = Session(model, self._threads)
        return [self._on_cpu[model] for model in models]

    def _gpu_chain(self, models: Sequence[Path]) -> Stage | None:
        forms = [form for model in models if (form := gpu_form(model))]
        if len(forms) < len(models):
            return None
        batches = self._bulk and all(FRAMES.encode() in form.read_bytes() for form in forms)
        session, frames = None, batching.BATCH if batches else 1
        for form in forms:
            key = form, session, frames
            if key not in self._on_gpu:
                self._on_gpu[key] = GpuSession(*key)
            session = self._on_gpu[key]
            if not session.usable:
                return None
        return batching.Batcher(session, frames) if session and batches else session
