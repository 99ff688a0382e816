"""The authors' weight files, generated in their official layouts, against independent answers."""

import hashlib
import os
import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
import weight_files as files
from scipy import ndimage, special
from support import ROOT, needs, refusal, summary, vpr

from bench.street import Street
from vpr_complement.core.errors import VprError
from vpr_complement.maps.map import Map
from vpr_complement.maps.naming import named_techniques
from vpr_complement.runtime.export import module_of
from vpr_complement.runtime.torch_hub import HUB_FILES, REVISIONS
from vpr_complement.techniques.methods.regionvlad import strongest_regions
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View

pytestmark = [pytest.mark.networks, pytest.mark.usefixtures('own_cache')]
IMAGE = Street(5).view(2)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Generated weights must not reach the user's cache."""
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    return tmp_path / 'cache/vpr_complement'


def ready(entry):
    (technique,) = named_techniques(entry).values()
    technique.check()
    return technique.in_fp32()


def in_torch(entry, batch):
    import torch

    (technique,) = named_techniques(entry).values()
    with torch.no_grad():
        return unit(module_of(technique.networks[0])(torch.from_numpy(batch))[0].numpy())


def in_opencv_4(weights, convolutions, batch, norm_first=False):
    opencv = ROOT / '.venv/opencv4'
    needs(opencv.exists(), 'OpenCV 4; run make test')
    (weights.parent / 'net.prototxt').write_text(
        files.prototxt(convolutions, batch.shape, norm_first)
    )
    np.save(weights.parent / 'batch.npy', np.ascontiguousarray(batch, 'f4'))
    script = f"""
import cv2, numpy
net = cv2.dnn.readNetFromCaffe('net.prototxt', {weights.name!r})
net.enableWinograd(False)
net.setInput(numpy.load('batch.npy'))
numpy.save('output.npy', net.forward())"""
    environment = os.environ | {'PYTHONPATH': str(opencv)}
    subprocess.run([sys.executable, '-c', script], cwd=weights.parent, env=environment, check=True)
    return np.load(weights.parent / 'output.npy')[0]


def equalised(size):
    yuv = cv2.cvtColor(IMAGE, cv2.COLOR_BGR2YUV)
    yuv[..., 0] = cv2.equalizeHist(yuv[..., 0])
    image = cv2.cvtColor(yuv, cv2.COLOR_YUV2BGR)
    image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if size == (160, 120) else image
    return np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)).transpose(2, 0, 1)


def test_calc_matches_opencvs_importer(tmp_path):
    weights = files.write_caffemodel(tmp_path / 'calc.caffemodel', files.CALC, gain=30)
    theirs = in_opencv_4(weights, files.CALC, equalised((160, 120))[None] / 255)
    assert theirs.size == 1064
    assert ready(f'calc={weights}').infer(View(IMAGE)) == pytest.approx(theirs, rel=1e-4, abs=1e-4)


def test_alexnet_matches_opencvs_importer_and_vpr_benchs_projection(tmp_path):
    layers = files.CAFFENET[:3]
    weights = files.write_caffemodel(tmp_path / 'a.caffemodel', layers, old=True, gain=30)
    later_format = files.write_caffemodel(tmp_path / 'b.caffemodel', layers, gain=30)
    conv3 = in_opencv_4(later_format, layers, equalised((227, 227))[None, ::-1] / 255, True)
    random = np.random.RandomState(0)
    theirs = np.array([random.randn(conv3.size) @ conv3.ravel() for _ in range(1064)])
    assert ready(f'alexnet={weights}').describe(View(IMAGE)) == pytest.approx(
        unit(theirs), abs=1e-5
    )


@pytest.mark.parametrize('name', ['amosnet', 'hybridnet'])
def test_amosnet_matches_opencvs_importer_and_vpr_benchs_cells(tmp_path, street, name):
    weights = files.write_caffemodel(tmp_path / 'net.caffemodel', files.CAFFENET, gain=0.3)
    mean = np.full((3, 256, 256), [[[110.0]], [[120.0]], [[130.0]]])
    np.save(tmp_path / f'{name}_mean.npy', mean)
    batch = cv2.resize(IMAGE, (227, 227)).transpose(2, 0, 1)[None] - mean[:, :227, :227]
    conv5, technique = in_opencv_4(weights, files.CAFFENET, batch), ready(f'{name}={weights}')
    assert technique.infer(View(IMAGE)) == pytest.approx(conv5, rel=1e-4, abs=1e-4)
    cells = technique.describe(View(IMAGE)).reshape(30, 256)
    for cell, (y, x) in {0: np.s_[:, :], 2: np.s_[:6, 7:12], 29: np.s_[10:12, 10:12]}.items():
        assert cells[cell] == pytest.approx(conv5[:, y, x].max(axis=(1, 2)), abs=1e-3)
    if name == 'amosnet':
        vpr('map', street / 'ref', '--out', tmp_path / 'map', '--techniques', f'{name}={weights}')
        vpr('evaluate', tmp_path / 'map', street / 'ref', '--out', tmp_path / 'run', '--radius', 0)
        assert summary(tmp_path / 'run')['techniques'][name]['recall_at_1'] == 1
        assert Map(tmp_path / 'map').records[name].weights[0].startswith('net.caffemodel@')


def plain_regions(features, count):
    found = []
    for channel in features:
        for level in np.unique(channel.astype(int))[int(channel.min() < 1) :]:
            labels, _ = ndimage.label(channel.astype(int) == level, np.ones((3, 3)))
            for number, box in enumerate(ndimage.find_objects(labels), 1):
                found.append((-channel[labels == number].mean(dtype=float), box))
    boxes = [box for _, box in sorted(found, key=lambda each: each[0])[:count]]
    return np.array([features[:, y, x].sum(axis=(1, 2)) for y, x in boxes])


@pytest.mark.parametrize('peak', [0.5, 3, 40])
def test_regions_equal_a_search_channel_by_channel(peak):
    features = (peak * np.random.default_rng(0).random((12, 9, 9)) ** 2).astype('f4')
    expected = plain_regions(features, 30).reshape(-1, 12)
    assert strongest_regions(features, 30) == pytest.approx(expected, rel=1e-5)


def test_regionvlad_matches_opencvs_importer_and_reads_its_vocabulary(tmp_path):
    weights = files.write_caffemodel(tmp_path / 'places.caffemodel', files.CAFFENET[:3], gain=0.3)
    means = np.array([104.051, 112.5145, 116.676])[:, None, None]
    batch = cv2.resize(IMAGE, (227, 227)).transpose(2, 0, 1)[None, ::-1] - means
    conv3 = in_opencv_4(weights, files.CAFFENET[:3], batch)
    regions = strongest_regions(conv3, 400)
    words = regions[:256] + np.random.default_rng(0).standard_normal((256, 384))
    files.write_vocabulary(tmp_path / 'Vocabulary_400_Protocol2.pkl', words)
    technique, sums = ready(f'regionvlad={weights}'), np.zeros((256, 384))
    assert technique.infer(View(IMAGE)) == pytest.approx(conv3, rel=1e-4, abs=1e-4)
    for region in regions:
        nearest = np.linalg.norm(region - words, axis=1).argmin()
        sums[nearest] += region - words[nearest]
    expected = unit(np.sign(sums.ravel()) * np.sqrt(np.abs(sums.ravel())))
    assert technique.describe(View(IMAGE)) @ expected > 0.99


def plain_vgg(batch):
    import torch
    from torch.nn import functional

    features, tensors = torch.from_numpy(batch), files.vgg_tensors()
    for number in range(len(files.VGG16)):
        if number in tensors:
            features = functional.conv2d(
                features, *map(torch.from_numpy, tensors[number]), padding=1
            )
        else:
            features = (
                features.relu() if number - 1 in tensors else functional.max_pool2d(features, 2)
            )
    return features[0].numpy()


def test_netvlad_from_matlab_equals_its_definition(tmp_path):
    assignment, centres = 30 * files.tensor('a', 512, 64), files.tensor('c', 512, 64, gain=0.2)
    whitening, bias = files.tensor('w', 32768, 16, gain=0.1), files.tensor('b', 16, gain=0.1)
    mean = np.array([123, 117, 104], 'f4')
    weights = files.write_matconvnet(
        tmp_path / 'net.mat', assignment, centres, whitening, bias, mean
    )
    batch = np.ascontiguousarray(IMAGE[:64, :96, ::-1].transpose(2, 0, 1)[None], 'f4')
    sums = np.zeros((512, 64))
    for feature in unit(plain_vgg(batch - mean[:, None, None]).reshape(512, -1).T):
        sums += special.softmax(feature @ assignment) * (feature[:, None] - centres)
    expected = unit(unit(unit(sums.T).T.ravel()) @ whitening + bias)
    assert in_torch(f'netvlad={weights}', batch) == pytest.approx(expected, abs=1e-4)
    assert ready(f'netvlad={weights}').describe(View(IMAGE)).shape == (16,)


def plain_resnet(batch, tensors):
    import torch
    from torch.nn import functional

    def layer(features, convolution, norm, stride=1):
        kernel = tensors[f'{convolution}.weight']
        features = functional.conv2d(features, kernel, None, stride, kernel.shape[-1] // 2)
        keys = 'running_mean', 'running_var', 'weight', 'bias'
        return functional.batch_norm(features, *(tensors[f'{norm}.{key}'] for key in keys))

    features = layer(torch.from_numpy(batch), 'features.0', 'features.1', 2).relu()
    features = functional.max_pool2d(features, 3, 2, 1)
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            at, stride = f'features.{stage + 4}.{block}', 2 if stage and not block else 1
            inner = layer(features, f'{at}.conv1', f'{at}.bn1').relu()
            inner = layer(inner, f'{at}.conv2', f'{at}.bn2', stride).relu()
            if not block:
                features = layer(features, f'{at}.downsample.0', f'{at}.downsample.1', stride)
            features = (features + layer(inner, f'{at}.conv3', f'{at}.bn3')).relu()
    return features[0].numpy()


@pytest.mark.parametrize('architecture', ['resnet50', 'vgg16'])
def test_cirtorchs_checkpoints_equal_their_definition(tmp_path, architecture):
    import torch

    meta = {'architecture': architecture, 'pooling': 'gem', 'mean': [0.5] * 3, 'std': [0.25] * 3}
    size = 2048 if architecture == 'resnet50' else 512
    matrix, vector = files.tensor('m', size, size), files.tensor('v', size, gain=0.1)
    if architecture == 'resnet50':
        tensors = files.resnet50_tensors() | {'whiten.weight': matrix, 'whiten.bias': vector}
        meta['whitening'] = True
    else:
        numbered = files.vgg_tensors().items()
        tensors = {
            f'features.{n}.{k}': t
            for n, both in numbered
            for k, t in zip(('weight', 'bias'), both, strict=True)
        }
        meta['Lw'] = {'retrieval-SfM-120k': {'ss': {'P': matrix, 'm': vector[:, None]}}}
    tensors = {key: torch.from_numpy(value) for key, value in tensors.items()}
    checkpoint = {'meta': meta, 'state_dict': tensors | {'pool.p': torch.tensor([2.9])}}
    torch.save(checkpoint, tmp_path / 'net.pth')
    image = IMAGE[:64, :64]
    batch = np.ascontiguousarray(
        (image[..., ::-1].transpose(2, 0, 1)[None] / 255 - 0.5) / 0.25, 'f4'
    )
    features = plain_resnet(batch, tensors) if size == 2048 else plain_vgg(batch)
    pooled = unit((np.maximum(features, 1e-6) ** 2.9).mean(axis=(1, 2)) ** (1 / 2.9))
    expected = matrix @ pooled + vector if size == 2048 else matrix @ (pooled - vector)
    ours = in_torch(f'cirtorch={tmp_path}/net.pth', network_input(View(image), 64, 64))
    assert ours == pytest.approx(unit(expected), abs=1e-4)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_weights_get_one_line_and_no_map(street, tmp_path):
    def refused(entry):
        return refusal('map', street / 'ref', '--out', tmp_path / 'map', '--techniques', entry)

    whole = files.write_caffemodel(tmp_path / 'calc.caffemodel', files.CALC)
    (tmp_path / 'half.caffemodel').write_bytes(whole.read_bytes()[:-999])
    (tmp_path / 'trap.pth').write_bytes(pickle.dumps(Trap(tmp_path / 'ran'), protocol=2))
    (tmp_path / 'Vocabulary_400_Protocol2.pkl').write_bytes((tmp_path / 'trap.pth').read_bytes())
    places = files.write_caffemodel(tmp_path / 'places.caffemodel', files.CAFFENET[:3])
    assert 'no weight file' in refused(f'calc={tmp_path}/none')
    assert "get the authors' calc.caffemodel again" in refused(f'calc={tmp_path}/half.caffemodel')
    assert 'conv1.weight is (64, 1, 5, 5), not (96, 3, 11, 11)' in refused(f'alexnet={whole}')
    assert 'cannot be loaded as netvlad' in refused(f'netvlad={whole}')
    assert 'cannot be loaded as cirtorch' in refused(f'cirtorch={tmp_path}/trap.pth')
    assert "not RegionVLAD's vocabulary" in refused(f'regionvlad={places}')
    assert 'give --techniques hybridnet=PATH' in refused('hybridnet')
    assert 'name of a built-in technique' in refused(f'gem={whole}')
    assert not (tmp_path / 'map').exists()
    assert not (tmp_path / 'ran').exists()


def test_hub_code_runs_only_when_named_and_only_at_its_pinned_revision(
    street, tmp_path, monkeypatch
):
    def repository(name, code):
        folder = tmp_path / f'hub/{name.replace("/", "_")}_{REVISIONS[name]}'
        folder.mkdir(parents=True)
        (folder / 'hubconf.py').write_text(
            f'import torch\nopen({str(tmp_path / "ran")!r}, "w")\n{code}'
        )

    monkeypatch.setenv('TORCH_HOME', str(tmp_path))
    monkeypatch.setattr('vpr_complement.runtime.weights.Weights.missing_packages', lambda _: [])
    repository(
        'gmberton/cosplace',
        'class Net(torch.nn.Module):\n'
        '    def forward(self, x): return torch.nn.functional.avg_pool2d(x, 32).flatten(1), x\n'
        'def get_trained_model(backbone, fc_output_dim): return Net()',
    )
    inner = (
        'def get_trained_model(**given): return torch.hub.load({!r}, "get_trained_model", **given)'
    )
    repository('gmberton/eigenplaces', inner.format('gmberton/CosPlace'))
    repository('gmberton/megaloc', inner.format('someone/else'))
    assert 'GPL-3.0' in vpr('techniques')
    assert not (tmp_path / 'ran').exists()
    command = 'map', street / 'ref', '--out', tmp_path / 'map', '--techniques'
    assert 'someone/else, which is not pinned' in refusal(*command, 'megaloc')
    vpr(*command, 'eigenplaces')
    (tmp_path / 'ran').unlink()
    vpr('evaluate', tmp_path / 'map', street / 'ref', '--out', tmp_path / 'run', '--radius', 0)
    assert summary(tmp_path / 'run')['techniques']['eigenplaces']['recall_at_1'] == 1
    assert not (tmp_path / 'ran').exists()


def test_megalocs_weights_come_from_one_revision_and_must_have_its_hash(tmp_path, monkeypatch):
    import huggingface_hub

    folder = tmp_path / f'hub/gmberton_megaloc_{REVISIONS["gmberton/megaloc"]}'
    folder.mkdir(parents=True)
    (folder / 'hubconf.py').write_text(
        'def get_trained_model():\n'
        '    from huggingface_hub import hf_hub_download\n'
        '    return hf_hub_download(repo_id="gberton/MegaLoc", filename="model.safetensors")'
    )
    file, revisions = tmp_path / 'model.safetensors', []
    file.write_bytes(b'other weights')
    monkeypatch.setenv('TORCH_HOME', str(tmp_path))
    monkeypatch.setattr(
        huggingface_hub, 'hf_hub_download', lambda *_, revision: revisions.append(revision) or file
    )
    (weights,) = named_techniques('megaloc')['megaloc'].sources()
    with pytest.raises(VprError, match='instead of d4f9f2bc'):
        weights.load()
    assert revisions == ['7cb9f7970d366fdf059963d04d372e503e8e9df9']
    pin = 'a revision', hashlib.sha256(b'other weights').hexdigest()
    monkeypatch.setitem(HUB_FILES, ('gberton/MegaLoc', 'model.safetensors'), pin)
    assert weights.load() == str(file)
