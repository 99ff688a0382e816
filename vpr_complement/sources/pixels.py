"""Pixels from image messages, whether they come from rclpy, a bag or a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from rosbags.image.image import Format, ImageError, convert_color, to_cvtype

from vpr_complement.core.errors import UnreadableImageError

MAX_PIXELS = 2**27
THUMBNAIL_SIDE = 160

_SEMI_PLANAR = (Format.YUV_NV12, Format.YUV_NV21)
_GENERIC = {1: 'mono8', 3: 'bgr8', 4: 'bgra8'}


@dataclass(frozen=True)
class Compressed:
    """An image file's bytes, in the shape of a sensor_msgs/CompressedImage."""

    data: bytes
    format: str = ''


@dataclass(frozen=True)
class Raw:
    """Rows of pixels, in the shape of a sensor_msgs/Image."""

    height: int = 0
    width: int = 0
    encoding: str = 'mono8'
    step: int = 0
    data: bytes = b''
    is_bigendian: int = 0

    @classmethod
    def of(cls, image: np.ndarray, encoding: str | None = None) -> 'Raw':
        """Wrap 8-bit pixels: grey or BGR, unless an encoding is given."""
        encoding = encoding or ('mono8' if image.ndim == 2 else 'bgr8')
        return cls(image.shape[0], image.shape[1], encoding, image[0].size, image.tobytes())


def decode(picture: Any) -> np.ndarray:
    """Give 8-bit pixels: height x width for grey, height x width x 3 for BGR."""
    with _decoding():
        return _to_bgr(*_decompress(picture)) if hasattr(picture, 'format') else _unpack(picture)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (cv2.error, ImageError) as error:
        if 'CV_IO_MAX_IMAGE_PIXELS' in str(error):
            raise UnreadableImageError(f'the image has more than {MAX_PIXELS} pixels') from error
        raise UnreadableImageError(f'cannot decode the image: {error}') from error


def uncompressed(picture: Any) -> Raw:
    """Give the same pixels as a raw image, keeping the camera's own encoding if it has one.

    An unreadable picture gives an empty image, so that its frame stays unreadable, and counted.
    """
    if not hasattr(picture, 'format'):
        size = picture.height, picture.width
        return Raw(*size, picture.encoding, picture.step, bytes(picture.data), picture.is_bigendian)
    try:
        with _decoding():
            return Raw.of(*_decompress(picture))
    except UnreadableImageError:
        return Raw()


def shrink(image: np.ndarray, side: int) -> np.ndarray:
    """Scale an image down, if need be, until its longer side fits."""
    scale = side / max(image.shape[:2])
    if scale >= 1:
        return image
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def thumbnail(image: np.ndarray) -> bytes:
    """Give a small JPEG for people to look at."""
    small = shrink(image, THUMBNAIL_SIDE)
    return cv2.imencode('.jpg', small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def _decompress(picture: Any) -> tuple[np.ndarray, str]:
    """Give the pixels, and their encoding."""
    data = np.frombuffer(picture.data, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise UnreadableImageError('the data is not a whole JPEG, PNG or other known image')
    # image_transport compresses a Bayer mosaic as it is, and names its pattern before the ';'.
    encoding = picture.format.partition(';')[0]
    if encoding.startswith('bayer_') and image.ndim == 2:
        return _to_8_bits(image), encoding.replace('16', '8')
    return _to_8_bits(image), 'mono8' if image.ndim == 2 else 'bgr8'


def _unpack(picture: Any) -> np.ndarray:
    height, width, encoding = picture.height, picture.width, picture.encoding
    if not 0 < height * width <= MAX_PIXELS:
        raise UnreadableImageError(f'{width}x{height} is not between 1 and {MAX_PIXELS} pixels')
    _, layout, depth, channels = to_cvtype(encoding)
    dtype = np.dtype(depth).newbyteorder('>' if picture.is_bigendian else '<')
    rows = height * 3 // 2 if layout in _SEMI_PLANAR else height
    row_bytes = width * channels * dtype.itemsize
    data = np.frombuffer(picture.data, np.uint8)
    step = picture.step or data.size // rows  # Some drivers leave it 0.
    if step < row_bytes or data.size < step * rows:
        raise UnreadableImageError(
            f'{data.size} bytes at step {picture.step} are too few for {width}x{height} {encoding}'
        )
    unpadded = np.ascontiguousarray(data[: step * rows].reshape(rows, step)[:, :row_bytes])
    image = _to_8_bits(unpadded.view(dtype))
    if channels > 1:
        image = image.reshape(rows, width, channels)
    return _to_bgr(
        image, _GENERIC.get(channels, encoding) if layout == Format.GENERIC else encoding
    )


def _to_bgr(image: np.ndarray, encoding: str) -> np.ndarray:
    encoding = encoding.replace('16', '8')
    plain = encoding in ('mono8', 'bgr8')
    return image if plain else np.asarray(convert_color(image, encoding, 'bgr8'))


def _to_8_bits(image: np.ndarray) -> np.ndarray:
    if image.dtype.kind != 'u':
        raise UnreadableImageError(f'pixels of type {image.dtype.name} are not a camera image')
    if image.dtype.itemsize == 1:
        return image.view(np.uint8)
    # Sensors of 10, 12 and 14 bits fill only the low end of a 16-bit word.
    bits = max(8, int(image.max()).bit_length())
    return np.asarray(image >> (bits + bits % 2 - 8), np.uint8)
