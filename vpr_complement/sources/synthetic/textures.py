"""The pictures on the synthetic site's walls, floor and ceiling.

A texture has four channels: blue, green, red, and how much of the lamps' light falls there.
"""

from functools import cache

import cv2
import numpy as np

from vpr_complement.sources.synthetic.floor_plan import WALL_HEIGHT, Wall

TEXELS_PER_METRE = 96
WALL_ROWS = round(WALL_HEIGHT * TEXELS_PER_METRE)
PERIOD = 3
"""Metres between lamps, after which the floor and ceiling repeat. It divides the twins' shift."""

_SIDE = PERIOD * TEXELS_PER_METRE
_TILE = TEXELS_PER_METRE // 2

Colour = tuple[int, ...]


def paint_floor(random: np.random.Generator) -> np.ndarray:
    """Paint one period of speckled tiles, with a lamp above each corner."""
    tiles = np.indices((_SIDE, _SIDE)) // _TILE
    grey = 125 + 22 * (tiles.sum(axis=0) % 2)
    grey += np.tile(np.kron(random.integers(-9, 10, (12, 12)), np.ones((4, 4), int)), (6, 6))
    grey[::_TILE] = grey[:, ::_TILE] = 95
    lamplight = 255 * np.exp(-((_to_lamp() / 1.1) ** 2))
    return np.dstack([grey * 0.92, grey, grey * 1.04, lamplight]).astype(np.uint8)


def paint_ceiling() -> np.ndarray:
    """Paint one period of panels, with a round lamp at each corner."""
    ceiling = np.full((_SIDE, _SIDE, 4), (205, 208, 208, 25), np.uint8)
    ceiling[::_TILE, :, :3] = ceiling[:, ::_TILE, :3] = 170
    ceiling[_to_lamp() < 0.22] = 255
    return ceiling


def paint_wall(wall: Wall, random: np.random.Generator) -> np.ndarray:
    """Paint a wall from left to right, with doors that are all alike and things that are not."""
    painter = _WallPainter(wall.length, random)
    painter.furnish()
    # Lamps hang where x and y are multiples of the period, so each throws an arch on the wall.
    first = round((wall.start * wall.direction.conjugate()).real * TEXELS_PER_METRE)
    columns = first + np.arange(wall.length * TEXELS_PER_METRE)
    texture = cv2.cvtColor(painter.image, cv2.COLOR_BGR2BGRA)
    texture[..., 3] = _arch_of_light()[:, columns % _SIDE]
    return texture


def _from_lamp() -> np.ndarray:
    """Give each texel's metres from the nearest lamp, along one axis of one period."""
    metres = (np.arange(_SIDE) + 0.5) / TEXELS_PER_METRE
    return np.minimum(metres, PERIOD - metres)


def _to_lamp() -> np.ndarray:
    return np.hypot(_from_lamp(), _from_lamp()[:, None])


@cache
def _arch_of_light() -> np.ndarray:
    drop = np.linspace(0, WALL_HEIGHT, WALL_ROWS)[:, None]
    inside = np.clip(6 * (drop + 0.5 - np.hypot(0.8, 1.3 * _from_lamp())), 0, 1)
    return (20 + 220 * inside * np.exp(-0.35 * drop)).astype(np.uint8)


class _WallPainter:
    """Paints in texels, counted from the wall's top left corner."""

    def __init__(self, metres: int, random: np.random.Generator) -> None:
        self._random = random
        column = np.full((WALL_ROWS, 1, 3), self._colour(185, 230), np.uint8)
        column[-self._between(50, 110) :] = self._colour(130, 200)
        column[-9:] = 70
        self.image = np.repeat(column, metres * TEXELS_PER_METRE, axis=1)

    def furnish(self) -> None:
        """Fill the wall with things, each given as its painter and its least and most width."""
        things = (
            (self._door, 92, 92),
            (self._door, 92, 92),
            (self._poster, 60, 170),
            (self._poster, 60, 170),
            (self._shelves, 80, 190),
            (self._notice_board, 90, 170),
            (self._sign, 60, 110),
            (self._mural, 120, 260),
        )
        left = self._between(8, 30)
        while (room := self.image.shape[1] - 8 - left) >= 60:
            paint, least, most = things[self._between(0, len(things) - 1)]
            if least <= room:
                width = self._between(least, min(most, room))
                paint(self.image[:, left : left + width])
                left += width + self._between(12, 70)

    def _between(self, low: int, high: int) -> int:
        return low + int(self._random.random() * (high - low + 1))

    def _colour(self, low: int = 20, high: int = 240) -> Colour:
        return tuple(self._between(low, high) for _ in range(3))

    def _door(self, area: np.ndarray) -> None:
        area[42:] = 45, 55, 70
        area[47:, 5:-5] = 70, 110, 155
        area[65:125, 30:62] = 175, 160, 140
        area[140:144, 10:24] = area[-24:-4, 9:-9] = 200

    def _poster(self, area: np.ndarray) -> None:
        sheet = area[self._between(25, 75) : self._between(140, 195)]
        sheet[:] = self._colour(10, 70)
        sheet[3:-3, 3:-3] = self._colour(90, 250)
        self._shapes(sheet[3:-22, 3:-3], 22, 20)
        self._lettering(sheet[-21:-4, 6:-6], 3, self._colour(0, 70))

    def _mural(self, area: np.ndarray) -> None:
        area[:-9] = self._colour()
        self._shapes(area[:-9], 9, 70)
        self._shapes(area[:-9], 30, 14)

    def _shelves(self, area: np.ndarray) -> None:
        case, pitch = area[self._between(25, 130) :], self._between(30, 48)
        case[:] = self._colour(60, 190)
        for bottom in range(pitch, len(case), pitch):
            shelf, left = case[bottom - pitch + 4 : bottom, 4:-4], 0
            shelf[:] = 35
            while left < shelf.shape[1]:
                width = self._between(5, 22)
                shelf[self._between(2, pitch // 2) :, left : left + width] = self._colour(50)
                left += width + self._between(1, 9)

    def _notice_board(self, area: np.ndarray) -> None:
        board = area[self._between(50, 75) : self._between(145, 175)]
        board[:] = self._colour(40, 150)
        for _ in range(board.shape[1] // 16):
            top, left = self._between(3, len(board) - 37), self._between(3, board.shape[1] - 29)
            note = board[top : top + 34, left : left + 26]
            note[:] = self._colour(190, 255)
            self._lettering(note[3:-2, 2:-2], 2, self._colour(0, 110))

    def _sign(self, area: np.ndarray) -> None:
        top = self._between(30, 110)
        plate = area[top : top + self._between(42, 80)]
        plate[:] = self._colour(10, 140)
        self._lettering(plate[5:-2, 5:-2], self._between(4, 6), self._colour(215, 255))

    def _shapes(self, area: np.ndarray, count: int, reach: int) -> None:
        """Scatter triangles and discs."""
        canvas = area.copy()
        for _ in range(count):
            centre = self._between(0, area.shape[1]), self._between(0, area.shape[0])
            if self._between(0, 2):
                corners = centre + self._random.integers(-reach, reach + 1, (3, 2))
                cv2.fillConvexPoly(canvas, corners.astype(np.int32), self._colour(), cv2.LINE_AA)
            else:
                radius = self._between(3, reach // 2)
                cv2.circle(canvas, centre, radius, self._colour(), -1, cv2.LINE_AA)
        area[:] = canvas

    def _lettering(self, area: np.ndarray, dot: int, ink: Colour) -> None:
        """Write made-up letters of 3 x 5 dots, since OpenCV's fonts change with its version."""
        dots = self._random.random((area.shape[0] // dot, area.shape[1] // dot)) < 0.6
        dots[5::6] = dots[:, 3::4] = False
        inked = dots.repeat(dot, axis=0).repeat(dot, axis=1)
        area[: inked.shape[0], : inked.shape[1]][inked] = ink
