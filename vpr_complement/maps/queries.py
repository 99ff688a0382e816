"""Opening a recording so that its poses can be compared with a map's."""

from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.maps.map import Map
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import Source, SourceOptions


def open_queries(place_map: Map, path: Path, options: SourceOptions) -> Source:
    """Open a recording to score, refusing one without truth in the map's frame."""
    if not place_map.places.located:
        raise VprError(
            f'the map {place_map.path} has no poses; score it with vpr evaluate --truth FILE.npy'
        )
    source = open_source(path, options, place_map.origin)
    source.require_truth()
    place_map.check_frame(source.frame_id, source.local.geodetic, path)
    return source
