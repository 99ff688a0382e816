"""`vpr map` as a function: the map builder, with each further recording's truth checked."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.cluster import workers
from vpr_complement.core.errors import VprError
from vpr_complement.core.output import keep_apart
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.settings import make_settings, refuse_unknown
from vpr_complement.evaluation.overlap_check import check_overlap
from vpr_complement.maps.building.builder import MapBuilder
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.map import Map
from vpr_complement.maps.naming import named_techniques, paths_in
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.techniques.registry import DEFAULT_POOL
from vpr_complement.techniques.technique import Technique

_MUCH_OVERLAP = 50
"""Places. Along so many, some stretch of a recording should match the earlier ones."""


def build_map(
    source: str | Path | Sequence[str | Path],
    out: str | Path,
    techniques: str | Sequence[str] | Mapping[str, Technique] | None = None,
    *,
    features: str | None = None,
    add: bool = False,
    exact: bool = False,
    no_poses: bool = False,
    allow_faults: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silently,
    **settings: Any,
) -> Map:
    """Build a map of one recording or of a list, finish one that was interrupted, or extend one.

    This is `vpr map`. Techniques are written as after `--techniques`, in one text or as a list,
    or are given ready-made by name. Every other flag is a keyword, such as `spacing=2` or
    `image_topic='/front/image,/rear/image'`.
    """
    refuse_unknown(settings, KeyframePolicy, SourceOptions)
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    out, inputs = Path(out), []
    if add and overwrite:
        raise VprError('--add extends a map and --overwrite replaces it; give one of them')
    if not paths and (add or not (techniques or features)):
        raise VprError('give a SOURCE to map, or --techniques or --features to add to the map')
    if not isinstance(techniques, Mapping):
        techniques = techniques or (DEFAULT_POOL if paths and not add else ())
        listed = techniques if isinstance(techniques, str) else ','.join(map(str, techniques))
        techniques = named_techniques(listed)
        inputs = paths_in(listed)
    is_given = settings.get('spacing') is not None or settings.get('turn') is not None
    policy = make_settings(KeyframePolicy, settings) if is_given else None
    options = make_settings(SourceOptions, settings)
    if overwrite:
        keep_apart(out, *paths, settings.get('truth'), *inputs)
    with workers(scheduler) as mapper:
        MapBuilder(
            out=out,
            techniques=techniques,
            features=features or '',
            policy=policy,
            add=add,
            exact=exact,
            no_poses=no_poses,
            allow_faults=allow_faults,
            overwrite=overwrite,
            check_truth=partial(_check_truth, progress),
            mapper=mapper,
            progress=progress,
        ).build(paths, options)
    return Map(out)


def _check_truth(progress: Progress, place_map: Map, rows: np.ndarray, source: Source) -> None:
    """Refuse a recording whose images contradict its poses on the places before its own rows."""
    row_at = dict(zip(place_map.images['stamp'][rows].tolist(), rows.tolist(), strict=True))
    frames = [(stamp, row_at.get(stamp)) for stamp in source.stamps().tolist()]
    check, overlapping = check_overlap(
        place_map, int(rows[0]), progress(frames, 'Checking the truth', len(frames))
    )
    check.require_sound(source.path)
    findings = check.findings()
    if overlapping >= _MUCH_OVERLAP and not check.confirmed:
        findings.append(
            f'{overlapping} of its places lie on earlier ones, and no stretch of them looks the '
            'same, so its truth is unconfirmed; make sure that it is of this site and frame'
        )
    for finding in findings:
        logging.getLogger(__name__).warning('vpr: %s: %s', source.path, finding)
