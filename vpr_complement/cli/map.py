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
from vpr_complement.core.cluster import workers
from vpr_complement.core.output import keep_apart
from vpr_complement.core.settings import make_settings
from vpr_complement.maps.building.builder import build_map
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.naming import FORMS, named_techniques, paths_in
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.right_places import benchmark_truth
from vpr_complement.techniques.registry import DEFAULT_POOL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument(
        'source', metavar='SOURCE', type=Path, help='a folder of images with poses.csv, or a bag'
    )
    add_output(parser, 'map')
    parser.add_argument(
        '--techniques',
        help=f'comma-separated: {FORMS}; see vpr techniques (default: {",".join(DEFAULT_POOL)})',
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
    add_settings(parser, 'places', KeyframePolicy)
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Build, resume or extend the map."""
    given, out = vars(arguments), arguments.out
    listed = arguments.techniques or ','.join(DEFAULT_POOL)
    techniques = named_techniques(listed)
    sampling = make_settings(KeyframePolicy, given) if arguments.spacing or arguments.turn else None
    source = open_source(arguments.source, make_settings(SourceOptions, given))
    located = source.truth.has_poses() or not benchmark_truth(arguments.source)
    located = located and not arguments.no_poses
    if arguments.overwrite:
        keep_apart(out, arguments.source, arguments.truth, *paths_in(listed))
    with workers(arguments.scheduler) as mapper:
        built = build_map(
            source,
            out,
            techniques,
            sampling,
            exact=arguments.exact,
            located=located,
            allow_faults=arguments.allow_faults,
            overwrite=arguments.overwrite,
            progress=progress,
            mapper=mapper,
        )
    size = f'{len(built.places)} places from {len(source)} frames'
    print(f'Map: {out}, {size}, with {", ".join(built.records)}')
    print_faults(built.manifest.get('faults', {}))
