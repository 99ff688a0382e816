"""vpr train"""

import argparse
from functools import partial
from pathlib import Path

from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.naming import FORMS
from vpr_complement.sources.source import SourceOptions
from vpr_complement.training.trainer import TrainingSettings, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'sources', metavar='SOURCE', type=Path, nargs='+', help='recordings of one route'
    )
    add_output(parser, 'technique')
    parser.add_argument('--technique', default='gem', help=f'{FORMS} (default: gem)')
    add_settings(parser, 'training', TrainingSettings)
    add_settings(parser, 'frames', KeyframePolicy)
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Train, or resume training."""
    train(**vars(arguments), progress=progress, say=partial(print, flush=True))
    print(f'Technique: {arguments.out}; use it with vpr map --techniques NAME={arguments.out}')
