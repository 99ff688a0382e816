"""Light and sensor noise, which turn the synthetic site's surfaces into a camera's image."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np


class Light(NamedTuple):
    """How the site is lit. None of it depends on the place, so the twins stay alike."""

    ambient: float = 1.0
    """The brightness of the light that falls everywhere."""
    lamps: float = 0.0
    """The brightness that a lamp adds just below itself."""
    warmth: float = 0.0
    """The share by which red is raised and blue is lowered."""
    fog: float = 0.0
    """The extinction coefficient, per metre."""
    glare: float = 0.0
    """The brightness of the flare on the lens, where 1 is white."""
    noise: float = 1.5
    """The standard deviation of the sensor's noise, in grey levels."""


DAY = Light()
DUSK = Light(ambient=0.25, warmth=0.3, noise=5.0)
NIGHT = Light(ambient=0.15, warmth=0.3, noise=13.0)
LAMPS = Light(ambient=0.12, lamps=1.1, warmth=0.15, noise=3.0)
FOG = Light(ambient=0.9, fog=0.45, noise=2.0)
GLARE = Light(ambient=1.15, warmth=0.05, glare=0.9)

_FOG_GREY = 200


def blend(lights: Sequence[Light], share: float) -> Light:
    """Interpolate between lights that are spaced evenly from share 0 to share 1."""
    knots = np.linspace(0, 1, len(lights))
    return Light(*(float(np.interp(share, knots, values)) for values in zip(*lights, strict=True)))


def expose(
    surfaces: np.ndarray, depth: np.ndarray, yaw: float, light: Light, seed: Sequence[int] | None
) -> np.ndarray:
    """Give the BGR image of a view's four-channel texels. Without a seed it has no noise."""
    gain = light.ambient + np.float32(light.lamps / 255) * surfaces[..., 3].astype(np.float32)
    veil = np.zeros_like(gain)
    if light.fog:
        transmission = cv2.exp(-light.fog * depth)
        gain *= transmission
        veil += _FOG_GREY * light.ambient * (1 - transmission)
    if light.glare:
        veil += 255 * light.glare * _flare(depth.shape[0], depth.shape[1], yaw)
    tints = 1 - light.warmth, 1, 1 + light.warmth
    planes = zip(cv2.split(surfaces), tints, strict=False)
    image: np.ndarray = cv2.merge([(plane * gain + veil) * tint for plane, tint in planes])
    # A real lens is a little soft, which also hides the steps along the walls' vertical edges.
    image = cv2.GaussianBlur(image, (3, 3), 0.55)
    if seed is not None:
        noise = _noise(2 * image.size)[np.random.default_rng(seed).integers(image.size) :]
        np.add(image, light.noise * noise[: image.size].reshape(image.shape), out=image)
    return cv2.convertScaleAbs(np.maximum(image, 0, out=image))


def _flare(height: int, width: int, yaw: float) -> np.ndarray:
    """Give a bright blob in the upper half of the image, which moves as the camera turns."""
    across = np.linspace(-1, 1, width) - 0.6 * np.sin(yaw + 0.7)
    down = np.linspace(-0.75, 0.75, height) + 0.3
    return np.outer(*(np.exp(-((axis / 0.6) ** 2)).astype(np.float32) for axis in (down, across)))


@cache
def _noise(count: int) -> np.ndarray:
    """Draw noise once. Each frame takes a random slice, which is far faster than drawing anew."""
    return np.random.default_rng(0).standard_normal(count, np.float32)
