import cv2
import numpy as np
import pytest

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.features import edgepoint2, registry
from vpr_complement.features.matching import match, unit
from vpr_complement.runtime.downloads import PublishedFile
from vpr_complement.sources.synthetic.light import LAMPS
from vpr_complement.sources.synthetic.site import Site

KINDS = ['sift', pytest.param('edgepoint2', marks=pytest.mark.networks)]


@pytest.fixture(scope='module')
def views():
    site, base = Site(), Pose(36, 0, 0, 0)
    return site.render(base), site.render(base, light=LAMPS, seed=[1])


@pytest.fixture(params=KINDS)
def extract(request, tmp_path):
    if request.param == 'edgepoint2':
        request.getfixturevalue('data')
    return registry.load(registry.install(request.param, tmp_path), tmp_path)


def test_matches_follow_a_known_warp_in_other_light_and_at_any_size(extract, views):
    warp = np.array([[3.1, 0.1, -20.3], [-0.1, 3.1, 14.6]])
    first, second = extract(views[0]), extract(cv2.warpAffine(views[1], warp, (1000, 750)))
    ours, theirs, _ = match(unit(first.descriptors), unit(second.descriptors), 0.8)
    errors = (first.pixels[ours] @ warp[:, :2].T + warp[:, 2] - second.pixels[theirs]) / 3.1
    right = np.hypot(*errors.T) < 2
    assert right.sum() > max(30, 0.7 * len(ours))
    assert np.abs(np.median(errors[right], axis=0)).max() < 0.2  # Pixel centres are not shifted.


def test_a_tiny_or_blank_image_gives_nothing_to_match(extract, views):
    assert not len(extract(views[0][:100, :160]).pixels)
    blank = extract(np.full((240, 320), 90, np.uint8))
    assert len(match(unit(blank.descriptors), unit(extract(views[0]).descriptors), 0.8).first) < 5


def test_matches_are_opencvs_mutual_nearest_neighbours():
    first, second = (unit(np.random.default_rng(n).integers(-99, 99, (80 + n, 8))) for n in (0, 9))
    expected = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True).match(first, second)
    assert set(zip(*match(first, second, 1)[:2], strict=True)) == {
        (m.queryIdx, m.trainIdx) for m in expected
    }
    pairs = cv2.BFMatcher().knnMatch(second, first, 2)
    _, rows, ratios = match(first, second, 0.8)
    assert ratios == pytest.approx(
        [pairs[n][0].distance / pairs[n][1].distance for n in rows], 1e-3
    )
    assert 0 < len(rows) < len(expected)


@pytest.mark.networks
def test_only_the_authors_weights_are_taken_and_sift_stands_in_unless_they_are_asked_for(
    data, tmp_path, monkeypatch, caplog
):
    folder = data / 'weights/edgepoint2'
    monkeypatch.setattr(
        edgepoint2,
        'WEIGHTS',
        PublishedFile('absent.pth', 'http://127.0.0.1:9/a', edgepoint2.WEIGHTS.checksum),
    )
    assert registry.install(f'EdgePoint2={folder / "E64.pth"}', tmp_path) == 'edgepoint2'
    with pytest.raises(VprError, match="not the authors'"):
        registry.install(f'edgepoint2={folder / "M64.pth"}', tmp_path)
    with pytest.raises(VprError, match=r'cannot download .* --features edgepoint2=PATH'):
        registry.install('edgepoint2', tmp_path)
    assert registry.install('', tmp_path) == 'sift'
    assert 'The map gets SIFT' in caplog.text
