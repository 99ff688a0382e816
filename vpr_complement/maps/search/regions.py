"""CoHOG's descriptors, which hold a unit histogram for each region of an image.

score(place) = mean over the query's informative regions q of (max over the place's r of q . r)
"""

from dataclasses import dataclass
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
"""Up to this many places, scoring all of them exactly takes about a tenth of a second."""


@dataclass(frozen=True)
class _Codebook:
    """How a larger map is searched. Higher values miss the best place less often, but cost time."""

    words: int = 2048
    """Each word costs 3 bytes a place, which is little beside the place's histograms."""
    samples: int = 12 * words
    """Regions that k-means is fitted on. The words only shortlist, so a rough fit is enough."""
    rounds: int = 4
    """Rounds of k-means, which are few for the same reason."""
    nearest_words: int = 3
    """Words tried for each region of a query, since the nearest alone may miss its best match."""
    bounded: int = 192
    """Places that get a lower bound. The best place can be some tens down among the estimates."""
    rescored: int = 32
    """Places that are scored exactly, which is a few more than a hypothesis holds."""


_CODEBOOK = _Codebook()


class RegionIndex(Index):
    """A larger map is searched in three steps, through a codebook of typical regions, or words.

    For each place and word, `best` holds the place's region that is most like the word, and
    `likeness` holds 255 times their cosine.

    1. Replacing each q by its nearest word estimates every score: mean(likeness[place, word(q)]).
    2. The places with the best estimates get a lower bound on their score, by comparing each q
       only with the regions best[place, word] of its nearest words.
    3. The places with the best bounds are scored exactly.
    """

    OPTIONAL = ('words', 'best', 'likeness')

    def descriptor(self, row: int) -> np.ndarray:
        """Give a row back with every region marked as informative, since the marks are not kept."""
        return np.pad(_regions(self.descriptors[row]), [(0, 0), (0, 1)], constant_values=1)

    @classmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        histograms = block[..., :-1]
        if not exact:  # Reading normalises each histogram again, so its peak may be put at 255.
            peaks = np.maximum(histograms.max(axis=-1, keepdims=True), 1e-12)
            histograms = np.rint(histograms / peaks * 255).astype('u1')
        return {'descriptors': histograms}

    @classmethod
    def _summarise(cls, folder: Path, descriptors: np.ndarray) -> None:
        if len(descriptors) <= EXHAUSTIVE_ROWS:
            return
        random, count = np.random.default_rng(0), _CODEBOOK.samples
        sample = descriptors[tuple(random.integers(n, size=count) for n in descriptors.shape[:2])]
        words = unit(vocabulary(_regions(sample), _CODEBOOK.words, _CODEBOOK.rounds))

        def summarise(stored: np.ndarray) -> Block:
            likeness = words @ _regions(stored).T
            best = likeness.argmax(axis=1)
            highest = np.rint(255 * likeness[np.arange(len(words)), best])
            return {'best': best.astype('<u2')[None], 'likeness': highest.astype('u1')[None]}

        save(folder, len(descriptors), in_parallel(summarise, descriptors))
        save(folder, len(words), [{'words': words}])

    def _is_consistent(self, span: slice) -> bool:
        """Check that each 8-bit histogram is empty or has its peak at 255."""
        if self.descriptors.dtype != np.uint8:
            return True
        stored = self.descriptors[span].astype(np.float32)
        by_peak = np.isin(stored.max(axis=-1), (0, 255))
        # Maps of version 1 scaled each histogram's length to 255, instead of its peak.
        by_length = np.abs(np.linalg.norm(stored, axis=-1) - 255) <= stored.shape[-1] ** 0.5
        return bool((by_peak | by_length).all())

    def _summary_bytes(self, rows: int) -> int:
        word_bytes = 3 * rows + 4 * self.descriptors.shape[2]
        return _CODEBOOK.words * word_bytes if rows > EXHAUSTIVE_ROWS else 0

    def _query(self, descriptor: np.ndarray) -> np.ndarray | None:
        informative = descriptor[descriptor[:, -1] > 0, :-1]
        return np.ascontiguousarray(informative) if informative.size else None

    def _score(self, query: np.ndarray, which: Which) -> Similarities:
        matches = ((_regions(place) @ query.T).max(axis=0) for place in self.descriptors[which])
        scores = np.array([each.mean() for each in matches], np.float32)
        return Similarities(scores, scores)

    def _estimate(self, query: np.ndarray) -> tuple[Similarities, np.ndarray] | None:
        if 'words' not in self.files:
            return None
        codebook, best_regions, table = (self.files[name] for name in self.OPTIONAL)
        likeness, nearest = query @ codebook.T, []
        for _ in range(_CODEBOOK.nearest_words):
            nearest.append(likeness.argmax(axis=1))
            likeness[np.arange(len(query)), nearest[-1]] = -1
        counts = np.bincount(nearest[0], minlength=len(codebook)).astype(np.float32)
        scores = np.einsum('pw,w->p', table, counts / (255 * len(query)))
        # Words match better than regions do, by about the same amount in every place. Three
        # places that are scored exactly measure that offset.
        anchors = np.array(spread(range(len(scores)), 3))
        scores += (self._score(query, anchors).raw - scores[anchors]).mean()

        candidates, words, bounds = np.argsort(-scores)[: _CODEBOOK.bounded], np.array(nearest), []
        for place in candidates:
            regions = _regions(self.descriptors[place]).take(best_regions[place][words], axis=0)
            bounds.append(np.einsum('wqd,qd->wq', regions, query).max(axis=0).sum())
        return Similarities(scores, scores), candidates[np.argsort(bounds)[-_CODEBOOK.rescored :]]


def _regions(stored: np.ndarray) -> np.ndarray:
    """Decode stored histograms to unit vectors."""
    return unit(stored.astype(np.float32))
