"""The test image refuses changed code, and never a good map on another processor."""

from dataclasses import dataclass

import numpy as np
import pytest

from vpr_complement.core.errors import VprError
from vpr_complement.maps.map import Map
from vpr_complement.maps.probe import describes_alike, probe
from vpr_complement.maps.record import Loader
from vpr_complement.techniques import technique
from vpr_complement.techniques.methods.dino_vlad import DinoVlad
from vpr_complement.techniques.preprocessing import network_input
from vpr_complement.techniques.technique import CENTRE, WHITENING, unit


@dataclass
class GivenTokens(DinoVlad):
    def infer(self, view):
        return self.tokens


def vlad_with_one_token_at(side, whitened):
    """All tokens but one lie at word 0. That one lies this far from the middle of words 1 and 2."""
    random, vlad = np.random.default_rng(0), GivenTokens()
    vlad.fitted['vocabulary'] = np.eye(3, 8, dtype='f4')
    if whitened:
        rotation = np.linalg.qr(random.normal(size=(24, 24)))[0]
        vlad.fitted |= {CENTRE: np.zeros(24, 'f4'), WHITENING: rotation.astype('f4')}
    vlad.tokens = (np.eye(1, 8) + 0.1 * random.normal(size=(50, 8))).astype('f4')
    vlad.tokens[0] = [0, 1 + side, 1 - side, 0, 0, 0, 0, 0]
    return vlad


@pytest.mark.parametrize('whitened', [False, True])
def test_a_token_may_cross_between_words_only_as_far_as_rounding_moves_it(whitened):
    stored = vlad_with_one_token_at(0.005, whitened).descriptor(probe())
    rounded, moved = (vlad_with_one_token_at(side, whitened) for side in (-0.005, -0.2))
    # Two words have equal shares of each descriptor, and only one of them is the same word.
    assert rounded.descriptor(probe()) @ stored == pytest.approx(0.5, abs=1e-5)
    assert describes_alike(rounded, stored)
    assert not describes_alike(moved, stored)


def test_a_changed_normalisation_of_vlad_is_refused(monkeypatch):
    vlad = vlad_with_one_token_at(0.005, False)
    vlad.tokens[1:, 3] += 0.5
    stored = vlad.descriptor(probe())
    monkeypatch.setattr(DinoVlad, 'normalised', lambda _, sums: unit(sums.ravel()))
    assert not describes_alike(vlad, stored)


@pytest.mark.parametrize(
    'change', [lambda x: x[:, ::-1], lambda x: x[..., ::-1], lambda x: 0.9 * x, lambda x: x + 0.1]
)
def test_changed_preprocessing_is_refused_even_where_the_network_hides_it(
    corridor_map, monkeypatch, change
):
    monkeypatch.setattr(technique, 'network_input', lambda view: change(network_input(view)).copy())
    with pytest.raises(VprError, match='preprocessed differently'):
        Loader(corridor_map).technique('dino_vlad', Map(corridor_map).records['dino_vlad'])
