"""From an image to each technique's similarities with the map's places."""

import time
from collections.abc import Iterable

import cv2
import numpy as np

from vpr_complement.core.records import Match, Similarities
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.map import Map, reading
from vpr_complement.maps.record import Loader
from vpr_complement.maps.search.vectors import EXHAUSTIVE_BYTES
from vpr_complement.runtime.processors import provider_of
from vpr_complement.sources.faults import is_blank
from vpr_complement.techniques.view import View, luma

_LEAST_CONTRAST = 1.0
"""Grey levels between an image's 64 blocks. Nordland's unlit tunnels still have 1.2."""


class Matcher:
    """Some of a map's techniques, ready for queries. It keeps no state, so threads may share it."""

    def __init__(
        self, place_map: Map, names: Iterable[str] | None = None, threads: int = 1
    ) -> None:
        self.names = place_map.choose(names)
        loader, owners = Loader(place_map.path, threads), place_map.appearances
        records = {name: place_map.records[name] for name in self.names}
        with reading(place_map.path):
            self._techniques = loader.techniques(records)
            self._indexes = open_indexes(place_map.path, records, len(owners))
            for index in self._indexes.values():
                # The first query reads the whole of a small index anyway. A larger one would
                # delay a node's start, so it is left to `verify`.
                if index.descriptors.nbytes <= EXHAUSTIVE_BYTES:
                    index.verify()
        self._by_place = None
        """In a renewed map: the rows in order of place, and where each place's rows start."""
        if not np.array_equal(owners, np.arange(len(place_map.places))):
            order = np.argsort(owners, kind='stable')
            self._by_place = order, np.flatnonzero(np.diff(owners[order], prepend=-1))

    def verify(self) -> None:
        """Read every descriptor, however large the map is, and refuse any that is damaged."""
        for index in self._indexes.values():
            index.verify()

    def providers(self) -> dict[str, str]:
        """Name the execution provider of each technique; nothing for one without a network."""
        return {name: provider_of(each.stages) for name, each in self._techniques.items()}

    def match(self, image: np.ndarray, names: Iterable[str] | None = None) -> dict[str, Match]:
        """Describe an image and search the map, with all of the techniques or with those named."""
        view, matches = View(image), {}
        # A network describes a blank image like any other, and would name a place for it.
        blank = is_blank(image) or _is_only_noise(image)
        for name in self.names if names is None else names:
            start = time.thread_time() + view.reused
            found = None
            if not blank:
                found = self._indexes[name].compare(self._techniques[name].descriptor(view))
            if found and self._by_place:  # A place scores as its best appearance does.
                order, starts = self._by_place
                found = Similarities(*(np.maximum.reduceat(each[order], starts) for each in found))
            matches[name] = Match(found, time.thread_time() + view.reused - start)
        return matches


def _is_only_noise(image: np.ndarray) -> bool:
    """Say whether an image is flat once its sensor noise is averaged out, as behind a lens cap."""
    step = max(1, min(image.shape[:2]) // 128)
    grey = luma(np.ascontiguousarray(image[::step, ::step])).astype(np.float32)
    return bool(cv2.resize(grey, (8, 8), interpolation=cv2.INTER_AREA).std() < _LEAST_CONTRAST)
