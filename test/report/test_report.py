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
from support import ROOT, files, needs, read_csv, refusal, summary, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.report.latex import escape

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
    vpr('report', street_run, root / HOSTILE, '--out', root / 'out', '--primary', 'HOG')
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


def test_no_file_shows_a_path_of_this_machine(report, street):
    for name, content in files(report).items():
        assert os.fsencode(street.parent) not in content, name
    command = 'robot.launch.py map:=map selection:=selection.yaml image:=/camera/image_raw</pre>'
    assert command in (report / 'report.html').read_text()


def test_not_run_never_looks_like_zero(report):
    rows = (report / 'tables/mape.tex').read_text().splitlines()
    assert re.fullmatch(r'hog\+other & not run & 100\.0 \\\\', rows[-3])
    texts = list(ET.parse(report / 'figures/complementarity_hog.svg').getroot().itertext())
    assert (texts.count('not run'), texts.count('no misses')) == (2, 1)


def test_latex_holds_names_as_text():
    assert escape('a_b 5% {x}') == r'a\_b 5\% \{x\}'
    assert escape('\\input|[é] 猫\n') == (
        r'\textbackslash{}input\textbar{}{[}\'{e}{]} (U+732B)(U+000A)'
    )


def test_the_latex_compiles(report, tmp_path):
    if not shutil.which('pdflatex'):
        pytest.skip('needs pdflatex, which is too large to install for CI')
    parts = [f'\\input{{{file}}}' for file in report.glob('tables/*.tex')]
    parts += [f'\\includegraphics{{{file}}}' for file in report.glob('figures/*.pdf')]
    start = r'\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}'
    (tmp_path / 'all.tex').write_text('\n\n'.join([start, *parts, r'\end{document}']))
    command = 'pdflatex', '-halt-on-error', '-no-shell-escape', 'all.tex'
    subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)


def test_a_report_of_the_last_release_is_replaced_whole(street_run, tmp_path):
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    page = f'{policy}<title>Which pair?</title> svg+xml;base64,b2xk" <code>selection_7.yaml</code>'
    old = {'figures/old.svg': 'old', 'tables/sets.csv': '', 'selection_7.yaml': ''}
    for name, text in {'report.html': page, **old}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    vpr('report', street_run, '--out', tmp_path, '--overwrite')
    assert not set(old) & set(files(tmp_path))


def check_layout_and_links(browser, report):
    """No table or cell may overflow on a desk, on a phone, or within the margins of A4."""
    overflowing = """
        const edge = document.body.getBoundingClientRect().right + 1;
        return [...document.querySelectorAll('table, td, img, .map')].filter(each =>
            each.getBoundingClientRect().right > edge
            || each.tagName == 'TD' && each.scrollWidth > each.clientWidth + 1).length"""
    browser.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
    for media, width in (('print', round(182 / 25.4 * 96)), ('screen', 360), ('screen', 1280)):
        size = {'width': width, 'height': 800, 'deviceScaleFactor': 1, 'mobile': False}
        browser.execute_cdp_cmd('Emulation.setDeviceMetricsOverride', size)
        browser.execute_cdp_cmd('Emulation.setEmulatedMedia', {'media': media})
        assert browser.execute_script('return document.documentElement.scrollWidth') <= width
        assert browser.execute_script(overflowing) == 0
    links = browser.execute_script("return [...document.links].map(a => a.getAttribute('href'))")
    assert all(browser.find_elements('css selector', link) for link in links if link[0] == '#')
    assert {link for link in links if link[0] != '#'} == set(files(report)) - {'report.html'}
    unlinked = 'table:not(.table:has(a[href$=".csv"]):has(a[href$=".tex"]) *)'
    assert not browser.find_elements('css selector', unlinked)


def check_clicks(browser):
    """The street's frames are a metre apart, from 0, so an area's frames tell where it is."""
    areas = browser.find_elements('css selector', '.map input')
    for area in sorted(areas, key=lambda each: each.location['x'])[5::9]:
        area.click()
        shown = "return [...document.querySelectorAll('.square')].filter(e => e.offsetHeight)"
        (panel,) = browser.execute_script(shown)
        assert panel.text.startswith(f'{area.get_attribute("title")} at')
        x, frame = (float(re.search(f'{key} ([\\d.]+)', panel.text)[1]) for key in ('x', 'Frame'))
        assert abs(frame - 1 - x) <= 1
        assert re.search(r'\ncohog: (right|wrong)\n[\d.]+ m.* off', panel.text)
        assert len(panel.find_elements('css selector', '.tiles:first-of-type img')) == 4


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
        browser.get(address)
        drawn = browser.execute_script('return [...document.images].map(i => i.naturalWidth)')
        assert len(drawn) > 15
        assert all(drawn)
        check_layout_and_links(browser, report)
        check_clicks(browser)
        dark = {'features': [{'name': 'prefers-color-scheme', 'value': 'dark'}]}
        browser.execute_cdp_cmd('Emulation.setEmulatedMedia', dark)
        paper = 'return getComputedStyle(document.documentElement).backgroundColor'
        assert max(map(int, re.findall(r'\d+', browser.execute_script(paper)))) < 50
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
    beyond = read_csv(tmp_path / 'report/tables/areas.csv')[-1]
    assert (beyond['x'], beyond['failed'], beyond['cause']) == ('50.5', '2', 'it is off the map')


def test_bad_runs_are_named(street_run, report, tmp_path):
    assert 'no run at' in refusal('report', tmp_path / 'none', '--out', tmp_path / 'out')
    assert 'given twice' in refusal('report', street_run, street_run, '--out', tmp_path / 'out')
    assert 'exists' in refusal('report', street_run, '--out', report)
    for flags, words in {
        '--primary=x': 'choices: cohog, hog',
        '--latency-budget=1e-9': 'fastest',
    }.items():
        assert words in refusal('report', street_run, '--out', tmp_path / 'out', flags)


def test_the_api_page_runs():
    code = '\n'.join(
        re.findall(r'```python\n(.*?)```', (ROOT / 'docs/api.md').read_text(), re.DOTALL)
    )
    assert 'Use edges + texture' in subprocess.check_output([sys.executable, '-c', code], text=True)
