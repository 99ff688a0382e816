"""The findings of `vpr inspect` as text, with the route drawn in characters for any terminal."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from vpr_complement.evaluation.inspection import Findings
from vpr_complement.geometry.camera import Calibration
from vpr_complement.report.route import draw


def describe(found: Findings) -> Iterator[str]:
    """Give the lines that `vpr inspect` prints."""
    width = max((len(topic.name) for topic in found.topics), default=0)
    for topic in found.topics:
        yield f'{topic.name:{width}}  {topic.type}, {topic.messages}{_rate(topic.hz)}'
    frames = f'Frames: {found.frames}{_rate(found.hz)}{_if_known(" on {}", found.camera)}'
    yield ', '.join([frames, *found.encodings])
    if found.calibration:
        yield from _describe_calibration(found.calibration)
    if mounting := found.mounting:
        position, yaw = _numbers(mounting[:3]), math.degrees(mounting.yaw)
        yield f'Camera: at {position} m on the base, with a yaw of {round(yaw)}°'
    if odometry := found.odometry:
        coverage = _if_known(', for {:.0%} of the frames', odometry.coverage)
        yield f'Odometry: {odometry.poses} poses{_if_known(" from {}", odometry.name)}{coverage}'
    if (truth := found.truth).poses:
        origin = _if_known(' from {}', truth.name) + _if_known(' in the frame {}', truth.frame_id)
        coverage = _if_known(', for {:.0%} of the frames', truth.coverage)
        yield f'Poses: {truth.poses}{origin}, over {truth.metres:.1f} m{coverage}'
    places, on_map = np.zeros((0, 2)), np.zeros(len(found.route), bool)
    if found.map:
        places, on_map = found.map.places, found.map.on_map
        yield f'Map: {on_map.mean():.0%} of those are within {found.map.radius:g} m of a place'
    if len(found.route):
        yield f'\n{draw_route(found.route, places, on_map)}\n'
    yield from (f'Problem: {problem}' for problem in found.problems)
    yield f'Next: {found.next or "mend the problems above"}'


def _describe_calibration(camera: Calibration) -> Iterator[str]:
    lens = f'{camera.distortion_model} {_numbers(camera.distortion)}'
    lens = f'distortion {lens}' if any(camera.distortion) else 'no distortion'
    yield 'Calibration: fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}, {}'.format(lens, **vars(camera))
    if camera.mounting:
        position, quaternion = map(_numbers, camera.mounting)
        yield f'Mounting: position {position} m, quaternion {quaternion}'


def _rate(hz: float | None) -> str:
    return f' at {hz:g} Hz' if hz else ''


def _if_known(template: str, value: object) -> str:
    return '' if value is None else template.format(value)


def _numbers(numbers: Sequence[float]) -> str:
    return ' '.join(f'{number + 0.0:.4g}' for number in numbers)  # Adding 0 turns -0 into 0.


def draw_route(route: np.ndarray, places: np.ndarray, on_map: np.ndarray) -> str:
    """Plot points of x and y to scale, with x to the right, over a map's places if it has any."""
    layers = [
        (places, '.', 'map'),
        (route[~on_map], 'o', 'route off the map' if len(places) else 'route'),
        (route[on_map], '#', 'route on the map'),
        (route[:1], 'S', 'start'),
    ]
    return draw(layers)
