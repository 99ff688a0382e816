"""Two synthetic drives along one street: a clear one to map, and one in changing conditions."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np

from vpr_complement.sources.street import HEIGHT, WIDTH, Street

METRES = 270

Condition = Callable[[Street, float, np.random.Generator], np.ndarray]


def clear(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render the street as it was mapped."""
    return street.view(metres)


def swerving(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it from another lane, with the camera knocked askew."""
    return street.view(metres, zoom=random.uniform(1.2, 1.35), roll=random.uniform(5, 10), tilt=22)


def night(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it under sodium lamps, with the sky dark and the windows lit."""
    light = 1 - cv2.cvtColor(street.view(metres), cv2.COLOR_BGR2GRAY) / 255
    lit = light[..., None] ** 2 * (40, 130, 190) + random.normal(6, 2, (HEIGHT, WIDTH, 1))
    return np.clip(lit, 0, 255).astype(np.uint8)


def snow(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it through haze and falling snow."""
    image = cv2.GaussianBlur(street.view(metres, tilt=-6), (0, 0), 1.2)
    image = (image * 0.65 + 75).astype(np.uint8)
    for x, y in random.integers(0, (WIDTH, HEIGHT), (260, 2)).tolist():
        cv2.line(image, (x, y), (x + 3, y + 6), (250, 250, 250), 1, cv2.LINE_AA)
    return image


CONDITIONS: tuple[Condition, ...] = (swerving, night, snow)
"""Each holds for an equal stretch of the second drive."""


def render_demo(reference: Path, query: Path, metres: int = METRES) -> None:
    """Write both drives as folders of images with poses."""
    street = Street(metres)
    write_drive(reference, street, ((float(x), clear) for x in range(metres)))
    frames = np.arange(metres)
    along = np.clip(frames + 0.8 * np.sin(frames / 5), 0, metres - 1)  # The speed varies.
    conditions = (CONDITIONS[frame * len(CONDITIONS) // metres] for frame in range(metres))
    write_drive(query, street, zip(along.tolist(), conditions, strict=True))


def write_drive(folder: Path, street: Street, frames: Iterable[tuple[float, Condition]]) -> None:
    """Write frames taken at 10 Hz, each at a point along the street and in a condition."""
    folder.mkdir(parents=True)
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
