import math

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats

from bench.street import Street
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.scores import find_scores
from vpr_complement.runtime.weights import WEIGHTLESS
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.methods.cohog import _local_entropy
from vpr_complement.techniques.methods.gradients import tile_histograms
from vpr_complement.techniques.methods.hog import Hog
from vpr_complement.techniques.methods.relief import Relief
from vpr_complement.techniques.registry import TECHNIQUES
from vpr_complement.techniques.view import View


def test_errors_suggest_just_the_techniques_that_need_no_weights():
    weightless = [name for name, kind in TECHNIQUES.items() if not kind().sources()]
    assert [*WEIGHTLESS.split(', '), 'relief_grid'] == weightless  # That one is much like relief.


def test_histograms_equal_a_count_pixel_by_pixel():
    random = np.random.default_rng(0)
    magnitude, direction = (
        random.random((8, 8), np.float32),
        random.uniform(-0.5, 9.5, (8, 8)).astype('f4'),
    )
    weights, expected = np.array([[1, 2, 3, 4]], np.float32), np.zeros((2, 2, 5))
    for (y, x), angle in np.ndenumerate(direction):
        vote = magnitude[y, x] * weights[0, y % 4] * weights[0, x % 4]
        expected[y // 4, x // 4, math.floor(angle) % 5] += vote * (1 - angle % 1)
        expected[y // 4, x // 4, (math.floor(angle) + 1) % 5] += vote * (angle % 1)
    assert tile_histograms(magnitude, direction, 5, weights)[:, 0, :, 0] == pytest.approx(
        expected, abs=1e-4
    )


def test_local_entropy_matches_scipy():
    grey = np.random.default_rng(0).integers(0, 12, (14, 14)).astype(np.uint8)
    disc = np.hypot(*np.ogrid[-5:6, -5:6]) <= 5

    def entropy(levels):
        return stats.entropy(np.unique(levels[levels >= 0], return_counts=True)[1], base=2)

    expected = ndimage.generic_filter(
        grey.astype(float), entropy, footprint=disc, mode='constant', cval=-1
    )
    assert _local_entropy(grey) == pytest.approx(expected, abs=1e-4)


@pytest.mark.skipif(not hasattr(cv2, 'HOGDescriptor'), reason='OpenCV 5 has no HOG; CI also runs 4')
def test_hog_matches_opencv():
    image = cv2.GaussianBlur(Street(5).view(2), (0, 0), 1)
    theirs = cv2.HOGDescriptor((512, 512), (16, 16), (8, 8), (16, 16), 9).compute(
        cv2.resize(image, (512, 512))
    )
    theirs = theirs.reshape(63, 63, 9).transpose(1, 0, 2).ravel()
    assert Hog().describe(View(image)) @ theirs / np.linalg.norm(theirs) > 0.999


def test_relief_equals_its_definition():
    grey = np.random.default_rng(0).integers(256, size=(64, 64))

    def around(values):
        return ndimage.gaussian_filter(values.astype(float), 3, mode='mirror')

    detail = grey - around(grey)
    shading = detail / (np.sqrt(around(detail**2)) + 2)
    dy, dx = (ndimage.correlate1d(grey, [-1, 0, 1], axis, mode='mirror') for axis in (0, 1))
    strength, angle = np.hypot(dx, dy), np.arctan2(dy, dx)
    edges = strength / (around(strength) + 2) * [np.cos(2 * angle), np.sin(2 * angle)]
    expected = np.concatenate([half.ravel() / np.linalg.norm(half) for half in (shading, edges)])
    assert Relief().describe(View(grey.astype('u1'))) == pytest.approx(expected / 2**0.5, abs=1e-5)


def test_relief_hardly_changes_with_the_light_and_is_empty_without_any():
    street = Street(40)
    day, elsewhere = (Relief().describe(View(street.view(x))) for x in (5, 30))
    lamp = np.linspace(0.15, 0.9, street.view(5).shape[1])[:, None]
    dusk = Relief().describe(View((street.view(5) * lamp).astype('u1')))
    assert dusk @ day > 0.9 > 0.5 > dusk @ elsewhere
    assert not Relief().describe(View(np.full((48, 64, 3), 77, 'u1'))).any()


@pytest.mark.networks
def test_hog_cohog_and_calc_reproduce_the_published_matches_on_corridor(data, tmp_path):
    listed = f'hog,cohog,calc={data}/weights/calc_third_party.onnx'
    matcher = Matcher(build_map(data / 'corridor/ref', tmp_path, listed))
    matches = [
        matcher.match(decode(f.picture)) for f in open_source(data / 'corridor/query').frames()
    ]
    published = {each.name: each for each in find_scores(data / 'published/corridor')}
    for name, least in (('hog', 0), ('cohog', 0.95), ('calc', 0.97)):
        ours = np.array([match[name].similarities.raw.argmax() for match in matches])
        theirs = np.array([published[name].row(query).raw.argmax() for query in range(111)])
        assert (ours == theirs).mean() >= least
        hits = [int((np.abs(best - np.arange(111)) <= 2).sum()) for best in (ours, theirs)]
        assert abs(hits[0] - hits[1]) <= 2
