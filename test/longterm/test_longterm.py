import json
import re
import shutil
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api
import yaml
from scipy import stats
from support import read_csv, refusal, summary, vpr
from traversals import START, write_traversal

from vpr_complement.longterm.manifest import PRESET, Recording, read_manifest
from vpr_complement.longterm.tables import longterm_tables
from vpr_complement.longterm.trend import fit_trend
from vpr_complement.report.ageing_views import verdicts
from vpr_complement.techniques.methods.hog import Hog

DAYS = [40, -80, 120, 160, -200]
ORDER = np.random.default_rng(0).permutation(40)
"""A metre of the 40 is rebuilt each 8 days, so recall falls by 31 points in 100 days."""


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp('site')
    write_traversal(root, 0, 40, name='gallery')
    write_traversal(root, 1, 40, range(20), name='poor')
    for day in DAYS:
        write_traversal(root, day, 40, set(ORDER[: abs(day) // 8]), name=f'changed{day}')
        write_traversal(root, day, 40, set(np.roll(ORDER, day // 7)[:6]), name=f'same{day}')
    return root


def manifest(site, folder, kind='changed', **entries):
    queries = [str(site / f'{kind}{day}') for day in DAYS]
    content = {'galleries': [str(site / 'gallery')], 'queries': queries, 'techniques': ['hog']}
    content |= {'radii': [0.5, 25], 'spacing': 0.5} | entries
    (folder / 'manifest.yaml').write_text(yaml.safe_dump(content))
    return folder / 'manifest.yaml'


def trend(out, **where):
    where = {'measure': 'recall_at_1', 'radius': 0.5, 'queries': 'all', 'technique': 'hog'} | where
    rows = json.loads((out / 'longterm.json').read_text())['trends']
    return next(row for row in rows if where.items() <= row.items())


def test_the_fit_and_its_interval_match_scipy_and_statsmodels():
    random = np.random.default_rng(0)
    days = random.integers(500, size=12)
    values = 0.5 - days / 2000 + random.normal(0, 0.03, 12)
    ours = fit_trend(days.tolist(), values.tolist())
    theirs = statsmodels.api.OLS(values, statsmodels.api.add_constant(days)).fit()
    assert ours.slope == pytest.approx(1e4 * stats.linregress(days, values).slope)
    assert (ours.low, ours.high) == pytest.approx(1e4 * theirs.conf_int()[1])
    ages = np.arange(round(1.5 * days.max()) + 1)
    band = theirs.get_prediction(statsmodels.api.add_constant(ages)).conf_int()
    day = np.ceil((0.3 - theirs.params[0]) / theirs.params[1])
    assert ours.crossing(0.3) == (day, *(band <= 0.3).argmax(axis=0))
    assert fit_trend([1, 2], [0.5, 0.4]) is fit_trend([3, 3, 3], [0.5, 0.4, 0.3]) is None
    assert fit_trend([1, 2, 3], [0.5] * 3).crossing(0.2) == (None, None, None)


@pytest.mark.parametrize(
    ('recalls', 'words'),
    [
        (
            [1, 0.8, 0.6, 0.4],
            r'Renew g, mapped on 2020-01-01, by 2020-07-(19|20)\. .* starts at 100%',
        ),
        ([0.9, 0.899, 0.897, 0.896], 'Keep g, mapped on 2020-01-01, until 2021-08-23'),
        ([0.9, 0.5, 0.95, 0.6], 'no date to renew by yet.* scatter'),
        ([0.15, 0.12, 0.1, 0.05], 'too poor even when it is fresh'),
        ([0.9, 0.8], 'A trend takes three queries'),
    ],
)
def test_the_date_to_renew_by_stays_within_reach_of_the_data(recalls, words):
    """The first line starts at 120%, and the second would reach its floor after 35 years."""
    start = date(2020, 1, 1)
    results = [
        SimpleNamespace(
            gallery=Recording('g', Path(), start),
            query=Recording(f'q{n}', Path(), start + timedelta(100 * n)),
            figures={
                5: {
                    'pairs': {},
                    'techniques': {
                        'a': {'n': 9, 'recall_at_1': recall, 'calibrated_recall_at_1': recall}
                    },
                }
            },
        )
        for n, recall in enumerate(recalls, 1)
    ]
    assert re.search(words, verdicts(longterm_tables(results, None))[0])


def test_a_known_rate_of_change_is_found_and_each_image_is_described_once(
    site, tmp_path, monkeypatch
):
    described, describe = [], Hog.describe
    monkeypatch.setattr(
        Hog,
        'describe',
        lambda self, view: described.append(view.image.shape) or describe(self, view),
    )
    queries = {f'Q{day}': str(site / f'changed{day}') for day in DAYS}
    queries['<b>=night'] = {'path': str(site / 'poor'), 'date': '2015-01-11', 'unusual': 'night'}
    galleries = {'good': str(site / 'gallery'), 'poor': str(site / 'poor')}
    file, out = (
        manifest(site, tmp_path, galleries=galleries, queries=queries, floor=0.5),
        tmp_path / 'out',
    )
    printed = vpr('longterm', file, '--out', out)
    assert described.count((96, 128, 3)) == 7 * 40
    usual = trend(out, gallery='good', queries='usual')
    assert usual['slope'] == pytest.approx(-31.25, abs=3)
    assert usual['low'] <= usual['slope'] <= usual['high'] < 0
    assert abs((date.fromisoformat(usual['crosses_floor']) - START.date()).days - 160) < 15
    assert trend(out, gallery='good')['slope'] > usual['slope'] + 5
    assert [row['gallery'] for row in read_csv(out / 'tables/ranking.csv')] == ['good', 'poor']
    assert 'hog on good, at 0.5 m' in printed
    assert f'Renew good, mapped on {START.date()}, by {usual["crosses_floor"]}.' in printed
    assert '<b>=' not in (out / 'report.html').read_text()

    vpr('map', site / 'gallery', '--out', tmp_path / 'map', '--techniques', 'hog', '--spacing', 0.5)
    vpr(
        'evaluate',
        tmp_path / 'map',
        site / 'changed-80',
        '--out',
        tmp_path / 'run',
        '--radius',
        0.5,
    )
    rows = read_csv(out / 'tables/recalls.csv')
    row = next(
        r for r in rows if (r['gallery'], r['query'], r['radius']) == ('good', 'Q-80', '0.5')
    )
    assert (row['days'], float(row['recall_at_1'])) == (
        '80',
        summary(tmp_path / 'run')['techniques']['hog']['recall_at_1'],
    )


def test_an_unchanging_site_has_no_trend_and_an_interrupted_run_resumes(
    site, tmp_path, monkeypatch
):
    file, describe, calls = manifest(site, tmp_path, 'same'), Hog.describe, []

    def failing(self, view):
        calls.append(None)
        if len(calls) == 150:
            raise OSError('power cut')
        return describe(self, view)

    monkeypatch.setattr(Hog, 'describe', failing)
    assert 'power cut' in refusal('longterm', file, '--out', tmp_path / 'out')
    assert 'no sure fall' in vpr('longterm', file, '--out', tmp_path / 'out')
    assert len(calls) < 6 * 40 + 15
    found = trend(tmp_path / 'out')
    assert found['low'] <= 0 <= found['high']
    assert found['crosses_floor'] is None
    assert 'started with other exact' in refusal(
        'longterm', file, '--out', tmp_path / 'out', '--exact'
    )


def test_trained_techniques_and_pairs_age_beside_the_others(site, tmp_path):
    training = [str(site / name) for name in ('gallery', 'same40')]
    vpr('longterm', manifest(site, tmp_path, train=training), '--out', tmp_path / 'out')
    for measure in ('fused_recall_at_1', 'mape'):
        assert trend(tmp_path / 'out', technique='hog+hog_trained', measure=measure)['high'] < 0
    assert (tmp_path / 'out/figures/second_covers_first_0.5m.svg').exists()


def test_the_preset_runs_on_whichever_traversals_there_are(site, tmp_path):
    preset = yaml.safe_load(PRESET.read_text())
    assert (len(preset['galleries']), len(preset['queries'])) == (3, 15)
    assert 'it needs one of 2015-10-29-12-18-17' in refusal(
        'longterm', tmp_path, '--out', tmp_path / 'out'
    )
    shutil.copytree(site / 'gallery', tmp_path / '2015-10-30-13-52-14')
    shutil.copytree(site / 'changed40', tmp_path / '2014-12-17-18-18-43')
    printed = vpr('longterm', tmp_path, '--out', tmp_path / 'out', '--exact', '--techniques', 'hog')
    assert 'left out: G1, G3, Q01' in printed
    rows = read_csv(tmp_path / 'out/tables/recalls.csv')
    assert [(r['gallery'], r['query'], r['unusual'], r['radius'], r['n']) for r in rows] == [
        ('G2', 'Q09', 'night', radius, '40') for radius in ('5.0', '25.0')
    ]


@pytest.mark.parametrize(
    ('text', 'words'),
    [
        ('', 'expected some of the entries'),
        ('galeries: [a]', 'unknown entry galeries'),
        ('galleries: [a]\nqueries: [none]', 'none, which does not exist'),
        ('galleries: [a]', 'has no queries'),
        ('galleries: [a]\nqueries: {q: b, q: a}', 'q stands twice'),
        ('galleries: [a]\nqueries: [{path: b, date: 01/02/2015}]', 'as YYYY-MM-DD'),
        ('galleries: [a]\nqueries: [b]\ntrain: [b]', 'trains on its own query'),
        ('galleries: [a]\nqueries: [b]\nradii: [-1]', 'distances in metres'),
        ('galleries: [a]\nqueries: [b]\nfloor: 20', 'floor must be a number from 0 to 1'),
        ('galleries: [a]\nqueries: [b]\ntechniques: hog', 'come nowhere within 25 m'),
    ],
)
def test_a_bad_manifest_gets_one_line(tmp_path, text, words):
    write_traversal(tmp_path, 0, 2, name='a')
    log = write_traversal(tmp_path, 1, 2, name='b') / 'gps/ins.csv'
    log.write_text(log.read_text().replace(',5735', ',5739'))
    (tmp_path / 'manifest.yaml').write_text(text)
    assert words in refusal('longterm', tmp_path / 'manifest.yaml', '--out', tmp_path / 'out')


def test_names_that_look_like_dates_or_numbers_stay_as_written(tmp_path):
    for name in ('2015-11-12', '010'):
        (tmp_path / name).mkdir()
    (tmp_path / 'm.yaml').write_bytes(b'\xef\xbb\xbfGalleries: 2015-11-12\r\nQUERIES:\r\n- 010\r\n')
    found = read_manifest(tmp_path / 'm.yaml', {})
    assert [each.path.name for each in found.galleries + found.queries] == ['2015-11-12', '010']
