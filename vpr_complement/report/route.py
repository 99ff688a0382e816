"""Points on the ground, drawn in characters for any terminal."""

from collections.abc import Sequence

import numpy as np

_COLUMNS, _ROWS = 72, 18
_CHARACTER_ASPECT = 2
"""A character is about twice as tall as it is wide."""

Layer = tuple[np.ndarray, str, str]
"""Points of x and y, the character that marks them, and what they are."""


def draw(layers: Sequence[Layer]) -> str:
    """Plot layers to scale, with x to the right. Each covers those before it."""
    points = np.concatenate([drawn for drawn, _, _ in layers])
    corner, size = points.min(axis=0), np.ptp(points, axis=0)
    metres = max(size[0] / (_COLUMNS - 1), size[1] / (_ROWS - 1) / _CHARACTER_ASPECT, 1e-3)
    cell = np.array([metres, metres * _CHARACTER_ASPECT])
    canvas = np.full((np.rint(size / cell).astype(int) + 1)[::-1], ' ')
    for drawn, mark, _ in layers:
        columns, rows = np.rint((drawn - corner) / cell).astype(int).T
        canvas[rows, columns] = mark
    legend = ', '.join(f'{mark} {meaning}' for drawn, mark, meaning in layers if len(drawn))
    lines = [''.join(row).rstrip() for row in canvas[::-1]]
    return '\n'.join([*lines, f'{size[0]:.1f} m by {size[1]:.1f} m; {legend}'])
