"""vpr evaluate"""

import argparse

from vpr_complement.cli.scoring import add_scoring_arguments, show_run
from vpr_complement.cli.shared import progress
from vpr_complement.pipeline.offline import evaluate

add_arguments = add_scoring_arguments


def run(arguments: argparse.Namespace) -> None:
    """Score every frame, as fast as the machine goes."""
    show_run(arguments.out, evaluate(**vars(arguments), progress=progress))
