"""Finding a map's local features, here or on a cluster, from wherever that stopped."""

import itertools
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr_complement.core.files import write_json
from vpr_complement.core.parallel import Mapper, Progress
from vpr_complement.features.extractor import Features
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.landmarks.misfit import misfit
from vpr_complement.maps.landmarks.repeats import measure_repeats
from vpr_complement.maps.landmarks.store import (
    FOLDER,
    VIEW,
    Block,
    FeatureStore,
    keypoint_type,
    write_arrays,
    write_checksums,
)
from vpr_complement.maps.landmarks.stretches import STRETCH, Stretch, stretches
from vpr_complement.maps.landmarks.views import FeatureFinder, Job, views_of
from vpr_complement.maps.map import Map
from vpr_complement.sources.source import Source

_VIEWS_AT_ONCE = 100
"""So many views' keypoints are copied at a time, which bounds the memory."""


@dataclass(frozen=True)
class FeatureBuilder:
    """Writes the `features` folder of a map, in which `install` has prepared a kind of them."""

    root: Path
    kind: str
    mapper: Mapper
    progress: Progress

    def find(self, images: Images) -> Block:
        """Give the images' views. A recording whose calibration misfits gets no landmarks."""
        finder = FeatureFinder(self.kind, self.root / FOLDER)
        journal = _Journal(self.root / FOLDER, finder.length)
        blocks = map(
            journal.append, self.mapper(views_of, self._jobs(images, finder, journal.done))
        )
        views = (view for block in blocks for view in block.views)
        for _ in self.progress(views, 'Finding local features', len(images) - journal.done):
            pass
        found = journal.read()
        for number in np.unique(images.which).tolist():
            source, own = images.sources[number], images.which == number
            if fault := misfit(found.views[own]):
                found.views['pose'][own] = math.nan
                _warn(source, f'its calibration does not fit: {fault}')
            elif source.calibration and not source.optical_mounting and source.truth.has_poses():
                _warn(source, 'it does not say how its camera is mounted')
        return found

    def write(
        self, draft: Map, new: Block, older: FeatureStore | None, kept: np.ndarray | None = None
    ) -> None:
        """Store views after those of an older map: all, or those that the mask `kept` marks.

        The draft's descriptors must be written already.
        """
        if older:
            older.verify(thoroughly=True)  # Otherwise damaged rows would be given fresh checksums.
        folder, before = self.root / FOLDER, list(older.blocks(kept)) if older else []
        views = np.concatenate([*(each.views for each in before), new.views])
        count, parts = int(views['count'].sum()), 1 + len(new.views) // _VIEWS_AT_ONCE
        write_arrays(folder, 'views', len(views), [views])
        keypoints = [each.keypoints for each in before] + np.array_split(new.keypoints, parts)
        write_arrays(folder, 'keypoints', count, keypoints)
        measured = measure_repeats(draft, FeatureStore(self.root, len(views)))
        rivals: list[np.ndarray] = []

        def repeats() -> Iterator[np.ndarray]:
            for cosines, rows in self.progress(measured, 'Finding look-alikes', len(views)):
                rivals.append(rows)
                yield cosines

        write_arrays(folder, 'repeats', count, repeats())
        write_arrays(folder, 'rivals', len(views), [np.array(rivals)])
        write_checksums(folder)

    def _jobs(self, images: Images, finder: FeatureFinder, done: int) -> Iterator[Job]:
        """Give the stretches that are still to be done, recording by recording."""
        for source, stamps, places in _passes(images):
            is_posed = source.optical_mounting and source.truth.has_poses()
            lens = source.calibration if is_posed else None
            plan = list(
                stretches(source, stamps, places, between=bool(lens)) if done < len(places) else ()
            )
            plan, done = plan[math.ceil(done / STRETCH) :], max(done - len(places), 0)
            for stretch, features in zip(plan, self._features(source, plan, finder), strict=True):
                poses = [
                    source.optical_pose(int(stamps[n])) if lens else None for n in stretch.frames
                ]
                yield Job(features, poses, list(map(stretch.frames.index, stretch.places)), lens)

    def _features(
        self, source: Source, plan: list[Stretch], finder: FeatureFinder
    ) -> Iterator[list[Features]]:
        """Give each stretch's features. Those of frames that stretches share are found once."""
        needed = {number for each in plan for number in each.frames}
        frames = (frame for number, frame in enumerate(source.frames()) if number in needed)
        found = zip(sorted(needed), self.mapper(finder, frames), strict=True)
        held: dict[int, Features] = {}
        for stretch in plan:
            while stretch.frames[-1] not in held:
                held.update([next(found)])
            held = {number: each for number, each in held.items() if number >= stretch.frames[0]}
            yield [held[number] for number in stretch.frames]


def _passes(images: Images) -> Iterator[tuple[Source, np.ndarray, list[int]]]:
    """Cut images into runs that each follow one source forwards.

    Give the source, all of its stamps, and the numbers of the run's frames among them.
    """
    for which, rows in itertools.groupby(range(len(images)), images.which.__getitem__):
        stamps = images.sources[which].stamps()
        distinct, firsts = np.unique(stamps, return_index=True)
        numbers = firsts[distinct.searchsorted(images.stamps[list(rows)])]
        for run in np.split(numbers, 1 + np.flatnonzero(np.diff(numbers) <= 0)):
            yield images.sources[which], stamps, run.tolist()


def _warn(source: Source, cause: str) -> None:
    name = f'{source.path} {source.camera}'.strip()
    logging.getLogger(__name__).warning('vpr: %s gets no landmarks, since %s', name, cause)


class _Journal:
    """The stretches that are done. Each is appended whole, so a build can go on from here."""

    def __init__(self, folder: Path, length: int) -> None:
        self._views, self._keypoints = folder / 'views.partial', folder / 'keypoints.partial'
        self._type = keypoint_type(length)
        self._counter = folder / 'done.partial'
        self.done = int(self._counter.read_text()) if self._counter.exists() else 0
        for path in (self._views, self._keypoints):
            path.touch()
        os.truncate(self._views, self.done * VIEW.itemsize)
        os.truncate(
            self._keypoints, np.fromfile(self._views, VIEW)['count'].sum() * self._type.itemsize
        )

    def append(self, block: Block) -> Block:
        """Take the next stretch, and give it back."""
        for path, rows in zip((self._views, self._keypoints), block, strict=True):
            with path.open('ab') as file:
                file.write(rows.tobytes())
        self.done += len(block.views)
        write_json(self._counter, self.done)
        return block

    def read(self) -> Block:
        """Give all of the stretches, without reading their keypoints into memory."""
        is_empty = not self._keypoints.stat().st_size
        keypoints = (
            np.zeros(0, self._type) if is_empty else np.memmap(self._keypoints, self._type, 'r')
        )
        return Block(np.fromfile(self._views, VIEW), keypoints)
