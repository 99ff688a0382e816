"""Building a map: choose places, fit the techniques, describe the places. Each step resumes."""

import dataclasses
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.files import atomically, is_vacant, locked, read_json, write_json
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.places import MAX_PLACES, Places
from vpr_complement.core.records import Frame
from vpr_complement.core.trajectory import NOWHERE, Pose
from vpr_complement.maps import record
from vpr_complement.maps.index import INDEXES, Rows
from vpr_complement.maps.map import MANIFEST, PLAN, VERSION, Map
from vpr_complement.maps.sampling import Sampling
from vpr_complement.sources.pixels import decode, shrink, thumbnail
from vpr_complement.sources.source import Source
from vpr_complement.techniques.export import exported
from vpr_complement.techniques.network import network_input
from vpr_complement.techniques.precision import compile_network, spread
from vpr_complement.techniques.registry import technique_class
from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View

Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Wraps the items of a step, given its description and their number."""

_SAMPLE = 64
_SAMPLE_SIDE = 640


def silently(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    """Show no progress."""
    return items


def check_inputs(source: Source, names: Sequence[str], *, located: bool) -> None:
    """Refuse what cannot be built, such as weights that are out of reach, before any work."""
    kinds = [technique_class(name) for name in names]
    if located:
        source.require_truth()
    for kind in kinds:
        for network in kind.networks:
            exported(network)


def build_map(
    source: Source,
    out: Path,
    names: Sequence[str],
    sampling: Sampling | None = None,
    *,
    exact: bool = False,
    located: bool = True,
    progress: Progress = silently,
) -> Map:
    """Build a map, finish one that was interrupted, or add techniques to one of the same source.

    With `located` false, every image is a place without a pose, for sets that have a truth file.
    """
    check_inputs(source, names, located=located)
    if not is_vacant(out) and not any((out / name).exists() for name in (MANIFEST, PLAN)):
        raise VprError(f'{out} exists and holds no map; choose another --out')
    with locked(out):
        builder = _Builder(source, out, progress)
        builder.plan_places(sampling, exact=exact, located=located)
        builder.add(
            [name for name in dict.fromkeys(names) if name not in builder.plan['techniques']]
        )
    return Map(out)


class _Builder:
    """The manifest grows in building.json, and replaces map.json only when it is complete."""

    def __init__(self, source: Source, root: Path, progress: Progress) -> None:
        self.source, self.root, self.progress = source, root, progress
        self.loader = record.Loader(root)
        self.plan: dict[str, Any] = {}
        if (root / MANIFEST).exists():
            self.plan = Map(root).manifest
        if (root / PLAN).exists():
            self.plan = read_json(root / PLAN)

    def plan_places(self, sampling: Sampling | None, *, exact: bool, located: bool) -> None:
        """Choose the places or, if the map has them already, check that they are this source's."""
        if 'map_id' in self.plan:
            stored = Sampling(**self.plan['sampling'])
            if sampling not in (None, stored) or (exact and not self.plan['exact']):
                raise VprError(
                    f'{self.root} was built with other settings '
                    f'(--spacing {stored.spacing:g} --turn {stored.turn:g}, '
                    f'{"with" if self.plan["exact"] else "without"} --exact); '
                    'choose another --out, or replace it with --overwrite'
                )
            chosen = self._choose(stored, located, lambda picture: None)
            if chosen is None or chosen[1] != self.plan['map_id']:
                raise VprError(
                    f'{self.root} was built from another recording than {self.source.path}; '
                    'choose another --out, or replace it with --overwrite'
                )
            self.places = chosen[0]
            return
        write_json(self.root / PLAN, {})
        sampling, offsets = sampling or Sampling(0.0 if exact else 1.0), [0]
        with atomically(self.root / 'thumbnails.bin') as scratch, scratch.open('wb') as file:
            chosen = self._choose(
                sampling, located, lambda picture: offsets.append(offsets[-1] + file.write(picture))
            )
            if chosen is None:
                (self.root / PLAN).unlink()
                raise VprError(
                    f'{self.source.path} has no readable image with a pose: '
                    'check that the images and the poses are stamped by one clock'
                )
        self.places, map_id = chosen
        np.save(self.root / 'places.npy', self.places.rows)
        np.save(self.root / 'thumbnail_offsets.npy', np.array(offsets, '<u8'))
        self.plan = {
            'version': VERSION,
            'map_id': map_id,
            'frame_id': self.source.frame_id,
            'origin': self.source.local.origin,
            'camera': self.source.camera,
            'is_route': self.source.is_route and located,
            'frames': len(self.source),
            'sampling': dataclasses.asdict(sampling),
            'exact': exact,
            'techniques': {},
        }
        write_json(self.root / PLAN, self.plan)

    def add(self, names: list[str]) -> None:
        """Describe the places with these techniques, and publish the result."""
        started = self.plan.setdefault('started', {})
        if fresh := [technique_class(name)() for name in names if name not in started]:
            frames = self._frames_of(spread(range(len(self.places)), _SAMPLE))
            views = [View(shrink(decode(frame.picture), _SAMPLE_SIDE)) for frame in frames]
            for technique in self.progress(fresh, 'Fitting techniques', len(fresh)):
                self._fit(technique, views)
                self._rows_file(technique.name).unlink(missing_ok=True)
                started[technique.name] = record.store(self.root, technique)
                write_json(self.root / PLAN, self.plan)
            del views
        dtype = '<f4' if self.plan['exact'] else '<f2'
        rows = {n: Rows(self._rows_file(n), tuple(started[n]['shape']), dtype) for n in names}
        if names:
            self._describe(
                {name: self.loader.technique(name, started[name]) for name in names}, rows
            )
        for name in names:
            index, folder = INDEXES[started[name]['index']], rows[name].path.parent
            index.write(folder, rows[name], exact=self.plan['exact'])
            size = index(folder, len(self.places)).descriptor_bytes
            self.plan['techniques'][name] = started[name] | {'descriptor_bytes': size}
            for file in folder.glob('*.npy'):
                with file.open('rb') as handle:
                    os.fsync(handle.fileno())
        del self.plan['started']
        write_json(self.root / MANIFEST, self.plan)
        (self.root / PLAN).unlink(missing_ok=True)
        for leftover in self.root.glob('techniques/*/rows.partial'):
            leftover.unlink()

    def _rows_file(self, name: str) -> Path:
        return record.technique_folder(self.root, name) / 'rows.partial'

    def _choose(
        self, sampling: Sampling, located: bool, keep: Callable[[bytes], None]
    ) -> tuple[Places, int] | None:
        """Give the places and their id, which depends on nothing but their poses and pictures."""
        stamps: list[int] = []
        poses: list[Pose] = []
        digest = hashlib.sha256()
        for frame in self.progress(self.source.frames(), 'Choosing places', len(self.source)):
            pose = self.source.truth.at(frame.stamp) if located else NOWHERE
            if pose is None or (located and not sampling.takes(pose, poses[-1] if poses else None)):
                continue
            try:
                image = decode(frame.picture)
            except UnreadableImageError as error:
                if located:
                    continue
                raise VprError(f'{self.source.path / frame.name}: {error}') from error
            if len(poses) == MAX_PLACES:
                raise VprError(f'a map holds at most {MAX_PLACES} places; raise --spacing')
            keep(thumbnail(image))
            stamps.append(frame.stamp)
            poses.append(pose)
            digest.update(f'{frame.stamp} {pose.x:.3f} {pose.y:.3f}'.encode())
            digest.update(image[::16, ::16].tobytes())
        if not poses:
            return None
        return Places.from_poses(poses, stamps), int.from_bytes(digest.digest()[:4], 'big')

    def _frames_of(self, places: Iterable[int]) -> Iterator[Frame]:
        frames = self.source.frames()
        for place in places:
            stamp = int(self.places.rows['stamp'][place])
            frame = next((frame for frame in frames if frame.stamp == stamp), None)
            if frame is None:
                raise VprError(f'{self.source.path} changed while the map was being built')
            yield frame

    def _fit(self, technique: Technique, views: list[View]) -> None:
        stages: list[Any] = []
        for network in technique.networks:
            path = record.network_file(self.root, network.name)
            if not path.exists():
                sample = [] if self.plan['exact'] else spread(views, _SAMPLE // 2)
                batches = [network_input(view) for view in sample]
                for stage in stages:
                    batches = list(in_parallel(stage, batches))
                path.parent.mkdir(exist_ok=True)
                with atomically(path) as scratch:
                    compile_network(network, batches, scratch)
            stages.append(self.loader.session(network.name))
        technique.stages = stages
        technique.fit(views)

    def _describe(self, techniques: dict[str, Technique], rows: dict[str, Rows]) -> None:
        done = min(len(self.places), *map(len, rows.values()))
        described = in_parallel(
            partial(_descriptors, techniques), self._frames_of(range(done, len(self.places)))
        )
        with ExitStack() as stack:
            files = {name: stack.enter_context(rows[name].path.open('ab')) for name in rows}
            for name, file in files.items():
                file.truncate(done * rows[name].row_bytes)
            for descriptors in self.progress(
                described, 'Describing places', len(self.places) - done
            ):
                for name, file in files.items():
                    file.write(descriptors[name].astype(rows[name].dtype).tobytes())


def _descriptors(techniques: dict[str, Technique], frame: Frame) -> dict[str, np.ndarray]:
    view = View(decode(frame.picture))
    return {name: technique.describe(view) for name, technique in techniques.items()}
