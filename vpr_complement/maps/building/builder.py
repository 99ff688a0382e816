"""Building a map: choose places, fit the techniques, describe the places. Each step resumes."""

import dataclasses
import filecmp
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.files import read_json, write_json
from vpr_complement.core.output import PLAN, writing
from vpr_complement.core.parallel import Mapper, Progress
from vpr_complement.features import registry
from vpr_complement.features.extractor import is_large_enough
from vpr_complement.geometry.places import Places
from vpr_complement.maps.building.describing import (
    Describer,
    Descriptors,
    describe_places,
    rows_in,
    write_indexes,
)
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.growth import Growth
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.recordings import Recording, each_camera, find_images
from vpr_complement.maps.landmarks.building import FeatureBuilder
from vpr_complement.maps.landmarks.store import FOLDER, FeatureStore
from vpr_complement.maps.layout import copy_files, open_indexes, technique_folder
from vpr_complement.maps.manifest import VERSION, MapManifest, Records
from vpr_complement.maps.map import MANIFEST, MAP, Map, reading
from vpr_complement.maps.match_statistics import with_statistics
from vpr_complement.maps.queries import check_calibration, check_source, image_size
from vpr_complement.maps.record import store
from vpr_complement.sources.detect import open_sources
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.right_places import benchmark_truth
from vpr_complement.techniques.technique import Technique

_DRAFT = 'building.json'
"""The manifest so far. It also holds techniques that are fitted and have described nothing yet."""
_REMEDY = 'choose another --out, or replace it with --overwrite'


@dataclass(frozen=True)
class MapBuilder:
    """What `vpr map` was asked to do.

    It works in a folder that starts out with hard links to the old map's files. So a file that the
    old map has is always replaced, and never written into.
    """

    out: Path
    techniques: Mapping[str, Technique]
    features: str
    """As after --features. Empty means the old map's, or else the default."""
    policy: KeyframePolicy | None
    add: bool
    exact: bool
    no_poses: bool
    allow_faults: bool
    overwrite: bool
    check_truth: Callable[[Map, np.ndarray, Source], None]
    """Refuses a recording, given the map and the rows of descriptors that it has there."""
    mapper: Mapper
    progress: Progress

    def build(self, paths: Sequence[Path], options: SourceOptions) -> None:
        """Make the map hold these recordings and the techniques."""
        out = self.out
        with writing(out, MAP, overwrite=self.overwrite, resume=True, extend=True) as root:
            old = Map(out) if (out / MANIFEST).exists() and not self.overwrite else None
            if not old and (self.add or not paths):
                raise VprError(f'there is no finished map at {out} to add to')
            given = _open(paths, options, old)
            fresh = [each for each in given if not old or each.rows_in(old) is None]
            if old and fresh and not self.add:
                raise VprError(
                    f'{out} was built from another recording than {fresh[0].source.path}; if it '
                    f'is of the same site and in the same frame, give --add; otherwise {_REMEDY}'
                )
            resumed = self._resume(root, old, fresh)
            manifest = resumed or (old.manifest if old else None)
            new = [
                name
                for name, each in self.techniques.items()
                if not _holds(manifest, name, each, out)
            ]
            for name in new:
                self.techniques[name].check()
            features = self._wanted_features(old, given)
            if features != registry.NONE:
                registry.check(features)
                for each in fresh:
                    check_calibration(each.source, ', or give --features none')
            if earlier := Map(root, resumed) if resumed else old:
                self._check_unchanged(earlier, given)
            if fresh and not resumed:
                with _or_start_again(root):
                    write_json(root / PLAN, self._plan(fresh))
                    manifest = self._choose_places(root, old, fresh)
                    manifest.write(root / _DRAFT)
            assert manifest
            draft = self._describe(Map(root, manifest), old, given, new)
            with _or_start_again(root):
                for each in fresh:
                    if (rows := each.rows_in(draft)) is not None and rows[0]:
                        self.check_truth(draft, rows, each.source)
            draft = self._find_features(draft, old, given, features)
            with_statistics(root, _with_present_paths(draft.manifest, given)).write(root / MANIFEST)

    def _resume(self, root: Path, old: Map | None, fresh: list[Recording]) -> MapManifest | None:
        """Give the manifest of an interrupted build of the same recordings, if there is one.

        Unfinished work on adding other recordings to a map is given up.
        """
        plan = read_json(root / PLAN) if (root / PLAN).exists() else []
        has_draft = (root / _DRAFT).exists()
        if has_draft and plan == self._plan(fresh):
            return MapManifest.from_json(read_json(root / _DRAFT))
        if plan and has_draft and not old:
            raise VprError(
                f'{self.out} is an unfinished map of another recording; repeat that command, '
                f'{_REMEDY}'
            )
        if plan or has_draft:
            _empty(root)
        if old:  # Giving up may itself have been interrupted, so this is always checked.
            names = list(map(str, MAP.files_in(self.out)))
            _, changed, missing = filecmp.cmpfiles(self.out, root, names)
            copy_files(map(Path, changed + missing), self.out, root)
        return None

    def _plan(self, fresh: list[Recording]) -> list[str]:
        """Name the recordings that are being taken in, and any settings of their own."""
        return [each.digest for each in fresh] + [str(self.policy)] * bool(fresh and self.add)

    def _check_unchanged(self, place_map: Map, given: list[Recording]) -> None:
        """Refuse to go on with a map whose places were chosen or stored otherwise than is asked."""
        stored, exact = place_map.sampling, place_map.manifest.exact
        if (self.policy not in (None, stored) and not self.add) or (self.exact and not exact):
            raise VprError(
                f'{self.out} was built with other settings '
                f'({stored}, {"with" if exact else "without"} --exact); {_REMEDY}'
            )
        for each in given:
            if each.has_moved(place_map):
                raise VprError(
                    f'{self.out} was built from {each.source.path} with other poses; {_REMEDY}'
                )

    def _choose_places(self, root: Path, old: Map | None, fresh: list[Recording]) -> MapManifest:
        """Write the old places and those of the new recordings, and give the manifest so far."""
        sources = [each.source for each in fresh]
        first = sources[0]
        located = not self.no_poses and (first.truth.has_poses() or not benchmark_truth(first.path))
        if (old or len(fresh) > 1) and not (located and (not old or old.places.located)):
            raise VprError('recordings can share a map only if all of them have poses')
        for source in sources if located else ():
            source.require_truth()
            if old:
                check_source(old, source, overridden=bool(source.options.truth_frame))
        before = old.manifest if old else self._empty_manifest(first)
        frames = {each for each in (before.frame_id, *(s.frame_id for s in sources)) if each}
        if len(frames) > 1:
            raise VprError(
                f'the poses of the recordings are in different frames: {choices(frames)}'
            )

        growth = Growth(old, self.mapper, self.progress)
        growth.faults.update(before.faults)
        with growth.thumbnails(root):
            for each in fresh:
                growth.align(each.source)
                growth.require_known_direction(each.source)
                default = KeyframePolicy.default(each.source, exact=before.exact)
                policy = self.policy or (old.sampling if old and each.source.is_route else default)
                growth.take(each, policy, located=located, allow_faults=self.allow_faults)
        return dataclasses.replace(
            growth.write(root, before),
            frame_id=min(frames, default=None),
            is_route=before.is_route and located and all(each.is_route for each in sources),
            frames=before.frames + sum(map(len, sources)),
            techniques=dict(before.techniques),
        )

    def _empty_manifest(self, first: Source) -> MapManifest:
        return MapManifest(
            version=VERSION,
            map_id=0,
            frame_id=None,
            origin=first.local.origin,
            camera=first.camera,
            is_route=True,
            frames=0,
            sampling=self.policy or KeyframePolicy.default(first, exact=self.exact),
            exact=self.exact,
            techniques={},
        )

    def _describe(self, draft: Map, old: Map | None, given: list[Recording], new: list[str]) -> Map:
        """Give every row a descriptor by every technique, and give the map as it then is."""
        root, manifest, count = draft.path, draft.manifest, len(draft.appearances)
        records = dict(manifest.techniques)
        kept = {n: each for n, each in records.items() if each.descriptor_bytes and n not in new}

        # A technique that was fitted but is no longer asked for is left out.
        if wanted := [name for name in self.techniques if name not in kept]:
            images = find_images(draft, given)
            places = Places(draft.places.rows[draft.appearances])
            fitter = Fitter(root, images, places, route=manifest.is_route, exact=manifest.exact)
            for name, fitted in fitter.fit({n: self.techniques[n] for n in new}, self.progress):
                records.pop(name, None)  # It replaces any older technique of its name.
                dataclasses.replace(manifest, techniques=records).write(root / _DRAFT)
                shutil.rmtree(technique_folder(root, name), ignore_errors=True)
                records[name] = store(root, name, fitted)
                dataclasses.replace(manifest, techniques=records).write(root / _DRAFT)
            self._index(
                draft, images, {name: records[name] for name in wanted}, known=fitter.described
            )
        if old and kept and count > len(old.appearances):
            self._index(draft, find_images(draft, given, len(old.appearances)), kept, old)

        added = {
            name: dataclasses.replace(records[name], descriptor_bytes=index.descriptors[0].nbytes)
            for name, index in open_indexes(root, {n: records[n] for n in wanted}, count).items()
        }
        return Map(root, dataclasses.replace(manifest, version=VERSION, techniques=kept | added))

    def _wanted_features(self, old: Map | None, given: list[Recording]) -> str:
        """Name the local features as `registry.install` takes them."""
        if self.features or old:
            return self.features or (old and old.manifest.features) or registry.NONE
        sizes = filter(None, (image_size(each.source) for each in given))
        # An exact map, or one without poses, is for comparing techniques.
        if self.exact or self.no_poses or not any(map(is_large_enough, sizes)):
            return registry.NONE
        if any(each.networks for each in self.techniques.values()):
            return ''
        # Techniques without weights are chosen to do without downloads, and to be quick. SIFT is
        # slower than they are, and repays that only where it gives a pose.
        is_calibrated = any(each.source.calibration for each in given)
        return registry.WEIGHTLESS if is_calibrated else registry.NONE

    def _find_features(
        self, draft: Map, old: Map | None, given: list[Recording], wanted: str
    ) -> Map:
        """Give every row its local features, if the map is to have any, and give that map."""
        root, held = draft.path, draft.manifest.features
        kind = registry.parse(wanted)[0] if wanted else held
        if kind == registry.NONE:
            return Map(root, dataclasses.replace(draft.manifest, features=None))
        if not held or kind != held:
            dataclasses.replace(draft.manifest, features=None).write(root / _DRAFT)
            shutil.rmtree(root / FOLDER, ignore_errors=True)
            held = registry.install(wanted, root / FOLDER)
            draft = Map(root, dataclasses.replace(draft.manifest, features=held))
            draft.manifest.write(root / _DRAFT)
        first = len(old.appearances) if old and old.manifest.features == held else 0
        if first < len(draft.appearances):
            builder = FeatureBuilder(root, held, self.mapper, self.progress)
            found = builder.find(find_images(draft, given, first, with_truth=True))
            if not (first or len(found.keypoints)):  # The images are too small to have any.
                return Map(root, dataclasses.replace(draft.manifest, features=None))
            with reading(self.out):
                older = FeatureStore(self.out, first) if first else None
            builder.write(draft, found, older)
        return draft

    def _index(
        self,
        draft: Map,
        images: Images,
        records: Records,
        old: Map | None = None,
        known: Mapping[int, Descriptors] | None = None,
    ) -> None:
        """Describe images, and store their descriptors after those of the old map, if any."""
        with reading(self.out):
            older = open_indexes(old.path, records, len(old.appearances)) if old else {}
        rows = rows_in(draft.path, records, exact=draft.manifest.exact)
        describer = Describer(draft.path, records, self.mapper)
        describe_places(images, describer.describe_all, rows, self.progress, known)
        write_indexes(records, rows, older)


def _open(paths: Sequence[Path], options: SourceOptions, old: Map | None) -> list[Recording]:
    """Open each camera of each recording once, recording by recording."""
    origin = old.origin if old else None
    cameras = [open_sources(paths, each, origin) for each in each_camera(options) if paths]
    recordings: dict[str, Recording] = {}
    for sources in zip(*cameras, strict=True):
        for each in map(Recording, sources):
            if (first := recordings.setdefault(each.digest, each)) is not each:
                raise VprError(
                    f'{each.source.path} {each.source.camera}'.strip()
                    + f' has the very images of {first.source.path}; give each recording once'
                )
    return list(recordings.values())


def _with_present_paths(manifest: MapManifest, given: list[Recording]) -> MapManifest:
    """Note where the recordings that were given now lie."""
    present = {each.digest: each.record() for each in given}
    recordings = [
        dataclasses.replace(each, path=now.path, options=now.options)
        if (now := present.get(each.digest or ''))
        else each
        for each in manifest.recordings
    ]
    return dataclasses.replace(manifest, recordings=recordings)


@contextmanager
def _or_start_again(root: Path) -> Iterator[None]:
    """Leave nothing to resume if the block refuses a recording."""
    try:
        yield
    except VprError:
        _empty(root)
        raise


def _empty(root: Path) -> None:
    (root / _DRAFT).unlink(missing_ok=True)  # What is left without it is never resumed.
    shutil.rmtree(root)
    root.mkdir()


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
