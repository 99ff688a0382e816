"""Building a map: choose places, fit the techniques, describe the places. Each step resumes."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.cluster import workers
from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_json
from vpr_complement.core.output import keep_apart, writing
from vpr_complement.core.parallel import Mapper, Progress, silently
from vpr_complement.core.settings import make_settings, refuse_unknown
from vpr_complement.maps.building.describing import (
    Describer,
    describe_places,
    rows_in,
    write_indexes,
)
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import Keyframes, select_keyframes
from vpr_complement.maps.layout import open_indexes, technique_folder
from vpr_complement.maps.manifest import VERSION, MapManifest, Records
from vpr_complement.maps.map import MANIFEST, MAP, Map, writing_thumbnails
from vpr_complement.maps.naming import named_techniques, paths_in
from vpr_complement.maps.record import store
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.right_places import benchmark_truth
from vpr_complement.techniques.registry import DEFAULT_POOL
from vpr_complement.techniques.technique import Technique

_DRAFT = 'building.json'
"""The manifest so far. It also holds techniques that are fitted and have described nothing yet."""
_REMEDY = 'choose another --out, or replace it with --overwrite'


def build_map(
    source: str | Path,
    out: str | Path,
    techniques: str | Sequence[str] | Mapping[str, Technique] | None = None,
    *,
    exact: bool = False,
    no_poses: bool = False,
    allow_faults: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silently,
    **settings: Any,
) -> Map:
    """Build a map, finish one that was interrupted, or add techniques to one of the same recording.

    This is `vpr map`. Techniques are written as after `--techniques`, in one text or as a list,
    or are given ready-made by name. Every other flag is a keyword, such as `spacing=2` or
    `image_topic='/front/image'`.
    """
    refuse_unknown(settings, KeyframePolicy, SourceOptions)
    source, out, inputs = Path(source), Path(out), []
    if not isinstance(techniques, Mapping):
        techniques = techniques or DEFAULT_POOL
        listed = techniques if isinstance(techniques, str) else ','.join(map(str, techniques))
        techniques = named_techniques(listed)
        inputs = paths_in(listed)
    is_given = settings.get('spacing') is not None or settings.get('turn') is not None
    policy = make_settings(KeyframePolicy, settings) if is_given else None
    recording = open_source(source, make_settings(SourceOptions, settings))
    located = not no_poses and (recording.truth.has_poses() or not benchmark_truth(source))
    if overwrite:
        keep_apart(out, source, settings.get('truth'), *inputs)
    if located:
        recording.require_truth()
    output = writing(out, MAP, overwrite=overwrite, resume=True, extend=True)
    with workers(scheduler) as mapper, output as root:
        manifest = _earlier_manifest(root, out)
        new = [name for name in techniques if not _holds(manifest, name, techniques[name], out)]
        for name in new:
            techniques[name].check()

        # Choose the places, or find the frames of those that the map has already.
        select = partial(
            select_keyframes, recording, located=located, progress=progress, mapper=mapper
        )
        if manifest:
            stamps = np.load(root / 'places.npy', allow_pickle=False)['stamp']
            _check_settings(manifest, policy, out, exact=exact)
            keyframes = select(set(stamps.tolist()), allow_faults=True)
            if (keyframes.identity, len(recording)) != (manifest.map_id, manifest.frames):
                raise VprError(f'{out} was built from another recording than {source}; {_REMEDY}')
        else:
            policy = policy or KeyframePolicy.default(recording, exact=exact)
            with writing_thumbnails(root) as add:
                keyframes = select(
                    policy, keep=lambda _, jpeg: add(jpeg), allow_faults=allow_faults
                )
            np.save(root / 'places.npy', keyframes.places.rows)
            manifest = _new_manifest(keyframes, policy, exact=exact, located=located)

        # Fit the new techniques. Each replaces any older one of its name.
        fitter = Fitter(root, keyframes, exact=manifest.exact)
        for name in progress(new, 'Fitting techniques', len(new)):
            manifest.techniques.pop(name, None)
            manifest.write(root / _DRAFT)
            shutil.rmtree(technique_folder(root, name), ignore_errors=True)
            manifest.techniques[name] = store(root, name, fitter.fit(techniques[name]))
            manifest.write(root / _DRAFT)

        # Describe the places. A technique that was fitted but is no longer asked for is left out.
        done = {name: each for name, each in manifest.techniques.items() if each.descriptor_bytes}
        if fitted := {name: manifest.techniques[name] for name in techniques if name not in done}:
            done |= _describe(root, keyframes, fitted, mapper, progress, exact=manifest.exact)
        dataclasses.replace(manifest, version=VERSION, techniques=done).write(root / MANIFEST)
    return Map(out)


def _holds(manifest: MapManifest | None, name: str, technique: Technique, out: Path) -> bool:
    """Say whether a map has fitted this very technique, and refuse another of the same name.

    The exception is a user's class whose code has been edited, which replaces its older self.
    """
    if manifest is None or name not in manifest.techniques:
        return False
    stored = manifest.techniques[name].weights
    if technique.is_as_published() or stored == technique.weights():
        return True
    origins = [
        [label.rpartition('@')[0] for label in labels] for labels in (stored, technique.weights())
    ]
    if not technique.is_code or origins[0] != origins[1]:
        raise VprError(
            f'{out} has a technique {name} already, on {", ".join(stored)}; '
            'choose another name or another --out, or replace the map with --overwrite'
        )
    return False


def _earlier_manifest(root: Path, out: Path) -> MapManifest | None:
    """Give the manifest of an interrupted build, or else of the map that is being extended."""
    manifest = Map(root).manifest if (root / MANIFEST).exists() else None
    if (root / _DRAFT).exists():
        manifest = MapManifest.from_json(read_json(root / _DRAFT))
    if manifest and manifest.ancestors:
        raise VprError(
            f'{out} is a renewed map, whose images are of several recordings; '
            'add techniques to the first map, and renew that again'
        )
    return manifest


def _check_settings(
    manifest: MapManifest, policy: KeyframePolicy | None, out: Path, *, exact: bool
) -> None:
    """Refuse to go on with a map whose places were chosen or stored otherwise than is asked."""
    stored = manifest.sampling
    if policy not in (None, stored) or (exact and not manifest.exact):
        raise VprError(
            f'{out} was built with other settings '
            f'(--spacing {stored.spacing:g} --turn {stored.turn:g}, '
            f'{"with" if manifest.exact else "without"} --exact); {_REMEDY}'
        )


def _new_manifest(
    keyframes: Keyframes, policy: KeyframePolicy, *, exact: bool, located: bool
) -> MapManifest:
    source = keyframes.source
    return MapManifest(
        version=VERSION,
        map_id=keyframes.identity,
        frame_id=source.frame_id,
        origin=source.local.origin,
        camera=source.camera,
        is_route=source.is_route and located,
        frames=len(source),
        sampling=policy,
        exact=exact,
        techniques={},
        faults=dict(keyframes.faults),
    )


def _describe(
    root: Path,
    keyframes: Keyframes,
    records: Records,
    mapper: Mapper,
    progress: Progress,
    *,
    exact: bool,
) -> Records:
    """Describe and index the places, and give the records with their descriptors' sizes."""
    rows = rows_in(root, records, exact=exact)
    describe_places(keyframes, Describer(root, records, mapper).describe_all, rows, progress)
    write_indexes(records, rows)
    return {
        name: dataclasses.replace(records[name], descriptor_bytes=index.descriptors[0].nbytes)
        for name, index in open_indexes(root, records, len(keyframes.places)).items()
    }
