"""A fixed test image, which shows whether a technique still describes as it did for a map."""

from collections.abc import Sequence

import cv2
import numpy as np

from vpr_complement.techniques.technique import Technique
from vpr_complement.techniques.view import View

_MIN_COSINE = 0.95
_INPUT_SAMPLES = 48
_INPUT_TOLERANCE = 0.03
"""Of the input's standard deviation. Releases of OpenCV resize to within one grey level."""


def probe() -> View:
    """Give the test image."""
    y, x, channel = np.mgrid[:12, :16, :3]
    levels = (x * x * 37 + y * y * 101 + x * y * 59 + channel * (x + 2 * y) * 23) % 251
    return View(cv2.resize(levels.astype('u1'), (320, 240), interpolation=cv2.INTER_CUBIC))


def input_sample(technique: Technique) -> list[float]:
    """Give some of the values that the first network receives for the test image."""
    values = technique.prepare(probe()).ravel()
    # NumPy promises never to change the numbers of this generator.
    chosen = np.random.RandomState(0).randint(len(values), size=_INPUT_SAMPLES)
    return [float(f'{value:.4g}') for value in values[chosen]]


def prepares_alike(technique: Technique, stored: Sequence[float]) -> bool:
    """Say whether preprocessing is unchanged. No network's rounding can blur this comparison."""
    error = np.sqrt(np.mean(np.subtract(input_sample(technique), stored) ** 2))
    return bool(error <= _INPUT_TOLERANCE * np.std(stored))


def describes_alike(technique: Technique, stored: np.ndarray) -> bool:
    """Say whether the test image's descriptor is the stored one, apart from rounding."""
    return technique.agreement(probe(), stored) >= _MIN_COSINE
