"""Making a run without ROS: from a recording, or from other people's scores."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.output import keep_apart
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.records import Truth
from vpr_complement.core.settings import make_settings, names, refuse_unknown
from vpr_complement.core.stamps import Stamp
from vpr_complement.evaluation.evaluator import Evaluator, describe_run
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.run_folder import RunResult, check_run, new_run, recording
from vpr_complement.evaluation.run_log import LOG, RunInfo, RunLog
from vpr_complement.fusion.selection_file import SelectionFile, read_selection_file
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.geometry.places import Places
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.map import Map
from vpr_complement.maps.match_statistics import statistics_of
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.queries import (
    check_calibration,
    lists_places,
    open_listed_queries,
    open_queries,
)
from vpr_complement.pipeline.cascade import CascadeSettings
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.pipeline.importer import Imported, common_shape, is_route
from vpr_complement.pipeline.pipeline import Examiner, Pipeline
from vpr_complement.pipeline.scores import find_scores
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth.right_places import read_right_places

_RUN_SETTINGS = SourceOptions, ScoringSettings, SelectorSettings, LocalizerSettings, CascadeSettings


def evaluate(
    place_map: Path | str,
    source: Path | str,
    out: Path | str,
    *,
    techniques: str | Sequence[str] | None = None,
    selection: Path | str | None = None,
    exact: bool = False,
    overwrite: bool = False,
    progress: Progress = silently,
    **settings: Any,
) -> RunResult:
    """Score every frame of a recording against a map. Settings are named as the command's flags."""
    refuse_unknown(settings, *_RUN_SETTINGS)
    opened, right = open_map(place_map, exact=exact), None
    options, scoring = (
        make_settings(SourceOptions, settings),
        make_settings(ScoringSettings, settings),
    )
    if lists_places(opened, options):
        queries, right = open_listed_queries(opened, Path(source), options)
    else:
        queries = open_queries(opened, Path(source), options)
    info = _describe(opened, str(source), queries, scoring)
    ground_truth = GroundTruthMatcher(opened.places, scoring, info.mounting)
    if right:
        info = dataclasses.replace(info, radius=None, route=is_route(right))

    def truth_of(number: int, stamp: Stamp) -> Truth | None:
        return Truth(right[number]) if right else ground_truth.truth(queries.truth.at(stamp))

    keep_apart(Path(out), place_map, source, options.truth, selection)
    with new_run(Path(out), info.map_id, info.source, overwrite=overwrite) as folder:
        _play(folder, info, opened, queries, truth_of, techniques, selection, settings, progress)
        return check_run(folder, lambda: queries)


def localize(
    place_map: Path | str,
    source: Path | str,
    out: Path | str,
    *,
    techniques: str | Sequence[str] | None = None,
    selection: Path | str | None = None,
    overwrite: bool = False,
    progress: Progress = silently,
    **settings: Any,
) -> RunResult:
    """Do with a recording's images and odometry what the robot would. No truth is read."""
    refuse_unknown(settings, *_RUN_SETTINGS)
    opened, options = Map(Path(place_map)), make_settings(SourceOptions, settings)
    if not opened.places.located:
        raise VprError(f'the map {place_map} has no poses, so it cannot give any')
    queries = open_source(Path(source), options, read_truth=False)
    info = _describe(opened, str(source), queries, make_settings(ScoringSettings, settings))
    keep_apart(Path(out), place_map, source, selection)
    with new_run(Path(out), info.map_id, info.source, overwrite=overwrite) as folder:
        _play(folder, info, opened, queries, None, techniques, selection, settings, progress)
        return check_run(folder, lambda: queries, scored=False)


def import_scores(
    inputs: Sequence[Path | str],
    out: Path | str,
    *,
    truth: Path | str | None = None,
    distances: bool | Collection[str] = (),
    rename: Mapping[str, str] | None = None,
    route: bool | None = None,
    overwrite: bool = False,
    progress: Progress = silently,
    **settings: Any,
) -> RunResult:
    """Score matrices, descriptors or runs of the same queries, as if they came frame by frame.

    `distances` names the matrices in which lower is better; True means all of them. `rename` maps
    techniques' names to new ones.
    """
    refuse_unknown(settings, SelectorSettings, LocalizerSettings)
    paths, file = list(map(Path, inputs)), Path(truth) if truth else None
    runs = [RunLog(path) for path in paths if (path / LOG).exists()]
    scores = [
        each for path in paths if not (path / LOG).exists() for each in find_scores(path, file)
    ]
    if not file and not runs:
        raise VprError(f'{paths[0]} holds no truth; give --truth FILE')
    right = read_right_places(file, *common_shape(scores, runs)) if file else None
    lower = [each.name for each in scores] if distances is True else distances or ()
    imported = Imported(scores, right, runs, lower, ', '.join(map(str, paths)), rename)
    if primary := settings.get('primary'):
        settings['primary'] = imported.technique(primary)
    info = imported.info if route is None else dataclasses.replace(imported.info, route=route)
    keep_apart(Path(out), *paths, file)
    with new_run(Path(out), info.map_id, info.source, overwrite=overwrite) as folder:
        with _pipeline(folder, info, imported.places, imported.techniques, settings) as pipeline:
            for frame in progress(imported, 'Scoring frames', imported.queries):
                pipeline.step(*frame)
        return check_run(folder)


def open_map(path: Path | str, *, exact: bool) -> Map:
    """Open a map, and refuse one that was not built with --exact if that is asked for."""
    place_map = Map(Path(path))
    if exact and not place_map.manifest.exact:
        raise VprError(f'the map {path} was built without --exact; build one with it')
    return place_map


def _describe(place_map: Map, name: str, source: Source, scoring: ScoringSettings) -> RunInfo:
    mounting = place_map.mounting_for(source.mounting, source.camera)
    return describe_run(place_map, name, scoring, route=source.is_route, mounting=mounting)


def _play(
    folder: Path,
    info: RunInfo,
    place_map: Map,
    source: Source,
    truth_of: Callable[[int, Stamp], Truth | None] | None,
    techniques: str | Sequence[str] | None,
    selection: Path | str | None,
    settings: Mapping[str, Any],
    progress: Progress,
) -> None:
    """Answer every frame. With truth, a selection file is frozen, so the run can confirm it."""
    saved = None
    if selection:
        saved = read_selection_file(Path(selection), place_map.map_id, place_map.ancestors)
    matcher, places = Matcher(place_map, names(techniques or '')), place_map.places
    verifier = Verifier(place_map) if place_map.manifest.features else None
    if verifier:
        check_calibration(source)
    camera = camera_of(place_map, source.camera, source.calibration, source.optical_mounting)
    examiner = Examiner(place_map, matcher, verifier, camera)
    statistics = statistics_of(place_map, matcher.names)
    cascade = make_settings(CascadeSettings, {'cascade': not truth_of} | _given(settings)).cascade
    options = {'statistics': statistics, 'cascade': cascade}
    with _pipeline(
        folder, info, places, matcher.names, settings, saved, bool(truth_of), **options
    ) as pipeline:
        frames = (
            examiner.as_needed(source.frames(), pipeline)
            if cascade
            else examiner.every(source.frames())
        )
        for number, (frame, matches, pictures, verify, request) in enumerate(
            progress(frames, 'Matching frames', len(source))
        ):
            truth = truth_of(number, frame.stamp) if truth_of else None
            request = request or pipeline.request(frame.stamp, frame.picture)
            hypotheses, odometry = pipeline.calibrate(matches, request), source.odometry
            pipeline.step(request, hypotheses, truth, odometry.at(frame.stamp), pictures, verify)


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@contextmanager
def _pipeline(
    folder: Path,
    info: RunInfo,
    places: Places,
    techniques: Sequence[str],
    settings: Mapping[str, Any],
    saved: SelectionFile | None = None,
    frozen: bool = False,
    **options: Any,
) -> Iterator[Pipeline]:
    """Yield a pipeline that writes its run into a folder, and mark the run finished afterwards."""
    selection = make_settings(SelectorSettings, settings)
    selector = Selector(len(places), techniques, selection, saved, frozen=frozen)
    localization = make_settings(LocalizerSettings, settings)
    estimator = Estimator(
        selector,
        places,
        places.radius(info.radius),
        localization,
        route=info.route,
        mounting=info.mounting,
        heading=info.heading,
        **options,
    )
    window = make_settings(ScoringSettings, settings).window
    with recording(folder, Evaluator(info, places, window), places) as evaluator:
        yield Pipeline(estimator, evaluator)
        evaluator.finish()
