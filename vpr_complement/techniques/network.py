"""The networks that techniques run: what they are made of, and what they take."""

from dataclasses import dataclass

import cv2
import numpy as np

from vpr_complement.techniques.view import View
from vpr_complement.techniques.weights import HubWeights, Weights

SIDE = 224
FRAMES = 'vpr_frames'
"""What a network that takes batches calls their length."""

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_IMAGENET_LEVELS = (np.arange(256, dtype='f4') * np.float32(1 / 255) - IMAGENET_MEAN) / IMAGENET_STD


@dataclass(frozen=True)
class Network:
    """One stage of a model. Techniques whose chains start alike share those stages' work."""

    name: str
    weights: Weights
    builder: str = ''
    """The function in `models` that makes a module of the weights, unless they are one already."""
    input_shape: tuple[int, ...] = (1, 3, SIDE, SIDE)
    quantise: bool = True
    """Whether 8 bits are worth trying."""
    half: bool = False
    """Whether it is known to suit fp16 and batches, so that a GPU may use those."""

    @property
    def file_name(self) -> str:
        """What a map calls it."""
        return self.name if self.weights.pinned else f'{self.name}_{self.weights.key[:12]}'


RESNET50 = HubWeights(
    'microsoft/resnet-50', '34c2154c194f829b11125337b98c8f5f9965ff19', 'Apache-2.0'
)
DINOV2_SMALL = HubWeights(
    'facebook/dinov2-small', 'ed25f3a31f01632728cabb09d1542f84ab7b0056', 'Apache-2.0'
)

RESNET50_TRUNK = Network('resnet50_trunk', RESNET50, 'backbones.resnet50_trunk', half=True)
DINOV2_TOKENS = Network('dinov2_tokens', DINOV2_SMALL, 'dinov2.PatchTokens', half=True)


def after_trunk(name: str) -> Network:
    """Describe a head on ResNet-50's third stage, which `backbones` builds under this name."""
    return Network(
        name, RESNET50, f'backbones.{name}', (1, 1024, SIDE // 16, SIDE // 16), half=True
    )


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
