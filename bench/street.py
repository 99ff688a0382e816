"""A flat synthetic street, seen sideways, for tests and benchmarks that need only a line of places.

It is the same on every machine, and far quicker to render than the product's synthetic site.
"""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT = 256, 192
_PIXELS_PER_METRE = 22
_STRIP_HEIGHT, _GROUND = 300, 225
_MARGIN = 400


class Street:
    """Houses, shops and trees, painted once on a long strip."""

    def __init__(self, metres: int, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        length = metres * _PIXELS_PER_METRE + 2 * _MARGIN
        sky = np.linspace((235, 190, 140), (245, 235, 220), _STRIP_HEIGHT).astype(np.uint8)
        self._strip = np.ascontiguousarray(np.repeat(sky[:, None], length, axis=1))
        self._strip[_GROUND:] = (105, 105, 110)
        left = 0
        while left < length:
            left += self._house(left) + self._between(0, 14)
        for _ in range(length // 110):
            self._tree(self._between(0, length))
        for _ in range(length // 150):
            self._car(self._between(0, length))

    def view(
        self, metres: float, zoom: float = 1.0, roll: float = 0.0, tilt: float = 0.0
    ) -> np.ndarray:
        """Give the view from a point along the street. Roll is in degrees, and tilt in pixels."""
        centre = _MARGIN + metres * _PIXELS_PER_METRE, _STRIP_HEIGHT / 2 + tilt
        warp = cv2.getRotationMatrix2D(centre, roll, zoom)
        warp[:, 2] += np.subtract((WIDTH / 2, HEIGHT / 2), centre)
        return cv2.warpAffine(self._strip, warp, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)

    def _between(self, low: int, high: int) -> int:
        return int(self._random.integers(low, high))

    def _colour(self, low: int = 40, high: int = 235) -> list[int]:
        return [self._between(low, high) for _ in range(3)]

    def _house(self, left: int) -> int:
        strip, width, top = self._strip, self._between(45, 125), self._between(70, 165)
        cv2.rectangle(strip, (left, top), (left + width, _GROUND), self._colour(90), -1)
        roof = self._colour(30, 140)
        match self._between(0, 4):
            case 0:
                gable = [(left - 4, top), (left + width + 4, top), (left + width // 2, top - 32)]
                cv2.fillPoly(strip, [np.array(gable)], roof, cv2.LINE_AA)
            case 1:
                dome = (left + width // 2, top), (width // 3, 22)
                cv2.ellipse(strip, *dome, 0, 180, 360, roof, -1, cv2.LINE_AA)
            case 2:
                cv2.rectangle(strip, (left - 2, top - 6), (left + width + 2, top), roof, -1)
        glass, across, down = self._colour(15, 110), self._between(13, 30), self._between(18, 36)
        arched = self._between(0, 3) == 0
        for y in range(top + 8, _GROUND - 42, down):
            for x in range(left + 6, left + width - across // 2 - 3, across):
                if arched:
                    cv2.circle(strip, (x + across // 4, y + 6), across // 3, glass, -1, cv2.LINE_AA)
                else:
                    cv2.rectangle(strip, (x, y), (x + across // 2, y + down // 2), glass, -1)
        door = left + self._between(4, width - 20)
        cv2.rectangle(strip, (door, _GROUND - 26), (door + 15, _GROUND), self._colour(20, 150), -1)
        if self._between(0, 2):
            awning = self._colour()
            for index, x in enumerate(range(left + 2, left + width - 8, 8)):
                stripe = awning if index % 2 else (240, 240, 240)
                cv2.rectangle(strip, (x, _GROUND - 38), (x + 8, _GROUND - 30), stripe, -1)
        return width

    def _tree(self, x: int) -> None:
        crown, size = _GROUND - self._between(30, 70), self._between(9, 22)
        cv2.line(self._strip, (x, _GROUND + 4), (x, crown), (30, 55, 85), 4)
        for _ in range(14):
            spot = x + self._between(-size, size), crown + self._between(-size, size // 2)
            leaves = self._between(20, 70), self._between(90, 170), self._between(30, 110)
            cv2.circle(self._strip, spot, self._between(4, 10), leaves, -1, cv2.LINE_AA)

    def _car(self, x: int) -> None:
        paint, y = self._colour(), _GROUND + self._between(8, 18)
        cv2.rectangle(self._strip, (x, y - 12), (x + 50, y), paint, -1)
        cv2.rectangle(self._strip, (x + 11, y - 22), (x + 37, y - 12), paint, -1)
        for wheel in (11, 39):
            cv2.circle(self._strip, (x + wheel, y), 6, (25, 25, 25), -1, cv2.LINE_AA)


Condition = Callable[[Street, float, np.random.Generator], np.ndarray]


def clear(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render the street as it was mapped."""
    return street.view(metres)


def swerving(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it from another lane, with the camera knocked askew."""
    return street.view(metres + random.uniform(-0.4, 0.4), roll=random.uniform(-3, 3), tilt=62)


def fog(street: Street, metres: float, random: np.random.Generator) -> np.ndarray:
    """Render it through drifting fog."""
    return (0.07 * street.view(metres) + 180 + 10 * _patches(random)[..., :1]).astype(np.uint8)


def _patches(random: np.random.Generator) -> np.ndarray:
    return cv2.resize(random.random((3, 5, 3)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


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
