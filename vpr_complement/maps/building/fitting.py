"""Readying techniques for a site: compiling their networks, and fitting them on its images."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import spread
from vpr_complement.maps.building.keyframes import Keyframes
from vpr_complement.maps.record import Loader, Record, network_file, store
from vpr_complement.runtime.export import exported
from vpr_complement.runtime.quantization.compiler import compile_network, ranks_alike
from vpr_complement.runtime.session import Session
from vpr_complement.sources.pixels import decode, shrink
from vpr_complement.techniques.technique import WHITENING, Technique
from vpr_complement.techniques.view import View

_SAMPLE_SIDE = 640
_CALIBRATION = 32


def check_weights(techniques: Mapping[str, Technique]) -> None:
    """Refuse what cannot be built, such as weights that are out of reach, before any work."""
    for technique in techniques.values():
        technique.check()


class Fitter:
    """Writes techniques into a folder, laid out as in a map."""

    def __init__(self, root: Path, keyframes: Keyframes, *, exact: bool) -> None:
        self._root, self._keyframes, self._exact = root, keyframes, exact
        self._loader = Loader(root)
        self._samples: dict[int, list[View]] = {}

    def fit(self, name: str, technique: Technique) -> Record:
        """Ready one technique, and give its record."""
        views = self._sample(technique.sample)
        self._compile(technique, views)
        if technique.trained_on is None:
            technique.fit(views)
            self._compile(technique, views)
        elif WHITENING in technique.fitted and not self._exact:
            self._check_whitened(technique, spread(views, _CALIBRATION))
        return store(self._root, name, technique)

    def _sample(self, count: int) -> list[View]:
        if count not in self._samples:
            frames = self._keyframes.frames(spread(range(len(self._keyframes.places)), count))
            self._samples[count] = list(
                in_parallel(lambda frame: View(shrink(decode(frame.picture), _SAMPLE_SIDE)), frames)
            )
        return self._samples[count]

    def _compile(self, technique: Technique, views: Sequence[View]) -> None:
        names = []
        technique.stages = []
        for network in technique.networks:
            path = network_file(self._root, network.file_name)
            if not path.exists():
                sample = [] if self._exact else spread(views, _CALIBRATION)
                path.parent.mkdir(exist_ok=True)
                compile_network(network, list(in_parallel(technique.run, sample)), path)
            names.append(network.file_name)
            technique.stages = self._loader.stages(names)

    def _check_whitened(self, technique: Technique, views: Sequence[View]) -> None:
        """Whitening magnifies small differences, rounding among them, so check after it too."""
        plain = copy.copy(technique)
        plain.stages = [Session(exported(network)) for network in technique.networks]
        if plain.stages and not ranks_alike(
            *(in_parallel(each.descriptor, views) for each in (plain, technique))
        ):
            for network in technique.networks:
                compile_network(network, [], network_file(self._root, network.file_name))
            technique.stages = plain.stages
