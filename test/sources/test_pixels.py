import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vpr_complement.core.errors import UnreadableImageError
from vpr_complement.sources.pixels import Compressed, Raw, decode, uncompressed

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
    'nv24': np.array([[Y] * 8] * 8 + [[U, V] * 4] * 16, np.uint8),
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
    counts = (grey.astype(int) << bits - 8).astype(order + 'u2')
    assert np.array_equal(decode(message('mono16', counts, is_bigendian=order == '>')), grey)


def test_a_compressed_mosaic_is_demosaiced():
    png = cv2.imencode('.png', mosaic('gbrg'))[1].tobytes()
    assert np.array_equal(decode(Compressed(png, 'bayer_gbrg8; png compressed ')), flat(*BGR))


NOISE = np.random.default_rng(0).integers(256, size=(60, 80), dtype=np.uint8)


def deep(counts):
    return Raw(*counts.shape, 'mono16', 0, counts.astype('<u2').tobytes())


def test_a_mosaic_that_image_transport_turned_grey_is_not_demosaiced_again():
    jpeg = cv2.imencode('.jpg', NOISE)[1]
    picture = Compressed(jpeg.tobytes(), 'bayer_rggb8; jpeg compressed mono8')
    assert np.array_equal(decode(picture), cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))
    assert uncompressed(picture).encoding == 'mono8'


@pytest.mark.parametrize('encoding', ['yuv422_yuy2', 'yuv422'])
def test_yuv_that_was_republished_as_grey_is_grey(encoding):
    assert np.array_equal(decode(Raw.of(NOISE, encoding)), NOISE)


@pytest.mark.parametrize(('padding', 'step'), [(0, 4), (0, 12), (3, 7), (3, 0)])
def test_nv24_gives_each_pixel_its_own_colour(padding, step):
    bgr = np.random.default_rng(0).integers(256, size=(3, 4, 3))
    bt601 = [[24.966, 128.553, 65.481], [112, -74.203, -37.797], [-18.214, -93.786, 112]]
    yuv = (bgr / 255 @ np.transpose(bt601) + [16, 128, 128]).round().astype(np.uint8)
    yuv = np.pad(yuv, ((0, 0), (0, padding), (0, 0)))
    image = decode(Raw(3, 4, 'nv24', step, yuv[..., 0].tobytes() + yuv[..., 1:].tobytes()))
    assert np.abs(image - bgr).max() <= 2


def test_padding_that_the_step_leaves_out_is_named_but_a_few_spare_bytes_are_harmless():
    padded = np.pad(NOISE, ((0, 0), (0, 1))).tobytes()
    with pytest.raises(UnreadableImageError, match=r'4860 bytes, but 80x60 .* step 80 takes 4800'):
        decode(Raw(60, 80, 'mono8', 80, padded))
    assert np.array_equal(decode(Raw(60, 80, 'mono8', 80, NOISE.tobytes() + bytes(16))), NOISE)


def test_hot_pixels_leave_the_rest_of_a_12_bit_image_as_it_was():
    counts, expected = NOISE.astype(int) * 16, NOISE.copy()
    counts[7, 7:9], expected[7, 7:9] = 65535, 255
    assert np.array_equal(decode(deep(counts)), expected)


def test_a_dark_12_bit_image_with_a_lamp_keeps_the_scale_that_stored_maps_have():
    night = NOISE // 32
    night[:4, :4] = 250
    assert np.array_equal(decode(deep(night.astype(int) * 16)), night)


@pytest.mark.parametrize(('offset', 'span'), [(31_300, 150), (7_800, 600), (29_000, 3_000)])
def test_a_thermal_cameras_narrow_band_is_stretched_despite_dead_and_hot_pixels(offset, span):
    counts = offset + NOISE.astype(int) * span // 255
    counts[0, :2] = 0, 65535
    image = decode(deep(counts))[1:]
    assert np.ptp(image) >= min(span, 255)
    assert np.corrcoef(image.ravel(), NOISE[1:].ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    ('name', 'cause'),
    [
        ('h264', r'H\.264 .* image_transport republish'),
        ('hevc', r'H\.265'),
        ('16UC1; compressedDepth png', 'depth map'),
    ],
)
def test_a_transport_that_is_not_read_is_named(name, cause):
    with pytest.raises(UnreadableImageError, match=cause):
        decode(Compressed(b'\0\0\0\1' + bytes(200), name))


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
    st.sampled_from([*ENCODED, 'mono8', 'mono16', '16UC1', '8UC2', 'nv12', '']),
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
