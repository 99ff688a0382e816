"""Running a manifest. Each image is described once, and each finished step is kept."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically, read_json, write_json
from vpr_complement.core.output import PLAN, check_plan
from vpr_complement.core.parallel import Mapper, Progress
from vpr_complement.core.records import IDENTITY
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.figures import Figures
from vpr_complement.longterm.cell import PLACES, Cell, places_in, score
from vpr_complement.longterm.manifest import Manifest, Recording
from vpr_complement.maps.building.describing import (
    ROWS,
    Describer,
    describe_places,
    rows_in,
    write_indexes,
)
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.images import Images
from vpr_complement.maps.building.keyframes import Keyframes, select_keyframes
from vpr_complement.maps.layout import technique_files, technique_folder
from vpr_complement.maps.manifest import Records, records_from_json
from vpr_complement.maps.naming import named_techniques
from vpr_complement.maps.record import store
from vpr_complement.maps.trained import TRAINED, TRAINED_TECHNIQUE, read_trained
from vpr_complement.sources.detect import open_beside, open_source, open_sources
from vpr_complement.sources.source import Source
from vpr_complement.techniques.technique import Technique
from vpr_complement.training.trainer import Trainer

_WORK = 'work'
_EARLIEST = date(1990, 1, 1)
_HEX = '[0-9a-f]' * 16


def work_contents(folder: Path) -> Iterator[Path]:
    """List the files in which a benchmark keeps its finished steps, if its plan is ours."""
    work = folder / _WORK
    if {'techniques', 'exact', 'train'} <= set(read_json(work / PLAN)):
        yield from (work / PLAN, work / 'records.json')
        for name, record in records_from_json(read_json(work / 'records.json')).items():
            yield from technique_files(work, name, record)
            for each in work.glob(f'recordings/{_HEX}'):
                yield from (
                    *technique_files(each, name, record),
                    technique_folder(each, name) / ROWS,
                )
        for each in work.glob(f'recordings/{_HEX}'):
            yield from (each / PLACES, each / 'indexed', *each.glob(f'{_HEX}.json'))
        for each in work.glob('trained/*'):
            yield from (each / name for name in TRAINED_TECHNIQUE.files_in(each))


@dataclass(frozen=True)
class Result:
    """One query recording's figures against one gallery, at each radius."""

    gallery: Recording
    query: Recording
    figures: dict[float, Figures]


class Benchmark:
    """The techniques are fitted once, on the first gallery, so that all galleries share them."""

    def __init__(
        self, manifest: Manifest, mapper: Mapper, progress: Progress, say: Callable[[str], None]
    ) -> None:
        """Refuse, before anything is written, what cannot be run."""
        self._manifest, self._mapper, self._progress, self._say = manifest, mapper, progress, say
        self._techniques = self._named()
        for technique in self._techniques.values():
            technique.check()
        self._first = open_source(manifest.galleries[0].path, manifest.source)
        self._keys: dict[Path, str] = {}
        self._dates: dict[Recording, date] = {}
        for each in (*manifest.galleries, *manifest.queries):
            source = self._open(each)
            self._keys[each.path] = _key(source)
            self._dates[each] = each.date or _date_of(source)

    def run(self, folder: Path, out: Path) -> list[Result]:
        """Give every result, working out only those that the folder lacks."""
        manifest, self._work = self._manifest, folder.resolve() / _WORK
        self._check_plan(out)
        recordings = [*manifest.galleries, *manifest.queries]
        for each in recordings:
            self._select_keyframes(each)
        cells = [
            (gallery, query)
            for gallery in manifest.galleries
            for query in manifest.queries
            if self._folder(gallery) != self._folder(query)
        ]
        if not cells:
            raise VprError(f'the only query is the gallery itself, {manifest.queries[0].path}')
        for gallery, query in cells:
            self._check_overlap(gallery, query)
        self.records = self._fit()
        describer = Describer(self._work, self.records, self._mapper)
        for each in recordings:
            self._describe(each, describer)
        return self._score(cells)

    def _named(self) -> dict[str, Technique]:
        return named_techniques(self._manifest.settings.techniques, self._manifest.base)

    def _open(self, recording: Recording) -> Source:
        source = open_beside(self._first, recording.path, self._manifest.source)
        source.require_truth()
        return source

    def _folder(self, recording: Recording) -> Path:
        return self._work / 'recordings' / self._keys[recording.path]

    def _check_plan(self, out: Path) -> None:
        manifest = self._manifest
        plan = {
            'techniques': {name: each.weights() for name, each in self._techniques.items()},
            'exact': manifest.settings.exact,
            'train': [str(each.path.resolve()) for each in manifest.train],
        }
        for settings in (manifest.source, manifest.keyframes, manifest.training):
            plan |= dataclasses.asdict(settings)
        check_plan(self._work, plan, out)

    def _select_keyframes(self, recording: Recording) -> None:
        """Write the stamps and poses of a recording's keyframes, unless an earlier run has."""
        file = self._folder(recording) / PLACES
        if not file.exists():
            self._say(f'Reading {recording.name}')
            source, policy = self._open(recording), self._manifest.keyframes
            found = select_keyframes(source, policy, progress=self._progress, mapper=self._mapper)
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomically(file) as scratch:
                np.save(scratch, found.places.rows)

    def _images(self, recording: Recording) -> Images:
        return Keyframes(self._open(recording), places_in(self._folder(recording))).images

    def _check_overlap(self, gallery: Recording, query: Recording) -> None:
        places, queries = (places_in(self._folder(each)) for each in (gallery, query))
        radius = self._manifest.radii[-1]
        if not any(len(places.near(queries.pose(n), radius)) for n in range(len(queries))):
            raise VprError(
                f'the poses of {query.path} come nowhere within {radius:g} m of {gallery.path}'
            )

    def _fit(self) -> Records:
        """Fit the techniques on the first gallery, with a trained twin of each if that is asked."""
        manifest, file = self._manifest, self._work / 'records.json'
        if not file.exists():
            techniques = dict(self._techniques)
            for name, fresh in self._named().items() if manifest.train else ():
                if fresh.index != 'regions' and not fresh.trained_on:
                    techniques[f'{name}_trained'] = self._trained(name, fresh)
            gallery = self._images(manifest.galleries[0])
            places, route = (
                places_in(self._folder(manifest.galleries[0])),
                gallery.sources[0].is_route,
            )
            fitter = Fitter(self._work, gallery, places, route=route, exact=manifest.settings.exact)
            records = {
                name: dataclasses.asdict(store(self._work, name, technique))
                for name, technique in fitter.fit(techniques)
            }
            write_json(file, records)
        return records_from_json(read_json(file))

    def _trained(self, name: str, technique: Technique) -> Technique:
        manifest, out = self._manifest, self._work / 'trained' / name
        if not (out / TRAINED).exists():
            self._say(f'Training {name}')
            sources = open_sources([each.path for each in manifest.train], manifest.source)
            # With a spacing of 0, each frame's positive would be almost the same image.
            spaced = dataclasses.replace(
                manifest.keyframes, spacing=manifest.keyframes.spacing or 1
            )
            Trainer(sources, technique, manifest.training, spaced, self._progress).train(
                out, self._say
            )
        return read_trained(out)

    def _describe(self, recording: Recording, describer: Describer) -> None:
        folder = self._folder(recording)
        rows = rows_in(folder, self.records, exact=self._manifest.settings.exact)
        if min(map(len, rows.values())) < len(places_in(folder)):
            self._say(f'Describing {recording.name}')
            describe_places(self._images(recording), describer.describe_all, rows, self._progress)
        if recording in self._manifest.galleries and not (folder / 'indexed').exists():
            write_indexes(self.records, rows)
            (folder / 'indexed').touch()

    def _score(self, pairs: list[tuple[Recording, Recording]]) -> list[Result]:
        radii, exact = self._manifest.radii, self._manifest.settings.exact
        files = [self._folder(q) / f'{_digest([self._keys[g.path], radii])}.json' for g, q in pairs]
        lacking = {
            file: Cell(
                self._folder(gallery),
                self._folder(query),
                self.records,
                radii,
                exact,
                f'{query.name} against {gallery.name}',
            )
            for file, (gallery, query) in zip(files, pairs, strict=True)
            if not file.exists()
        }
        scored = self._progress(self._mapper(score, lacking.values()), 'Scoring', len(lacking))
        for file, figures in zip(lacking, scored, strict=True):
            write_json(file, figures)
        return [
            Result(self._dated(g), self._dated(q), dict(zip(radii, read_json(file), strict=True)))
            for file, (g, q) in zip(files, pairs, strict=True)
        ]

    def _dated(self, recording: Recording) -> Recording:
        return dataclasses.replace(recording, date=self._dates[recording])


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _key(source: Source) -> str:
    """Name a recording by its files and its poses, so that one that changes is read again."""
    root = source.path.resolve()
    states = (file.stat() for file in (root, *root.rglob('*')) if file.is_file())
    key = [str(root), sum(s.st_size + s.st_mtime_ns for s in states), source.truth.known()]
    return _digest(key + [source.mounting] * (source.mounting not in (None, IDENTITY)))


def _date_of(source: Source) -> date:
    day = datetime.fromtimestamp(source.truth.known()[0][0] // SECOND, timezone.utc).date()
    if day < _EARLIEST:
        raise VprError(f'the stamps of {source.path} are no dates; give it a date in the manifest')
    return day
