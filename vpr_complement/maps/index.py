"""One technique's descriptors of every place, and comparing a query with them all."""

from collections.abc import Iterator
from pathlib import Path

import numkong
import numpy as np
from numpy.lib.format import open_memmap

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Similarities

_CHUNK_BYTES = 2**24


class Rows:
    """Descriptors as they were appended to a file, read a few at a time."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: str) -> None:
        self.path, self.shape, self.dtype = path, shape, np.dtype(dtype)
        self.row_bytes = int(np.prod(shape)) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.path.stat().st_size // self.row_bytes if self.path.exists() else 0

    def chunks(self) -> Iterator[np.ndarray]:
        """Yield the rows in order, in blocks of bounded size."""
        size = max(1, _CHUNK_BYTES // self.row_bytes) * self.row_bytes
        with self.path.open('rb') as file:
            while data := file.read(size):
                yield np.frombuffer(data, self.dtype).reshape(-1, *self.shape).astype(np.float32)


def _load(path: Path, places: int | None = None) -> np.ndarray:
    array = np.asarray(np.load(path, mmap_mode='r', allow_pickle=False))
    if places is not None and len(array) != places:
        raise VprError(f'{path} holds {len(array)} rows for {places} places')
    return array


def _encode(residuals: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Give codes, and the scale that turns each row of them back into its residual."""
    if dtype != np.int8:
        return residuals, np.ones(len(residuals), np.float32)
    scales = np.maximum(np.abs(residuals).max(axis=1), 1e-12) / 127
    return np.rint(residuals / scales[:, None]).astype(np.int8), scales


class VectorIndex:
    """Unit vectors, compared by cosine.

    What is stored is each vector less the map's mean. That spends all 8 bits on what tells places
    apart, and one product then gives both the plain cosine and the centred one.
    """

    def __init__(self, folder: Path, places: int) -> None:
        self._codes = _load(folder / 'descriptors.npy', places)
        self._mean = _load(folder / 'mean.npy')
        terms = _load(folder / 'terms.npy', places)
        self._scales, self._lengths, self._along_mean = np.ascontiguousarray(terms.T)
        self.descriptor_bytes = self._codes[0].nbytes

    @staticmethod
    def write(folder: Path, rows: Rows, *, exact: bool) -> None:
        """Store the rows: in 8 bits, or in fp32 if exact."""
        total = sum(chunk.sum(axis=0, dtype=np.float64) for chunk in rows.chunks())
        mean = np.asarray(total / len(rows), np.float32)
        dtype = np.dtype(np.float32 if exact else np.int8)
        stored = open_memmap(folder / 'descriptors.npy', 'w+', dtype, (len(rows), *rows.shape))
        terms = []
        with (folder / 'descriptors.npy').open('r+b') as file:
            file.seek(stored.offset)  # A full disk is an error this way, and a crash if mapped.
            for chunk in rows.chunks():
                residuals = chunk - mean
                codes, scales = _encode(residuals, dtype)
                file.write(codes.tobytes())
                lengths = np.linalg.norm(residuals, axis=1)
                terms.append(np.stack([scales, lengths, residuals @ mean], axis=1))
        np.save(folder / 'mean.npy', mean)
        np.save(folder / 'terms.npy', np.concatenate(terms))

    def compare(self, query: np.ndarray) -> Similarities | None:
        """Compare a query with every place; None if it is all zeros."""
        if not query.any():
            return None
        residual = query - self._mean
        code, scale = _encode(residual[None], self._codes.dtype)
        if self._codes.dtype == np.int8:
            products = np.asarray(numkong.cdist(code, self._codes, 'dot'), np.float32)[0]
        else:
            products = self._codes @ code[0]
        products *= self._scales * scale
        lengths = np.maximum(self._lengths * np.linalg.norm(residual), np.float32(1e-12))
        return Similarities(products + self._along_mean + query @ self._mean, products / lengths)


class RegionIndex:
    """Regions, scored by the mean over a query's informative ones of their best match."""

    def __init__(self, folder: Path, places: int) -> None:
        self._regions = _load(folder / 'descriptors.npy', places)
        self.descriptor_bytes = self._regions[0].nbytes

    @staticmethod
    def write(folder: Path, rows: Rows, *, exact: bool) -> None:
        """Store the regions' histograms: in 8 bits, or in fp32 if exact."""
        shape = len(rows), rows.shape[0], rows.shape[1] - 1
        stored = open_memmap(folder / 'descriptors.npy', 'w+', 'f4' if exact else 'u1', shape)
        with (folder / 'descriptors.npy').open('r+b') as file:
            file.seek(stored.offset)
            for chunk in rows.chunks():
                histograms = chunk[..., :-1]
                if not exact:  # Their lengths are restored on reading, so each may fill the range.
                    peaks = np.maximum(histograms.max(axis=-1, keepdims=True), 1e-12)
                    histograms = np.rint(histograms / peaks * 255).astype('u1')
                file.write(histograms.tobytes())

    def compare(self, query: np.ndarray) -> Similarities | None:
        """Compare a query with every place; None if none of its regions is informative."""
        regions = np.ascontiguousarray(query[query[:, -1] > 0, :-1].T)
        if not regions.size:
            return None
        scores = np.empty(len(self._regions), np.float32)
        for place, stored in enumerate(self._regions):
            candidates = stored.astype(np.float32)
            candidates /= np.maximum(np.linalg.norm(candidates, axis=1, keepdims=True), 1e-12)
            scores[place] = (candidates @ regions).max(axis=0).mean()
        return Similarities(scores, scores)


Index = VectorIndex | RegionIndex
INDEXES: dict[str, type[Index]] = {'vectors': VectorIndex, 'regions': RegionIndex}
