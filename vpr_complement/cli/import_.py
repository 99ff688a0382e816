"""vpr import"""

import argparse
import dataclasses
from pathlib import Path

from vpr_complement.cli.scoring import check_run, show_run
from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.core.errors import VprError
from vpr_complement.core.output import keep_apart
from vpr_complement.core.records import normalised
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.evaluator import Evaluator, new_run, recording
from vpr_complement.evaluation.importer import Imported, common_shape
from vpr_complement.evaluation.pipeline import Pipeline
from vpr_complement.evaluation.run_log import LOG, RunLog
from vpr_complement.evaluation.scores import find_scores
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.sources.truth.right_places import read_right_places


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'inputs',
        metavar='SCORES',
        type=Path,
        nargs='+',
        help="matrices, descriptors, VPR-Bench's results or runs, of the same queries",
    )
    parser.add_argument('--truth', type=Path, metavar='FILE', help="each query's right places")
    add_output(parser, 'run')
    parser.add_argument(
        '--distances',
        nargs='?',
        const='*',
        default='',
        metavar='NAMES',
        help='the matrices in which lower is better, comma-separated; alone, all of them',
    )
    parser.add_argument(
        '--route',
        action=argparse.BooleanOptionalAction,
        help='whether queries and places follow a route; by default, judged from the truth',
    )
    add_settings(parser, 'selection', SelectorSettings)


def run(arguments: argparse.Namespace) -> None:
    """Score the results as if they came frame by frame."""
    inputs, truth = arguments.inputs, arguments.truth
    runs = [RunLog(path) for path in inputs if (path / LOG).exists()]
    scores = [
        each for path in inputs if not (path / LOG).exists() for each in find_scores(path, truth)
    ]
    if not truth and not runs:
        raise VprError(f'{inputs[0]} holds no truth; give --truth FILE')
    right = read_right_places(truth, *common_shape(scores, runs)) if truth else None
    distances = [normalised(name) for name in arguments.distances.split(',') if name]
    if arguments.distances == '*':
        distances = [each.name for each in scores]
    imported = Imported(scores, right, runs, distances, ', '.join(map(str, inputs)))
    info, places = imported.info, imported.places
    if arguments.route is not None:
        info = dataclasses.replace(info, route=arguments.route)
    settings = make_settings(SelectorSettings, vars(arguments))
    selector = Selector(
        places, imported.techniques, places.radius(info.radius), settings, route=info.route
    )

    keep_apart(arguments.out, *inputs, truth)
    with new_run(arguments.out, info.map_id, info.source, overwrite=arguments.overwrite) as folder:
        with recording(folder, Evaluator(info, places), places) as evaluator:
            pipeline = Pipeline(selector, evaluator)
            for frame in progress(imported, 'Scoring frames', imported.queries):
                pipeline.step_with(*frame)
            evaluator.finish()
        warnings = check_run(folder)
    show_run(arguments.out, warnings)
