"""vpr inspect"""

import argparse
import dataclasses
import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.cli.shared import add_settings, progress
from vpr_complement.core.errors import VprError
from vpr_complement.core.settings import make_settings
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import check_source
from vpr_complement.report.route import draw_route
from vpr_complement.sources.bags.any_bag import AnyBag
from vpr_complement.sources.bags.files import bag_files
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.inspection import Inspection, rate
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.right_places import benchmark_truth

_NOTHING = np.zeros((0, 2))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    parser.add_argument('source', metavar='SOURCE', type=Path, help='any recording')
    parser.add_argument('--map', type=Path, help='a map to compare the route with')
    parser.add_argument('--json', action='store_true', help='print the findings as JSON')
    add_settings(parser, 'source', SourceOptions)


def run(arguments: argparse.Namespace) -> None:
    """Print the findings. Faults of the recording are among them, and are no error."""
    path, options = arguments.source, make_settings(SourceOptions, vars(arguments))
    place_map = Map(arguments.map) if arguments.map else None
    origin, files = place_map.origin if place_map else None, bag_files(path)
    bag = AnyBag(path, files, options, origin) if files else None
    source = open_source(path, options, origin) if bag is None else bag
    inspection = Inspection(source)
    for frame in progress(source.frames(), 'Reading frames', len(source)):
        inspection.add(frame)

    found = _findings(inspection, bag)
    places, on_map = _NOTHING, np.zeros(len(inspection.route), bool)
    usable = bool(inspection.encodings and (inspection.poses or benchmark_truth(path)))
    usable = usable and not any(finding.fatal for finding in inspection.findings)
    if place_map is None and source.odometry:
        found['problems'].append(
            f"the poses are the run's own odometry ({source.odometry!r}), so no other recording "
            'can be scored against a map of them'
        )
    if place_map and place_map.places.located and inspection.poses:
        try:
            check_source(place_map, source, overridden=bool(options.truth_frame))
            radius, places = place_map.places.default_radius, place_map.places.positions[:, :2]
            on_map = np.array([len(place_map.places.near(p, radius)) > 0 for p in inspection.poses])
            found['map'] = {'radius': radius, 'overlap': on_map.mean()}
            if not on_map.any():
                raise VprError(f'no frame is within {radius:g} m of a place of {place_map.path}')
        except VprError as error:
            found['problems'].append(str(error))
            usable = False
    if usable:
        chosen = dataclasses.replace(options, **({} if bag is None else bag.guesses))
        found['next'] = _command(path, place_map, chosen)

    if arguments.json:
        print(json.dumps(found, indent=2))
        return
    _show(found, draw_route(inspection.route, places, on_map) if len(inspection.route) else '')


def _findings(inspection: Inspection, bag: AnyBag | None) -> dict[str, Any]:
    source, frames = inspection.source, len(inspection.stamps)
    first, last = min(inspection.stamps, default=0), max(inspection.stamps, default=0)
    return {
        'source': str(source.path),
        'topics': [] if bag is None else bag.listing(),
        'camera': source.camera or None,
        'calibration': source.calibration and source.calibration.as_json(),
        'frames': frames,
        'hz': rate(frames, first, last),
        'encodings': dict(inspection.encodings),
        'unreadable': inspection.unreadable.total(),
        'stamps': inspection.stamp_faults,
        'truth': {
            'from': (None if bag is None else bag.truth_name) or None,
            'frame_id': source.frame_id,
            'poses': len(inspection.truth[0]),
            'coverage': len(inspection.poses) / frames if frames else None,
            'metres': inspection.metres,
        },
        'map': None,
        'problems': inspection.problems(),
        'next': None,
    }


def _command(path: Path, place_map: Map | None, options: SourceOptions) -> str:
    words: list[object] = ['vpr', 'map', path, '--out', f'{path.resolve().stem}_map']
    if place_map:
        words = ['vpr', 'evaluate', place_map.path, path, '--out', f'{path.resolve().stem}_run']
    for field in dataclasses.fields(options):
        if (value := getattr(options, field.name)) != field.default:
            words += ['--' + field.name.replace('_', '-'), value]
    return shlex.join(map(str, words))


def _show(found: dict[str, Any], plot: str) -> None:
    def pace(hz: float | None) -> str:
        return f' at {hz:g} Hz' if hz else ''

    def part(text: str, value: object) -> str:
        return '' if value is None else text.format(value)

    width = max((len(topic['name']) for topic in found['topics']), default=0)
    for topic in found['topics']:
        print(f'{topic["name"]:{width}}  {topic["type"]}, {topic["messages"]}{pace(topic["hz"])}')
    truth = found['truth']
    frames = f'Frames: {found["frames"]}{pace(found["hz"])}{part(" on {}", found["camera"])}'
    print(', '.join([frames, *found['encodings']]))
    if found['calibration']:
        _show_calibration(found['calibration'])
    if truth['poses']:
        origin = part(' from {}', truth['from']) + part(' in the frame {}', truth['frame_id'])
        coverage = part(', for {:.0%} of the frames', truth['coverage'])
        print(f'Poses: {truth["poses"]}{origin}, over {truth["metres"]:.1f} m{coverage}')
    if found['map']:
        print(
            'Map: {overlap:.0%} of those are within {radius:g} m of a place'.format(**found['map'])
        )
    if plot:
        print(f'\n{plot}\n')
    for problem in found['problems']:
        print(f'Problem: {problem}')
    print(f'Next: {found["next"] or "mend the problems above"}')


def _show_calibration(found: dict[str, Any]) -> None:
    def listed(numbers: list[float]) -> str:
        return ' '.join(f'{number + 0.0:.4g}' for number in numbers)

    lens = f'{found["distortion_model"]} {listed(found["distortion"])}'
    lens = f'distortion {lens}' if any(found['distortion']) else 'no distortion'
    print('Calibration: fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}, {}'.format(lens, **found))
    if mounting := found['mounting']:
        position, quaternion = listed(mounting['position']), listed(mounting['quaternion'])
        print(f'Mounting: position {position} m, quaternion {quaternion}')
