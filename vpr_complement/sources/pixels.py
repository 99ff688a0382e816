"""Pixels from image messages, whether they come from rclpy, a bag or a file."""

import re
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
REPUBLISH = (
    'decode it with `ros2 run image_transport republish`, and use or record the raw images instead'
)
"""The remedy for a camera whose transport is not read."""

_GENERIC = {1: 'mono8', 3: 'bgr8', 4: 'bgra8'}
_HALF_PLANES = {'nv12': 3, 'nv21': 3, 'nv24': 6}
"""The size of each semi-planar encoding, in halves of its brightness plane."""
_TRANSPORTS = {
    r'264|\bavc': 'H.264 video',
    r'265|hevc': 'H.265 video',
    r'\b(av1|vp8|vp9)\b': 'AV1, VP8 or VP9 video',
    r'^zstd$': "in image_transport's zstd format",
}
_PIXELS_PER_DEFECT = 10_000
"""A sensor is taken to have at most one hot pixel in this many, and a few more."""
_FEWEST_LEVELS = 16
"""A 16-bit grey image that would keep fewer grey levels than this is stretched."""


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
    if image is None or _lacks_jpeg_end(data):
        raise UnreadableImageError(_why_undecodable(picture.format))
    # image_transport writes "ORIGINAL; CODEC compressed TARGET". It leaves a Bayer mosaic as it is
    # only if it names no target. With the target mono8, it has already demosaiced the image.
    original, _, codec = picture.format.partition(';')
    if original.startswith('bayer_') and image.ndim == 2 and 'mono' not in codec:
        return _to_8_bits(image, original), original.replace('16', '8')
    encoding = 'mono8' if image.ndim == 2 else 'bgr8'
    return _to_8_bits(image, encoding), encoding


def _lacks_jpeg_end(data: np.ndarray) -> bool:
    """Say whether a JPEG was cut short. Older releases of OpenCV make up the missing rows."""
    return data[:2].tobytes() == b'\xff\xd8' and data.tobytes().rfind(b'\xff\xd9') < 0


def _why_undecodable(name: str) -> str:
    if 'compressedDepth' in name:
        return 'the image is a depth map (compressedDepth), not a camera image'
    for pattern, transport in _TRANSPORTS.items():
        if re.search(pattern, name, re.IGNORECASE):
            return f'the camera is {transport}, which is not read; {REPUBLISH}'
    return 'the data is not a whole JPEG, PNG or other known image'


def _unpack(picture: Any) -> np.ndarray:
    height, width, encoding = picture.height, picture.width, picture.encoding
    if not height * width:
        raise UnreadableImageError('the image message is empty or corrupt')
    if not 0 < height * width <= MAX_PIXELS:
        raise UnreadableImageError(f'{width}x{height} is not between 1 and {MAX_PIXELS} pixels')
    if encoding in _HALF_PLANES:
        return _unpack_planes(picture)
    _, layout, depth, channels = to_cvtype(encoding)
    if layout in (Format.YUV_UYVY, Format.YUV_YUYV) and len(picture.data) == height * width:
        # image_transport compresses YUV to grey, and republishes the grey under the old encoding.
        encoding, channels = 'mono8', 1
    if layout == Format.GENERIC:
        encoding = _GENERIC.get(channels, encoding)
    dtype = np.dtype(depth).newbyteorder('>' if picture.is_bigendian else '<')
    image = _rows(picture, height, width * channels * dtype.itemsize, picture.step).view(dtype)
    if channels > 1:
        image = image.reshape(height, width, channels)
    return _to_bgr(_to_8_bits(image, encoding), encoding)


def _unpack_planes(picture: Any) -> np.ndarray:
    """Convert a plane of brightness that is followed by a plane of interleaved U and V."""
    height, width = picture.height, picture.width
    count = height * _HALF_PLANES[picture.encoding] // 2
    # Drivers disagree on the step of these encodings, so an exact size overrules it.
    step = width if len(picture.data) == count * width else picture.step
    if picture.encoding != 'nv24':
        return _to_bgr(_rows(picture, count, width, step), picture.encoding)
    padded = _rows(picture, count, max(width, step or len(picture.data) // count), step)
    y, uv = padded[:height, :width], padded[height:].reshape(height, -1, 2)[:, :width]
    # OpenCV has no NV24, so each pixel is converted as a pair of equal YUYV pixels.
    pairs = np.dstack([y, uv[..., 0], y, uv[..., 1]]).reshape(height, 2 * width, 2)
    return np.ascontiguousarray(_to_bgr(pairs, 'yuyv')[:, ::2])


def _rows(picture: Any, count: int, row_bytes: int, step: int) -> np.ndarray:
    """Give the rows of bytes without their padding."""
    data = np.frombuffer(picture.data, np.uint8)
    step = step or data.size // count  # Some drivers leave it 0.
    layout = f'{picture.width}x{picture.height} {picture.encoding}'
    if step < row_bytes or data.size < step * count:
        raise UnreadableImageError(
            f'{data.size} bytes at step {picture.step} are too few for {layout}'
        )
    # A surplus of less than one byte a row cannot be padding, so it does no harm.
    if data.size >= (step + 1) * count:
        raise UnreadableImageError(
            f'the image has {data.size} bytes, but {layout} at step {step} takes {step * count}, '
            "so its rows may be sheared; make the driver's step include its padding"
        )
    return np.ascontiguousarray(data[: step * count].reshape(count, step)[:, :row_bytes])


def _to_bgr(image: np.ndarray, encoding: str) -> np.ndarray:
    encoding = encoding.replace('16', '8')
    plain = encoding in ('mono8', 'bgr8')
    return image if plain else np.asarray(convert_color(image, encoding, 'bgr8'))


def _to_8_bits(image: np.ndarray, encoding: str) -> np.ndarray:
    """Keep the top eight of the bits that the sensor uses, unless they show next to nothing."""
    if image.dtype.kind != 'u':
        raise UnreadableImageError(f'pixels of type {image.dtype.name} are not a camera image')
    if image.dtype.itemsize == 1:
        return image.view(np.uint8)
    values = np.atleast_3d(image)[..., :3].astype(image.dtype.type).ravel()  # Without alpha.
    defects = min(4 + values.size // _PIXELS_PER_DEFECT, values.size // 16)
    values.partition(values.size - 1 - defects)
    # Sensors of 10, 12 and 14 bits fill only the low end of a 16-bit word.
    bits = max(8, int(values[-1 - defects]).bit_length())
    shift = bits + bits % 2 - 8
    if shift and encoding.startswith('mono'):
        # A thermal camera's counts lie in a narrow band far above zero. A sample of the pixels
        # is enough to find that band.
        low, high = np.percentile(image[::3, ::3], [1, 99])
        if high - low < min(low, _FEWEST_LEVELS << shift):
            gain = 255 / max(high - low, 255)  # More than one level a count would add nothing.
            stretched = (image.astype(np.float32) - np.float32(low + high) / 2) * gain + 128
            return np.asarray(stretched.clip(0, 255), np.uint8)
    return np.asarray(np.minimum(image >> shift, 255), np.uint8)
