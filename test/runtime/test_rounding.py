"""Conditioning convolutions for 8 bits, on small random networks."""

import numpy as np
import pytest

from vpr_complement.runtime.session import Session

pytestmark = pytest.mark.networks


def network(random, twist):
    """Build a residual block whose channels differ a hundredfold, and give its layers' names."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], []

    def conv(name, source, outputs, inputs, side=1, own=None, **attributes):
        if own is None:
            gains = 10 ** random.uniform(-2, 0, (outputs, 1, 1, 1))
            kernel = random.normal(size=(outputs, inputs, side, side)) * gains
            weights.append(numpy_helper.from_array(kernel.astype('f4'), f'{name}_w'))
            weights.append(numpy_helper.from_array(gains.ravel().astype('f4'), f'{name}_b'))
        feeds = [source, f'{own or name}_w', f'{own or name}_b']
        pads = [side // 2] * 4
        nodes.append(helper.make_node('Conv', feeds, [name], name, pads=pads, **attributes))
        return name

    def step(kind, *sources):
        nodes.append(helper.make_node(kind, sources, [f'{kind}{len(nodes)}']))
        return nodes[-1].output[0]

    stem = step('Relu', conv('stem', 'input', 8, 3, 3))
    inner = step('Sigmoid' if twist == 'sigmoid' else 'Relu', conv('narrow', stem, 8, 8))
    branch = {
        'shared': lambda: conv('widen', inner, 8, 8, own='narrow'),
        'grouped': lambda: conv('widen', inner, 8, 1, 3, group=8),
        'broadcast': lambda: conv('widen', inner, 1, 8),
    }.get(twist, lambda: conv('widen', inner, 8, 8, 3))()
    summed = step('Relu', step('Add', stem, branch))
    last = summed if twist == 'open' else conv('last', summed, 4, 8)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ('input', last)
    ]
    graph = helper.make_graph(nodes, 'block', *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 18)], ir_version=8)
    return model, [node.name for node in nodes]


def images(random, count):
    """Draw smooth images, whose neighbouring pixels are alike as a photograph's are."""
    coarse = random.normal(size=(count, 1, 3, 4, 4)).repeat(6, axis=3).repeat(6, axis=4)
    return list((coarse + 0.02 * random.normal(size=coarse.shape)).astype('f4'))


def outputs(model, batches):
    return np.array(list(map(Session(model.SerializeToString()), batches)))


@pytest.mark.parametrize('twist', ['', 'sigmoid', 'shared', 'grouped', 'broadcast', 'open'])
@pytest.mark.parametrize('seed', range(3))
def test_amplifying_channels_leaves_what_a_network_computes(twist, seed):
    from vpr_complement.runtime.quantization.rounding import condition

    random = np.random.default_rng(seed)
    (model, layers), unseen = network(random, twist), images(random, 2)
    before, written = outputs(model, unseen), model.SerializeToString()
    condition(model, images(random, 8), layers)
    assert np.abs(outputs(model, unseen) - before).max() < 1e-4 * np.abs(before).max()
    assert twist or model.SerializeToString() != written


@pytest.mark.parametrize('seed', range(3))
def test_rounded_weights_are_on_their_grid_and_beat_the_nearest(seed):
    from onnx import numpy_helper

    from vpr_complement.runtime.quantization.rounding import condition

    def error_once_rounded(model, tops):
        moved = 0
        for tensor in (each for each in model.graph.initializer if len(each.dims) == 4):
            weights = numpy_helper.to_array(tensor)
            top = tops.get(tensor.name, np.abs(weights).max(axis=(1, 2, 3)))
            steps = top[:, None, None, None] / 127
            codes = np.rint(weights / steps)
            moved = max(moved, np.abs(codes - weights / steps).max())
            tensor.CopyFrom(numpy_helper.from_array(codes * steps, tensor.name))
        return np.std(outputs(model, unseen) - exact), moved

    plain, ours = (network(np.random.default_rng(seed), '')[0] for _ in range(2))
    random = np.random.default_rng(seed)
    unseen = images(random, 8)
    exact = outputs(plain, unseen)
    error, moved = error_once_rounded(ours, condition(ours, images(random, 16), []))
    assert moved < 1e-3
    assert error < error_once_rounded(plain, {})[0]
