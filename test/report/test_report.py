import json
import os
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest
import yaml
from support import ROOT, needs, read_csv, refusal, summary, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.evaluation.run_log import RunLog

HOSTILE = '=1+1 <img src=x onerror=alert(1)> $x^$'


@pytest.fixture(scope='module')
def report(street_run, tmp_path_factory):
    """A report on the street and on an imported run with another set of techniques."""
    root = tmp_path_factory.mktemp('report')
    for name, strength in (('hog', 50), ('other', 2)):
        np.save(
            root / f'{name}.npy',
            np.random.default_rng(0).standard_normal((30, 30)) + strength * np.eye(30),
        )
    np.save(root / 'truth.npy', np.arange(30))
    vpr('import', root, '--truth', root / 'truth.npy', '--out', root / HOSTILE)
    vpr('report', street_run, root / HOSTILE, '--out', root / 'out')
    return root / 'out'


def test_the_tables_agree_with_the_runs_summary(report, street_run):
    expected, pair = summary(street_run), read_csv(report / 'tables/pairs.csv')[0]
    for key in ('mape', 'fused_recall_at_1'):
        assert float(pair[key]) == expected['pairs']['cohog+hog'][key]
    for row in read_csv(report / 'tables/techniques.csv')[:2]:
        for key in ('recall_at_1', 'calibrated_recall_at_1'):
            assert float(row[key]) == expected['techniques'][row['technique']][key]


def test_names_stay_text(report):
    assert read_csv(report / 'tables/datasets.csv')[1]['dataset'] == f"'{HOSTILE}"
    page = (report / 'report.html').read_text(encoding='utf-8')
    assert '<img src=x' not in page
    assert '&lt;img src=x' in page
    texts = [
        text
        for file in report.glob('figures/*.svg')
        for text in ET.parse(file).getroot().itertext()
    ]
    assert HOSTILE in texts


def test_a_technique_without_misses_has_no_complementarity(report):
    (row,) = (
        r
        for r in read_csv(report / 'tables/bounds.csv')
        if (r['primary'], r['other']) == ('hog', 'other')
    )
    assert (row['datasets'], row['median']) == ('0', '')
    assert not any(
        re.search(r'\bnan\b', file.read_text(), re.IGNORECASE) for file in report.glob('tables/*')
    )


def test_the_page_shows_rescues_and_says_who_was_left_out(report):
    page = (report / 'report.html').read_text(encoding='utf-8')
    assert 'hog: wrong' in page
    assert 'some runs lack them: cohog, other' in page


@pytest.mark.browser
def test_a_browser_shows_the_page_without_errors_or_requests(report):
    chromium, driver = shutil.which('chromium'), shutil.which('chromedriver')
    needs(chromium and driver, 'chromium and chromedriver')
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = 'disable-gpu disable-quic no-first-run disable-background-networking '
    quiet += 'disable-component-update disable-sync'
    for flag in [
        'headless',
        'host-resolver-rules=MAP * ~NOTFOUND',
        *quiet.split(),
        *['no-sandbox'] * (os.geteuid() == 0),
    ]:
        options.add_argument(f'--{flag}')
    options.set_capability('goog:loggingPrefs', {'browser': 'ALL', 'performance': 'ALL'})
    address = (report / 'report.html').as_uri()
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        for width in (1280, 360):
            size = {'width': width, 'height': 800, 'deviceScaleFactor': 1, 'mobile': False}
            browser.execute_cdp_cmd('Emulation.setDeviceMetricsOverride', size)
            browser.get(address)
            assert browser.execute_script('return document.documentElement.scrollWidth') <= width
            drawn = browser.execute_script('return [...document.images].map(i => i.naturalWidth)')
            assert len(drawn) > 15
            assert all(drawn)
        assert browser.get_log('browser') == []
        events = [
            json.loads(entry['message'])['message'] for entry in browser.get_log('performance')
        ]
    requests = [
        event['params'] for event in events if event['method'] == 'Network.requestWillBeSent'
    ]
    fetched = {each['request']['url'] for each in requests if each['documentURL'] == address}
    assert {url for url in fetched if not url.startswith('data:')} == {address}


def test_the_selection_file_is_confirmed_frozen(street, street_run, tmp_path):
    vpr('report', street_run, '--out', tmp_path / 'report')
    file = tmp_path / 'report/selection.yaml'
    choice = yaml.safe_load(file.read_text())
    assert choice['map_id'] == summary(street_run)['map_id']
    vpr('evaluate', street / 'map', street / 'ref', '--out', tmp_path / 'run', '--selection', file)
    assert {frame.answer.selection.techniques for frame in RunLog(tmp_path / 'run')} == {
        tuple(choice['techniques'])
    }
    assert summary(tmp_path / 'run')['selected']['recall_at_1'] == 1


def test_a_new_radius_comes_from_the_log(street, street_run, tmp_path):
    vpr('report', street_run, '--out', tmp_path / 'report', '--radius', 0.5, '--radii', 0.5, 10)
    vpr('evaluate', street / 'map', street / 'query', '--out', tmp_path / 'run', '--radius', 0.5)
    expected = summary(tmp_path / 'run')['pairs']['cohog+hog']
    assert (
        float(read_csv(tmp_path / 'report/tables/pairs.csv')[0]['fused_recall_at_1'])
        == expected['fused_recall_at_1']
    )
    best = np.array([frame.hypotheses['hog'].best for frame in RunLog(street_run)])
    for row in read_csv(tmp_path / 'report/tables/recall_at_n.csv'):
        if row['technique'] == 'hog':
            assert float(row['recall_at_1']) == np.mean(
                np.abs(best - np.arange(40)) <= float(row['radius'])
            )


def test_standstills_and_frames_off_the_map_are_counted(street, tmp_path):
    drive = [*range(10), *[9] * 5, 50, 51]
    write_drive(tmp_path / 'query', Street(40, seed=1), ((float(x), clear) for x in drive))
    vpr(
        'evaluate',
        street / 'map',
        tmp_path / 'query',
        '--out',
        tmp_path / 'run',
        '--techniques',
        'hog',
    )
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    (counts,), (hog,) = (
        read_csv(tmp_path / f'report/tables/{name}.csv') for name in ('datasets', 'techniques')
    )
    assert (counts['standstill'], counts['no_place_in_range']) == ('5', '2')
    assert (float(hog['recall_at_1']), float(hog['recall_moving_in_range'])) == (15 / 17, 1)


def test_bad_runs_are_named(street_run, report, tmp_path):
    assert 'no run at' in refusal('report', tmp_path / 'none', '--out', tmp_path / 'out')
    assert 'given twice' in refusal('report', street_run, street_run, '--out', tmp_path / 'out')
    assert 'exists' in refusal('report', street_run, '--out', report)


def test_the_api_page_runs():
    code = '\n'.join(
        re.findall(r'```python\n(.*?)```', (ROOT / 'docs/api.md').read_text(), re.DOTALL)
    )
    assert 'Use edges + texture' in subprocess.check_output([sys.executable, '-c', code], text=True)
