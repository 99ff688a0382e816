"""The first paper's figures, from the scores that it was computed on."""

import pytest
from support import read_csv, summary, vpr

# Waheed et al. (2021), Table II, SPED column.
PRINTED = {
    'alexnet+amosnet': 81.3,
    'alexnet+calc': 59.6,
    'alexnet+cohog': 63.4,
    'alexnet+hog': 65.2,
    'alexnet+hybridnet': 81.7,
    'alexnet+netvlad': 76.2,
    'alexnet+regionvlad': 67.2,
    'amosnet+calc': 81.3,
    'amosnet+cohog': 84.1,
    'amosnet+hog': 82.8,
    'amosnet+hybridnet': 82.5,
    'amosnet+netvlad': 86.1,
    'amosnet+regionvlad': 84.0,
    'calc+cohog': 59.1,
    'calc+hog': 60.1,
    'calc+hybridnet': 59.1,
    'calc+netvlad': 74.4,
    'calc+regionvlad': 64.4,
    'cohog+hog': 62.9,
    'cohog+hybridnet': 83.1,
    'cohog+netvlad': 74.6,
    'cohog+regionvlad': 64.0,
    'hog+hybridnet': 82.5,
    'hog+netvlad': 74.6,
    'hog+regionvlad': 68.6,
    'hybridnet+netvlad': 83.0,
    'hybridnet+regionvlad': 83.0,
    'netvlad+regionvlad': 77.5,
}
# These three rows repeat a neighbouring row in print.
MISPRINTED = {'calc+hybridnet': 81.4, 'hog+netvlad': 76.8, 'hybridnet+netvlad': 85.5}
# Zaffar et al. (2021), Corridor within two frames.
CORRIDOR = {
    'hybridnet': 0.901,
    'amosnet': 0.847,
    'alexnet': 0.685,
    'netvlad': 0.676,
    'cohog': 0.622,
    'hog': 0.477,
    'regionvlad': 0.432,
    'calc': 0.324,
}


@pytest.fixture(scope='module')
def sped(data, tmp_path_factory):
    run = tmp_path_factory.mktemp('published') / 'sped'
    vpr(
        'import',
        data / 'published/sped',
        '--truth',
        data / 'published/sped_ground_truth_new.npy',
        '--out',
        run,
    )
    return run


def test_table_two_reproduces_but_for_its_three_misprints(sped, tmp_path):
    vpr('report', sped, '--out', tmp_path)
    reported = {
        row['techniques']: 100 * float(row['mape on sped'])
        for row in read_csv(tmp_path / 'tables/mape.csv')
    }
    assert reported == pytest.approx(PRINTED | MISPRINTED, abs=0.1)
    assert reported == {name: 100 * pair['mape'] for name, pair in summary(sped)['pairs'].items()}
    assert all(abs(reported[name] - PRINTED[name]) > 1 for name in MISPRINTED)


def test_the_selector_beats_the_best_calibrated_technique_on_sped(sped):
    result = summary(sped)
    best = max(each['calibrated_recall_at_1'] for each in result['techniques'].values())
    assert result['selected']['recall_at_1'] >= 0.875
    assert result['selected']['recall_at_1'] > best
    assert result['selected']['tracked_recall_at_1'] is None


def test_vpr_benchs_corridor_results_import_as_they_are(data, tmp_path):
    vpr(
        'import',
        data / 'published/corridor',
        '--truth',
        data / 'corridor/ground_truth_new.npy',
        '--out',
        tmp_path,
    )
    techniques = summary(tmp_path)['techniques']
    assert len(techniques) == 10
    assert {name: round(techniques[name]['recall_at_1'], 3) for name in CORRIDOR} == CORRIDOR
