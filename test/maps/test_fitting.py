"""Fitting heads while a map is built."""

import math

import numpy as np
from support import files, line

from vpr_complement.core.records import Pose
from vpr_complement.geometry.places import Places
from vpr_complement.maps.building import sample
from vpr_complement.maps.building.describing import Describer
from vpr_complement.maps.building.fitting import Fitter
from vpr_complement.maps.building.sample import neighbours_among, sample_of
from vpr_complement.maps.naming import named_techniques
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.techniques.methods.relief import Relief
from vpr_complement.techniques.registry import DEFAULT_POOL, PRESETS, TECHNIQUES


def test_a_million_places_give_a_bounded_sample_with_neighbours_from_all_over():
    rows = np.repeat(line(1).rows, 10**6)
    rows['pose'][:, 0] = rows['stamp'] = np.arange(10**6)
    places = Places(rows)
    chosen = sample_of(places, route=True)
    assert len(set(chosen)) == 2048
    assert np.histogram(chosen, 8, (0, 10**6))[0].min() > 128
    assert neighbours_among(places, chosen, route=True).near.sum(axis=1).min() == 3


def test_neighbours_face_one_way_and_come_from_another_recording_where_there_is_one():
    poses = [Pose(x, 0, 0, math.pi * (x == 2)) for x in (*range(20), 18.5)]
    places = Places.from_poses(poses, list(range(21)), [0] * 20 + [1])
    near, far = neighbours_among(places, np.arange(21), route=True)
    assert [np.flatnonzero(near[n]).tolist() for n in (0, 2, 17)] == [[1, 3], [], [20]]
    assert np.flatnonzero(far[0])[0] == 7
    assert not neighbours_among(places, np.arange(21), route=False).near.any()


def test_each_image_is_described_once_and_as_if_fitting_had_kept_nothing(
    street, tmp_path, monkeypatch
):
    monkeypatch.setattr(sample, 'SAMPLE', sample.SampleModel(images=24, districts=3))
    extracted, described = [], []
    relief, describer, fit = Relief.describe, Describer.__call__, Fitter.fit
    monkeypatch.setattr(Relief, 'describe', lambda *a: extracted.append(1) or relief(*a))
    monkeypatch.setattr(Describer, '__call__', lambda *a: described.append(1) or describer(*a))
    build_map(street / 'ref', tmp_path / 'once', 'relief_grid,hog')
    assert len(described) == 40 - 24
    assert len(extracted) == 40 + 3  # Storing and checking the test image take three.

    def forgetful(self, *given):
        yield from fit(self, *given)
        self.described.clear()

    monkeypatch.setattr(Fitter, 'fit', forgetful)
    build_map(street / 'ref', tmp_path / 'twice', 'relief_grid,hog')
    assert files(tmp_path / 'twice') == files(tmp_path / 'once')


def test_a_preset_stands_for_its_techniques_and_others_may_follow():
    assert list(named_techniques('light,hog,relief_grid')) == ['relief_grid', 'resnet_grid', 'hog']
    assert tuple(named_techniques('default')) == DEFAULT_POOL
    assert not set(PRESETS) & set(TECHNIQUES)
