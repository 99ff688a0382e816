"""Bad input, what is never overwritten, and the package's shape."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ROOT, refusal, start_vpr, summary, vpr

from vpr_complement.core.records import Answer, Fix, Selection
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import Map
from vpr_complement.report.matches import CAPTION, GREEN, TILE_WIDTH, draw_matches
from vpr_complement.ros.launch.graph import parameter_descriptions
from vpr_complement.sources.pixels import Compressed, decode


@pytest.mark.parametrize('command', ['evaluate', 'replay'])
def test_bad_input_gets_one_line_with_the_cause_and_the_choices(street, tmp_path, command):
    def refused(place_map, source, *more):
        return refusal(command, place_map, source, '--out', tmp_path / 'run', *more)

    place_map, query = street / 'map', street / 'query'
    bare = shutil.copytree(query, tmp_path / 'bare', ignore=shutil.ignore_patterns('*.csv'))
    assert 'no map at' in refused(tmp_path / 'none', query)
    assert "no technique 'sift'; choices: cohog, hog" in refused(
        place_map, query, '--techniques', 'sift'
    )
    assert 'choices: cohog, hog' in refused(place_map, query, '--pinned', 'gem')
    assert 'holds no images and no bag; folders in it that do' in refused(place_map, street)
    assert command == 'replay' or 'has no poses: add a poses.csv' in refused(place_map, bare)
    assert 'does not exist' in refused(place_map, tmp_path / 'none')
    assert 'radius must be' in refused(place_map, query, '--radius', '-0.5')
    assert 'built without --exact' in refused(place_map, query, '--exact')
    assert 'unrecognized' in refused(place_map, query, '--radios', '2')
    assert not (tmp_path / 'run').exists()


def test_truth_in_another_frame_gives_no_figures(street, tmp_path):
    rows = ''.join(f'{index:04}.jpg,{{}},{index / 1e5}\n' for index in range(5))
    command = (
        'evaluate',
        street / 'map',
        street / 'query',
        '--out',
        tmp_path / 'run',
        '--truth',
        tmp_path / 't.csv',
    )
    (tmp_path / 't.csv').write_text('image,latitude,longitude\n' + rows.replace('{}', '51.7'))
    assert 'gives latitudes' in refusal(*command)
    (tmp_path / 't.csv').write_text('image,x,y\n' + rows.replace('{}', '9000'))
    assert 'in range of any place' in refusal(*command)


def test_output_is_replaced_only_when_asked_and_only_if_it_is_ours(street, tmp_path):
    command = 'evaluate', street / 'map', street / 'query', '--techniques', 'hog', '--out'
    (tmp_path / 'thesis.tex').write_text('years')
    assert 'holds something else' in refusal(*command, tmp_path, '--overwrite')
    assert 'no map of ours' in refusal(
        'map', street / 'ref', '--out', tmp_path, '--techniques', 'hog'
    )
    vpr(*command, tmp_path / 'run', '--radius', 1)
    assert '--overwrite' in refusal(*command, tmp_path / 'run', '--radius', 3)
    assert summary(tmp_path / 'run')['radius'] == 1
    vpr(*command, tmp_path / 'run', '--radius', 3, '--overwrite')
    assert (summary(tmp_path / 'run')['radius'], len(RunLog(tmp_path / 'run'))) == (3, 40)
    vpr('bag', street / 'query', '--out', tmp_path / 'bag')
    assert 'holds the input' in refusal(
        'bag', tmp_path / 'bag', '--out', tmp_path / 'bag', '--overwrite'
    )
    assert (tmp_path / 'thesis.tex').read_text() == 'years'


def test_the_viewers_strip_shows_the_frame_and_each_match(street):
    place_map, frame = Map(street / 'map'), np.full((60, 80), 200, np.uint8)
    answer = Answer(Selection(('cohog', 'hog'), ''), 7, Fix(7, 0.99, True))
    strip = draw_matches(frame, answer, {'cohog': None, 'hog': 7}, place_map)
    shown, nothing, match = (
        strip[CAPTION:, i * TILE_WIDTH : (i + 1) * TILE_WIDTH] for i in range(3)
    )
    assert (shown == 200).all()
    assert not nothing.any()
    original = decode(Compressed((street / 'ref/0007.jpg').read_bytes()))
    assert match.mean(axis=(0, 1)) == pytest.approx(original.mean(axis=(0, 1)), abs=2)
    assert tuple(strip[0, 0]) == GREEN


@pytest.mark.graph
def test_without_a_hub_the_demo_says_so_and_its_selection_still_changes(tmp_path):
    offline = {
        'HF_HUB_OFFLINE': '1',
        'HF_HOME': str(tmp_path / 'hub'),
        'XDG_CACHE_HOME': str(tmp_path / 'cache'),
    }
    process = start_vpr('demo', cwd=tmp_path, env=os.environ | offline)
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    for words in (
        'synthetic',
        'need no download: hog, cohog, relief',
        '$ vpr replay',
        'Selected: ',
        'a right pose came on the first frame, before it moved',
        'unknown to its odometry: a right pose came',
        'Wrong poses: 0 of',
        'Launch: ros2 launch',
    ):
        assert words in printed
    assert printed.count('Raw MAPE') == 1
    out = tmp_path / 'vpr_demo/1'
    frames = list(RunLog(out / 'synthetic_site'))
    assert len({frame.answer.selection.techniques for frame in frames[50:]}) > 1
    poses = json.loads((out / 'synthetic_site/summary.json').read_text())['poses']
    assert (poses['share'] > 0.5, poses['right']) == (True, 1)
    assert (out / 'report/report.html').exists()


@pytest.mark.parametrize('command', ['evaluate', 'import', 'report', 'map', 'bag'])
def test_commands_start_without_torch_or_ros(command):
    process = start_vpr(command, '--help', env=os.environ | {'PYTHONPROFILEIMPORTTIME': '1'})
    imported = {line.rpartition('|')[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert 'numpy' in imported
    assert not imported & {'torch', 'rclpy'}


def test_the_parameter_files_and_the_manual_name_real_parameters():
    known = set(parameter_descriptions())
    for name in ('robot', 'replay', 'nav2'):
        content = yaml.safe_load((ROOT / f'config/{name}.yaml').read_text())
        assert set(content['/**']['ros__parameters']) <= known
    table = (ROOT / 'docs/nodes.md').read_text().partition('## Parameters')[2]
    assert set(re.findall(r'^\| `(\w+)`', table, re.MULTILINE)) == known - {'use_sim_time'}


@pytest.mark.tools
def test_imports_point_one_way():
    linter = subprocess.run(
        [Path(sys.executable).with_name('lint-imports'), '--no-cache'],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert linter.returncode == 0, linter.stdout
    assert '2 kept' in linter.stdout
