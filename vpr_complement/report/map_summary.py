"""What `vpr inspect` says about a map. It names each recording, but never its whole path."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vpr_complement.maps.coverage import coverage_of
from vpr_complement.maps.landmarks.store import FeatureStore
from vpr_complement.maps.map import MAP, Map, reading
from vpr_complement.report.route import draw

_STRETCHES_SHOWN = 8


class MapSummary:
    """A map's size, recordings, techniques and coverage."""

    def __init__(self, place_map: Map) -> None:
        self._map = place_map
        self._coverage = coverage_of(place_map.places) if place_map.places.located else None

    def as_json(self) -> dict[str, Any]:
        """Give the summary as docs/formats.md describes it."""
        place_map, places, coverage = self._map, self._map.places, self._coverage
        counts = np.bincount(places.recordings, minlength=len(place_map.recordings)).tolist()
        shown = 'camera', 'frames', 'calibration', 'mounting'
        recordings = [
            {'name': each.name, 'places': count} | {key: each.as_json()[key] for key in shown}
            for each, count in zip(place_map.recordings, counts, strict=True)
        ]
        return {
            'version': place_map.manifest.version,
            'map_id': place_map.map_id,
            'ancestors': place_map.ancestors,
            'frame_id': place_map.frame_id,
            'places': len(places),
            'appearances': len(place_map.appearances),
            'bytes': sum((place_map.path / n).stat().st_size for n in MAP.files_in(place_map.path)),
            'recordings': recordings,
            'cameras': sorted({each.camera for each in place_map.recordings} - {''}),
            'techniques': {
                name: {'descriptor_bytes': each.descriptor_bytes, 'weights': each.weights}
                for name, each in place_map.records.items()
            },
            'features': features_of(place_map),
            'coverage': coverage
            and {
                'metres': coverage.metres,
                'bounds': [end(places.positions, axis=0).tolist() for end in (np.min, np.max)],
                'spacing': places.spacing,
                'radius': places.default_radius,
                'one_way_metres': coverage.one_way_metres,
                'one_way': [each.as_json() for each in coverage.stretches],
            },
        }

    def lines(self) -> Iterator[str]:
        """Give the summary as text."""
        found = self.as_json()
        yield (
            'Map {map_id}, format {version}: {places} places, {appearances} appearances, '
            '{:.1f} MB'.format(found['bytes'] / 1e6, **found)
        )
        yield f'Techniques: {", ".join(found["techniques"])}'
        yield f'Local features: {describe_features(found["features"])}'
        for number, each in enumerate(found['recordings']):
            words = [each['name'] or 'unnamed', each['camera'], f'{each["places"]} places']
            words.append('calibrated' if each['calibration'] else 'no calibration')
            words.append(_mounting(each['mounting']))
            yield f'Recording {number}: {", ".join(filter(None, words))}'
        if not (coverage := self._coverage):
            yield 'Coverage: the places have no poses'
            return
        places = self._map.places
        yield (
            f'Coverage: {coverage.metres:.1f} m of route in the frame {found["frame_id"]}, a place '
            f'every {places.spacing:.2f} m, default radius {places.default_radius:g} m'
        )
        yield f'In one direction only: {coverage.one_way_metres:.1f} m'
        for stretch in coverage.stretches[:_STRETCHES_SHOWN]:
            start, end = (f'({x:.1f}, {y:.1f})' for x, y in (stretch.start, stretch.end))
            yield f'  {stretch.metres:.1f} m of recording {stretch.recording}, {start} to {end}'
        if (others := len(coverage.stretches) - _STRETCHES_SHOWN) > 0:
            yield f'  and {others} shorter stretches'
        points, one_way = places.positions[:, :2], coverage.one_way
        layers = (points[~one_way], '#', 'both ways'), (points[one_way], 'o', 'one way')
        yield f'\n{draw(layers)}'


def features_of(place_map: Map) -> dict[str, Any] | None:
    """Count a map's local features, if it has any."""
    if not place_map.manifest.features:
        return None
    with reading(place_map.path):
        store = FeatureStore(place_map.path, len(place_map.appearances))
    return {
        'kind': place_map.manifest.features,
        'keypoints': int(store.views['count'].sum()),
        'places_with_landmarks': len(np.unique(place_map.appearances[store.has_landmarks])),
    }


def describe_features(features: dict[str, Any] | None) -> str:
    """Say in a few words what `features_of` gives."""
    if not features:
        return 'none'
    return '{kind}, with landmarks at {places_with_landmarks} places'.format(**features)


def _mounting(mounting: list[Any] | None) -> str:
    if not mounting:
        return 'mounting unknown'
    *position, yaw = mounting
    heading = '' if yaw is None else f' facing {math.degrees(yaw):.0f} degrees'
    return 'mounted at ({:.2f}, {:.2f}, {:.2f}) m'.format(*position) + heading
