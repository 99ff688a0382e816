import dataclasses
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import files, read_csv, refusal, summary, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.maps.map import MAP, Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.recording import RecordingRecord, assumed_mounting
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import Source, SourceOptions
from vpr_complement.sources.synthetic import camera
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.folder_writer import write_folder
from vpr_complement.sources.synthetic.site import Site

FRONT, REAR = (dataclasses.replace(c, width=128, height=96) for c in (camera.FRONT, camera.REAR))
AHEAD, BEHIND = (f'/{name}/image_raw/compressed' for name in ('front', 'rear'))
BOTH = f'{AHEAD},{BEHIND}'
DRIVES = {
    'east': Drive((0j, 16 + 0j), rate=2),
    'on': Drive((10 + 0j, 22 + 0j), rate=2, seed=1),
    'west': Drive((16 + 0j, 0j), rate=2, seed=2),
    'apart': Drive((12j, 6 + 12j), rate=2, seed=3),
}
"""All start at the same time, so their stamps repeat."""


@pytest.fixture(scope='module')
def scene():
    return Site()


@pytest.fixture(scope='module')
def site(tmp_path_factory, scene):
    root = tmp_path_factory.mktemp('whole_site')
    for name, drive in DRIVES.items():
        write_bag(root / name, scene, drive, (FRONT, REAR))
    build_map(root / 'east', root / 'one_way', 'relief', image_topic=AHEAD)
    build_map([root / 'east', root / 'on'], root / 'map', 'relief', image_topic=BOTH)
    return root


@pytest.fixture
def one_way(site, tmp_path):
    return shutil.copytree(site / 'one_way', tmp_path / 'map')


def finds_its_own_images(place_map, technique):
    """Say whether each row's image, read by its recording and stamp, matches its place exactly."""
    matcher = Matcher(place_map, [technique])
    for number, record in enumerate(place_map.recordings):
        source = open_source(Path(record.path), SourceOptions(record.camera))
        pictures = {frame.stamp: frame.picture for frame in source.frames()}
        for row in np.flatnonzero(place_map.images['recording'] == number)[::4]:
            image = decode(pictures[place_map.images['stamp'][row]])
            scores = matcher.match(image)[technique].similarities.raw
            if scores[place_map.appearances[row]] < 0.999:
                return False
    return True


def as_in_version_0_2(monkeypatch):
    monkeypatch.setattr(Source, 'mount', lambda self, optical: None)


def test_each_place_has_the_full_pose_of_its_own_camera(site):
    built = Map(site / 'map')
    assert [(r.name, r.camera) for r in built.recordings] == [
        (name, topic) for name in ('east', 'on') for topic in (AHEAD, BEHIND)
    ]
    for number, (record, lens) in enumerate(zip(built.recordings, [FRONT, REAR] * 2, strict=True)):
        assert record.calibration.fx == pytest.approx(lens.focal_length)
        bases = {each.stamp: each.truth for each in DRIVES[record.name].samples()}
        rows = built.places.rows[built.places.recordings == number]
        expected = np.array([lens.pose(bases[stamp]) for stamp in rows['stamp']])
        assert len(rows) >= 12
        assert rows['pose'][:, :3] == pytest.approx(expected[:, :3], abs=1e-6)
        assert np.cos(rows['pose'][:, 3] - expected[:, 3]) == pytest.approx(1)
        assert rows['optical_pose'][:, :3] == pytest.approx(expected[:, :3], abs=1e-6)
        axes = Rotation.from_quat(rows['optical_pose'][:, 3:].copy()).apply([0, 0, 1])
        assert axes[:, 0] == pytest.approx(np.cos(expected[:, 3]))
    assert finds_its_own_images(built, 'relief')


def test_a_mapped_rear_camera_localizes_a_drive_the_other_way(site, tmp_path):
    vpr('evaluate', site / 'map', site / 'west', '--image-topic', AHEAD, '--out', tmp_path)
    poses = np.loadtxt(tmp_path / 'trajectory.tum')
    assert len(poses) > 10
    assert poses[:, 1] == pytest.approx(16 - (poses[:, 0] - 1_700_000_000), abs=1)
    assert np.abs(poses[:, 3]).max() < 0.1  # The base is a metre below the camera, and faces west.
    assert np.abs(poses[:, 6]).min() > 0.99


def test_the_mounting_is_the_querys_or_else_the_maps_and_is_never_guessed():
    front, rear = (
        RecordingRecord(n, 1, mounting=c.mounting) for n, c in ((AHEAD, FRONT), (BEHIND, REAR))
    )
    own, old = Pose(1, 0, 0, 0.5), RecordingRecord(AHEAD, 1)
    assert assumed_mounting([old], own, AHEAD) == IDENTITY
    assert assumed_mounting([front, rear], own, AHEAD) == own
    assert assumed_mounting([front, rear], None, 'rear/image_raw') == REAR.mounting
    assert assumed_mounting([front, front], None, '/image') == FRONT.mounting
    for recordings, name in (
        ([front, rear], '/image'),
        ([front, dataclasses.replace(front, mounting=own)], AHEAD),
    ):
        with pytest.raises(VprError, match='camera_mounting'):
            assumed_mounting(recordings, None, name)


def test_cameras_without_a_mounting_cannot_share_a_map(site, tmp_path, monkeypatch):
    as_in_version_0_2(monkeypatch)
    command = 'map', site / 'east', '--techniques', 'relief', '--out', tmp_path / 'map'
    assert f'does not say where {BEHIND} is mounted' in refusal(*command, '--image-topic', BOTH)
    assert not (tmp_path / 'map').exists()


def test_a_recording_is_added_only_when_asked_and_once(site, one_way, tmp_path):
    before, first = files(one_way), Map(one_way)
    vpr('evaluate', one_way, site / 'east', '--image-topic', AHEAD, '--out', tmp_path / 'run')
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    vpr('swap', tmp_path / 'current', site / 'one_way')
    command = 'map', site / 'on', site / 'apart', site / 'west', '--image-topic', AHEAD
    assert 'give --add' in refusal(*command, '--out', one_way, '--techniques', 'relief')
    assert 'no finished map' in refusal(*command, '--add', '--out', tmp_path / 'slip')
    assert files(one_way) == before
    vpr(*command, '--add', '--out', one_way)
    grown, after = Map(one_way), files(one_way)
    assert (grown.ancestors, list(grown.records)) == ([first.map_id], ['relief'])
    assert grown.map_id != first.map_id
    assert grown.places.rows[: len(first.places)].tobytes() == first.places.rows.tobytes()
    assert finds_its_own_images(grown, 'relief')
    vpr(*command, '--add', '--out', one_way)
    assert files(one_way) == after
    vpr('swap', tmp_path / 'current', one_way)
    selection = '--selection', tmp_path / 'report/selection.yaml'
    vpr(
        'localize',
        one_way,
        site / 'apart',
        '--image-topic',
        AHEAD,
        *selection,
        '--out',
        tmp_path / 'r',
    )


@pytest.mark.parametrize('step', ['Choosing places', 'Describing places', 'Checking the truth'])
def test_an_interrupted_addition_leaves_the_map_whole_and_resumes(site, one_way, tmp_path, step):
    def interrupting(items, description, total):
        for number, item in enumerate(items):
            if description == step and number == 8:
                raise KeyboardInterrupt
            yield item

    def add(name, out, **more):
        build_map(site / name, out, 'hog', add=True, image_topic=AHEAD, **more)

    def finished():
        return {name: each for name, each in files(one_way).items() if not name.startswith('.')}

    before, direct = files(one_way), shutil.copytree(one_way, tmp_path / 'direct')
    for name in ('apart', 'on'):  # The first is given up for the second.
        with pytest.raises(KeyboardInterrupt):
            add(name, one_way, progress=interrupting)
        assert finished() == before
    add('on', one_way)
    add('on', direct)
    assert files(one_way) == files(direct)


def test_a_recording_is_added_with_its_own_spacing_after_a_half_cleared_attempt(site, one_way):
    MAP.unfinished(one_way).mkdir()
    before = len(Map(one_way).places)
    grown = build_map(site / 'apart', one_way, add=True, image_topic=AHEAD, spacing=2)
    assert grown.places.positions[before:, 0] == pytest.approx([0.2, 2.2, 4.2, 6.2])
    assert finds_its_own_images(grown, 'relief')


def test_a_technique_is_added_from_wherever_the_recordings_are(site, tmp_path):
    for name in ('east', 'on'):
        shutil.copytree(site / name, tmp_path / name)
    first = build_map(tmp_path / 'east', tmp_path / 'first', 'relief', image_topic=BOTH)
    out = tmp_path / 'map'
    vpr('renew', first.path, tmp_path / 'on', '--image-topic', BOTH, '--out', out)
    moved, identity = (tmp_path / 'on').rename(tmp_path / 'moved'), Map(out).map_id
    said = refusal('map', '--out', out, '--techniques', 'hog')
    assert (str(tmp_path / 'on') in said, str(tmp_path / 'east') in said) == (True, False)
    vpr('map', moved, '--image-topic', BOTH, '--out', out, '--techniques', 'hog')
    assert Map(out).map_id == identity
    assert len(Map(out).appearances) > len(Map(out).places) > len(first.places)
    assert finds_its_own_images(Map(out), 'hog')


def test_shifted_truth_is_refused_where_it_overlaps_but_a_twin_corridor_is_not(scene, tmp_path):
    drives = {
        'first': Drive((0j, 36 + 0j), rate=2),
        'second': Drive((0j, 26 + 0j), rate=2, seed=1),
        'west_twin': Drive((3 + 14j, 3 + 18j, 15 + 18j, 15 + 22j), rate=2),
        'east_twin': Drive((21 + 14j, 21 + 18j, 33 + 18j, 33 + 22j), rate=2, seed=1),
    }
    for name, drive in drives.items():
        write_folder(tmp_path / name, scene, drive, FRONT)
    paths = [tmp_path / name for name in drives]
    vpr('map', *paths, '--techniques', 'relief', '--out', tmp_path / 'right')
    rows = read_csv(tmp_path / 'second/poses.csv')
    shifted = (f'{r["image"]},{r["stamp"]},{float(r["x"]) + 8},{r["y"]},{r["z"]},0' for r in rows)
    (tmp_path / 'second/poses.csv').write_text('\n'.join(['image,stamp,x,y,z,yaw', *shifted]))
    command = 'map', *paths[:2], '--techniques', 'relief', '--out'
    assert 'second: the truth is wrong' in refusal(*command, tmp_path / 'wrong')
    assert not (tmp_path / 'wrong').exists()
    assert 'with other poses' in refusal(*command, tmp_path / 'right')


def test_other_frames_and_repeated_recordings_are_refused(site, one_way, tmp_path):
    command = 'map', '--image-topic', AHEAD, '--techniques', 'relief'
    twice = site / 'on', site / 'on'
    assert 'each recording once' in refusal(*command, *twice, '--out', tmp_path / 'new')
    adding = site / 'on', '--add', '--out', one_way
    assert "in the frame 'other'" in refusal(*command, *adding, '--truth-frame', 'other')
    assert files(one_way) == files(site / 'one_way')


@pytest.mark.parametrize('drive', ['east', 'west'])
def test_renewing_with_a_rear_camera_turns_no_pose_round(site, tmp_path, drive):
    vpr('renew', site / 'one_way', site / drive, '--image-topic', BEHIND, '--out', tmp_path / 'new')
    old, new = Map(site / 'one_way'), Map(tmp_path / 'new')
    yaws = new.places.yaws[new.appearances[len(old.appearances) :]]
    assert len(yaws) > 12
    assert np.cos(yaws) == pytest.approx(-1 if drive == 'east' else 1)
    vpr('evaluate', new.path, site / drive, '--image-topic', BEHIND, '--out', tmp_path / 'run')
    assert summary(tmp_path / 'run')['poses']['error_degrees']['max'] < 10


def test_a_rear_camera_with_no_mounting_cannot_renew_a_map(site, tmp_path, monkeypatch):
    as_in_version_0_2(monkeypatch)
    old = build_map(site / 'east', tmp_path / 'map', 'relief', image_topic=AHEAD).path
    command = '--image-topic', BEHIND, '--out', tmp_path / 'new', '--trust-truth'
    assert 'face the other way' in refusal('renew', old, site / 'west', *command)
    assert 'is mounted' in refusal('renew', old, site / 'east', *command)


@pytest.mark.parametrize('topic', [AHEAD, BEHIND])
def test_a_map_of_base_poses_takes_its_mounting_from_a_newer_recording(
    site, tmp_path, monkeypatch, topic
):
    with monkeypatch.context() as patch:
        as_in_version_0_2(patch)
        old = build_map(site / 'east', tmp_path, 'relief', image_topic=AHEAD)
    assert not old.places.positions[:, 2].any()
    new = build_map(site / 'on', tmp_path, add=True, image_topic=topic)
    expected = Map(site / 'one_way').places.rows['pose']
    assert new.places.rows['pose'][: len(old.places)] == pytest.approx(expected)
    assert new.mounting_for(None, AHEAD) == pytest.approx(FRONT.mounting)


def test_inspect_measures_the_route_once_and_names_what_is_one_way(site, one_way):
    vpr('map', site / 'on', '--image-topic', BOTH, '--add', '--out', one_way)
    found, text = json.loads(vpr('inspect', one_way, '--json')), vpr('inspect', one_way)
    assert found['bytes'] == sum(map(len, files(one_way).values()))
    assert (found['cameras'], list(found['techniques'])) == ([AHEAD, BEHIND], ['relief'])
    assert sum(each['places'] for each in found['recordings']) == found['places']
    assert abs(found['recordings'][2]['mounting'][3]) == pytest.approx(math.pi)
    assert found['coverage']['metres'] == pytest.approx(22, abs=2)
    (stretch,) = found['coverage']['one_way']
    assert (stretch['from'][0], stretch['to'][0]) == pytest.approx((0, 9), abs=1.5)
    assert f'In one direction only: {stretch["metres"]:.1f} m' in text
    assert str(site) not in text + json.dumps(found)
