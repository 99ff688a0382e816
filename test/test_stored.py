"""What released versions have stored. The archives hold synthetic data, and never change."""

import zipfile

import numpy as np
import pytest
from support import ROOT, summary, vpr

from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.maps.search.vectors import VectorIndex, sketch


def unpack(version, folder):
    with zipfile.ZipFile(ROOT / f'test/stored/version_{version}.zip') as archive:
        archive.extractall(folder)


@pytest.mark.parametrize('version', [1, 2])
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
