"""Readying techniques for a site: compiling their networks, and fitting them on its images."""

from collections.abc import Sequence
from pathlib import Path

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import spread
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.layout import network_file
from vpr_complement.runtime.processors import Processors
from vpr_complement.runtime.quantization.compiler import compile_network, ranks_alike
from vpr_complement.sources.pixels import decode, shrink
from vpr_complement.techniques.technique import WHITENING, Technique
from vpr_complement.techniques.view import View

_SAMPLE_SIDE = 640
"""Pixels. The sample's images are shrunk to this, so that hundreds fit in memory."""
_CALIBRATION = 32
"""Images to quantize a network on: half calibrate it, and the other half check it."""


class Fitter:
    """Fits techniques on some images, and compiles their networks into a map's folder."""

    def __init__(self, root: Path, images: Images, *, exact: bool) -> None:
        self._root, self._images, self._exact = root, images, exact
        self._processors = Processors()
        self._samples: dict[int, list[View]] = {}

    def fit(self, technique: Technique) -> Technique:
        """Give a copy of the technique that is fitted, and runs on its compiled networks."""
        views = self._sample(technique.sample)
        technique = self._compiled(technique, views)
        if technique.trained_on is None:
            technique.fit(views)
            return self._compiled(technique, views)  # Fitting may have added a network.
        if WHITENING in technique.fitted and technique.networks and not self._exact:
            return self._checked_after_whitening(technique, spread(views, _CALIBRATION))
        return technique

    def _sample(self, count: int) -> list[View]:
        if count not in self._samples:
            frames = self._images.frames(spread(range(len(self._images)), count))
            self._samples[count] = list(
                in_parallel(lambda frame: View(shrink(decode(frame.picture), _SAMPLE_SIDE)), frames)
            )
        return self._samples[count]

    def _compiled(self, technique: Technique, views: Sequence[View]) -> Technique:
        """Compile the networks that the folder lacks, each on the outputs of those before it."""
        models: dict[Path, None] = {}
        technique = technique.running_on([])
        for network in technique.networks:
            path = network_file(self._root, network.file_name)
            if not path.exists():
                sample = [] if self._exact else spread(views, _CALIBRATION)
                path.parent.mkdir(exist_ok=True)
                compile_network(network, list(in_parallel(technique.run, sample)), path)
            models[path] = None  # No traits are recorded yet.
            technique = technique.running_on(self._processors.stages(models))
        return technique

    def _checked_after_whitening(self, technique: Technique, views: Sequence[View]) -> Technique:
        """Go back to fp32 if whitening magnifies the 8-bit rounding until the ranking changes."""
        fp32 = technique.in_fp32()
        if ranks_alike(*(in_parallel(each.descriptor, views) for each in (fp32, technique))):
            return technique
        for network in technique.networks:
            compile_network(network, [], network_file(self._root, network.file_name))
        return fp32
