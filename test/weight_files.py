"""Random weights, written as each method's authors lay theirs out. None of our readers is used."""

import pickle
import zlib

import numpy as np
from scipy.io import savemat

CAFFENET = [(96, 3, 11, 4, 0, 1), (256, 48, 5, 1, 2, 2), (384, 256, 3, 1, 1, 1)]
CAFFENET += [(384, 192, 3, 1, 1, 2), (256, 192, 3, 1, 1, 2)]
CALC = [(64, 1, 5, 2, 4, 1), (128, 64, 4, 1, 2, 1), (4, 128, 3, 1, 0, 1)]
"""Outputs, inputs, kernel, stride, padding and groups."""
VGG16 = [
    64,
    0,
    64,
    0,
    0,
    128,
    0,
    128,
    0,
    0,
    *[256, 0] * 3,
    0,
    *[512, 0] * 3,
    0,
    512,
    0,
    512,
    0,
    512,
]
"""Each layer's outputs; 0 for a ReLU, and another 0 for a pooling."""


def tensor(name, *shape, gain=1.0):
    scale = gain * np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.1 * gain
    return (np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape) * scale).astype(
        'f4'
    )


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number, content):
    if isinstance(content, int):
        return _varint(number << 3) + _varint(content)
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _blob(array, old):
    if old:
        sizes = enumerate((1,) * (4 - array.ndim) + array.shape, 1)
        return b''.join(_field(*size) for size in sizes) + _field(5, array.tobytes())
    return _field(5, array.tobytes()) + _field(7, _field(1, b''.join(map(_varint, array.shape))))


def write_caffemodel(path, convolutions, old=False, gain=1.0):
    """Write Caffe's first format of layers, as AlexNet's file has, or its later one."""
    content = _field(1, b'generated')
    for number, (outputs, inputs, kernel, *_) in enumerate(convolutions, 1):
        name = f'conv{number}'
        weight = tensor(name, outputs, inputs, kernel, kernel, gain=gain if number == 1 else 1)
        blobs = (_field(6 if old else 7, _blob(a, old)) for a in (weight, tensor(name, outputs)))
        if old:
            content += _field(2, _field(4, name.encode()) + _field(5, 4) + b''.join(blobs))
        else:
            content += _field(
                100, _field(1, name.encode()) + _field(2, b'Convolution') + b''.join(blobs)
            )
    path.write_bytes(content)
    return path


def prototxt(convolutions, shape, norm_first=False):
    layers = []
    for number, (outputs, _, kernel, stride, pad, groups) in enumerate(convolutions, 1):
        sizes = f'num_output: {outputs} kernel_size: {kernel} stride: {stride} pad: {pad}'
        layers.append(
            (f'conv{number}', 'Convolution', f'convolution_param {{ {sizes} group: {groups} }}')
        )
        layers.append((f'relu{number}', 'ReLU', ''))
        pool = f'pool{number}', 'Pooling', 'pooling_param { pool: MAX kernel_size: 3 stride: 2 }'
        norm = f'norm{number}', 'LRN', 'lrn_param { local_size: 5 alpha: 0.0001 beta: 0.75 }'
        layers += ([norm, pool] if norm_first else [pool, norm]) if number <= 2 else []
    text, bottom = 'input: "data"\n' + ''.join(f'input_dim: {size}\n' for size in shape), 'data'
    for name, kind, more in layers:
        text += (
            f'layer {{ name: "{name}" type: "{kind}" bottom: "{bottom}" top: "{name}" {more} }}\n'
        )
        bottom = name
    return text


def write_vocabulary(path, words):
    """Pickle a fitted KMeans, under the keys of RegionVLAD's file."""
    from sklearn.cluster import KMeans

    clusters = KMeans(len(words))
    clusters.cluster_centers_, clusters.labels_ = words.astype(float), np.zeros(3, 'i4')
    path.write_bytes(pickle.dumps({400: {256: {'conv3': clusters}}}, protocol=2))


def vgg_tensors():
    tensors, inputs = {}, 3
    for number, outputs in enumerate(VGG16):
        if outputs:
            tensors[number] = (
                tensor(f'w{number}', outputs, inputs, 3, 3),
                tensor(f'b{number}', outputs),
            )
            inputs = outputs
    return tensors


def write_matconvnet(path, assignment, centres, whitening, bias, mean):
    """Write NetVLAD as its MATLAB model is once it has been turned into structures."""

    def layer(kind, *weights):
        cell = np.empty(len(weights), object)
        for index, each in enumerate(weights):
            cell[index] = each
        return {'type': kind, 'weights': cell}

    vgg = vgg_tensors()
    layers = [
        layer('conv', vgg[n][0].transpose(2, 3, 1, 0), vgg[n][1][:, None])
        if n in vgg
        else layer('other')
        for n in range(len(VGG16))
    ]
    layers += [layer('normalize'), layer('custom', assignment[None, None], -centres[None, None])]
    layers += [layer('normalize'), layer('custom'), layer('conv', whitening[None, None], bias)]
    normalization = {'averageImage': np.tile(mean, (224, 224, 1))}
    savemat(
        path,
        {'net': {'layers': np.array(layers, object), 'meta': {'normalization': normalization}}},
    )
    return path


def resnet50_tensors():
    """Give them under the names that cirtorch's copy of torchvision's ResNet has."""
    tensors = {}

    def add(convolution, norm, outputs, inputs, kernel):
        tensors[f'{convolution}.weight'] = tensor(
            convolution, outputs, inputs, kernel, kernel, gain=0.7
        )
        for key, centre in {'weight': 1, 'bias': 0, 'running_mean': 0, 'running_var': 1}.items():
            tensors[f'{norm}.{key}'] = centre + tensor(norm + key, outputs)

    add('features.0', 'features.1', 64, 3, 7)
    inputs = 64
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            at, width = f'features.{stage + 4}.{block}', 64 << stage
            for n, sizes in enumerate(
                [(width, inputs, 1), (width, width, 3), (4 * width, width, 1)], 1
            ):
                add(f'{at}.conv{n}', f'{at}.bn{n}', *sizes)
            if not block:
                add(f'{at}.downsample.0', f'{at}.downsample.1', 4 * width, inputs, 1)
            inputs = 4 * width
    return tensors
