"""Arrays with a row for each place, written and read a block at a time."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0

from vpr_complement.core.errors import VprError

_BLOCK_BYTES = 2**22
"""Work is done on 4 MiB at a time, so that memory does not grow with the map."""


class Rows:
    """A file of descriptors that are not yet indexed: in fp16, or in fp32 for an exact map."""

    def __init__(self, path: Path, shape: Iterable[int], *, exact: bool) -> None:
        self.path, self.shape, self.exact = path, tuple(shape), exact
        self.dtype = np.dtype('<f4' if exact else '<f2')
        self.row_bytes = int(np.prod(self.shape)) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.path.stat().st_size // self.row_bytes if self.path.exists() else 0

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks():
            yield from block

    def mapped(self) -> np.ndarray:
        """Map the rows into memory, without reading them."""
        return np.memmap(self.path, self.dtype, 'r', shape=(len(self), *self.shape))

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the rows in order, in blocks of bounded size."""
        size = max(1, _BLOCK_BYTES // self.row_bytes) * self.row_bytes
        with self.path.open('rb') as file:
            while data := file.read(size):
                yield np.frombuffer(data, self.dtype).reshape(-1, *self.shape).astype(np.float32)


def spans(array: np.ndarray) -> Iterator[slice]:
    """Cut an array's rows into blocks of bounded size."""
    step = max(1, _BLOCK_BYTES // 4 // array[0].size)
    return (slice(start, start + step) for start in range(0, len(array), step))


def load(path: Path, rows: int | None = None) -> np.ndarray:
    """Map an array into memory, checking its length if that is known."""
    array = np.asarray(np.load(path, mmap_mode='r', allow_pickle=False))
    if rows is not None and len(array) != rows:
        raise VprError(f'{path} holds {len(array)} rows instead of {rows}')
    return array


def save(folder: Path, rows: int, blocks: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Write arrays of this many rows, each as NAME.npy, from successive blocks of them all."""
    with ExitStack() as stack:
        files = {}
        for block in blocks:
            for name, part in block.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f'{name}.npy').open('wb'))
                    layout = {'descr': dtype_to_descr(part.dtype), 'fortran_order': False}
                    write_array_header_1_0(files[name], layout | {'shape': (rows, *part.shape[1:])})
                # Writing to a memory map would crash on a full disk, where this raises an error.
                files[name].write(part.tobytes())
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
