"""Two synthetic drives along one street: a clear one to map, and one in changing conditions."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np

from vpr_complement.sources.synthetic.street import HEIGHT, WIDTH, Street

METRES = 240

Condition = Callable[[Street, float, np.random.Generator], np.ndarray]


def clear(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render the street as it was mapped."""
    return street.view(metres)


def night(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it in patchy lamplight, with the sky dark and the windows lit."""
    light = 1 - cv2.cvtColor(street.view(metres), cv2.COLOR_BGR2GRAY)[..., None] / 255
    return np.clip(light * (12, 28, 40) + 12 * _patches(random), 0, 255).astype(np.uint8)


def swerving(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it from another lane, with the camera knocked askew."""
    return street.view(metres + random.uniform(-0.4, 0.4), roll=random.uniform(-3, 3), tilt=62)


def fog(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it through drifting fog."""
    return (0.07 * street.view(metres) + 180 + 10 * _patches(random)[..., :1]).astype(np.uint8)


def _patches(random: np.random.Generator) -> np.ndarray:
    return cv2.resize(random.random((3, 5, 3)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


CONDITIONS: tuple[Condition, ...] = (night, swerving, fog)
"""Each holds for an equal stretch of the second drive."""


def render_demo(reference: Path, query: Path, metres: int = METRES) -> None:
    """Write both drives as folders of images with poses."""
    street = Street(metres)
    write_drive(reference, street, ((float(x), clear) for x in range(metres)))
    write_drive(
        query,
        street,
        ((float(x), CONDITIONS[x * len(CONDITIONS) // metres]) for x in range(metres)),
    )


def write_drive(folder: Path, street: Street, frames: Iterable[tuple[float, Condition]]) -> None:
    """Write frames taken at 10 Hz, each at a point along the street and in a condition."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    with (folder / 'poses.csv').open('w', newline='') as file:
        table = csv.writer(file)
        table.writerow(['image', 'stamp', 'x', 'y', 'yaw'])
        for index, (metres, condition) in enumerate(frames):
            name = f'{index:04}.jpg'
            (folder / name).write_bytes(
                cv2.imencode('.jpg', condition(street, metres, random))[1].tobytes()
            )
            table.writerow([name, f'{1_700_000_000 + index / 10:.1f}', f'{metres:.3f}', 0, 0])
