import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.sources.pixels import Compressed, Raw, decode

BGR = (30, 120, 210)
YUV = (133, 75, 174)  # That colour by BT.601, in studio range.
SIDE = 8


def flat(*values):
    return np.tile(np.array(values, np.uint8), (SIDE, SIDE, 1))


def mosaic(pattern):
    return np.tile(np.array([BGR['bgr'.index(c)] for c in pattern], np.uint8).reshape(2, 2), (4, 4))


def message(encoding, rows, **fields):
    return Raw(
        **{
            'height': SIDE,
            'width': SIDE,
            'encoding': encoding,
            'step': rows[0].nbytes,
            'data': rows.tobytes(),
            **fields,
        }
    )


Y, U, V = YUV
ENCODED = {
    'bgr8': flat(*BGR),
    'rgb8': flat(*BGR[::-1]),
    'bgra8': flat(*BGR, 0),
    'rgba8': flat(*BGR[::-1], 255),
    '8UC3': flat(*BGR),
    'rgb16': flat(*BGR[::-1]).astype('<u2') * 257,
    'yuv422': flat(U, Y, V, Y)[:, :4],
    'yuv422_yuy2': flat(Y, U, Y, V)[:, :4],
    'nv21': np.array([[Y] * 8] * 8 + [[V, U] * 4] * 4, np.uint8),
    **{f'bayer_{p}8': mosaic(p) for p in ('rggb', 'bggr', 'gbrg', 'grbg')},
    'bayer_grbg16': mosaic('grbg').astype('<u2') * 257,
}


@pytest.mark.parametrize('encoding', ENCODED)
def test_every_encoding_gives_the_colour(encoding):
    image = decode(message(encoding, ENCODED[encoding]))
    assert image.shape == (SIDE, SIDE, 3)
    assert np.abs(image.astype(int) - BGR).max() <= 2


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 7), st.booleans())
def test_row_padding_is_left_out_also_when_the_step_is_zero(height, width, padding, stated):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    rows = np.pad(image.reshape(height, -1), ((0, 0), (0, padding)), constant_values=7)
    raw = Raw(height, width, 'bgr8', rows.shape[1] * stated, rows.tobytes())
    assert np.array_equal(decode(raw), image)


@pytest.mark.parametrize(('order', 'bits'), [('<', 16), ('>', 16), ('<', 12), ('>', 10)])
def test_deep_grey_keeps_its_top_bits(order, bits):
    grey = np.arange(3, 256, 4, dtype=np.uint8).reshape(SIDE, SIDE)
    deep = (grey.astype(int) << bits - 8).astype(order + 'u2')
    assert np.array_equal(decode(message('mono16', deep, is_bigendian=order == '>')), grey)


def test_a_compressed_mosaic_is_demosaiced():
    png = cv2.imencode('.png', mosaic('gbrg'))[1].tobytes()
    assert np.array_equal(decode(Compressed(png, 'bayer_gbrg8; png compressed ')), flat(*BGR))


@pytest.mark.parametrize(
    'picture',
    [
        Compressed(b''),
        Compressed(b'\xff\xd8 no more'),
        Raw(),
        Raw(8, 8, 'bgr8', 24, bytes(100)),
        Raw(8, 8, 'h264', 8, bytes(64)),
        Raw(2, 2, '32FC1', 8, bytes(16)),
        Raw(10**5, 10**5, 'mono8', 10**5, b''),
    ],
)
def test_a_corrupt_picture_is_unreadable(picture):
    with pytest.raises(UnreadableImageError):
        decode(picture)


@pytest.mark.parametrize('suffix', ['jpeg', 'png'])
def test_a_compressed_image_gives_its_colour_and_half_of_one_is_unreadable(suffix):
    noisy = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    noisy[:32] = BGR[::-1]
    file = io.BytesIO()
    Image.fromarray(noisy).save(file, suffix)
    image = decode(Compressed(file.getvalue(), f'rgb8; {suffix} compressed bgr8'))
    assert np.abs(image[:16].astype(int) - BGR).max() <= 2
    with pytest.raises(UnreadableImageError):
        decode(Compressed(file.getvalue()[: file.tell() // 2], suffix))


@given(
    st.sampled_from([*ENCODED, 'mono8', 'mono16', '16UC1', '8UC2', 'nv12', 'nv24', '']),
    st.integers(0, 5),
    st.integers(0, 5),
    st.integers(0, 40),
    st.integers(0, 200),
)
@settings(max_examples=500)
def test_any_layout_is_decoded_to_its_size_or_is_unreadable(encoding, height, width, step, size):
    try:
        image = decode(Raw(height, width, encoding, step, bytes(range(size))))
    except UnreadableImageError:
        return
    assert (image.dtype, image.shape) in [
        (np.uint8, (height, width, *channels)) for channels in ((), (3,))
    ]
