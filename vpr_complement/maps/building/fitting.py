"""Readying techniques for a site: compiling their networks, and fitting them on its images."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from vpr_complement.core.parallel import Progress, in_parallel, silently
from vpr_complement.core.records import Frame
from vpr_complement.core.top_k import spread
from vpr_complement.geometry.places import Places
from vpr_complement.maps.building.describing import Descriptors
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.sample import neighbours_among, sample_of
from vpr_complement.maps.layout import network_file
from vpr_complement.runtime.processors import Processors
from vpr_complement.runtime.quantization.compiler import compile_network, ranks_alike
from vpr_complement.sources.pixels import decode, shrink
from vpr_complement.techniques.heads import Head
from vpr_complement.techniques.technique import EXPOSURE, WHITENING, Technique
from vpr_complement.techniques.view import View

_SAMPLE_SIDE = 640
"""Pixels. The sample's images are shrunk to this, so that hundreds fit in memory."""
_CALIBRATION = 32
"""Images to quantize a network on: half calibrate it, and the other half check it."""
_EXPOSURE = 200
"""The grey level that a darker image's brightest parts are brought up to. A network that is given
a dark image uses few of its 256 levels, and in any precision finds fewer places."""


class Fitter:
    """Fits techniques on some images, and compiles their networks into a map's folder."""

    def __init__(
        self, root: Path, images: Images, places: Places, *, route: bool, exact: bool
    ) -> None:
        """`places` has a row for each of the images."""
        self._root, self._images, self._places = root, images, places
        self._route, self._exact = route, exact
        self.described: dict[int, Descriptors] = {}
        """The descriptors that fitting has computed anyway, by the number of the image."""
        self._processors = Processors()
        self._samples: dict[int, list[View]] = {}

    def fit(
        self, techniques: Mapping[str, Technique], progress: Progress = silently
    ) -> Iterator[tuple[str, Technique]]:
        """Yield a copy of each technique that is fitted, and runs on its compiled networks."""
        ready = {}
        for name in progress(techniques, 'Fitting techniques', len(techniques)):
            ready[name] = self._readied(techniques[name])
            if not isinstance(ready[name], Head):
                yield name, ready[name]
        self._samples.clear()
        if heads := {name: each for name, each in ready.items() if isinstance(each, Head)}:
            self._fit_heads(heads, ready, progress)
            yield from heads.items()

    def _fit_heads(
        self, heads: Mapping[str, Head], techniques: Mapping[str, Technique], progress: Progress
    ) -> None:
        """Fit the heads on one pass over a sample, which also describes it by every technique."""

        def read(frame: Frame) -> Descriptors:
            view = View(decode(frame.picture))
            return {
                name: heads[name].features(view) if name in heads else each.descriptor(view)
                for name, each in techniques.items()
            }

        rows = sample_of(self._places, route=self._route)
        outputs = in_parallel(read, self._images.frames(rows.tolist()))
        arrays = _on_disk(progress(outputs, 'Describing a sample', len(rows)), self._root)
        neighbours = neighbours_among(self._places, rows, route=self._route)
        with threadpool_limits(1):  # So that the result is the same on any number of cores.
            for name in progress(heads, 'Fitting heads', len(heads)):
                arrays[name] = heads[name].fit_features(arrays[name], neighbours)
        self.described = {
            row: {name: array[number] for name, array in arrays.items()}
            for number, row in enumerate(rows.tolist())
        }

    def _readied(self, technique: Technique) -> Technique:
        """Compile a technique's networks and, unless it is a head, fit it on a few images."""
        views, technique = self._sample(technique.sample), technique.running_on([])
        from_hub = bool(technique.networks) and technique.networks[0].weights.pinned
        if isinstance(technique, Head) or (from_hub and not self._exact):
            technique.fitted[EXPOSURE] = np.array(_EXPOSURE)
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


def _on_disk(rows: Iterable[Descriptors], folder: Path) -> dict[str, np.ndarray]:
    """Stack the arrays of each name in a file that has no name, so that nothing is left behind."""
    with ExitStack() as stack:
        files, first = {}, {}
        for row in rows:
            for name, array in row.items():
                if name not in files:
                    files[name] = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                    first[name] = array
                files[name].write(array.tobytes())
        return {
            name: np.asarray(np.memmap(files[name], each.dtype, 'r')).reshape(-1, *each.shape)
            for name, each in first.items()
        }
