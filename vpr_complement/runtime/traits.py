"""What has to be known of a compiled network in order to run it well. A map records this."""

from dataclasses import dataclass
from pathlib import Path

BATCH_AXIS = 'vpr_frames'
"""The name of the first axis of a network that takes batches of any length."""
NO_OVERFLOW = 'vpr_no_overflow'
"""The key that `quantization.grid.certify` puts into a network's metadata."""
GPU_SUFFIX = '.gpu.onnx'


def gpu_file(model: Path) -> Path:
    """Say where a network's fp16 or fp32 form for a GPU is kept, beside its form for a CPU."""
    return model.with_suffix(GPU_SUFFIX)


def file_for_gpu(model: Path) -> Path:
    """Give a network's GPU form if it has one, and otherwise its only form."""
    return gpu_file(model) if gpu_file(model).exists() else model


@dataclass(frozen=True)
class NetworkTraits:
    """The first two are traits of the CPU's form, and the others of the form that a GPU runs."""

    quantized: bool
    """Whether it computes in 8 bits, which is quick only on a CPU."""
    cannot_overflow: bool
    """Whether its 8-bit weights are safe on the quick kernels of every x86 processor."""
    takes_batches: bool
    multiplies_matrices: bool
    """Whether it has matrix products, as a transformer does, and not only convolutions."""

    @classmethod
    def from_files(cls, model: Path) -> 'NetworkTraits':
        """Work out the traits when a map is built, or when one that records none is opened.

        A robot has no `onnx` package to parse the files with, so this looks for names in them.
        """
        for_cpu, for_gpu = model.read_bytes(), file_for_gpu(model).read_bytes()
        return cls(
            quantized=b'QuantizeLinear' in for_cpu,
            cannot_overflow=NO_OVERFLOW.encode() in for_cpu,
            takes_batches=BATCH_AXIS.encode() in for_gpu,
            multiplies_matrices=b'MatMul' in for_gpu,
        )
