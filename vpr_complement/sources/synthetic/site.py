"""A synthetic indoor site, rendered by casting one ray for each column of the image.

The camera is level and the walls are vertical, so a column shows one wall at one depth, and a row
shows the floor or the ceiling at one depth. Textures are read from mipmaps, against aliasing.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from vpr_complement.core.records import Pose
from vpr_complement.sources.synthetic import textures
from vpr_complement.sources.synthetic.camera import FRONT, Camera
from vpr_complement.sources.synthetic.drive import Sample
from vpr_complement.sources.synthetic.floor_plan import (
    WALL_HEIGHT,
    WALLS,
    Hits,
    cast_rays,
    is_on_floor,
)
from vpr_complement.sources.synthetic.light import DAY, Light, expose
from vpr_complement.sources.synthetic.textures import PERIOD, TEXELS_PER_METRE, WALL_ROWS

_LEVELS = 5
"""The levels of a mipmap. Every texture's sides are multiples of 16, so each halving is exact."""


class Site:
    """The floor plan is always the same. The seed chooses what is on the walls."""

    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self._floor = _mipmap(textures.paint_floor(random), 0.5, 0.5)
        self._ceiling = _mipmap(textures.paint_ceiling(), 0.5, 0.5)
        originals = [wall for wall in WALLS if wall.original == wall]
        starts = np.cumsum([0, *(wall.length for wall in originals)])
        self._starts = starts[[originals.index(wall.original) for wall in WALLS]]
        # Each row of the atlas is one vertical strip of wall, which makes strips quick to gather.
        strips = [cv2.transpose(textures.paint_wall(wall, random)) for wall in originals]
        levels = _mipmap(np.concatenate(strips), 1, 0.5)
        self._atlas = np.concatenate(levels)
        self._level_starts = np.cumsum([0, *map(len, levels)])

    def render(
        self,
        base: Pose,
        camera: Camera = FRONT,
        light: Light = DAY,
        seed: Sequence[int] | None = None,
    ) -> np.ndarray:
        """Give the BGR image that a camera on this base sees. Without a seed it has no noise."""
        eye, hits = _look(base, camera)
        slopes = camera.slopes(camera.height).astype(np.float32)
        plane_depth = np.where(slopes > 0, eye.z, WALL_HEIGHT - eye.z).astype(np.float32)
        plane_depth /= np.maximum(np.abs(slopes), 1e-3)
        wall_depth = hits.distance.astype(np.float32)
        # This is how far below the ceiling each pixel's ray meets its column's wall, in metres.
        drop = (WALL_HEIGHT - float(eye.z)) + slopes[:, None] * wall_depth
        # A pixel on the wall's top or bottom edge is shared with the ceiling or the floor.
        inside = np.minimum(drop, WALL_HEIGHT - drop) * (camera.focal_length / wall_depth)
        share = np.clip(inside + 0.5, 0, 1)
        walls, planes = self._walls(camera, hits, drop), self._planes(camera, eye, plane_depth)
        surfaces = cv2.blendLinear(walls, planes, share, 1 - share)
        return expose(surfaces, np.minimum(plane_depth[:, None], wall_depth), eye.yaw, light, seed)

    def photograph(self, sample: Sample, camera: Camera, seed: int) -> bytes:
        """Give one frame of a drive as a JPEG. Each seed, stamp and camera has its own noise."""
        noise = seed, sample.stamp, *camera.name.encode()
        image = self.render(sample.truth, camera, sample.light, noise)
        return cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()

    def _walls(self, camera: Camera, hits: Hits, drop: np.ndarray) -> np.ndarray:
        """Gather each column's strip of wall, and stretch it to its height in the image."""
        footprint = hits.distance * TEXELS_PER_METRE / camera.focal_length
        level = _level(footprint / hits.incidence)
        texel = (self._starts[hits.wall] + hits.along) * TEXELS_PER_METRE / 2**level - 0.5
        before, share = np.divmod(self._level_starts[level] + texel, 1)
        left, right = (self._atlas.take(before.astype(int) + n, 0, mode='clip') for n in (0, 1))
        share = np.repeat(share.astype(np.float32)[:, None], WALL_ROWS, axis=1)
        strips = _mipmap(cv2.blendLinear(left, right, 1 - share, share), 0.5, 1)

        level = _level(footprint)
        rows = (WALL_ROWS >> level).astype(np.float32)
        down = np.clip(drop * (rows / WALL_HEIGHT) - 0.5, 0, rows - 1)
        down += 2 * (WALL_ROWS - rows)  # The finer levels come first, and have this many texels.
        column = np.tile(np.arange(camera.width, dtype=np.float32), (camera.height, 1))
        return cv2.remap(np.concatenate(strips, axis=1), down, column, cv2.INTER_LINEAR)

    def _planes(self, camera: Camera, eye: Pose, depth: np.ndarray) -> np.ndarray:
        """Draw the ceiling and the floor as if there were no walls, in bands of one level each."""
        slopes, rays = camera.slopes(camera.height), camera.rays(eye.yaw).astype(np.complex64)
        # A pixel covers more of a plane in depth than across. The geometric mean is a compromise.
        across = depth * TEXELS_PER_METRE / camera.focal_length
        levels = _level(across / np.sqrt(np.maximum(np.abs(slopes), 1e-3)))
        edges = np.flatnonzero(np.diff(levels) | np.diff(slopes > 0)) + 1
        bands = []
        for rows in np.split(np.arange(camera.height), edges):
            texture = (self._floor if slopes[rows[0]] > 0 else self._ceiling)[levels[rows[0]]]
            x, y = (
                (float(start % PERIOD) + depth[rows, None] * step) / PERIOD
                for start, step in ((eye.x, rays.real), (eye.y, rays.imag))
            )
            x, y = ((axis - np.floor(axis)) * len(texture) - 0.5 for axis in (x, y))
            bands.append(cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP))
        return np.concatenate(bands)


def is_ambiguous(base: Pose, camera: Camera = FRONT) -> bool:
    """Say whether the camera sees only a twin corridor, and so would see the same in the other."""
    return all(WALLS[index].is_twin for index in np.unique(_look(base, camera)[1].wall))


def _look(base: Pose, camera: Camera) -> tuple[Pose, Hits]:
    eye = camera.pose(base)
    if not (is_on_floor(complex(eye.x, eye.y)) and 0 < eye.z < WALL_HEIGHT):
        raise ValueError(f'the {camera.name} camera is outside the corridors, at {eye}')
    return eye, cast_rays(complex(eye.x, eye.y), camera.rays(eye.yaw))


def _mipmap(texture: np.ndarray, fx: float, fy: float) -> list[np.ndarray]:
    """Shrink a texture again and again, by these factors across and down."""
    levels = [texture]
    while len(levels) < _LEVELS:
        # At a factor of one half, linear interpolation is the mean of two texels.
        levels.append(cv2.resize(levels[-1], None, fx=fx, fy=fy, interpolation=cv2.INTER_LINEAR))
    return levels


def _level(footprint: np.ndarray) -> np.ndarray:
    """Choose the level whose texels best fit pixels that cover this many of the finest texels."""
    return np.clip(np.log2(np.maximum(footprint, 1)) + 0.6, 0, _LEVELS - 1).astype(int)
