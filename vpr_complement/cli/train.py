"""vpr train"""

import argparse
from functools import partial
from pathlib import Path

from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.core.errors import VprError
from vpr_complement.core.output import keep_apart
from vpr_complement.core.settings import make_settings
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.naming import FORMS, named_techniques, paths_in
from vpr_complement.maps.trained import TRAINED_TECHNIQUE
from vpr_complement.sources.detect import open_sources
from vpr_complement.sources.source import SourceOptions
from vpr_complement.training.trainer import Trainer, TrainingSettings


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
    given, out = vars(arguments), arguments.out
    settings, sampling = (
        make_settings(TrainingSettings, given),
        make_settings(KeyframePolicy, given),
    )
    techniques = list(named_techniques(arguments.technique).values())
    if len(techniques) != 1:
        raise VprError(f'--technique must name one technique, not {len(techniques)}')
    keep_apart(out, *arguments.sources, arguments.truth, *paths_in(arguments.technique))
    TRAINED_TECHNIQUE.check(out, overwrite=arguments.overwrite)
    sources = open_sources(arguments.sources, make_settings(SourceOptions, given))
    trainer = Trainer(sources, techniques[0], settings, sampling, progress)
    trainer.train(out, partial(print, flush=True), overwrite=arguments.overwrite)
    print(f'Technique: {out}; use it with vpr map --techniques NAME={out}')
