"""Unit vectors, compared by cosine.

With m the map's mean and R a fixed rotation, a place x is stored as its residual r = R(x - m),
rounded to 8 bits. Centring spends the bits on what tells places apart, and rotating gives all
values the same range. For a query q with the residual s = R(q - m), one product gives both scores:

    raw     = q . x = s . r + (x - m) . m + q . m
    centred = s . r / (|s| |r|)

A large map also stores a sketch of each residual: the signs of B random projections (SimHash).
If two sketches differ in h bits, then centred is about cos(pi h / B).
"""

from dataclasses import dataclass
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
"""A larger index is searched through sketches. Reading this much takes a few milliseconds."""

_FLOAT_ERROR = 1e-4
"""The check for damage allows this much for fp32's own rounding."""


@dataclass(frozen=True)
class _Search:
    """How much is stored and rescored. Higher values miss the best place less, but cost time."""

    sketch_bytes: int = 32 << 20
    """The budget for all sketches together, since every query reads them all."""
    least_bits: int = 1024
    """The shortest sketch. An estimated cosine is then off by about pi / (2 sqrt(B)) = 0.05."""
    most_bits: int = 8192
    """The longest sketch, with an error under 0.02. Halving that would take four times the bits."""
    shortlist: int = 256
    """Places rescored for their raw estimate. Half as many are added for their centred one."""
    places_per_rescored: int = 160
    """The shortlist grows with the map. At 250,000 places, halving it loses 0.7% of queries."""
    refined: int = 8
    """Places scored again with the unrounded query. Rounding only swaps the closest few."""


_SEARCH = _Search()


class _Query(NamedTuple):
    """The terms s, |s| and q . m of a query."""

    residual: np.ndarray
    length: np.float32
    along_mean: np.float32


class VectorIndex(Index):
    """A row holds the codes of r, and its `terms`: the codes' scale, |r| and (x - m) . m.

    `signs` defines R. An exact map has none, and holds x - m in fp32. Version 0.2.0 also wrote
    `ninth_bits` for a map of over 10,000 places. They are read so that its scores stay the same.
    """

    PER_ROW = ('descriptors', 'terms')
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
        residual = self._decode(np.array([row]))[0]
        if 'signs' in self.shared:
            residual = hartley(residual) * self.shared['signs']
        return unit(residual + self.shared['mean'])

    @classmethod
    def _fit(cls, rows: Rows) -> Block:
        total = sum(block.sum(axis=0, dtype=np.float64) for block in rows.blocks())
        rotation = {} if rows.exact else {'signs': _signs(rows.shape[0], seed=1)}
        return {'mean': np.asarray(total / len(rows), np.float32)} | rotation

    @classmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        residuals = block - shared['mean']
        codes, scales = residuals, np.ones(len(block), np.float32)
        if not exact:
            codes, scales = _quantize(_rotated(residuals, shared))
        terms = scales, np.linalg.norm(residuals, axis=1), residuals @ shared['mean']
        return {'descriptors': codes, 'terms': np.stack(terms, axis=1)}

    @classmethod
    def _summarise(cls, folder: Path, descriptors: np.ndarray) -> None:
        if bits := _sketch_bits(*descriptors.shape):
            blocks = ({'sketches': sketch(descriptors[s], bits)} for s in spans(descriptors))
            save(folder, len(descriptors), blocks)

    def _is_consistent(self, span: slice) -> bool:
        """Check that the codes give the |r| and (x - m) . m that `terms` holds."""
        residuals = self.descriptors[span] * self._scales[span, None]
        mean, lengths = _rotated(self.shared['mean'], self.shared), self._lengths[span]
        # Rounding to 8 bits leaves each value less than one step from the true one.
        steps = self._scales[span] * (self.descriptors.dtype == np.int8)
        length_error = np.abs(np.linalg.norm(residuals, axis=1) - lengths)
        product_error = np.abs(residuals @ mean - self._along_mean[span])
        return bool(
            (length_error <= steps * len(mean) ** 0.5 / 2 + _FLOAT_ERROR).all()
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

    def _score(self, query: _Query, which: Which) -> Similarities:
        codes, along_mean = self.descriptors[which], self._along_mean[which]
        if codes.dtype == np.int8:
            code, scale = _quantize(query.residual[None])
            products = np.asarray(numkong.cdist(code, codes, 'dot'), np.float32)[0]
            products *= self._scales[which] * scale
            # The best few are scored again, so that the query's rounding cannot reorder them.
            best = top(products + along_mean, _SEARCH.refined)
            rows = np.arange(len(self.descriptors))[which] if isinstance(which, slice) else which
            products[best] = self._decode(rows[best]) @ query.residual
        else:
            products = codes @ query.residual
        lengths = np.maximum(self._lengths[which] * query.length, np.float32(1e-12))
        return Similarities(products + along_mean + query.along_mean, products / lengths)

    def _decode(self, rows: np.ndarray) -> np.ndarray:
        """Give these rows' rotated residuals, as closely as they are stored."""
        codes = self.descriptors[rows].astype(np.float32)
        if 'ninth_bits' not in self.files:
            return np.asarray(codes * self._scales[rows, None])
        # A set bit says that the value lay in the half step above its code, and not below it.
        above = np.unpackbits(self.files['ninth_bits'][rows], axis=1, count=codes.shape[1])
        return np.asarray(unit(codes + np.float32(0.5) * above - 0.25) * self._lengths[rows, None])

    def _estimate(self, query: _Query) -> tuple[Similarities, np.ndarray] | None:
        if 'sketches' not in self.files:
            return None
        bits = 8 * self.files['sketches'].shape[1]
        differing = numkong.hammings_packed(sketch(query.residual[None], bits), self._sketches)
        centred = np.cos(np.asarray(differing)[0].astype(np.float32) * np.float32(np.pi / bits))
        raw = centred * query.length * self._lengths + self._along_mean + query.along_mean
        by_raw = top(raw, max(_SEARCH.shortlist, len(raw) // _SEARCH.places_per_rescored))
        return Similarities(raw, centred), distinct(by_raw, top(centred, _SEARCH.shortlist // 2))


def _rotated(vectors: np.ndarray, shared: Block) -> np.ndarray:
    """Apply R, if the map has one: fixed random sign flips, then a Hartley transform."""
    return hartley(vectors * shared['signs']) if 'signs' in shared else vectors


def hartley(vectors: np.ndarray) -> np.ndarray:
    """Apply the orthonormal Hartley transform, which is its own inverse."""
    spectrum = np.fft.fft(vectors, norm='ortho')
    return np.asarray(spectrum.real - spectrum.imag, np.float32)


def _quantize(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each residual r as int8 codes c and a scale, so that r is about scale * c.

    The scale is (r . r) / (r . c). That leaves no error along r itself, so a query that is close
    to the place, whose score matters most, meets the least error.
    """
    steps = np.maximum(np.abs(residuals).max(axis=1), 1e-12) / 127
    levels = residuals / steps[:, None]
    codes = np.rint(levels)
    wanted, given = (np.einsum('ij,ij->i', levels, each) for each in (levels, codes))
    return codes.astype(np.int8), steps * wanted / np.maximum(given, 1)


def _sketch_bits(rows: int, values: int) -> int:
    """Choose B, in whole 512-bit registers. It is 0 for a map that needs no sketches."""
    affordable = 8 * _SEARCH.sketch_bytes // rows
    bits = min(_SEARCH.most_bits, max(_SEARCH.least_bits, affordable)) // 512 * 512
    return bits if rows * values > EXHAUSTIVE_BYTES else 0


@cache
def _signs(count: int, seed: int = 0) -> np.ndarray:
    """Draw random signs. Stored maps rely on them, and NumPy never changes RandomState's."""
    return np.random.RandomState(seed).choice(np.array([-1, 1], np.float32), count)


def sketch(vectors: np.ndarray, bits: int) -> np.ndarray:
    """Give the packed signs of this many random projections of each vector.

    An FFT stands in for a random matrix. The vector is repeated if it is too short, its signs are
    flipped at random, and its pieces of `bits` values are added up and transformed.
    """
    repeated = np.tile(vectors, max(1, bits // vectors.shape[1]))
    flipped = np.pad(repeated * _signs(repeated.shape[1]), [(0, 0), (0, -repeated.shape[1] % bits)])
    spectrum = np.fft.rfft(flipped.reshape(len(vectors), -1, bits).sum(axis=1))[:, 1:]
    return np.packbits(np.concatenate([spectrum.real, spectrum.imag], axis=1) > 0, axis=1)
