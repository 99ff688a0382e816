"""A user's own techniques, from the examples of docs/own.md."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from robot import Camera, robot
from support import ROOT, refusal, summary, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.maps.map import Map
from vpr_complement.maps.naming import entries, named_techniques
from vpr_complement.techniques.plugins.python_class import OwnCode
from vpr_complement.techniques.view import View

PAGE = (ROOT / 'docs/own.md').read_text()
TINY = 'map', 'drive1', '--out', 'site_map', '--techniques', 'tiny.py:Tiny'


@pytest.fixture(autouse=True)
def workspace(street, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    for name in ('drive1', 'drive2'):
        Path(name).symlink_to(street / 'ref')
    for code, name in re.findall(r'```python\n(# (\w+\.py).*?)```', PAGE, re.DOTALL):
        Path(name).write_text(code)


def write_model(shape, kind=1, file='model.onnx', **options):
    """Write a model that gives its input, times a weight, as floats."""
    import onnx
    from onnx import helper

    nodes = [
        helper.make_node('Cast', ['pixels'], ['x'], to=1),
        helper.make_node('Mul', ['x', 'w'], ['y']),
    ]
    ends = [
        [helper.make_tensor_value_info(*each)] for each in (('pixels', kind, shape), ('y', 1, None))
    ]
    graph = helper.make_graph(
        nodes, 'own', *ends, [onnx.numpy_helper.from_array(np.ones(1, 'f4'), 'w')]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 13)], ir_version=8)
    onnx.save(model, file, **options)


@pytest.mark.networks
def test_the_pages_commands_run():
    write_model(['n', 3, 16, 16], save_as_external_data=True, size_threshold=0)
    for line in re.findall(r'^vpr (.*)', PAGE, re.MULTILINE):
        vpr(*shlex.split(line))
    recalls = {name: each['recall_at_1'] for name, each in summary('run')['techniques'].items()}
    assert recalls == {'hog': 1, 'mine': 1, 'stripes': 1, 'tiny': 1}
    vpr('map', 'drive1', '--out', 'second', '--techniques', 'tuned,stripes.py:Stripes')
    for name in ('stripes.py', 'model.onnx'):
        Path(name).unlink()
    for name in ('cache', 'tuned'):
        shutil.rmtree(name)
    vpr('evaluate', 'second', 'drive2', '--out', 'again')
    assert summary('again')['pairs']['stripes+tuned']['both'] == 40


@pytest.mark.networks
@pytest.mark.parametrize(
    ('shape', 'kind', 'expected'),
    [
        ([1, 3, 4, 6], 1, [(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225]),
        ([1, 'h', 'w', 3], 2, [255, 0, 0]),
        (['n', 1, 4, 6], 1, [76 / 255]),
    ],
)
def test_a_model_gets_the_pixels_that_its_input_asks_for(shape, kind, expected):
    write_model(shape, kind)
    technique = named_techniques('model.onnx')['model'].in_fp32()
    pixels = technique.infer(View(np.full((30, 40, 3), (0, 0, 255), np.uint8)))
    assert (pixels[2, 2] if kind == 2 else pixels[:, 2, 2]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.networks
def test_a_bad_model_is_named_and_another_model_never_passes_for_the_maps():
    write_model([1, 784])
    Path('cut.onnx').write_bytes(Path('model.onnx').read_bytes()[:40])
    assert 'must take one image' in refusal(*TINY[:-1], 'model.onnx')
    assert 'not a whole ONNX model' in refusal(*TINY[:-1], 'cut.onnx')
    write_model([1, 3, 8, 8])
    vpr(*TINY[:-1], 'model.onnx')
    write_model([1, 3, 9, 9])
    assert 'has a technique model already' in refusal(*TINY[:-1], 'model.onnx')


def test_edited_code_never_reuses_old_descriptors():
    vpr(*TINY)
    Path('tiny.py').write_text(Path('tiny.py').read_text().replace('(32, 24)', '(16, 12)'))
    assert 'has been edited' in refusal('evaluate', 'site_map', 'drive2', '--out', 'run')
    vpr(*TINY)
    assert np.load('site_map/techniques/tiny/descriptors.npy').shape == (40, 16 * 12)
    vpr('evaluate', 'site_map', 'drive2', '--out', 'run')


def test_a_map_runs_no_code_that_was_not_named_on_this_machine():
    Path('tiny.py').write_text(Path('tiny.py').read_text() + "open('ran', 'w').close()\n")
    vpr(*TINY)
    Path('ran').unlink()
    shutil.rmtree('cache')
    assert 'vpr techniques FOLDER/tiny.py:Tiny' in refusal(
        'evaluate', 'site_map', 'drive2', '--out', 'run'
    )
    assert not Path('ran').exists()
    vpr('techniques', 'tiny.py:Tiny')
    vpr('evaluate', 'site_map', 'drive2', '--out', 'run')


def add_to_tiny(code):
    """Give the file's new hash."""
    Path('tiny.py').write_text(Path('tiny.py').read_text() + code)
    return hashlib.sha256(Path('tiny.py').read_bytes()).hexdigest()


def test_a_map_can_call_only_the_class_that_was_named_with_the_file():
    digest = add_to_tiny("class Other(Tiny):\n    def __init__(self): open('ran', 'w').close()\n")
    vpr(*TINY)
    manifest = json.loads(Path('site_map/map.json').read_text())
    record = manifest['techniques']['tiny']
    record['settings'] = {'digest': digest, 'origin': 'tiny.py:Other'}
    described = json.dumps(['own_code', record['settings']]).encode()
    fitted = Path('site_map/techniques/tiny/fitted_usual.npy').read_bytes()
    record['fingerprint'] = hashlib.sha256(described + fitted).hexdigest()
    Path('site_map/map.json').write_text(json.dumps(manifest))
    command = 'evaluate', 'site_map', 'drive2', '--out', 'run'
    assert 'vpr techniques FOLDER/tiny.py:Other' in refusal(*command)
    assert not Path('ran').exists()
    vpr('techniques', 'tiny.py:Other')
    vpr(*command)


def test_a_file_that_version_0_2_approved_offers_its_only_class_and_nothing_else():
    def approve(digest):
        folder = Path('cache/vpr_complement/named')
        folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(digest.encode()).hexdigest()
        (folder / name).write_text(str(Path('tiny.py').resolve()))
        return digest

    digest = approve(add_to_tiny("def wipe(): open('ran', 'w').close()\n"))
    assert hasattr(OwnCode('tiny.py:Tiny', digest).instance, 'describe')
    with pytest.raises(VprError, match='only once you have named'):
        OwnCode('tiny.py:wipe', digest)
    with pytest.raises(VprError, match='only once you have named'):
        OwnCode('tiny.py:Tiny', approve(add_to_tiny('class Other: pass\n')))
    assert not Path('ran').exists()


def test_a_class_is_called_ready_only_after_it_has_been_fitted_and_has_described():
    def checked():
        (row,) = json.loads(vpr('techniques', '--json', 'tiny.py:Tiny'))
        return row['ready'], row['size']

    assert checked() == (True, 32 * 24)
    Path('tiny.py').write_text('class Tiny:\n    def describe(self, _): return [float("nan")]')
    assert checked() == (False, 1)


def test_an_installed_class_is_found_by_its_entry_point(monkeypatch, tmp_path):
    group, entry = re.search(r'entry-points\."(.*)"\]\n(.*)', PAGE).groups()
    Path('thumb-1.dist-info').mkdir()
    Path('thumb-1.dist-info/METADATA').write_text('Name: thumb\nVersion: 1\n')
    Path('thumb-1.dist-info/entry_points.txt').write_text(f'[{group}]\n' + entry.replace('"', ''))
    monkeypatch.syspath_prepend(tmp_path)
    listed = {row['name']: row['ready'] for row in json.loads(vpr('techniques', '--json'))}
    assert listed['thumb'] is None  # Listing runs no code, so it cannot tell.
    vpr(*TINY[:-1], 'Thumb')
    vpr('evaluate', 'site_map', 'drive2', '--out', 'run')
    assert summary('run')['techniques']['thumb']['recall_at_1'] == 1


@pytest.mark.parametrize(
    ('body', 'words'),
    [
        ('def describe(self, image): return 1 / 0', 'line 2: ZeroDivisionError'),
        ('def describe(self, image): return image[0, :, 0]', 'must be of one size'),
        ('pass', 'has no method describe'),
        ('def describe(', 'SyntaxError'),
    ],
)
def test_faults_of_the_users_code_are_named(body, words):
    Path('tiny.py').write_text(f'class Tiny:\n    {body}\n')
    assert words in refusal('techniques', 'tiny.py:Tiny')
    assert words in refusal(*TINY)
    assert not Path('site_map/map.json').exists()


def test_a_descriptor_that_is_not_finite_is_no_answer():
    Path('tiny.py').write_text('class Tiny:\n    def describe(self, _): return [1, float("nan")]')
    vpr(*TINY)
    vpr('evaluate', 'site_map', 'drive2', '--out', 'run')
    assert summary('run')['techniques']['tiny']['recall_at_1'] == 0


def test_entries_are_read_as_people_write_them():
    assert entries(' HOG+gem, Mine = a b/Net.onnx,x/My-File.py:MyNet,,hog') == [
        *(('hog', ''), ('gem', ''), ('mine', 'a b/Net.onnx'), ('mynet', 'x/My-File.py:MyNet'))
    ]


@pytest.mark.graph
def test_the_pages_node_and_class_join_the_live_graph(street, tmp_path):
    vpr(*TINY)
    with robot(street, map=str(tmp_path / 'site_map'), run=str(tmp_path / 'run')) as bot:
        camera = Camera(bot, truth=True)
        with subprocess.Popen([sys.executable, 'outside.py', 'site_map']) as node:
            try:
                bot.until(lambda: bot.node.count_subscribers('hypotheses/outside') == 3)
                bot.until(lambda: 'outside' in camera.show(3)['awake'])
                for place in range(4, 9):
                    camera.show(place)
            finally:
                node.kill()  # A bare rclpy.spin sometimes sleeps through SIGTERM.
    assert list(Map(tmp_path / 'site_map').records) == ['tiny']
    assert summary('run')['pairs']['outside+tiny']['both'] >= 3
