"""Maps with local features, from `vpr map` to the published poses, on the synthetic site."""

import dataclasses
import math
import shutil

import cv2
import numpy as np
import pytest
import yaml
from lenses import LENSES, distort
from scipy.optimize import root
from scipy.spatial.transform import Rotation
from support import files, refusal, vpr

from vpr_complement.core.records import Pose
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.geometry.axes import BODY, Mounting
from vpr_complement.localization.verification.camera import Camera
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.landmarks import building, stretches
from vpr_complement.maps.landmarks.store import FeatureStore
from vpr_complement.maps.map import MAP, Map
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.sources.pixels import Compressed, decode
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.folder_writer import write_folder
from vpr_complement.sources.synthetic.light import DUSK
from vpr_complement.sources.synthetic.site import Site

MAPPED = Drive((29 + 0j, 39 + 0j, 39 + 4j), rate=3)
BESIDE = Drive((32 + 0j, 34 + 0j), rate=3, offset=0.3, lights=(DUSK,), seed=1)
TWINS = [Drive((x + 18j, x + 4 + 18j), rate=3, seed=x) for x in (5, 23)]
CHEAP = '--techniques', 'relief'


@pytest.fixture(scope='module')
def scene():
    return Site()


@pytest.fixture(scope='module')
def site(scene, tmp_path_factory):
    root = tmp_path_factory.mktemp('landmarks')
    write_folder(root / 'mapped', scene, MAPPED)
    write_folder(root / 'beside', scene, BESIDE, truth=False)
    vpr('map', root / 'mapped', '--out', root / 'map', *CHEAP)
    return root


def published(place_map, source, out):
    vpr('localize', place_map, source, '--out', out)
    return [frame.answer.fix if frame.answer.fix.accepted else None for frame in RunLog(out)]


def errors(fixes, drive):
    true = (FRONT.pose(each.truth) for each in drive.samples())
    return np.array([np.subtract(fix.pose, t) for fix, t in zip(fixes, true, strict=True) if fix])


def with_camera(source, target, change):
    """Copy a folder, and edit its camera.yaml."""
    shutil.copytree(source, target)
    info = yaml.safe_load((target / 'camera.yaml').read_text())
    change(info)
    (target / 'camera.yaml').write_text(yaml.safe_dump(info))
    return target


def test_every_frame_gives_a_pose_to_centimetres_from_the_first(site, tmp_path):
    fixes = published(site / 'map', site / 'beside', tmp_path)
    assert all(fix and fix.verified for fix in fixes)
    found = errors(fixes, BESIDE)
    assert np.abs(found[:, :3]).max() < 0.05
    assert np.abs(found[:, 3]).max() < math.radians(1)
    deviations = np.sqrt([np.take(fix.covariance, [0, 4, 8]) for fix in fixes])
    assert 0.1 < np.sqrt(np.mean((found[:, [0, 1, 3]] / deviations) ** 2)) < 1.5


def test_the_pose_is_the_bases_however_the_camera_is_mounted(scene, site):
    verifier, camera = Verifier(Map(site / 'map')), FRONT.pose(Pose(33, 0.2, 0, 0.1))
    mounting = Mounting(
        (0.3, -0.1, 0.8), tuple(Rotation.from_euler('xyz', [-1.8, 0.1, -1]).as_quat())
    )
    features = verifier.extract(scene.render(Pose(33, 0.2, 0, 0.1)))
    fix = verifier.verify(features, Camera(FRONT.calibration, mounting), range(10)).measurement
    base = Rotation.from_euler('xyz', [*fix.tilt, fix.pose.yaw])
    assert fix.pose[:3] + base.apply(mounting.position) == pytest.approx(camera[:3], abs=0.03)
    true = Rotation.from_euler('z', camera.yaw) * Rotation.from_quat(BODY.quaternion)
    assert (base * Rotation.from_quat(mounting.quaternion) * true.inv()).magnitude() < 0.01


def test_the_same_floor_and_doors_elsewhere_give_no_pose(scene, site, tmp_path):
    write_folder(tmp_path / 'away', scene, Drive((3 + 24j, 15 + 24j), rate=1), truth=False)
    assert not any(published(site / 'map', tmp_path / 'away', tmp_path / 'run'))


def test_a_twin_gives_no_pose_even_if_retrieval_lists_only_the_other(scene, tmp_path):
    for number, drive in enumerate(TWINS):
        write_folder(tmp_path / str(number), scene, drive)
    place_map = build_map([tmp_path / '0', tmp_path / '1'], tmp_path / 'map', 'relief')
    verifier, west = Verifier(place_map), np.flatnonzero(place_map.places.recordings == 0)
    features = verifier.extract(scene.render(Pose(24.5, 18.1, 0, 0), seed=[1]))
    found = verifier.verify(features, Camera(FRONT.calibration, BODY), west)
    assert found.measurement is None
    assert sorted(fix.pose.x for fix in found.fixes) == pytest.approx([6.7, 24.7], abs=0.05)
    assert verifier.verify(features, None, west).strength == 0


def test_a_frozen_camera_gives_no_pose_while_the_robot_drives_on(site, tmp_path):
    frozen = shutil.copytree(site / 'beside', tmp_path / 'frozen')
    for number in range(2, 7):
        shutil.copyfile(frozen / '00001.jpg', frozen / f'{number:05}.jpg')
    assert list(map(bool, published(site / 'map', frozen, tmp_path / 'run'))) == [1, 1] + [0] * 5


def test_without_a_calibration_two_views_give_a_pose_within_three_places(scene, site, tmp_path):
    drive = dataclasses.replace(BESIDE, waypoints=(33 + 0j, 35 + 0j), rate=1, offset=0.1)
    write_folder(tmp_path / 'drive', scene, drive, truth=False)

    def blank(info):
        info['camera_matrix']['data'] = [0] * 9

    source = with_camera(tmp_path / 'drive', tmp_path / 'zeros', blank)
    fixes = published(site / 'map', source, tmp_path / 'run')
    assert fixes[0] is None
    assert not fixes[2].verified
    assert np.abs(errors(fixes, drive)).max() < 0.6


@pytest.mark.parametrize('degrees', [-15, 15])
def test_two_views_say_which_way_the_camera_has_turned(scene, site, degrees):
    place_map, sample = Map(site / 'map'), MAPPED.samples()[3]
    turned = sample._replace(truth=sample.truth._replace(yaw=math.radians(degrees)))
    verifier = Verifier(place_map)
    features = verifier.extract(decode(Compressed(scene.photograph(turned, FRONT, 1))))
    found = verifier.verify(features, None, range(len(place_map.places)))
    assert 0.4 < math.degrees(found.turn) / degrees < 1.1


@pytest.mark.parametrize('model', ['plumb_bob', 'equidistant'])
def test_a_distorting_lens_is_as_precise(scene, tmp_path, model):
    wide, lens = (
        dataclasses.replace(FRONT, width=640, height=480, field_of_view=110),
        FRONT.calibration,
    )
    columns, rows = (np.mgrid[:240:16j, :320:21j][::-1].reshape(2, -1).T - (lens.cx, lens.cy)).T
    sparse = [
        root(lambda ray, at=at: np.subtract(distort(model, *ray), at), at).x
        for at in np.column_stack([columns, rows]) / 260
    ]
    # A polynomial fitted to the exact inverse fills in the pixels between.
    terms = np.polynomial.polynomial.polyvander2d
    weights = np.linalg.lstsq(terms(columns / 260, rows / 260, (7, 7)), sparse, rcond=None)[0]
    y, x = (np.mgrid[:240, :320] - np.reshape([lens.cy, lens.cx], (2, 1, 1))) / 260
    lookup = (terms(x, y, (7, 7)) @ weights * wide.focal_length + (319.5, 239.5)).astype(np.float32)

    def distorted(info):
        info['camera_matrix']['data'] = [260, 0, lens.cx, 0, 260, lens.cy, 0, 0, 1]
        info['distortion_coefficients']['data'] = list(LENSES[model])
        info.update(distortion_model=model, image_width=320, image_height=240)

    short = dataclasses.replace(MAPPED, waypoints=(31 + 0j, 36 + 0j))
    for name, drive in (('ref', short), ('query', BESIDE)):
        write_folder(tmp_path / f'wide_{name}', scene, drive, wide)
        for file in with_camera(tmp_path / f'wide_{name}', tmp_path / name, distorted).glob(
            '*.jpg'
        ):
            cv2.imwrite(str(file), cv2.remap(cv2.imread(str(file)), lookup, None, cv2.INTER_LINEAR))
    vpr('map', tmp_path / 'ref', '--out', tmp_path / 'map', *CHEAP)
    found = errors(published(tmp_path / 'map', tmp_path / 'query', tmp_path / 'run'), BESIDE)
    assert len(found) >= 5
    assert np.abs(found).max() < 0.05


def test_a_calibration_of_another_size_is_scaled_or_refused(site, tmp_path):
    def doubled(info):
        fx, _, cx, _, fy, cy, *_ = info['camera_matrix']['data']
        info['camera_matrix']['data'] = [2 * fx, 0, 2 * cx + 0.5, 0, 2 * fy, 2 * cy + 0.5, 0, 0, 1]
        info.update(image_width=640, image_height=480)

    large = with_camera(site / 'beside', tmp_path / 'large', doubled)
    assert np.abs(errors(published(site / 'map', large, tmp_path / 'run'), BESIDE)).max() < 0.05
    wide = with_camera(site / 'mapped', tmp_path / 'wide', lambda i: i.update(image_width=427))
    assert 'do not scale to 320x240' in refusal(
        'localize', site / 'map', wide, '--out', tmp_path / 'r'
    )
    assert '--features none' in refusal('map', wide, '--out', tmp_path / 'map', *CHEAP)


def test_a_wrong_focal_length_is_named_and_gives_no_landmarks(site, tmp_path, caplog):
    def too_long(info):
        for index in (0, 4):
            info['camera_matrix']['data'][index] *= 1.6

    assert 'does not fit' not in caplog.text
    vpr(
        'map',
        with_camera(site / 'mapped', tmp_path / 'ref', too_long),
        '--out',
        tmp_path / 'map',
        *CHEAP,
    )
    assert 'check the focal length' in caplog.text
    assert not FeatureStore(tmp_path / 'map', len(Map(tmp_path / 'map').places)).has_landmarks.any()


def test_a_robot_with_a_wrong_focal_length_gets_no_verified_pose(site, tmp_path, caplog):
    def too_short(info):
        for index in (0, 4):
            info['camera_matrix']['data'][index] *= 0.87

    source = with_camera(site / 'beside', tmp_path / 'query', too_short)
    assert not any(
        fix and fix.verified for fix in published(site / 'map', source, tmp_path / 'run')
    )
    assert 'focal length does not fit' in caplog.text


def test_an_interrupted_build_goes_on_from_its_last_stretch(site, tmp_path, monkeypatch):
    totals = []

    def progress(items, description, total):
        totals.extend([total] * (description == 'Finding local features'))
        for item in items:
            if len(totals) == 1:
                raise KeyboardInterrupt
            yield item

    monkeypatch.setattr(stretches, 'STRETCH', 8)
    monkeypatch.setattr(building, 'STRETCH', 8)
    whole, tmp_path = (
        build_map(site / 'mapped', tmp_path / 'whole', 'relief').path,
        tmp_path / 'map',
    )
    with pytest.raises(KeyboardInterrupt):
        build_map(site / 'mapped', tmp_path, 'relief', progress=progress)
    with (MAP.unfinished(tmp_path) / 'features/keypoints.partial').open('ab') as file:
        file.write(b'half a row')
    build_map(site / 'mapped', tmp_path, 'relief', progress=progress)
    assert 0 < totals[1] == totals[0] - 8
    assert files(tmp_path) == files(whole)


def test_features_are_dropped_added_extended_and_checked(scene, site, tmp_path):
    own = shutil.copytree(site / 'map', tmp_path / 'map')
    vpr('map', '--out', own, '--features', 'none')
    assert not (own / 'features').exists()
    vpr('map', '--out', own, '--features', 'sift')
    assert files(own) == files(site / 'map')
    write_folder(tmp_path / 'more', scene, more := Drive((12j, 3 + 12j), rate=3, seed=4))
    vpr('map', tmp_path / 'more', '--add', '--out', own)
    for drive, source in ((BESIDE, site / 'beside'), (more, tmp_path / 'more')):
        fixes = published(own, source, tmp_path / f'run{drive.seed}')
        assert fixes[0].verified
        assert np.abs(errors(fixes[:1], dataclasses.replace(drive, rate=0.01))).max() < 0.05
    with (own / 'features/keypoints.npy').open('r+b') as file:
        file.seek(5000)
        file.write(bytes(64))
    assert 'keypoints.npy is damaged' in refusal(
        'localize', own, site / 'beside', '--out', tmp_path / 'r'
    )
    assert 'choices: edgepoint2' in refusal('map', '--out', own, '--features', 'orb')


def test_a_renewed_map_verifies_a_redecorated_site(site, tmp_path):
    write_folder(
        tmp_path / 'later', Site(3), dataclasses.replace(MAPPED, waypoints=(31 + 0j, 36 + 0j))
    )
    write_folder(tmp_path / 'query', Site(3), BESIDE, truth=False)
    assert not any(published(site / 'map', tmp_path / 'query', tmp_path / 'before'))
    vpr('renew', site / 'map', tmp_path / 'later', '--out', tmp_path / 'map', '--trust-truth')
    found = errors(published(tmp_path / 'map', tmp_path / 'query', tmp_path / 'after'), BESIDE)
    assert len(found) >= 5
    assert np.abs(found).max() < 0.05
