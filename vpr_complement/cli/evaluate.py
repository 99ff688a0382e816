"""vpr evaluate"""

import argparse
import dataclasses
from pathlib import Path

from vpr_complement.cli.scoring import add_scoring_arguments, check_run, open_map, show_run
from vpr_complement.cli.shared import progress
from vpr_complement.core.output import keep_apart
from vpr_complement.core.records import Truth
from vpr_complement.core.settings import make_settings, names
from vpr_complement.evaluation.evaluator import Evaluator, describe_run, new_run, recording
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.importer import is_route
from vpr_complement.evaluation.pipeline import Pipeline, match_frames
from vpr_complement.fusion.selection_file import read_selection_file
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.queries import lists_places, open_listed_queries, open_queries
from vpr_complement.sources.source import SourceOptions

add_arguments = add_scoring_arguments


def run(arguments: argparse.Namespace) -> None:
    """Score every frame, as fast as the machine goes."""
    given, place_map = vars(arguments), open_map(arguments)
    places, scoring = place_map.places, make_settings(ScoringSettings, given)
    choice = None
    if arguments.selection:
        choice = read_selection_file(
            Path(arguments.selection), place_map.map_id, place_map.ancestors
        )
    techniques = place_map.choose(names(arguments.techniques or ''))
    path, options = Path(arguments.source), make_settings(SourceOptions, given)
    ground_truth, right = GroundTruthMatcher(places, scoring), None
    if lists_places(place_map, options):
        source, right = open_listed_queries(place_map, path, options)
        info = describe_run(place_map, arguments.source, scoring, route=False)
        info = dataclasses.replace(info, radius=None, route=is_route(right))
    else:
        source = open_queries(place_map, path, options)
        info = describe_run(place_map, arguments.source, scoring, route=source.is_route)
    settings = make_settings(SelectorSettings, given)
    selector = Selector(
        places,
        techniques,
        ground_truth.radius,
        settings,
        route=info.route,
        choice=choice,
        frozen=True,
    )
    matcher = Matcher(place_map, techniques)

    keep_apart(arguments.out, arguments.map, arguments.source, arguments.truth, arguments.selection)
    with new_run(arguments.out, info.map_id, info.source, overwrite=arguments.overwrite) as folder:
        with recording(folder, Evaluator(info, places, scoring.window), places) as evaluator:
            pipeline = Pipeline(selector, evaluator)
            matched = match_frames(place_map, matcher, source.frames())
            for number, (frame, matches, pictures) in enumerate(
                progress(matched, 'Scoring frames', len(source))
            ):
                truth = (
                    Truth(right[number])
                    if right
                    else ground_truth.truth(source.truth.at(frame.stamp))
                )
                pipeline.step(frame.stamp, matches, truth, pictures)
            evaluator.finish()
        warnings = check_run(folder, lambda: source)
    show_run(arguments.out, warnings)
