"""A new map from an old one and a newer recording. The old one is only read."""

import bisect
import dataclasses
import hashlib
import math
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.cluster import workers
from vpr_complement.core.errors import VprError
from vpr_complement.core.output import is_vacant, writing
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.records import Pose
from vpr_complement.core.settings import make_settings, refuse_unknown, setting
from vpr_complement.core.stamps import Stamp
from vpr_complement.geometry.places import MAX_PLACES
from vpr_complement.geometry.poses import HEADING_TOLERANCE
from vpr_complement.longterm.trusted_frames import trusted_frames
from vpr_complement.maps.building.describing import Describer, describe_places, rows_in
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.maps.layout import model_files, open_indexes, technique_folder
from vpr_complement.maps.manifest import VERSION
from vpr_complement.maps.map import MANIFEST, MAP, Map, reading, writing_thumbnails
from vpr_complement.maps.queries import open_queries
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.rows import Rows, save
from vpr_complement.sources.source import Source, SourceOptions

_APPEARANCES = 3
"""How many appearances a map may hold for each place, on average, unless it is given a size."""
_NEW = -1
"""Stands for the place of a frame that lies off the old map."""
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
    become new places. No map is replaced, since a robot may be using it.
    """
    refuse_unknown(settings, RenewalSettings, SourceOptions)
    old, out, renewal = Map(Path(place_map)), Path(out), make_settings(RenewalSettings, settings)
    recording = open_queries(old, Path(source), make_settings(SourceOptions, settings))
    lies_inside = out.resolve().is_relative_to(old.path.resolve())
    if lies_inside or not is_vacant(out, MAP.unfinished(out).name):
        raise VprError(f'{out} exists or lies in the old map; choose another --out')
    with workers(scheduler) as mapper, writing(out, MAP, overwrite=False) as root:
        radius = old.places.radius(renewal.radius)
        trusted, doubtful = trusted_frames(old, recording, radius, progress, renewal.trust_truth)
        chosen = _assign(old, recording, trusted, radius)
        describer = Describer(old.path, old.records, mapper)
        with reading(old.path):
            indexes = open_indexes(old.path, old.records, len(old.appearances))
            _copy_techniques(old, root, indexes)
        with writing_thumbnails(root) as add:
            for place in range(len(old.places)):
                add(old.thumbnail(place))

            def keep(stamp: Stamp, jpeg: bytes) -> None:
                if chosen[stamp] == _NEW:
                    add(jpeg)

            found = select_keyframes(recording, chosen, keep=keep, progress=progress, mapper=mapper)
        owners = np.array([chosen[stamp] for stamp in found.places.rows['stamp'].tolist()], int)
        if not len(owners):
            raise VprError(f'{source} has no readable image along the map')
        new = owners == _NEW
        owners[new] = len(old.places) + np.arange(new.sum())
        places = np.concatenate([old.places.rows, found.places.rows[new]])
        if len(places) > MAX_PLACES:
            raise VprError(f'a map holds at most {MAX_PLACES} places')
        save(root, len(places), [{'places': places}])
        room = _room(root, indexes, len(places), renewal.max_size)

        rows = rows_in(root / 'work', old.records, exact=old.manifest.exact)
        describe_places(found, describer.describe_all, rows, progress)
        kept = _surviving(old.appearances, owners, indexes, rows, room)
        for name, index in indexes.items():
            index.write(technique_folder(root, name), rows[name], index, kept)
        appearances = np.concatenate([old.appearances[kept], owners]).astype('<u4')
        save(root, len(appearances), [{'appearances': appearances}])
        digest = hashlib.sha256(f'{old.map_id} {found.identity}'.encode() + kept.tobytes())
        identity = int.from_bytes(digest.digest()[:4], 'big')
        dataclasses.replace(
            old.manifest,
            version=VERSION,
            map_id=identity,
            faults=dict(found.faults + Counter({_IN_DOUBT: doubtful})),
            ancestors=old.lineage,
            truth_checked=old.manifest.truth_checked or not old.ancestors,
        ).write(root / MANIFEST)
    return Map(out)


def _assign(
    old: Map, source: Source, frames: Iterable[tuple[Stamp, Pose]], radius: float
) -> dict[Stamp, int]:
    """Choose the frames to take: by stamp, each one's place, or `_NEW` if it is off the map."""
    nearest: dict[int, tuple[float, Stamp]] = {}
    unmapped: dict[Stamp, int] = {}
    last: Pose | None = None
    for stamp, pose in frames:
        if len(near := old.places.near(pose, radius, HEADING_TOLERANCE)):
            gaps = np.linalg.norm(old.places.positions[near] - pose[:3], axis=1)
            place, candidate = int(near[gaps.argmin()]), (float(gaps.min()), stamp)
            nearest[place] = min(nearest.get(place, candidate), candidate)
        elif old.sampling.takes(pose, last):
            unmapped[stamp], last = _NEW, pose
    if not nearest:
        raise VprError(
            f'no frame of {source.path} has a pose within {radius:g} m and 30° of a place of '
            f"{old.path}: give truth in the map's frame, or raise --radius"
        )
    return unmapped | {stamp: place for place, (_, stamp) in nearest.items()}


def _copy_techniques(old: Map, root: Path, indexes: dict[str, Index]) -> None:
    """Copy all of each technique's files but the arrays that have a row for each appearance."""
    files: set[Path] = set()
    for name, index in indexes.items():
        files.update(model_files(Path(), name, old.records[name]))
        files.update(technique_folder(Path(), name) / f'{array}.npy' for array in index.shared)
    for file in files:
        if (old.path / file).exists():  # Not every network has a GPU form.
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(old.path / file, root / file)


def _room(root: Path, indexes: dict[str, Index], places: int, megabytes: float | None) -> int:
    """Count the appearances that the new map may hold, beside the files written so far."""
    if not megabytes:
        return _APPEARANCES * places
    written = _SLACK + sum(file.stat().st_size for file in root.rglob('*') if file.is_file())

    def size(rows: int) -> int:
        return written + 4 * rows + sum(index.bytes_for(rows) for index in indexes.values())

    if size(places) > megabytes * 1e6:
        raise VprError(
            f'one appearance of each place takes {math.ceil(size(places) / 1e5) / 10} MB, '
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
    redundancy[newest[~np.isin(before[newest], owners)]] = -1
    kept[np.argsort(-redundancy, kind='stable')[:excess]] = False
    return kept
