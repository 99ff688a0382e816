"""Building a map: choose places, fit the techniques, describe the places. Each step resumes."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.cluster import workers
from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically, read_json
from vpr_complement.core.output import keep_apart, writing
from vpr_complement.core.parallel import Mapper, Progress, in_parallel, silently
from vpr_complement.core.settings import make_settings, refuse_unknown
from vpr_complement.maps.building.describing import Describer, describe_places, rows_in
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import Keyframes, select_keyframes
from vpr_complement.maps.layout import INDEXES, open_indexes, technique_folder
from vpr_complement.maps.manifest import VERSION, MapManifest
from vpr_complement.maps.map import MANIFEST, MAP, Map
from vpr_complement.maps.naming import named_techniques, paths_in
from vpr_complement.maps.record import store
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.right_places import benchmark_truth
from vpr_complement.techniques.registry import DEFAULT_POOL
from vpr_complement.techniques.technique import Technique

OPTIONS = [
    each.name for kind in (KeyframePolicy, SourceOptions) for each in dataclasses.fields(kind)
]
"""The further keywords that `build_map` takes."""

_DRAFT = 'building.json'
"""The manifest so far. It also holds techniques that are fitted and have described nothing yet."""
_REMEDY = 'choose another --out, or replace it with --overwrite'


def build_map(
    source: str | Path,
    out: str | Path,
    techniques: str | Sequence[str] | Mapping[str, Technique] = DEFAULT_POOL,
    *,
    exact: bool = False,
    no_poses: bool = False,
    allow_faults: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silently,
    **options: Any,
) -> Map:
    """Build a map, finish one that was interrupted, or add techniques to one of the same recording.

    This is `vpr map`. Techniques are written as after `--techniques`, in one text or as a list,
    or are given ready-made by name. Every other flag is a keyword, such as `spacing=2` or
    `image_topic='/front/image'`.
    """
    refuse_unknown(options, KeyframePolicy, SourceOptions)
    source, out, listed = Path(source), Path(out), ''
    if not isinstance(techniques, Mapping):
        listed = techniques if isinstance(techniques, str) else ','.join(map(str, techniques))
        techniques = named_techniques(listed)
    policy = None
    if options.get('spacing') is not None or options.get('turn') is not None:
        policy = make_settings(KeyframePolicy, options)
    recording = open_source(source, make_settings(SourceOptions, options))
    located = not no_poses and (recording.truth.has_poses() or not benchmark_truth(source))
    if overwrite:
        keep_apart(out, source, options.get('truth'), *paths_in(listed))
    if located:
        recording.require_truth()
    with (
        workers(scheduler) as mapper,
        writing(out, MAP, overwrite=overwrite, resume=True, extend=True) as folder,
    ):
        builder = _Builder(folder, out, recording, located, progress, mapper)
        manifest = builder.earlier_manifest()
        new = {
            name: each for name, each in techniques.items() if not _holds(manifest, name, each, out)
        }
        for technique in new.values():
            technique.check()
        if manifest:
            keyframes = builder.find_places(manifest, policy, exact=exact)
        else:
            policy = policy or KeyframePolicy.default(recording, exact=exact)
            manifest, keyframes = builder.choose_places(policy, exact, allow_faults)
        builder.fit(manifest, keyframes, new)
        builder.describe(manifest, keyframes, list(techniques))
    return Map(out)


def _holds(manifest: MapManifest | None, name: str, technique: Technique, out: Path) -> bool:
    """Say whether a map has fitted this very technique, and refuse another of the same name.

    The exception is a user's class whose code has been edited, which replaces its older self.
    """
    if manifest is None or name not in manifest.techniques:
        return False
    stored, given = manifest.techniques[name].weights, technique.weights
    if technique.is_as_published() or stored == given():
        return True
    origins = [[label.rpartition('@')[0] for label in labels] for labels in (stored, given())]
    if not technique.is_code or origins[0] != origins[1]:
        raise VprError(
            f'{out} has a technique {name} already, on {", ".join(stored)}; '
            'choose another name or another --out, or replace the map with --overwrite'
        )
    return False


@dataclasses.dataclass
class _Builder:
    """The steps of `build_map`. They write into `root`, and their errors name `out`."""

    root: Path
    out: Path
    source: Source
    located: bool
    progress: Progress
    mapper: Mapper

    def earlier_manifest(self) -> MapManifest | None:
        """Give the manifest of an interrupted build, or else of the map that is being extended."""
        manifest = Map(self.root).manifest if (self.root / MANIFEST).exists() else None
        if (self.root / _DRAFT).exists():
            manifest = MapManifest.from_json(read_json(self.root / _DRAFT))
        if manifest and manifest.ancestors:
            raise VprError(
                f'{self.out} is a renewed map, whose images are of several recordings; '
                'add techniques to the first map, and renew that again'
            )
        return manifest

    def find_places(
        self, manifest: MapManifest, policy: KeyframePolicy | None, *, exact: bool
    ) -> Keyframes:
        """Find the frames of the map's places again, refusing other settings or another source."""
        stored = manifest.sampling
        if policy not in (None, stored) or (exact and not manifest.exact):
            raise VprError(
                f'{self.out} was built with other settings '
                f'(--spacing {stored.spacing:g} --turn {stored.turn:g}, '
                f'{"with" if manifest.exact else "without"} --exact); {_REMEDY}'
            )
        stamps = np.load(self.root / 'places.npy', allow_pickle=False)['stamp']
        keyframes = self._select(set(stamps.tolist()), allow_faults=True)
        if (keyframes.identity, len(self.source)) != (manifest.map_id, manifest.frames):
            raise VprError(
                f'{self.out} was built from another recording than {self.source.path}; {_REMEDY}'
            )
        return keyframes

    def choose_places(
        self, policy: KeyframePolicy, exact: bool, allow_faults: bool
    ) -> tuple[MapManifest, Keyframes]:
        """Select the keyframes, and write their poses and thumbnails."""
        sizes = [0]
        with atomically(self.root / 'thumbnails.bin') as scratch, scratch.open('wb') as file:
            keyframes = self._select(
                policy, keep=lambda jpeg: sizes.append(file.write(jpeg)), allow_faults=allow_faults
            )
        np.save(self.root / 'places.npy', keyframes.places.rows)
        np.save(self.root / 'thumbnail_offsets.npy', np.cumsum(sizes).astype('<u8'))
        manifest = MapManifest(
            version=VERSION,
            map_id=keyframes.identity,
            frame_id=self.source.frame_id,
            origin=self.source.local.origin,
            camera=self.source.camera,
            is_route=self.source.is_route and self.located,
            frames=len(self.source),
            sampling=policy,
            exact=exact,
            techniques={},
            faults=dict(keyframes.faults),
        )
        manifest.write(self.root / _DRAFT)
        return manifest, keyframes

    def fit(
        self, manifest: MapManifest, keyframes: Keyframes, techniques: Mapping[str, Technique]
    ) -> None:
        """Fit these techniques and add their records to the manifest, replacing any namesakes."""
        fitter = Fitter(self.root, keyframes, exact=manifest.exact)
        for name in self.progress(techniques, 'Fitting techniques', len(techniques)):
            manifest.techniques.pop(name, None)
            manifest.write(self.root / _DRAFT)
            shutil.rmtree(technique_folder(self.root, name), ignore_errors=True)
            manifest.techniques[name] = store(self.root, name, fitter.fit(techniques[name]))
            manifest.write(self.root / _DRAFT)

    def describe(self, manifest: MapManifest, keyframes: Keyframes, names: list[str]) -> None:
        """Describe and index the places with those techniques that have not, and write map.json."""
        done = {name: each for name, each in manifest.techniques.items() if each.descriptor_bytes}
        records = {name: manifest.techniques[name] for name in names if name not in done}
        rows = rows_in(self.root, records, exact=manifest.exact)
        if records:
            describer = Describer(self.root, records, self.mapper)
            describe_places(keyframes, describer.describe_all, rows, self.progress)

        def write_index(name: str) -> None:
            INDEXES[records[name].index].write(technique_folder(self.root, name), rows[name])

        list(in_parallel(write_index, records))
        for name, index in open_indexes(self.root, records, len(keyframes.places)).items():
            size = index.descriptors[0].nbytes
            done[name] = dataclasses.replace(records[name], descriptor_bytes=size)
        dataclasses.replace(manifest, version=VERSION, techniques=done).write(self.root / MANIFEST)

    def _select(self, wanted: KeyframePolicy | set[int], **options: Any) -> Keyframes:
        options |= {'located': self.located, 'progress': self.progress, 'mapper': self.mapper}
        return select_keyframes(self.source, wanted, **options)
