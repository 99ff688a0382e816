"""Unit vectors, compared by cosine."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numkong
import numpy as np

from vpr_complement.core.records import Similarities
from vpr_complement.core.top_k import distinct, top
from vpr_complement.maps.search.index import Block, Index, Which
from vpr_complement.maps.search.rows import Rows, save, spans
from vpr_complement.techniques.technique import unit

EXHAUSTIVE_BYTES = 96 << 20
"""Descriptors of more than this are searched through their sketches."""

CROWDED_ROWS = 10_000
"""Among more, the best two often lie within 8 bits' rounding, so a ninth bit is kept apart."""

_SKETCHES_BYTES = 32 << 20
_LEAST_BITS, _MOST_BITS = 1024, 8192
_UNROUNDED = 8
_FLOAT_ERROR = 1e-4
_RESCORED, _RESCORED_SHARE = 256, 1 / 320


class _Query(NamedTuple):
    residual: np.ndarray
    length: np.float32
    along_mean: np.float32


class VectorIndex(Index):
    """What is stored is each vector less the map's mean, rotated.

    That spends all 8 bits on what tells places apart, and one product then gives both the plain
    cosine and the centred one. A sketch is the signs of a fixed random rotation of that, and the
    share of signs that differ estimates the angle between two.
    """

    PER_ROW = ('descriptors', 'terms', 'ninth_bits')
    SHARED = ('mean', 'signs')
    OPTIONAL = ('signs', 'sketches', 'ninth_bits')

    def __init__(self, arrays: Block, folder: Path = Path()) -> None:
        super().__init__(arrays, folder)
        self._scales, self._lengths, self._along_mean = np.ascontiguousarray(arrays['terms'].T)
        if 'sketches' in arrays:
            self._sketches = numkong.hammings_pack(arrays['sketches'], dtype='uint1')

    @classmethod
    def of(cls, vectors: np.ndarray) -> 'VectorIndex':
        """Index vectors in memory, exactly. One that is not finite gets no score."""
        shared = {'mean': vectors[np.isfinite(vectors).all(axis=1)].sum(axis=0) / len(vectors)}
        return cls(shared | cls._encode(vectors, shared, exact=True))

    def descriptor(self, row: int) -> np.ndarray:
        """Give a row back as a unit vector."""
        residual = self._restored(np.array([row]))[0]
        if 'signs' in self.shared:
            residual = hartley(residual) * self.shared['signs']
        return unit(residual + self.shared['mean'])

    @classmethod
    def _per_row(cls, rows: Rows) -> tuple[str, ...]:
        crowded = len(rows) > CROWDED_ROWS and not rows.exact
        return tuple(name for name in cls.PER_ROW if crowded or name != 'ninth_bits')

    @classmethod
    def _fit(cls, rows: Rows) -> Block:
        total = sum(block.sum(axis=0, dtype=np.float64) for block in rows.blocks())
        turned = {} if rows.exact else {'signs': _signs(rows.shape[0], seed=1)}
        return {'mean': np.asarray(total / len(rows), np.float32)} | turned

    @classmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        residuals = block - shared['mean']
        arrays, scales = {'descriptors': residuals}, np.ones(len(block), np.float32)
        if not exact:
            codes, scales, above = _int8(_rotated(residuals, shared))
            arrays = {'descriptors': codes, 'ninth_bits': np.packbits(above, axis=1)}
        terms = scales, np.linalg.norm(residuals, axis=1), residuals @ shared['mean']
        return arrays | {'terms': np.stack(terms, axis=1)}

    @classmethod
    def _summarise(cls, folder: Path, descriptors: np.ndarray) -> None:
        if bits := _sketch_bits(*descriptors.shape):
            blocks = ({'sketches': _sketch(descriptors[s], bits)} for s in spans(descriptors))
            save(folder, len(descriptors), blocks)

    def _is_consistent(self, span: slice) -> bool:
        """Work out each row's length and its product with the mean, which `terms` also holds."""
        residuals = self.descriptors[span] * self._scales[span, None]
        mean, lengths = _rotated(self.shared['mean'], self.shared), self._lengths[span]
        # Rounding to 8 bits leaves each value less than one step from the true one.
        steps = self._scales[span] * (self.descriptors.dtype == np.int8)
        length_error = np.abs(np.linalg.norm(residuals, axis=1) - lengths)
        product_error = np.abs(residuals @ mean - self._along_mean[span])
        return bool(
            (length_error <= steps * math.sqrt(len(mean)) / 2 + _FLOAT_ERROR).all()
            and (product_error <= steps * np.abs(mean).sum() + _FLOAT_ERROR).all()
        )

    def _summary_bytes(self, rows: int) -> int:
        return rows * _sketch_bits(rows, self.descriptors.shape[1]) // 8

    def _query(self, descriptor: np.ndarray) -> _Query | None:
        if not descriptor.any():
            return None
        mean = self.shared['mean']
        residual = _rotated(descriptor - mean, self.shared)
        return _Query(residual, np.linalg.norm(residual), descriptor @ mean)

    def _exactly(self, query: _Query, which: Which) -> Similarities:
        codes, along_mean = self.descriptors[which], self._along_mean[which]
        if codes.dtype == np.int8:
            (code, scale, _), scales = _int8(query.residual[None]), self._scales[which]
            products = np.asarray(numkong.cdist(code, codes, 'dot'), np.float32)[0]
            products *= scales * scale
            # The query's own rounding need not decide between the best few.
            best = top(products + along_mean, _UNROUNDED)
            rows = np.arange(len(self.descriptors))[which] if isinstance(which, slice) else which
            products[best] = self._restored(rows[best]) @ query.residual
        else:
            products = codes @ query.residual
        lengths = np.maximum(self._lengths[which] * query.length, np.float32(1e-12))
        return Similarities(products + along_mean + query.along_mean, products / lengths)

    def _restored(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows' rotated residuals, as closely as they are stored."""
        codes = self.descriptors[rows].astype(np.float32)
        if 'ninth_bits' not in self.arrays:
            return np.asarray(codes * self._scales[rows, None])
        above = np.unpackbits(self.arrays['ninth_bits'][rows], axis=1, count=codes.shape[1])
        return np.asarray(unit(codes + np.float32(0.5) * above - 0.25) * self._lengths[rows, None])

    def _estimate(self, query: _Query) -> tuple[Similarities, np.ndarray] | None:
        if 'sketches' not in self.files:
            return None
        bits = 8 * self.files['sketches'].shape[1]
        sketch = _sketch(query.residual[None], bits)
        centred = np.asarray(numkong.hammings_packed(sketch, self._sketches))[0].astype(np.float32)
        centred *= np.float32(math.pi / bits)
        np.cos(centred, out=centred)
        raw = centred * query.length
        raw *= self._lengths
        raw += self._along_mean
        raw += query.along_mean
        count = max(_RESCORED, int(_RESCORED_SHARE * len(raw)))
        return Similarities(raw, centred), distinct(top(raw, count), top(centred, _RESCORED // 2))


def _rotated(vectors: np.ndarray, shared: Block) -> np.ndarray:
    """Spread each vector evenly over its values, by sign flips and a Hartley transform."""
    return hartley(vectors * shared['signs']) if 'signs' in shared else vectors


def hartley(vectors: np.ndarray) -> np.ndarray:
    """Apply the orthonormal Hartley transform, which is its own inverse."""
    spectrum = np.fft.fft(vectors, norm='ortho')
    return np.asarray(spectrum.real - spectrum.imag, np.float32)


def _int8(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give codes, the scale that turns each row back into its residual, and which fell short.

    The scale leaves no error along the residual itself, and so the least for a query that is close.
    """
    steps = np.maximum(np.abs(residuals).max(axis=1), 1e-12) / 127
    levels = residuals / steps[:, None]
    codes = np.rint(levels)
    wanted, given = (np.einsum('ij,ij->i', levels, each) for each in (levels, codes))
    return codes.astype(np.int8), steps * wanted / np.maximum(given, 1), levels > codes


def _sketch_bits(rows: int, values: int) -> int:
    bits = min(_MOST_BITS, max(_LEAST_BITS, 8 * _SKETCHES_BYTES // rows)) // 512 * 512
    return bits if rows * values > EXHAUSTIVE_BYTES else 0


@cache
def _signs(count: int, seed: int = 0) -> np.ndarray:
    """Draw with the generator whose numbers NumPy promises never to change."""
    return np.random.RandomState(seed).choice(np.array([-1, 1], np.float32), count)


def _sketch(vectors: np.ndarray, bits: int) -> np.ndarray:
    """Flip signs at random, repeat or fold to this length, and keep the Fourier terms' signs."""
    repeated = np.tile(vectors, max(1, bits // vectors.shape[1]))
    flipped = np.pad(repeated * _signs(repeated.shape[1]), [(0, 0), (0, -repeated.shape[1] % bits)])
    spectrum = np.fft.rfft(flipped.reshape(len(vectors), -1, bits).sum(axis=1))[:, 1:]
    return np.packbits(np.concatenate([spectrum.real, spectrum.imag], axis=1) > 0, axis=1)
