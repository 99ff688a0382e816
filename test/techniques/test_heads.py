"""Heads that are fitted on the map, against their definitions and on made-up features."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from sklearn.decomposition import PCA

from bench.street import Street
from vpr_complement.techniques.heads import Head, Neighbours, principal_axes
from vpr_complement.techniques.methods.dino_heads import DinoLast
from vpr_complement.techniques.methods.grids import DinoGrid, ReliefGrid
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View


class Plain(Head):
    """Its features are its descriptor, so that only the whitening acts."""

    def extract(self, view):
        return view.image

    def fit_pooling(self, features, neighbours):
        pass

    def pool(self, features):
        return unit(features.ravel())


def along_a_route(count):
    apart = np.abs(np.arange(count)[:, None] - np.arange(count))
    return Neighbours((apart > 0) & (apart <= 2), apart > 6)


def described(head, features):
    return np.array([head.from_features(each) for each in features])


def recall(places, queries, radius=0):
    best = (queries @ places.T).argmax(axis=1)
    return np.mean(np.abs(best - np.arange(len(queries))) <= radius)


def in_two_lights(count, strength, seed=0):
    """Give each place twice, under light that moves it along four fixed directions."""
    random, light = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(4, 300))
    places = random.normal(size=(count, 300))
    return [places + strength * random.normal(size=(count, 4)) @ light for _ in range(2)]


def test_the_axes_are_scikit_learns_principal_components():
    rows = np.random.default_rng(0).normal(size=(500, 6)) * [9, 1, 5, 0.1, 3, 0.5]
    pca = PCA(3).fit(rows)
    expected = pca.components_.T * (pca.explained_variance_ / pca.explained_variance_[0]) ** -0.25
    found = principal_axes(rows - rows.mean(axis=0), 3, 0.25)
    assert np.abs(found) == pytest.approx(np.abs(expected), abs=0.02)


def test_whitening_damps_the_light_also_for_places_that_are_added_later():
    head = Plain()
    head.fit_features(in_two_lights(400, 1.5)[0], along_a_route(400))
    later = in_two_lights(300, 1.5, seed=1)
    assert recall(*map(unit, later)) < 0.4
    assert recall(*(described(head, each) for each in later)) > 0.7


def test_a_map_of_fifty_places_is_only_centred():
    head, (places, _) = Plain(), in_two_lights(50, 1.5)
    expected = unit(unit(places) - unit(places).sum(axis=0) / 51)
    assert head.fit_features(places, along_a_route(50)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize('places', [[5], [5, 5, 5], [5, 30], [5, 30] * 60])
def test_a_map_of_one_or_two_views_still_finds_them_and_a_blank_image_is_empty(places):
    head, street = ReliefGrid(), Street(40)
    views = {metres: View(street.view(metres)) for metres in set(places)}
    features = np.array([head.features(views[metres]) for metres in places])
    stored = head.fit_features(features, along_a_route(len(places)))
    assert stored.shape == (len(places), ReliefGrid.size)
    assert head.descriptor(views[5]) @ stored[0] == pytest.approx(1, abs=1e-3)
    assert not head.descriptor(View(np.full((48, 64, 3), 77, 'u1'))).any()


def test_a_grid_pools_each_part_of_the_image_into_its_own_cell(monkeypatch):
    tokens = np.zeros((2, 16, 16, 1), 'f4')
    tokens[0, 1, 14] = 1
    monkeypatch.setattr(DinoGrid, 'infer', lambda *_: tokens.reshape(2, 256, 1))
    assert DinoGrid().extract(None).argmax() == 5  # The top right of six by six.


def test_a_dark_image_is_brightened_and_a_bright_one_is_left_alone():
    image = np.tile(np.arange(250, dtype='u1'), (100, 1))
    bright, dark = View(image), View(image // 10)
    assert bright.brightened(200) is bright
    assert np.percentile(dark.brightened(200).image, 99) == 200
    assert dark.brightened(200) is dark.brightened(200)
    assert View(image // 100).brightened(200).image.max() == 2 * 16


def drive(seed, count=160, tokens=24):
    """Give tokens of things that stay in view for five places, and of clutter that never does."""
    random, world = np.random.default_rng(seed), np.random.default_rng(0)
    things = world.normal(size=(count + 5, tokens // 6, 12))
    seen = np.array([things[place : place + 6].reshape(tokens, -1) for place in range(count)])
    return np.concatenate([seen, 2 * random.normal(size=(count, tokens, 12))], axis=2).astype('f2')


@pytest.mark.networks
def test_neighbouring_images_teach_a_head_what_belongs_to_the_place(monkeypatch):
    from vpr_complement.techniques.models import aggregation

    monkeypatch.setattr(
        aggregation, 'LEARNING', aggregation.LearningModel(epochs=50, learning_rate=0.03)
    )
    route, recalls = along_a_route(160), []
    for neighbours in (route._replace(near=route.near & False), route):
        head = DinoLast(words=8, values=8)
        recalls.append(
            recall(head.fit_features(drive(1), neighbours), described(head, drive(2)), 2)
        )
    assert recalls[1] > recalls[0] + 0.3


@pytest.mark.networks
def test_the_robots_head_and_the_loss_equal_their_definitions():
    import torch

    from vpr_complement.techniques.models.aggregation import SoftAggregation, contrast

    random, features = np.random.default_rng(0), drive(1, count=6).astype('f4')
    mean, axes = (0.1 * random.normal(size=shape).astype('f4') for shape in (24, (24, 10)))
    tokens = (features - mean) @ axes
    module, head = SoftAggregation(tokens.reshape(-1, 10), 3, 4), DinoLast(words=3, values=4)
    module.log_gains.data += torch.tensor([0.1, 0, -0.2])
    head.fitted = fitted = module.arrays(mean, axes)
    pooled = np.array([head.pool(each) for each in features])
    assert pooled == pytest.approx(module(torch.from_numpy(tokens)).detach().numpy(), abs=1e-4)

    sums = np.zeros((3, 4))
    for token in features[0] @ fitted['projection'] + fitted['bias']:
        sums += softmax(token[4:])[:, None] * (token[:4] - fitted['centres'])
    sums *= np.exp([[0.4], [0], [-0.8]]) / (np.linalg.norm(sums, axis=1, keepdims=True) + 0.024)
    assert pooled[0] == pytest.approx(sums.ravel() / np.linalg.norm(sums), abs=1e-4)

    far, centred = np.abs(np.arange(6)[:, None] % 3 - np.arange(6) % 3) > 1, pooled - pooled.mean(0)
    logits = unit(centred) @ unit(centred).T / 0.03
    own = logits[range(6), np.roll(range(6), 3)]
    expected = np.mean([logsumexp([own[n], *logits[n, far[n]]]) - own[n] for n in range(6)])
    loss = contrast(torch.from_numpy(pooled), torch.from_numpy(far))
    assert float(loss) == pytest.approx(expected, abs=1e-3)
