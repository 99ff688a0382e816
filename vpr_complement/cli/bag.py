"""vpr bag"""

import argparse
from pathlib import Path

from vpr_complement.cli.shared import add_output, add_settings, progress
from vpr_complement.core.output import keep_apart
from vpr_complement.core.settings import make_settings
from vpr_complement.sources.bags.bag import TRUTH_TOPIC
from vpr_complement.sources.bags.writer import IMAGE_TOPIC, ODOMETRY_TOPIC, write_bag
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('source', metavar='SOURCE', type=Path, help='a folder of images, or a bag')
    add_output(parser, 'bag')
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Write the bag."""
    source = open_source(arguments.source, make_settings(SourceOptions, vars(arguments)))
    keep_apart(arguments.out, arguments.source, arguments.truth)
    write_bag(source, arguments.out, overwrite=arguments.overwrite, progress=progress)
    truth = f'truth on {TRUTH_TOPIC}' if source.truth.has_poses() else 'no truth'
    odometry = f', odometry on {ODOMETRY_TOPIC}' if source.odometry.has_poses() else ''
    print(f'Bag: {arguments.out}, {len(source)} frames on {IMAGE_TOPIC}, {truth}{odometry}')
