"""From an image to the input of a network."""

import cv2
import numpy as np

from vpr_complement.runtime.network import SIDE
from vpr_complement.techniques.view import View

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_IMAGENET_LEVELS = (np.arange(256, dtype='f4') * np.float32(1 / 255) - IMAGENET_MEAN) / IMAGENET_STD


def planes(image: np.ndarray) -> np.ndarray:
    """Give a grey or BGR image as a batch of one, in blue, green and red planes of 0 to 255."""
    channels = np.atleast_3d(image).transpose(2, 0, 1)
    return np.broadcast_to(channels, (1, 3, *image.shape[:2])).astype(np.float32, order='C')


def normalised(image: np.ndarray) -> np.ndarray:
    """Give a batch of one RGB image, normalised as for ImageNet."""
    batch = np.empty((1, 3, *image.shape[:2]), np.float32)
    channels = cv2.split(image)[::-1] if image.ndim == 3 else [image] * 3
    for channel, levels, plane in zip(channels, _IMAGENET_LEVELS, batch[0], strict=True):
        cv2.LUT(channel, levels, plane)
    return batch


def stretched(view: View, height: int, width: int) -> np.ndarray:
    """Resize an image as ResNet's and DINOv2's own preprocessing does."""
    return view.resized(height, width, cv2.INTER_CUBIC)


def network_input(view: View, height: int = SIDE, width: int = SIDE) -> np.ndarray:
    """Give what a network trained on ImageNet takes."""
    return view.once(
        ('imagenet', height, width), lambda: normalised(stretched(view, height, width))
    )
