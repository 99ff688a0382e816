"""vpr localize"""

import argparse

from vpr_complement.cli.scoring import add_run_arguments, show_run
from vpr_complement.cli.shared import add_settings, progress
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.pipeline.offline import localize
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    add_run_arguments(parser, 'start from the techniques and weights of this file')
    add_settings(parser, 'source', SourceOptions, 'image_topic', 'base_frame', 'camera_models')
    add_settings(parser, 'tolerance', ScoringSettings, 'radius')


def run(arguments: argparse.Namespace) -> None:
    """Write the poses that a robot would publish."""
    show_run(arguments.out, localize(**vars(arguments), progress=progress))
