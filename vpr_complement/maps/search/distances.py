"""Vectors of activations, compared by L1 distance."""

import cv2
import numpy as np

from vpr_complement.core.records import Similarities
from vpr_complement.maps.search.index import Block, Index, Which
from vpr_complement.maps.search.rows import Rows


class L1Index(Index):
    """The score is VPR-Bench's: 1 - sum(|query - place|) / 65536.

    A row holds round(activation / step), with the step that puts the map's highest at 255.
    """

    SHARED = ('step',)

    def descriptor(self, row: int) -> np.ndarray:
        """Give a row back in the activations' own units."""
        return np.asarray(self.descriptors[row] * self.shared['step'])

    @classmethod
    def _fit(cls, rows: Rows) -> Block:
        peak = max(float(block.max()) for block in rows.blocks())
        return {'step': np.array([1 if rows.exact else max(peak, 1e-12) / 255], np.float32)}

    @classmethod
    def _encode(cls, block: np.ndarray, shared: Block, *, exact: bool) -> Block:
        steps = block / shared['step']
        return {'descriptors': steps if exact else np.rint(steps).clip(0, 255).astype(np.uint8)}

    def _query(self, descriptor: np.ndarray) -> np.ndarray | None:
        exact = self.descriptors.dtype != np.uint8
        encoded = self._encode(descriptor[None], self.shared, exact=exact)['descriptors']
        return encoded if descriptor.any() else None

    def _score(self, query: np.ndarray, which: Which) -> Similarities:
        steps = [cv2.norm(query[0], row, cv2.NORM_L1) for row in self.descriptors[which]]
        scores = 1 - np.array(steps, np.float32) * self.shared['step'] / 65536
        return Similarities(scores, scores)
