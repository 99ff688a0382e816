"""What released versions have stored. The archives hold synthetic data, and never change."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from support import ROOT, refusal, summary, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.maps.search.vectors import VectorIndex, sketch

TOPICS = [f'/{name}/image_raw/compressed' for name in ('front', 'rear')]


def unpack(version, folder):
    with zipfile.ZipFile(ROOT / f'test/stored/version_{version}.zip') as archive:
        archive.extractall(folder)


@pytest.mark.parametrize('version', [1, 2, 3])
def test_a_stored_map_run_and_selection_still_open(tmp_path, version):
    unpack(version, tmp_path)
    place_map, query, selection = (tmp_path / name for name in ('map', 'query', 'selection.yaml'))
    vpr('evaluate', place_map, query, '--out', tmp_path / 'again', '--selection', selection)
    for then, now in zip(RunLog(tmp_path / 'run'), RunLog(tmp_path / 'again'), strict=True):
        for name, hypothesis in then.hypotheses.items():
            assert now.hypotheses[name].scores == pytest.approx(hypothesis.scores, abs=5e-3)
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    assert Map(place_map).thumbnail(2).startswith(b'\xff\xd8')
    vpr('renew', place_map, query, '--out', tmp_path / 'renewed')
    vpr('evaluate', tmp_path / 'renewed', query, '--out', tmp_path / 'itself')
    assert {
        each['recall_at_1'] for each in summary(tmp_path / 'itself')['techniques'].values()
    } == {1}


def test_stored_landmarks_still_give_the_poses_of_the_stored_run(tmp_path):
    unpack(4, tmp_path)
    vpr('localize', tmp_path / 'map', tmp_path / 'query', '--out', tmp_path / 'again')
    for then, now in zip(RunLog(tmp_path / 'run'), RunLog(tmp_path / 'again'), strict=True):
        then, now = then.answer.fix, now.answer.fix
        assert then.verified
        assert now.verified
        assert (*now.pose, *now.tilt) == pytest.approx((*then.pose, *then.tilt), abs=0.03)
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')


def test_a_stored_map_of_two_cameras_keeps_its_mountings_and_knows_its_recordings(tmp_path):
    unpack(3, tmp_path)
    place_map, (front, rear) = Map(tmp_path / 'map'), TOPICS
    assert [each.camera for each in place_map.recordings] == [front, rear, front]
    assert place_map.mounting_for(None, rear)[:3] == pytest.approx((-0.25, -0.03, 1))
    assert np.cos(place_map.places.yaws) == pytest.approx(
        1 - 2 * (place_map.places.recordings == 1)
    )
    assert np.isfinite(place_map.places.optical_poses).all()
    assert RunLog(tmp_path / 'run').places.rows.tobytes() == place_map.places.rows.tobytes()
    fixes = [frame.answer.fix for frame in RunLog(tmp_path / 'run')]
    assert fixes[-1].pose == pytest.approx((14, 0, 0, 0), abs=0.3)
    command = '--out', place_map.path, '--techniques', 'relief'
    assert '/recordings/drive, /recordings/more' in refusal('map', *command)
    vpr('map', tmp_path / 'more', *command[:2], '--add')
    assert Map(place_map.path).map_id == place_map.map_id
    vpr('map', tmp_path / 'drive', '--image-topic', ','.join(TOPICS), *command)
    assert 'relief' in Map(place_map.path).records


@pytest.mark.parametrize('version', [1, 2, 3])
def test_a_stored_map_takes_another_recording(tmp_path, version):
    unpack(version, tmp_path)
    old, more = Map(tmp_path / 'map'), tmp_path / 'further'
    write_drive(more, Street(60, seed=5), ((float(x), clear) for x in range(50, 56)))
    vpr('map', more, '--add', '--out', old.path)
    new = Map(old.path)
    assert new.places.positions[len(old.places) :, 0].tolist() == list(range(50, 56))
    selection = '--selection', tmp_path / 'selection.yaml'
    vpr('evaluate', new.path, more, '--out', tmp_path / 'itself', '--radius', 0, *selection)
    assert summary(tmp_path / 'itself')['techniques']['hog']['recall_at_1'] == 1
    assert f'{len(old.places) + 6} places' in vpr('inspect', new.path)


@pytest.mark.parametrize('renewed', [False, True])
def test_a_map_that_lists_no_recordings_knows_them_by_their_images(
    street, tmp_path, renewed, caplog
):
    out = tmp_path / 'map'
    if renewed:
        vpr('renew', street / 'map', street / 'ref', '--out', out)
        (out / 'images.npy').unlink()
    else:
        shutil.copytree(street / 'map', out)
    manifest = json.loads((out / 'map.json').read_text()) | {'version': 2}
    del manifest['recordings']
    (out / 'map.json').write_text(json.dumps(manifest))
    np.save(out / 'places.npy', repack_fields(np.load(out / 'places.npy')[['stamp', 'pose']]))
    command = '--out', out, '--techniques', 'relief'
    assert 'give them as SOURCE' in refusal('map', *command)
    assert 'another recording' in refusal('map', street / 'query', *command)
    vpr('map', street / 'ref', *command)
    assert ("each place's first image" in caplog.text) == renewed
    vpr('evaluate', out, street / 'ref', '--out', tmp_path / 'run', '--radius', 0)
    assert summary(tmp_path / 'run')['techniques']['relief']['recall_at_1'] == 1


def test_stored_sketches_checkpoints_and_trained_techniques_still_serve(tmp_path):
    unpack(2, tmp_path)
    codes, sketches = (
        np.load(tmp_path / f'map/techniques/hog/{name}.npy') for name in ('descriptors', 'sketches')
    )
    assert np.unpackbits(sketch(codes, 8 * sketches.shape[1]) ^ sketches).mean() < 1e-3
    before, log = summary(tmp_path / 'run'), RunLog(tmp_path / 'run')
    assert log.checkpoint()[0] == 4
    with recording(log.path, Evaluator(log.info, log.places), log.places) as evaluator:
        assert evaluator.summary()['pairs'] == before['pairs']
    vpr('map', tmp_path / 'query', '--out', tmp_path / 'new', '--techniques', tmp_path / 'white')
    assert Map(tmp_path / 'new').records['white'].shape == [81]


def test_stored_ninth_bits_still_sharpen_the_best_scores(tmp_path):
    unpack('2_crowded', tmp_path)
    places, queries = (np.load(tmp_path / f'{name}.npy') for name in ('places', 'queries'))

    def error():
        index = VectorIndex.open(tmp_path / 'index', len(places))
        best = [index.compare(query).raw.max() for query in queries]
        return np.std(best - (queries @ places.T).max(axis=1))

    with_them = error()
    (tmp_path / 'index/ninth_bits.npy').unlink()
    assert with_them < 0.7 * error() < 1e-3
