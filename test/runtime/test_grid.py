"""Eight-bit networks give one answer on every processor. Only x86 without VNNI can overflow."""

import numpy as np
import pytest

from bench.street import Street
from vpr_complement.maps.layout import network_file
from vpr_complement.runtime.network import Network
from vpr_complement.runtime.quantization import compiler
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.traits import NetworkTraits
from vpr_complement.runtime.weights import InMemory
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.view import View


def as_in_a_map(model):
    return Session(model, cannot_overflow=NetworkTraits.from_files(model).cannot_overflow)


def largest_partial_sum(model):
    """Give the most that x86's pmaddubsw could have to hold, for inputs of 0 to 255."""
    import onnx

    sums = []
    for tensor in onnx.load(model).graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8 and len(tensor.dims) > 1:
            codes = onnx.numpy_helper.to_array(tensor).astype(int)
            rows = codes.T if codes.ndim == 2 else codes.transpose(0, 2, 3, 1)
            rows = rows.reshape(len(rows), -1)
            pairs = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)]).reshape(-1, 2)
            sums += [255 * signed.clip(0).sum(axis=1).max() for signed in (pairs, -pairs)]
    return max(sums)


def test_a_maps_networks_take_the_quick_kernels_and_answer_as_the_exact_ones_do(corridor_map):
    image = network_input(View(Street(5).view(2)))
    for chain in (['resnet50_trunk', 'resnet50_gem'], ['dinov2_tokens']):
        batch = image
        for model in (network_file(corridor_map, name) for name in chain):
            assert NetworkTraits.from_files(model).cannot_overflow
            expected = Session(model)(batch)
            assert (as_in_a_map(model)(batch) == expected).all()
            batch = expected


def compiled(layers, folder, monkeypatch):
    """Compile layers whose weights are all large and of one sign, which overflows most."""
    import torch

    monkeypatch.setenv('XDG_CACHE_HOME', str(folder))
    module, random = torch.nn.Sequential(*layers), np.random.default_rng(0)
    for tensor in module.parameters():
        tensor.data = torch.from_numpy(random.uniform(0.07, 0.1, tensor.shape).astype('f4'))
    levels = np.linspace(1, 0.1, 16).reshape(-1, 1, 1, 1, 1)
    batches = list((levels * random.uniform(0.9, 1, (16, 1, 3, 8, 8))).astype('f4'))
    network = Network('own', InMemory(module, 'a test', ''), input_shape=(1, 3, 8, 8))
    compiler.compile_network(network, batches, folder / 'own.onnx')
    expected = module(torch.from_numpy(batches[0])).detach().numpy()
    assert as_in_a_map(folder / 'own.onnx')(batches[0]) == pytest.approx(expected, rel=0.03)
    return folder / 'own.onnx'


@pytest.mark.networks
@pytest.mark.parametrize('kind', ['convolutions', 'products'])
def test_no_input_can_overflow_a_marked_network(kind, tmp_path, monkeypatch):
    from torch import nn

    layers = [nn.Linear(8, 33), nn.ReLU(), nn.Linear(33, 16)]
    if kind == 'convolutions':
        layers = [nn.Conv2d(3, 15, 3), nn.ReLU(), nn.Conv2d(15, 96, 1), nn.ReLU()]
        layers += [nn.Conv2d(96, 96, 3, groups=2), nn.Conv2d(96, 16, 3, padding=1)]
    model = compiled(layers, tmp_path, monkeypatch)
    assert NetworkTraits.from_files(model).cannot_overflow
    assert 30_000 < largest_partial_sum(model) < 2**15


@pytest.mark.networks
def test_a_network_with_weights_on_other_grids_keeps_the_exact_kernels(tmp_path, monkeypatch):
    from torch import nn

    # The quantiser rewrites a layer on flat vectors, and then picks its grid itself.
    model = compiled([nn.Linear(8, 8), nn.Flatten(), nn.Linear(192, 16)], tmp_path, monkeypatch)
    assert largest_partial_sum(model) >= 2**15
    assert not NetworkTraits.from_files(model).cannot_overflow
