"""From an image to each technique's similarities with the map's places."""

import time
from collections.abc import Iterable

import numpy as np

from vpr_complement.core.records import Match
from vpr_complement.maps.index import INDEXES
from vpr_complement.maps.map import Map, reading
from vpr_complement.maps.record import Loader, technique_folder
from vpr_complement.techniques.view import View


class Matcher:
    """Some of a map's techniques, ready for queries. It keeps no state, so threads may share it."""

    def __init__(
        self, place_map: Map, names: Iterable[str] | None = None, threads: int = 1
    ) -> None:
        self.names = place_map.choose(names)
        loader = Loader(place_map.path, threads)
        self._techniques, self._indexes = {}, {}
        with reading(place_map.path):
            for name in self.names:
                record, folder = place_map.records[name], technique_folder(place_map.path, name)
                self._techniques[name] = loader.technique(name, record)
                self._indexes[name] = INDEXES[record['index']](folder, len(place_map.places))

    def match(self, image: np.ndarray, names: Iterable[str] | None = None) -> dict[str, Match]:
        """Describe an image and search the map, with all of the techniques or with those named."""
        view, matches = View(image), {}
        # A network describes a blank image like any other, and would name a place for it.
        blank = bool((image[::2, ::2] == image[0, 0]).all())
        for name in self.names if names is None else names:
            start = time.thread_time() + view.reused
            found = None
            if not blank:
                found = self._indexes[name].compare(self._techniques[name].describe(view))
            matches[name] = Match(found, time.thread_time() + view.reused - start)
        return matches
