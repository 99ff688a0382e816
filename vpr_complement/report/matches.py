"""A frame beside the place that each selected technique matched it with."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from vpr_complement.core.records import Answer
from vpr_complement.maps.map import Map
from vpr_complement.sources.pixels import Compressed, decode

TILE_WIDTH, TILE_HEIGHT, CAPTION = 320, 240, 26
GREEN, AMBER, GREY = (75, 127, 26), (0, 138, 201), (80, 80, 80)
INLIER = (0, 255, 0)


def draw_matches(
    image: np.ndarray,
    answer: Answer,
    matches: Mapping[str, int | None],
    place_map: Map,
    inliers: Sequence[tuple[float, float]] = (),
) -> np.ndarray:
    """Give a BGR strip. The frame's caption is green if it gave a pose, and amber if not.

    The inliers, given as shares of its width and height, are drawn on the frame.
    """
    fix = answer.fix
    verdict = f'place {fix.place}, {fix.confidence:.0%} sure' if fix else 'no fix'
    if fix and fix.verified:
        verdict = f'place {fix.place}, {len(inliers)} inliers'
    tiles = [_tile(image, verdict, GREEN if fix and fix.accepted else AMBER, inliers)]
    for name, place in matches.items():
        if place is None:
            tiles.append(_tile(np.zeros((1, 1), np.uint8), f'{name}: no answer', GREY))
        else:
            picture = decode(Compressed(place_map.thumbnail(place)))
            tiles.append(_tile(picture, f'{name}: place {place}', GREY))
    return np.hstack(tiles)


def _tile(
    image: np.ndarray,
    caption: str,
    colour: tuple[int, int, int],
    points: Sequence[tuple[float, float]] = (),
) -> np.ndarray:
    tile = np.zeros((CAPTION + TILE_HEIGHT, TILE_WIDTH, 3), np.uint8)
    scale = min(TILE_WIDTH / image.shape[1], TILE_HEIGHT / image.shape[0])
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    top, left = CAPTION + (TILE_HEIGHT - height) // 2, (TILE_WIDTH - width) // 2
    tile[top : top + height, left : left + width] = np.atleast_3d(
        cv2.resize(image, (width, height))
    )
    for across, down in points:
        cv2.circle(tile, (left + int(across * width), top + int(down * height)), 2, INLIER, -1)
    tile[:CAPTION] = colour
    cv2.putText(
        tile, caption, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA
    )
    return tile
