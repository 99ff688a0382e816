"""A new map from an old one and a newer recording. The old one is only read."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.cluster import workers
from vpr_complement.core.errors import VprError
from vpr_complement.core.output import is_vacant, writing
from vpr_complement.core.parallel import Mapper, Progress, silently
from vpr_complement.core.records import Pose
from vpr_complement.core.settings import make_settings, refuse_unknown, setting
from vpr_complement.core.stamps import Stamp
from vpr_complement.features.registry import NETWORK
from vpr_complement.geometry.places import Places
from vpr_complement.geometry.poses import HEADING_TOLERANCE
from vpr_complement.longterm.own_truth import give_own_truth
from vpr_complement.longterm.trusted_frames import trusted_frames
from vpr_complement.maps.building.describing import (
    Describer,
    describe_places,
    rows_in,
    write_indexes,
)
from vpr_complement.maps.building.growth import Growth
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.recordings import Recording, each_camera, other_camera
from vpr_complement.maps.landmarks.building import FeatureBuilder
from vpr_complement.maps.landmarks.store import FOLDER, FeatureStore, view_bytes
from vpr_complement.maps.layout import copy_files, model_files, open_indexes, technique_folder
from vpr_complement.maps.map import IMAGE, MANIFEST, MAP, Map, reading
from vpr_complement.maps.match_statistics import with_statistics
from vpr_complement.maps.queries import open_queries
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.rows import Rows
from vpr_complement.sources.source import Source, SourceOptions

_APPEARANCES = 3
"""How many appearances a map may hold for each place, on average, unless it is given a size."""
_IN_DOUBT = 'with truth that the images do not confirm'
_SLACK = 2**16
"""Bytes for the manifest and the arrays' headers."""


@dataclass(frozen=True)
class RenewalSettings:
    """How a map takes in a recording."""

    radius: float | None = setting(
        None, 'metres within which a frame shows a mapped place; by default two place spacings'
    )
    max_size: float | None = setting(
        None, f'megabytes that the map may take; by default, {_APPEARANCES} appearances a place'
    )
    trust_truth: bool = setting(
        False, 'build on truth that the images neither confirm nor contradict'
    )


def renew(
    place_map: Path | str,
    source: Path | str,
    out: Path | str,
    *,
    scheduler: str | None = None,
    progress: Progress = silently,
    **settings: Any,
) -> Map:
    """Write a new map that also holds a newer recording. Settings are named as the command's flags.

    Each place gets its nearest frame as a further appearance, and frames that lie off the map
    become new places. No map is replaced, since a robot may be using it. A recording without
    truth is localized first, and its verified and bridged poses serve instead.
    """
    refuse_unknown(settings, RenewalSettings, SourceOptions)
    old, out, renewal = Map(Path(place_map)), Path(out), make_settings(RenewalSettings, settings)
    options = make_settings(SourceOptions, settings)
    is_named = bool(options.truth or options.truth_topic or options.truth_frame)
    cameras = [
        open_queries(old, Path(source), each, need_truth=is_named) for each in each_camera(options)
    ]
    lies_inside = out.resolve().is_relative_to(old.path.resolve())
    if lies_inside or not is_vacant(out, MAP.unfinished(out).name):
        raise VprError(f'{out} exists or lies in the old map; choose another --out')
    with workers(scheduler) as mapper, writing(out, MAP, overwrite=False) as root:
        growth = Growth(old, mapper, progress)
        for camera in cameras:
            growth.align(camera)
        places = growth.places
        radius = places.radius(renewal.radius)
        witnesses = _with_the_maps_cameras(old, cameras)
        if cameras[0].truth.has_poses():
            witness = _witness(places, witnesses, radius)
            trust = trusted_frames(old, places, witness, radius, progress, renewal.trust_truth)
        else:
            trust = give_own_truth(old, witnesses, places.default_radius, progress)
        describer = Describer(old.path, old.records, mapper)
        with reading(old.path):
            indexes = open_indexes(old.path, old.records, len(old.appearances))
            _copy_techniques(old, root, indexes)
        with growth.thumbnails(root):
            for camera in cameras:
                growth.require_known_direction(
                    camera, matches_map=trust.confirmed and len(cameras) == 1
                )
                frames = _poses(camera)
                trusted = [(stamp, pose) for stamp, pose in frames if trust.covers(stamp)]
                growth.faults += Counter({_IN_DOUBT: len(frames) - len(trusted)})
                if not any(len(places.near(pose, radius)) for _, pose in trusted):
                    raise VprError(
                        f'no frame of {source} has a pose within {radius:g} m of a place of '
                        f"{old.path}: give truth in the map's frame, or raise --radius"
                    )
                shown, unmapped = _assign(places, trusted, radius)
                growth.take(Recording(camera), old.sampling, only=unmapped, shown=shown)
        owners, added = (
            each[len(old.appearances) :] for each in (growth.appearances, growth.images)
        )
        if not len(owners):
            raise VprError(f'{source} has no readable image along the map')
        rows = rows_in(root, old.records, exact=old.manifest.exact)
        images = Images(cameras, added['recording'] - len(old.recordings), added['stamp'])
        features = _Features(old, root, images, mapper, progress) if old.manifest.features else None
        room = _room(root, indexes, growth.rows, renewal.max_size, features)
        describe_places(images, describer.describe_all, rows, progress)
        kept = _surviving(old.appearances, owners, indexes, rows, room)
        write_indexes(old.records, rows, indexes, kept)
        growth.drop(kept)
        manifest = growth.write(root, old.manifest)
        if features:
            features.write(Map(root, manifest), kept)
        with_statistics(root, manifest).write(root / MANIFEST)
    return Map(out)


class _Features:
    """The local features of the old map's appearances, and those of the new ones."""

    def __init__(
        self, old: Map, root: Path, images: Images, mapper: Mapper, progress: Progress
    ) -> None:
        assert old.manifest.features
        (root / FOLDER).mkdir()
        copy_files([Path(FOLDER, NETWORK)], old.path, root)
        with reading(old.path):
            self._older = FeatureStore(old.path, len(old.appearances))
        self._builder = FeatureBuilder(root, old.manifest.features, mapper, progress)
        self._new = self._builder.find(images)
        counts = np.concatenate([self._older.views['count'], self._new.views['count']])
        self._sizes = np.cumsum(np.sort(view_bytes(counts, self._new.keypoints.dtype))[::-1])

    def bytes_for(self, rows: int) -> int:
        """Give the most that this many of the appearances may take."""
        return int(self._sizes[:rows][-1:].sum())

    def write(self, draft: Map, kept: np.ndarray) -> None:
        """Store those of the old ones that the mask marks, and then the new ones."""
        self._builder.write(draft, self._new, self._older, kept)


def _poses(source: Source) -> list[tuple[Stamp, Pose]]:
    """Give the stamp and the camera's pose of each frame that has one."""
    return [(each, pose) for each in source.stamps().tolist() if (pose := source.camera_pose(each))]


def _with_the_maps_cameras(old: Map, cameras: Sequence[Source]) -> list[Source]:
    """Add those of the map's own cameras that were not asked for, if the recording has them too."""
    candidates = list(cameras)
    if cameras[0].mounting:
        names = {each.camera for each in old.recordings} - {'', *(each.camera for each in cameras)}
        others = (other_camera(cameras[0], name, old.origin) for name in sorted(names))
        candidates += [each for each in others if each and each.mounting]
    return candidates


def _witness(places: Places, candidates: Sequence[Source], radius: float) -> Source:
    """Choose the camera to check the truth: the one that most often looks as the map does."""

    def overlap(source: Source) -> int:
        return sum(len(places.near(p, radius, HEADING_TOLERANCE)) > 0 for _, p in _poses(source))

    return max(candidates, key=overlap) if len(candidates) > 1 else candidates[0]


def _assign(
    places: Places, frames: Iterable[tuple[Stamp, Pose]], radius: float
) -> tuple[dict[Stamp, int], set[Stamp]]:
    """Give, by stamp, the place that each frame is the nearest to, and the frames off the map."""
    nearest: dict[int, tuple[float, Stamp]] = {}
    unmapped: set[Stamp] = set()
    for stamp, pose in frames:
        if len(near := places.near(pose, radius, HEADING_TOLERANCE)):
            gaps = np.linalg.norm(places.positions[near] - pose[:3], axis=1)
            place, candidate = int(near[gaps.argmin()]), (float(gaps.min()), stamp)
            nearest[place] = min(nearest.get(place, candidate), candidate)
        else:
            unmapped.add(stamp)
    return {stamp: place for place, (_, stamp) in nearest.items()}, unmapped


def _copy_techniques(old: Map, root: Path, indexes: dict[str, Index]) -> None:
    """Copy all of each technique's files but the arrays that have a row for each appearance."""
    files: set[Path] = set()
    for name, index in indexes.items():
        files.update(model_files(Path(), name, old.records[name]))
        files.update(technique_folder(Path(), name) / f'{array}.npy' for array in index.shared)
    copy_files(files, old.path, root)


def _room(
    root: Path,
    indexes: dict[str, Index],
    places: np.ndarray,
    megabytes: float | None,
    features: _Features | None,
) -> int:
    """Count the appearances that the new map may hold, beside the files written so far."""
    if not megabytes:
        return _APPEARANCES * len(places)
    files = (file for file in root.rglob('*') if file.is_file() and file.suffix != '.partial')
    written = _SLACK + places.nbytes + sum(file.stat().st_size for file in files)

    def size(rows: int) -> int:
        descriptors = sum(index.bytes_for(rows) for index in indexes.values())
        written_later = descriptors + (features.bytes_for(rows) if features else 0)
        return written + (4 + IMAGE.itemsize) * rows + written_later

    if size(len(places)) > megabytes * 1e6:
        raise VprError(
            f'one appearance of each place takes {math.ceil(size(len(places)) / 1e5) / 10} MB, '
            f'more than --max-size {megabytes:g}'
        )
    return bisect.bisect(range(2**31), megabytes * 1e6, key=size) - 1


def _surviving(
    before: np.ndarray,
    owners: np.ndarray,
    indexes: dict[str, Index],
    rows: dict[str, Rows],
    room: int,
) -> np.ndarray:
    """Mark the old appearances that stay, so that `room` holds them and all of the new ones.

    `before` and `owners` give the place of each old and each new appearance. The old ones that
    most resemble their place's new one are dropped first, and then the oldest of the places that
    get no new one. No place loses its last appearance.
    """
    kept, excess = np.ones(len(before), bool), len(before) + len(owners) - room
    if excess <= 0:
        return kept
    order = np.argsort(before, kind='stable')
    starts, ends = (before[order].searchsorted(owners, side) for side in ('left', 'right'))
    redundancy = np.zeros(len(before))
    for name, index in indexes.items():
        likeness = np.full(len(before), -np.inf)
        for start, end, descriptor in zip(starts, ends, rows[name], strict=True):
            if end > start and (found := index.compare(descriptor, order[start:end])):
                likeness[order[start:end]] = found.centred
        redundancy += np.unique(likeness, return_inverse=True)[1]  # Ranks, so that scales agree.
    newest = order[np.flatnonzero(np.diff(before[order].astype(int), append=-1))]
    newest = newest[~np.isin(before[newest], owners)]
    redundancy[newest] = -1
    kept[np.argsort(-redundancy, kind='stable')[:excess]] = False
    return kept
