"""The GPU's path. Without a GPU it runs on the CPU's kernels, which leaves out CUDA graphs."""

import dataclasses
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnxruntime.datasets import get_example

from bench.street import Street, write_drive
from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import in_parallel
from vpr_complement.maps.building import fitting
from vpr_complement.maps.building.describing import Describer
from vpr_complement.maps.layout import network_file
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.probe import probe
from vpr_complement.maps.record import Loader
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.runtime import batching, gpu
from vpr_complement.runtime.processors import Processors, is_on_gpu, provider_of, try_provider
from vpr_complement.runtime.quantization import compiler
from vpr_complement.runtime.session import Session
from vpr_complement.runtime.traits import NetworkTraits, gpu_file
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.techniques.registry import TECHNIQUES
from vpr_complement.techniques.view import View

NETWORKS = ('gem', 'pyramid', 'dino_vlad')
FP32 = NetworkTraits(False, False, False, False)


@pytest.fixture
def device(monkeypatch):
    """Use the GPU, or else the CPU with arrays copied to and fro as a GPU's are."""
    import onnxruntime

    monkeypatch.setattr(batching, 'BATCH', 3)
    if gpu.PROVIDER in onnxruntime.get_available_providers():
        return
    value = onnxruntime.OrtValue
    upload, download = value.ortvalue_from_numpy, value.numpy
    monkeypatch.setattr(value, 'ortvalue_from_numpy', lambda x, *to: upload(x.copy(), *to))
    monkeypatch.setattr(value, 'numpy', lambda self: download(self).copy())
    monkeypatch.setattr(gpu, 'PROVIDER', 'CPUExecutionProvider')
    monkeypatch.setattr(gpu, 'DEVICE', 'cpu')


def loaded(root, **options):
    loader, records = Loader(root, **options), Map(root).records
    return {name: loader.technique(name, records[name]) for name in NETWORKS}


def by_the_gpus_files_on_a_cpu(root, name):
    """Give a technique that runs them one by one, a frame at a time."""
    technique = TECHNIQUES[name]()
    files = (gpu_file(network_file(root, each.name)) for each in technique.chain)
    return technique.running_on(map(Session, files))


@pytest.mark.networks
@pytest.mark.parametrize('name', ['gem', 'dino_vlad'])
def test_the_gpus_form_of_a_network_gives_pytorchs_output_on_a_cpu(corridor_map, name):
    from bench.reference import torch_stages

    view, chain = View(Street(5).view(2)), TECHNIQUES[name].chain
    in_fp16 = TECHNIQUES[name]().running_on(Session(compiler.in_fp16(each)) for each in chain)
    expected = torch_stages(name)[0](in_fp16.prepare(view))
    assert np.std(in_fp16.run(view) - expected) < 0.01 * expected.std()
    # In a map it has the CPU's rounded weights, but does not round its activations as well.
    on_cpu = in_fp16.running_on(Session(network_file(corridor_map, each.name)) for each in chain)
    on_gpu = by_the_gpus_files_on_a_cpu(corridor_map, name)
    assert np.std(on_gpu.run(view) - expected) < 0.7 * np.std(on_cpu.run(view) - expected)


@pytest.mark.networks
def test_a_map_stores_each_networks_weights_once(corridor_map):
    for network in (each for name in NETWORKS for each in TECHNIQUES[name].chain):
        model = network_file(corridor_map, network.name)
        assert gpu_file(model).stat().st_size < 0.15 * model.stat().st_size


@pytest.mark.networks
@pytest.mark.parametrize('bulk', [False, True])
def test_frames_from_many_threads_each_get_their_own_output(device, corridor_map, bulk):
    views = [View(Street(20).view(metres)) for metres in range(0, 20, 4)]
    for name, technique in loaded(corridor_map, bulk=bulk).items():
        (stage,) = technique.stages
        assert isinstance(stage, batching.Batcher if bulk else gpu.GpuSession)
        with ThreadPoolExecutor(len(views)) as threads:
            outputs = np.array(list(threads.map(technique.run, views)))
        expected = np.array(list(map(by_the_gpus_files_on_a_cpu(corridor_map, name).run, views)))
        assert np.std(outputs - expected) < 0.05 * np.std(expected - expected.mean(axis=0))


@pytest.mark.networks
def test_a_frames_descriptor_does_not_depend_on_its_batch(device, data, corridor_map):
    frames = list(open_source(data / 'corridor/query').frames())[:50:10]
    asked = []

    def mapper(work, items, extra_threads):
        asked.append(extra_threads)
        return in_parallel(work, items, extra_threads)

    describer = Describer(corridor_map, {n: Map(corridor_map).records[n] for n in NETWORKS}, mapper)
    together = list(describer.describe_all(frames))
    assert asked == [3 * batching.BATCH]
    for name, alone in describer(frames[3]).items():
        assert (alone == together[3][name]).all()


@pytest.mark.networks
def test_heads_share_a_frames_trunk(device, corridor_map, monkeypatch):
    import onnxruntime

    matcher, runs = Matcher(Map(corridor_map), ['gem', 'pyramid']), []
    run = onnxruntime.InferenceSession.run_with_iobinding
    monkeypatch.setattr(
        onnxruntime.InferenceSession, 'run_with_iobinding', lambda *a: runs.append(run(*a))
    )
    matcher.match(Street(5).view(2))
    assert len(runs) == 2


@pytest.mark.networks
def test_networks_without_a_gpus_form_stay_on_the_cpu(device, corridor_map, tmp_path):
    root = shutil.copytree(corridor_map, tmp_path / 'map')
    gpu_file(network_file(root, 'resnet50_gem')).unlink()
    on_gpu = {n: isinstance(t.stages[0], gpu.GpuSession) for n, t in loaded(root).items()}
    assert on_gpu == {'gem': False, 'pyramid': True, 'dino_vlad': True}


@pytest.mark.networks
def test_a_map_built_in_batches_is_served_on_a_cpu(device, street, tmp_path, monkeypatch):
    source = open_source(street / 'ref')
    built = build_map(street / 'ref', tmp_path / 'map', ['gem', 'vgg_vlad'], spacing=10)
    monkeypatch.setattr(gpu, 'PROVIDER', 'none')
    matcher, stamps = Matcher(built), built.places.rows['stamp'].tolist()
    assert len(stamps) > batching.BATCH
    for frame in (each for each in source.frames() if each.stamp in stamps):
        for match in matcher.match(decode(frame.picture)).values():
            assert match.similarities[0].argmax() == stamps.index(frame.stamp)


@pytest.fixture(scope='module')
def dark_map(tmp_path_factory):
    """A map whose 8-bit network is calibrated for the dark, and so clips on the test image."""
    root = tmp_path_factory.mktemp('dark')

    def night(street, metres, _):
        return street.view(metres) // 3

    write_drive(root / 'ref', Street(8), ((float(x), night) for x in range(8)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, 'ranks_alike', lambda *_: True)
        patch.setattr(fitting, '_EXPOSURE', 1)
        built = build_map(root / 'ref', root / 'map', 'gem')
    stored = np.load(root / 'map/techniques/gem/probe.npy')
    assert by_the_gpus_files_on_a_cpu(built.path, 'gem').descriptor(probe()) @ stored < 0.9
    return built


def as_in_version_0_2(record):
    return dataclasses.replace(record, probe_input=None, gpu_fingerprint=None, traits={})


@pytest.mark.networks
def test_forms_that_differ_on_the_test_image_do_not_refuse_a_map(device, dark_map, caplog):
    loader, record = Loader(dark_map.path), dark_map.records['gem']
    assert is_on_gpu(loader.technique('gem', record).stages)
    assert not caplog.text
    assert not is_on_gpu(loader.technique('gem', as_in_version_0_2(record)).stages)
    assert 'gem runs on the CPU, because the map is too old' in caplog.text


@pytest.mark.networks
def test_a_map_that_version_0_2_built_on_a_gpu_is_served_on_a_cpu(dark_map, tmp_path, monkeypatch):
    root, record = shutil.copytree(dark_map.path, tmp_path / 'map'), dark_map.records['gem']
    stored = by_the_gpus_files_on_a_cpu(root, 'gem').descriptor(probe())
    np.save(root / 'techniques/gem/probe.npy', stored)
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '')
    Loader(root).technique('gem', as_in_version_0_2(record))
    np.save(root / 'techniques/gem/probe.npy', stored[::-1])
    with pytest.raises(VprError, match='comes out differently'):
        Loader(root).technique('gem', as_in_version_0_2(record))


@pytest.mark.networks
def test_changed_gpu_weights_and_a_gpu_that_miscalculates_are_not_used(
    device, dark_map, tmp_path, monkeypatch, caplog
):
    root, record = shutil.copytree(dark_map.path, tmp_path / 'map'), dark_map.records['gem']
    run = gpu.GpuSession.__call__
    monkeypatch.setattr(gpu.GpuSession, '__call__', lambda *given: run(*given)[:, ::-1])
    assert not is_on_gpu(Loader(root).technique('gem', record).stages)
    assert 'the GPU does not describe a test image as the CPU does' in caplog.text
    with gpu_file(network_file(root, 'resnet50_gem')).open('r+b') as file:
        file.seek(-3000, os.SEEK_END)
        file.write(bytes(8))
    with pytest.raises(VprError, match='weights for a GPU have changed'):
        Loader(root).technique('gem', record)


def pretend_cuda(monkeypatch, version, known, fault=''):
    """Stand in for onnxruntime-gpu, which prints why CUDA fails and then takes the CPU."""
    import onnxruntime

    real, accepted = onnxruntime.InferenceSession, {}

    def session(model, options, providers):
        if providers != ['CPUExecutionProvider']:
            ((name, settings),) = providers
            unknown = set(settings) - {'enable_cuda_graph', 'cudnn_conv_algo_search', *known}
            if not (unknown or fault):
                accepted.update(settings)
                return SimpleNamespace(get_providers=lambda: [name])
            print(f'*** EP Error ***\nEP Error {unknown or fault} when using {providers}')
        return real(get_example('sigmoid.onnx'), options, ['CPUExecutionProvider'])

    monkeypatch.setattr(os, 'environ', {})
    monkeypatch.setattr(onnxruntime, '__version__', version)
    monkeypatch.setattr(onnxruntime, 'get_available_providers', lambda: ['CUDAExecutionProvider'])
    monkeypatch.setattr(onnxruntime, 'InferenceSession', session)
    monkeypatch.delattr(onnxruntime, 'preload_dlls', raising=False)
    return accepted


@pytest.mark.parametrize(
    ('version', 'known'),
    [('1.16.3', []), ('1.18.0', ['use_tf32']), ('1.20.1', ['use_tf32', 'prefer_nhwc'])],
)
def test_each_release_gets_just_the_options_that_it_knows(tmp_path, monkeypatch, version, known):
    accepted = pretend_cuda(monkeypatch, version, known)
    for name in ('fp32.onnx', 'fp16.gpu.onnx'):
        (tmp_path / name).touch()
    for name in ('fp32.onnx', 'fp16.onnx'):
        assert provider_of(Processors().stages({tmp_path / name: FP32})) == 'CUDAExecutionProvider'
    assert set(accepted) == {'enable_cuda_graph', 'cudnn_conv_algo_search', *known}
    assert accepted.get('use_tf32') == 0 or os.environ['NVIDIA_TF32_OVERRIDE'] == '0'


def test_a_gpu_that_fails_to_load_is_reported_once_unless_it_was_hidden(monkeypatch, caplog):
    pretend_cuda(monkeypatch, '1.20.1', ['use_tf32'], 'the driver is too old')
    processors, models = Processors(), {Path(get_example('sigmoid.onnx')): FP32}
    for _ in range(2):
        assert provider_of(processors.stages(models)) == 'CPUExecutionProvider'
    with pytest.raises(VprError, match='the driver is too old'):
        try_provider()
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    assert try_provider() == provider_of(Processors().stages(models)) == 'CPUExecutionProvider'
    (warning,) = caplog.messages
    assert warning.endswith('on the GPU: the driver is too old; it runs on the CPU instead')


@pytest.mark.networks
def test_a_map_records_its_networks_traits_and_is_not_searched_for_them(
    street, tmp_path, monkeypatch
):
    from onnx import TensorProto, helper, save

    image, out = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 3, 8, 8]) for n in 'xy')
    graph = helper.make_graph([helper.make_node('MatMul', 'xx', 'y')], 'square', [image], [out])
    opsets = [helper.make_opsetid('', 18)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / 'square.onnx')
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    built = build_map(street / 'ref', tmp_path / 'map', [tmp_path / 'square.onnx'], spacing=10)
    (traits,) = built.records['square'].traits.values()
    assert traits == dataclasses.replace(FP32, multiplies_matrices=True)
    monkeypatch.delattr(NetworkTraits, 'from_files')
    assert Matcher(built).names == ['square']


def test_a_matcher_names_the_provider_of_each_technique(corridor_map, monkeypatch):
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '')
    providers = Matcher(Map(corridor_map), ['hog', 'pyramid']).providers()
    assert providers == {'hog': '', 'pyramid': 'CPUExecutionProvider'}


def test_frames_that_come_while_a_batch_runs_go_together():
    started, release, sizes = threading.Event(), threading.Event(), []

    def stage(batch):
        sizes.append(np.count_nonzero(batch))
        started.set()
        assert release.wait(30) and len(batch) == 4
        return batch * 2

    batcher = batching.Batcher(stage, 4)
    with ThreadPoolExecutor(7) as threads:
        results = [threads.submit(batcher, np.array([[1]]))]
        started.wait(30)
        results += [threads.submit(batcher, np.array([[n]])) for n in range(2, 8)]
        while batcher._thread._work_queue.qsize() < 2 or batcher._count < 2:
            release.wait(0.01)
        release.set()
    assert [each.result().tolist() for each in results] == [[[2 * n]] for n in range(1, 8)]
    assert sizes == [1, 4, 2]


def test_a_failed_batch_fails_its_frames_and_no_later_one():
    def stage(batch):
        if batch.min() < 0:
            raise ValueError('negative')
        return batch + 1

    batcher = batching.Batcher(stage, 4)
    with pytest.raises(ValueError, match='negative'):
        batcher(np.array([[-1]]))
    assert batcher(np.array([[1]])).tolist() == [[2]]
