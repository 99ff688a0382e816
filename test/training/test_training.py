import json
import math

import cv2
import numpy as np
import pytest
from support import files, line, refusal, start_vpr, summary, until, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import Map
from vpr_complement.techniques.technique import unit, whiten
from vpr_complement.training.pairs import Pairs
from vpr_complement.training.whitening import learn_whitening

MIXER = """
import torch
class Mixer(torch.nn.Module):
    size = 24, 32
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Conv2d(3, 1, 1, bias=False)
        self.mix.weight.data[0, :, 0, 0] = torch.tensor([0.05, 0.05, 0.3])
    def forward(self, images):
        return self.mix(images).flatten(1)
"""


def glare(street, metres, random):
    """Fill the blue channel with blotches, which training can learn to ignore."""
    image = street.view(metres)
    image[..., 0] = cv2.resize(
        random.integers(2, size=(6, 8), dtype='u1') * 255, image.shape[1::-1]
    )
    return image


@pytest.fixture(scope='module')
def drives(tmp_path_factory):
    root = tmp_path_factory.mktemp('drives')
    for name, seed in (('train', 3), ('test', 4)):
        for condition in (clear, glare):
            frames = ((float(x), condition) for x in range(100))
            write_drive(root / f'{name}_{condition.__name__}', Street(100, seed), frames)
    (root / 'mixer.py').write_text(MIXER)
    return root


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, request):
    if 'gem' not in request.node.name:
        monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))


def command(drives, out, *more):
    sources = drives / 'train_clear', drives / 'train_glare'
    return 'train', *sources, '--out', out, '--technique', f'{drives}/mixer.py:Mixer', *more


def test_pairs_are_near_alike_in_heading_and_clear_of_the_validation_stretch():
    back = Places.from_poses([Pose(x + 0.2, 0, 0, math.pi * (x < 10)) for x in range(100)])
    pairs = Pairs([line(100), back], 1.0)
    assert pairs.training.tolist() == [[x, 100 + x] for x in range(10, 80)]
    assert pairs.positions[pairs.validation, 0].min() == 84
    assert pairs.are_far(np.array([0]), np.array([5, 6, 106])).tolist() == [[False, True, True]]
    alone = Pairs([line(100)], 1.0).training
    assert set(np.abs(np.diff(alone)).ravel()) == {1}
    with pytest.raises(VprError, match='no usable positives'):
        Pairs([line(100, spacing=9)], 1.0)


@pytest.mark.parametrize('values', [64, 3000])
def test_whitening_removes_what_differs_within_pairs(values):
    random, nuisance = (
        np.random.default_rng(0),
        np.random.default_rng(1).standard_normal((4, values)),
    )
    subspace = random.standard_normal((30, values))

    def views(count):
        places = random.standard_normal((count, 30)) @ subspace
        both = [places + 9 * random.standard_normal((count, 4)) @ nuisance for _ in range(2)]
        return unit(np.concatenate(both))

    training, test = views(300), views(100)
    centre, matrix, _ = learn_whitening(Pairs([line(300), line(300)], 0.5), lambda n: training[n])
    hits = [
        ((v[:100] @ v[100:].T).argmax(axis=1) == np.arange(100)).mean()
        for v in (test, whiten(test, centre, matrix))
    ]
    assert hits[0] < 0.4
    assert hits[1] > 0.95


@pytest.mark.networks
def test_the_loss_and_the_mining_equal_their_definitions():
    import torch

    from vpr_complement.training.finetune import contrastive_loss, mine

    vectors = unit(np.random.default_rng(0).random((16, 6)))
    far = np.arange(16)[:, None] // 4 != np.arange(16) // 4
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2)
    pulled = np.mean([distances[n, n + 1] ** 2 for n in range(0, 16, 2)])
    pushed = np.mean(
        [sum(max(0, 0.85 - d) ** 2 for d in sorted(distances[n, far[n]])[:5]) for n in range(16)]
    )
    loss = contrastive_loss(torch.from_numpy(vectors), torch.from_numpy(far))
    assert float(loss) == pytest.approx((pulled + pushed) / 2, abs=1e-5)
    order = mine(vectors, far[::2, ::2]).tolist()
    assert sorted(order) == list(range(8))
    assert order[:3] == [0, *sorted(range(2, 8), key=lambda n: distances[0, 2 * n + 1])[:2]]


@pytest.mark.networks
def test_a_users_module_learns_and_a_killed_training_resumes_to_the_same_result(drives, tmp_path):
    settings = '--learning-rate', 0.02, '--epochs', 8
    vpr(*command(drives, tmp_path / 'whole', *settings))
    recalls = json.loads((tmp_path / 'whole/technique.json').read_text())['training']['recall']
    assert max(recalls['epochs']) > recalls['epochs'][0] + 0.2

    process = start_vpr(*command(drives, tmp_path / 'cut', *settings))
    until(lambda: process.stdout.readline().startswith('Epoch 1'), patience=200)
    process.kill()
    process.communicate()
    mapping = 'map', drives / 'test_clear', '--out', tmp_path / 'map', '--techniques'
    assert 'no finished technique' in refusal(*mapping, tmp_path / 'cut')
    assert 'started with other epochs' in refusal(*command(drives, tmp_path / 'cut'))
    vpr(*command(drives, tmp_path / 'cut', *settings))
    assert files(tmp_path / 'cut') == files(tmp_path / 'whole')
    assert '--overwrite' in refusal(*command(drives, tmp_path / 'cut'))

    vpr(*mapping, f'{drives}/mixer.py:Mixer,{tmp_path}/whole')
    vpr('evaluate', tmp_path / 'map', drives / 'test_glare', '--out', tmp_path / 'run')
    figures = summary(tmp_path / 'run')['techniques']
    assert figures['whole']['recall_at_1'] > max(0.9, figures['mixer']['recall_at_1'] + 0.2)


@pytest.mark.networks
def test_gem_learns_its_exponent_and_runs_at_the_size_of_thumbnails(data, tmp_path, monkeypatch):
    import onnx

    from bench.training import stretch

    monkeypatch.setattr(Pairs, 'recall', lambda *_: 0.0)  # So that the last epoch is kept.
    drives = [stretch(part, range(50), tmp_path / part) for part in ('ref', 'query')]
    vpr('train', *drives, '--out', tmp_path / 'tuned', '--epochs', 1)
    (network,) = (tmp_path / 'tuned/networks').iterdir()
    scalars = [onnx.numpy_helper.to_array(t) for t in onnx.load(network).graph.initializer]
    assert any(0 < abs(each.item() - 3) < 0.1 for each in scalars if each.size == 1)
    vpr('map', drives[0], '--out', tmp_path / 'map', '--techniques', tmp_path / 'tuned')
    record = Map(tmp_path / 'map').records['tuned']
    assert record.settings == {'height': 64, 'width': 128}
    assert 'microsoft/resnet-50' in record.weights[0]
    assert 'fine-tuned' in record.weights[0]


def test_a_head_is_fitted_on_every_drive_and_whitened_again_on_each_map(drives, tmp_path):
    sources, out = (drives / 'train_clear', drives / 'train_glare'), tmp_path / 'trained'
    assert 'with one recording' in vpr(
        'train', *sources, '--out', out, '--technique', 'relief_grid'
    )
    vpr('map', drives / 'test_clear', '--out', tmp_path / 'map', '--techniques', out)
    taught, mapped = (files(each / 'techniques/trained') for each in (out, tmp_path / 'map'))
    assert taught['fitted_axes.npy'] == mapped['fitted_axes.npy']
    assert taught['fitted_mean.npy'] != mapped['fitted_mean.npy']
    vpr('evaluate', tmp_path / 'map', drives / 'test_glare', '--out', tmp_path / 'run')
    assert summary(tmp_path / 'run')['techniques']['trained']['recall_at_1'] > 0.9


def test_what_cannot_be_trained_stops_before_anything_is_written(drives, street, tmp_path):
    out, sources = tmp_path / 'out', (street / 'ref', street / 'query')
    assert 'no usable positives' in refusal('train', sources[0], '--out', out, '--radius', 0.5)
    assert 'only a global descriptor' in refusal(
        'train', *sources, '--out', out, '--technique', 'cohog'
    )
    assert not out.exists()
