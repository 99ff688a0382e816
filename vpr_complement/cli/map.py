"""vpr map"""

import argparse
from pathlib import Path

from vpr_complement.cli.shared import (
    add_output,
    add_scheduler,
    add_settings,
    print_faults,
    progress,
)
from vpr_complement.features import registry
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.naming import FORMS
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.report.map_summary import describe_features, features_of
from vpr_complement.sources.source import SourceOptions
from vpr_complement.techniques.registry import DEFAULT_POOL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'source',
        metavar='SOURCE',
        type=Path,
        nargs='*',
        help='bags, or folders of images with poses.csv, whose poses are in one frame',
    )
    add_output(parser, 'map')
    parser.add_argument(
        '--add', action='store_true', help='add these recordings to the map, as more of its site'
    )
    parser.add_argument(
        '--techniques',
        help=f'comma-separated: {FORMS}; see vpr techniques (default: {",".join(DEFAULT_POOL)})',
    )
    parser.add_argument(
        '--features',
        help=f'local features, to verify poses with: {registry.FORMS} '
        '(see docs/verification.md for the default)',
    )
    parser.add_argument(
        '--exact', action='store_true', help="the papers' protocol: every frame, in fp32"
    )
    parser.add_argument(
        '--no-poses',
        action='store_true',
        help='take every image of a set whose truth is a .npy file',
    )
    parser.add_argument(
        '--allow-faults',
        action='store_true',
        help='go on even if most frames are unreadable, blank or without a pose',
    )
    add_scheduler(parser)
    add_settings(parser, 'places (with neither flag, by change of view)', KeyframePolicy)
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Build, resume or extend the map."""
    built = build_map(**vars(arguments), progress=progress)
    size = f'{len(built.places)} places from {built.manifest.frames} frames'
    print(f'Map: {built.path}, {size}, with {", ".join(built.records)}')
    if features := features_of(built):
        print(f'Local features: {describe_features(features)}')
    print_faults(built.manifest.faults)
