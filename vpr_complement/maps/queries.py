"""Opening a recording so that its poses can be compared with a map's."""

import dataclasses
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.maps.map import Map
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.truth_file import benchmark_truth, read_right_places


def lists_places(place_map: Map, options: SourceOptions) -> bool:
    """Say whether truth comes as each frame's right places instead of as poses."""
    return not place_map.places.located or options.truth.lower().endswith('.npy')


def open_listed_queries(
    place_map: Map, path: Path, options: SourceOptions
) -> tuple[Source, list[np.ndarray]]:
    """Open a recording whose truth file lists each frame's right places, and read that."""
    source = open_source(path, dataclasses.replace(options, truth=''))
    file = options.truth_file or benchmark_truth(path)
    if file is None:
        raise VprError(f'the map {place_map.path} has no poses; give --truth FILE, of right places')
    if place_map.manifest['frames'] != len(place_map.places):
        raise VprError(
            f'{file} numbers every image of the reference, but the map {place_map.path} skipped '
            'some; build it with --spacing 0'
        )
    return source, read_right_places(file, len(source), len(place_map.places))


def open_queries(place_map: Map, path: Path, options: SourceOptions) -> Source:
    """Open a recording to score, refusing one without truth in the map's frame."""
    if lists_places(place_map, options):
        raise VprError(f'{path} is scored by lists of right places, which only vpr evaluate takes')
    source = open_source(path, options, place_map.origin)
    source.require_truth()
    place_map.check_frame(source.frame_id, source.local.geodetic, path)
    return source
