"""The accelerated networks against plain PyTorch."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import zscore
from support import start_vpr, summary

from bench.street import Street
from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import in_parallel
from vpr_complement.maps.layout import network_file
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.record import Loader
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.runtime.export import exported
from vpr_complement.runtime.quantization import compiler
from vpr_complement.runtime.session import Session
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.backbones import DINOV2_LAYERS, DINOV2_TOKENS, RESNET50_TRUNK
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.registry import TECHNIQUES
from vpr_complement.techniques.view import View

pytestmark = pytest.mark.networks
NETWORKS = ('gem', 'pyramid', 'dino_vlad')


@pytest.fixture(scope='module')
def plain(corridor_map):
    """The map's techniques, vocabulary and all, on PyTorch."""
    from bench.reference import torch_stages

    place_map, techniques = Map(corridor_map), {}
    for name in NETWORKS:
        technique = Loader(corridor_map).technique(name, place_map.records[name])
        techniques[name] = technique.running_on(torch_stages(name))
    return techniques


@pytest.mark.parametrize('name', NETWORKS)
def test_the_export_computes_what_pytorch_does(plain, name):
    ours, image = plain[name].in_fp32(), Street(5).view(2)
    assert ours.infer(View(image)) == pytest.approx(plain[name].infer(View(image)), abs=2e-3)


def test_the_input_is_what_the_models_own_preprocessing_gives():
    red = np.full((30, 40, 3), (0, 0, 255), np.uint8)
    expected = [(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225]
    assert network_input(View(red))[0, :, 100, 100] == pytest.approx(expected, abs=1e-5)


def test_the_pyramid_is_pytorchs_adaptive_max_pooling(plain):
    import torch

    view = View(Street(5).view(2))
    features = torch.from_numpy(plain['pyramid'].infer(view))
    grids = [
        torch.nn.functional.adaptive_max_pool2d(features, n).flatten(1).T for n in (1, 2, 3, 4)
    ]
    expected = torch.nn.functional.normalize(torch.cat(grids).flatten(), dim=0)
    assert plain['pyramid'].describe(view) == pytest.approx(expected.numpy(), abs=1e-6)


def test_vlad_equals_its_definition(plain):
    view, words = View(Street(5).view(2)), plain['dino_vlad'].fitted['vocabulary']
    sums = np.zeros(words.shape)
    for token in plain['dino_vlad'].infer(view):
        residuals = token / np.linalg.norm(token) - words
        nearest = np.linalg.norm(residuals, axis=1).argmin()
        sums[nearest] += residuals[nearest]
    sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    assert plain['dino_vlad'].describe(view) == pytest.approx(
        sums.ravel() / np.linalg.norm(sums), abs=1e-5
    )


def test_a_map_is_in_8_bits_at_equal_recall(data, plain, corridor_map, corridor_run):
    from vpr_complement.evaluation.run_log import RunLog

    def describe(frame):
        view = View(decode(frame.picture))
        return [plain[name].describe(view) for name in NETWORKS]

    places, queries = (
        list(in_parallel(describe, open_source(data / 'corridor' / p).frames()))
        for p in ('ref', 'query')
    )
    for index, name in enumerate(NETWORKS):
        scores = np.array([q[index] for q in queries]) @ np.array([p[index] for p in places]).T
        before = np.abs(scores.argmax(axis=1) - np.arange(111)) <= 2
        after = np.array([f.hypotheses[name].best in f.truth.places for f in RunLog(corridor_run)])
        lost, gained = (before & ~after).sum(), (after & ~before).sum()
        assert lost - gained <= 0.01 * 111 + 2 * math.sqrt(lost + gained)
        assert after.mean() == summary(corridor_run)['techniques'][name]['recall_at_1']
        for network in TECHNIQUES[name].chain:
            assert (
                network_file(corridor_map, network.name).stat().st_size
                < exported(network).stat().st_size / 2
            )


def float_layers(network, images, folder):
    """Compile a network, and count the layers that stay in fp32."""
    import onnx

    compiler.compile_network(network, [network_input(View(i)) for i in images], folder / 'a.onnx')
    graph = onnx.load(folder / 'a.onnx').graph
    floats = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    layers = (node for node in graph.node if node.op_type in ('Conv', 'MatMul', 'Attention'))
    return sum(node.input[1] in floats for node in layers)


def test_only_conditioning_lets_resnet_keep_its_ranking_in_8_bits(data, tmp_path, monkeypatch):
    """The distances correlate to 0.996 with it and 0.977 without, both well clear of the limit."""
    from vpr_complement.runtime.quantization import rounding

    frames = list(open_source(data / 'nordland_small/ref').frames())[:600:19]
    images = [decode(frame.picture) for frame in frames]
    assert float_layers(RESNET50_TRUNK, images, tmp_path) == 0
    monkeypatch.setattr(rounding, 'condition', lambda *_: {})
    assert float_layers(RESNET50_TRUNK, images, tmp_path) == 8


@pytest.mark.parametrize(
    ('network', 'verdicts', 'expected'),
    [
        (DINOV2_TOKENS, [True], 1),  # The patch embedding is never quantised.
        (DINOV2_TOKENS, [False, True], 1 + 2 * 4),  # Two of twelve blocks, of four layers each.
        (RESNET50_TRUNK, [False, False], 43),
    ],
)
def test_8_bits_are_given_up_as_far_as_they_spoil_the_ranking(
    tmp_path, monkeypatch, network, verdicts, expected
):
    """The verdicts are given, since real ones near the limit depend on the processor."""
    from vpr_complement.runtime.quantization import rounding

    remaining, street = iter(verdicts), Street(8)
    monkeypatch.setattr(compiler, 'ranks_alike', lambda *_: next(remaining))
    monkeypatch.setattr(rounding, 'condition', lambda *_: {})
    assert float_layers(network, list(map(street.view, range(8))), tmp_path) == expected


@pytest.mark.parametrize(('noise', 'alike'), [(0.02, True), (0.08, True), (0.2, False), (1, False)])
def test_rankings_are_alike_when_their_distances_correlate(noise, alike):
    outputs, errors = np.random.default_rng(0).normal(size=(2, 16, 4000))
    rounded = 3 * (outputs + noise * errors) + 5
    # For small independent errors, the correlation is about 1 / (1 + noise ** 2).
    assert (np.corrcoef(pdist(outputs), pdist(rounded))[0, 1] >= 0.985) == alike
    assert compiler.ranks_alike(outputs, rounded) == alike


@pytest.mark.parametrize('shape', [(1, 1), (2, 3, 3), (300, 20)])
def test_tiny_and_grey_images_give_finite_scores_and_blank_ones_no_answer(corridor_map, shape):
    matcher = Matcher(Map(corridor_map))
    for match in matcher.match(
        np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    ).values():
        assert match.similarities is None or np.isfinite(match.similarities).all()
    assert all(
        match.similarities is None for match in matcher.match(np.zeros(shape, np.uint8)).values()
    )


@pytest.fixture(scope='module')
def heads_map(data, tmp_path_factory):
    path = tmp_path_factory.mktemp('heads') / 'map'
    return build_map(data / 'corridor/ref', path, features='none').path


def test_the_heads_take_at_most_18_kb_a_place(heads_map):
    records = Map(heads_map).records
    assert all(each.descriptor_bytes == TECHNIQUES[name].size for name, each in records.items())
    assert sum(each.descriptor_bytes for each in records.values()) <= 18_000


def test_the_two_layers_are_those_of_transformers():
    import torch
    import transformers

    batch = network_input(View(Street(5).view(2)))
    model = transformers.AutoModel.from_pretrained(DINOV2_LAYERS.weights.load()).eval()
    with torch.inference_mode():
        states = model(torch.from_numpy(batch), output_hidden_states=True).hidden_states
    expected = zscore([states[layer][0, 1:].numpy() for layer in (9, 12)], axis=2)
    assert Session(exported(DINOV2_LAYERS))(batch)[0] == pytest.approx(expected, abs=2e-3)


def test_the_heads_find_corridor_at_a_tenth_of_its_brightness_too(data, heads_map):
    matcher = Matcher(Map(heads_map), ['resnet_grid', 'dino_middle', 'dino_last'])
    queries = [decode(frame.picture) for frame in open_source(data / 'corridor/query').frames()]
    for gain in (1, 0.1):
        matches = {
            n: matcher.match(np.rint(gain * queries[n]).astype('u1')) for n in range(0, 111, 3)
        }
        for name in matcher.names:
            errors = [abs(m[name].similarities.raw.argmax() - n) for n, m in matches.items()]
            assert np.mean(np.array(errors) <= 2) > 0.7


@pytest.mark.parametrize('step', ['extract', 'pool'])
def test_a_head_whose_code_has_changed_is_refused(heads_map, monkeypatch, step):
    before = getattr(TECHNIQUES['dino_middle'], step)
    monkeypatch.setattr(TECHNIQUES['dino_middle'], step, lambda *given: before(*given)[::-1])
    with pytest.raises(VprError, match='comes out differently'):
        Matcher(Map(heads_map), ['dino_middle'])


def test_serving_a_map_imports_no_torch_and_turns_telemetry_off(corridor_map, heads_map):
    script = f"""
import os, pathlib, sys
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
Matcher(Map(pathlib.Path({str(corridor_map)!r})))
Matcher(Map(pathlib.Path({str(heads_map)!r})))
print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"""
    environment = {key: value for key, value in os.environ.items() if 'TELEMETRY' not in key}
    printed = subprocess.check_output([sys.executable, '-c', script], text=True, env=environment)
    assert printed.split() == ['False', '1']


def test_without_the_hub_there_is_one_line_and_no_map(street, tmp_path):
    offline = {
        'HF_HUB_OFFLINE': '1',
        'HF_HOME': str(tmp_path / 'hub'),
        'XDG_CACHE_HOME': str(tmp_path / 'cache'),
    }
    process = start_vpr('map', street / 'ref', '--out', tmp_path / 'map', env=os.environ | offline)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 2
    assert 'cannot download microsoft/resnet-50' in line
    assert not (tmp_path / 'map').exists()
