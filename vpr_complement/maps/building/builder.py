"""Building a map: choose places, fit the techniques, describe the places. Each step resumes."""

import dataclasses
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically, read_json, write_json
from vpr_complement.core.output import writing
from vpr_complement.core.parallel import Mapper, Progress, in_parallel, silently
from vpr_complement.maps.building.describing import Describer, describe_places, rows_in
from vpr_complement.maps.building.fitting import Fitter, check_weights
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.maps.map import MANIFEST, MAP, PLAN, VERSION, Map
from vpr_complement.maps.record import INDEXES, Record, open_index, technique_folder
from vpr_complement.sources.source import Source
from vpr_complement.techniques.technique import Technique


def build_map(
    source: Source,
    out: Path,
    techniques: Mapping[str, Technique],
    sampling: KeyframePolicy | None = None,
    *,
    exact: bool = False,
    located: bool = True,
    allow_faults: bool = False,
    overwrite: bool = False,
    progress: Progress = silently,
    mapper: Mapper = in_parallel,
) -> Map:
    """Build a map, finish one that was interrupted, or add techniques to one of the same source.

    With `located` false, every image is a place without a pose, for sets that have a truth file.
    """
    if located:
        source.require_truth()
    with writing(out, MAP, overwrite=overwrite, resume=True, extend=True) as folder:
        builder = _Builder(folder, out, progress, mapper)
        new = {name: each for name, each in techniques.items() if not builder.holds(name, each)}
        check_weights(new)
        builder.plan_places(
            source, sampling, exact=exact, located=located, allow_faults=allow_faults
        )
        builder.fit(new)
        builder.describe(list(techniques))
    return Map(out)


class _Builder:
    """The manifest grows in building.json, and replaces map.json only when it is complete."""

    def __init__(self, root: Path, out: Path, progress: Progress, mapper: Mapper) -> None:
        self.root, self.out, self.progress, self.mapper = root, out, progress, mapper
        self.plan: dict[str, Any] = {}
        if (root / MANIFEST).exists():
            self.plan = Map(root).manifest
        if (root / PLAN).exists():
            self.plan = read_json(root / PLAN)
        if self.plan.get('ancestors'):
            raise VprError(
                f'{out} is a renewed map, whose images are of several recordings; '
                'add techniques to the first map, and renew that again'
            )

    def holds(self, name: str, technique: Technique) -> bool:
        """Say whether the map has fitted this very technique. Only edited code replaces one."""
        record = {**self.plan.get('started', {}), **self.plan.get('techniques', {})}.get(name)
        if record is None:
            return False
        if technique.is_as_published() or record['weights'] == technique.weights():
            return True
        code = [label.rpartition('@')[0] for label in record['weights']]
        if not technique.is_code or code != [w.rpartition('@')[0] for w in technique.weights()]:
            raise VprError(
                f'{self.out} has a technique {name} already, on {", ".join(record["weights"])}; '
                'choose another name or another --out, or replace the map with --overwrite'
            )
        return False

    def plan_places(
        self,
        source: Source,
        sampling: KeyframePolicy | None,
        *,
        exact: bool,
        located: bool,
        allow_faults: bool,
    ) -> None:
        """Choose the places or, if the map has them already, check that they are this source's."""
        remedy = 'choose another --out, or replace it with --overwrite'
        surveyed = partial(
            select_keyframes, source, located=located, progress=self.progress, mapper=self.mapper
        )
        if 'map_id' in self.plan:
            stored = KeyframePolicy(**self.plan['sampling'])
            if sampling not in (None, stored) or (exact and not self.plan['exact']):
                raise VprError(
                    f'{self.out} was built with other settings '
                    f'(--spacing {stored.spacing:g} --turn {stored.turn:g}, '
                    f'{"with" if self.plan["exact"] else "without"} --exact); {remedy}'
                )
            stamps = np.load(self.root / 'places.npy', allow_pickle=False)['stamp']
            self.keyframes = surveyed(set(stamps.tolist()), allow_faults=True)
            if (self.keyframes.identity, len(source)) != (self.plan['map_id'], self.plan['frames']):
                raise VprError(
                    f'{self.out} was built from another recording than {source.path}; {remedy}'
                )
            return
        sampling, sizes = sampling or KeyframePolicy.default(source, exact=exact), [0]
        with atomically(self.root / 'thumbnails.bin') as scratch, scratch.open('wb') as file:
            self.keyframes = surveyed(
                sampling,
                keep=lambda jpeg: sizes.append(file.write(jpeg)),
                allow_faults=allow_faults,
            )
        np.save(self.root / 'places.npy', self.keyframes.places.rows)
        np.save(self.root / 'thumbnail_offsets.npy', np.cumsum(sizes).astype('<u8'))
        self.plan = {
            'version': VERSION,
            'map_id': self.keyframes.identity,
            'frame_id': source.frame_id,
            'origin': source.local.origin,
            'camera': source.camera,
            'is_route': source.is_route and located,
            'frames': len(source),
            'faults': dict(self.keyframes.faults),
            'sampling': dataclasses.asdict(sampling),
            'exact': exact,
            'techniques': {},
        }
        write_json(self.root / PLAN, self.plan)

    def fit(self, techniques: Mapping[str, Technique]) -> None:
        """Ready these techniques, each in place of any of its name."""
        started = self.plan.setdefault('started', {})
        fitter = Fitter(self.root, self.keyframes, exact=self.plan['exact'])
        for name in self.progress(techniques, 'Fitting techniques', len(techniques)):
            started.pop(name, None)
            self.plan['techniques'].pop(name, None)
            write_json(self.root / PLAN, self.plan)
            shutil.rmtree(technique_folder(self.root, name), ignore_errors=True)
            started[name] = fitter.fit(name, techniques[name])
            write_json(self.root / PLAN, self.plan)

    def describe(self, names: list[str]) -> None:
        """Describe the places with those of these techniques that have not, and publish the map."""
        started = self.plan['started']
        records: dict[str, Record] = {name: started[name] for name in names if name in started}
        rows = rows_in(self.root, records, exact=self.plan['exact'])
        if records:
            describe_places(
                self.keyframes, Describer(self.root, records), rows, self.mapper, self.progress
            )

        def index(name: str) -> Record:
            INDEXES[records[name]['index']].write(rows[name].path.parent, rows[name])
            written = open_index(self.root, name, records[name], len(self.keyframes.places))
            return records[name] | {'descriptor_bytes': written.descriptors[0].nbytes}

        self.plan['techniques'] |= zip(records, in_parallel(index, records), strict=True)
        manifest = {key: value for key, value in self.plan.items() if key != 'started'}
        write_json(self.root / MANIFEST, manifest | {'version': VERSION})
