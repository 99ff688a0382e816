"""Regions, scored by the mean over a query's informative ones of their best match in a place."""

from pathlib import Path

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import Similarities
from vpr_complement.core.top_k import spread
from vpr_complement.maps.search.index import Block, Index, Which
from vpr_complement.maps.search.rows import save
from vpr_complement.techniques.methods.vlad import vocabulary
from vpr_complement.techniques.technique import unit

EXHAUSTIVE_ROWS = 256

_WORDS, _SAMPLES_A_WORD, _ROUNDS = 2048, 12, 4
_NEAREST_WORDS = 3
_BOUNDED, _RESCORED = 192, 32
_ANCHORS = 3


class RegionIndex(Index):
    """On a larger map, each place also has, for each word of a codebook, its best region.

    Replacing a query's regions by their words then estimates every score in one product. For the
    best of those, comparing each region with just its words' best regions gives a close bound.
    """

    OPTIONAL = ('words', 'best', 'likeness')

    def descriptor(self, row: int) -> np.ndarray:
        """Give a row back with every region marked as informative, since the marks are not kept."""
        return np.pad(_regions(self.descriptors[row]), [(0, 0), (0, 1)], constant_values=1)

    @classmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        histograms = block[..., :-1]
        if not exact:  # Their lengths are restored on reading, so each may fill the range.
            peaks = np.maximum(histograms.max(axis=-1, keepdims=True), 1e-12)
            histograms = np.rint(histograms / peaks * 255).astype('u1')
        return {'descriptors': histograms}

    @classmethod
    def _summarise(cls, folder: Path, descriptors: np.ndarray) -> None:
        if len(descriptors) <= EXHAUSTIVE_ROWS:
            return
        random, count = np.random.default_rng(0), _WORDS * _SAMPLES_A_WORD
        sample = descriptors[tuple(random.integers(n, size=count) for n in descriptors.shape[:2])]
        words = unit(vocabulary(_regions(sample), _WORDS, _ROUNDS))

        def summarise(stored: np.ndarray) -> Block:
            likeness = words @ _regions(stored).T
            best = likeness.argmax(axis=1)
            highest = np.rint(255 * likeness[np.arange(_WORDS), best])
            return {'best': best.astype('<u2')[None], 'likeness': highest.astype('u1')[None]}

        save(folder, len(descriptors), in_parallel(summarise, descriptors))
        save(folder, _WORDS, [{'words': words}])

    def _is_consistent(self, span: slice) -> bool:
        """In 8 bits, each histogram is empty or fills the range."""
        if self.descriptors.dtype != np.uint8:
            return True
        stored = self.descriptors[span].astype(np.float32)
        by_peak = np.isin(stored.max(axis=-1), (0, 255))
        # Maps of version 1 scaled each histogram's length to 255, instead of its peak.
        by_length = np.abs(np.linalg.norm(stored, axis=-1) - 255) <= stored.shape[-1] ** 0.5
        return bool((by_peak | by_length).all())

    def _summary_bytes(self, rows: int) -> int:
        each = 3 * rows + 4 * self.descriptors.shape[2]
        return _WORDS * each if rows > EXHAUSTIVE_ROWS else 0

    def _query(self, descriptor: np.ndarray) -> np.ndarray | None:
        informative = descriptor[descriptor[:, -1] > 0, :-1]
        return np.ascontiguousarray(informative) if informative.size else None

    def _exactly(self, query: np.ndarray, which: Which) -> Similarities:
        matches = ((_regions(place) @ query.T).max(axis=0) for place in self.descriptors[which])
        scores = np.array([each.mean() for each in matches], np.float32)
        return Similarities(scores, scores)

    def _estimate(self, query: np.ndarray) -> tuple[Similarities, np.ndarray] | None:
        if 'words' not in self.files:
            return None
        codebook, best_regions, table = (self.files[name] for name in self.OPTIONAL)
        likeness, nearest = query @ codebook.T, []
        for _ in range(_NEAREST_WORDS):
            nearest.append(likeness.argmax(axis=1))
            likeness[np.arange(len(query)), nearest[-1]] = -1
        counts = np.bincount(nearest[0], minlength=len(codebook)).astype(np.float32)
        scores = np.einsum('pw,w->p', table, counts / (255 * len(query)))
        # Words match better than regions do, by much the same in every place.
        anchors = np.array(spread(range(len(scores)), _ANCHORS))
        scores += (self._exactly(query, anchors).raw - scores[anchors]).mean()

        candidates, words, bounds = np.argsort(-scores)[:_BOUNDED], np.array(nearest), []
        for place in candidates:
            regions = _regions(self.descriptors[place]).take(best_regions[place][words], axis=0)
            bounds.append(np.einsum('wqd,qd->wq', regions, query).max(axis=0).sum())
        return Similarities(scores, scores), candidates[np.argsort(bounds)[-_RESCORED:]]


def _regions(stored: np.ndarray) -> np.ndarray:
    return unit(stored.astype(np.float32))
