"""A route drawn in text, so that it shows in a robot's terminal too."""

import numpy as np

_COLUMNS, _ROWS = 72, 18
_TALLNESS = 2
"""A character is about twice as tall as it is wide."""


def draw_route(route: np.ndarray, places: np.ndarray, on_map: np.ndarray) -> str:
    """Plot points of x and y to scale, with x to the right, over a map's places if it has any."""
    points = np.concatenate([route, places])
    corner, size = points.min(axis=0), np.ptp(points, axis=0)
    metres = max(size[0] / (_COLUMNS - 1), size[1] / (_ROWS - 1) / _TALLNESS, 1e-3)
    cell = np.array([metres, metres * _TALLNESS])
    canvas = np.full((np.rint(size / cell).astype(int) + 1)[::-1], ' ')
    layers = [
        (places, '.', 'map'),
        (route[~on_map], 'o', 'route off the map' if len(places) else 'route'),
        (route[on_map], '#', 'route on the map'),
        (route[:1], 'S', 'start'),
    ]
    for drawn, mark, _ in layers:
        columns, rows = np.rint((drawn - corner) / cell).astype(int).T
        canvas[rows, columns] = mark
    legend = ', '.join(f'{mark} {meaning}' for drawn, mark, meaning in layers if len(drawn))
    lines = [''.join(row).rstrip() for row in canvas[::-1]]
    return '\n'.join([*lines, f'{size[0]:.1f} m by {size[1]:.1f} m; {legend}'])
