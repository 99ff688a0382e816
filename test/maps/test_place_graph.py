"""The place graph, and what is measured from a map's own images."""

import json
import math
import shutil

import numpy as np
import pytest
from support import line

from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.match_statistics import MatchStatistics, measure, statistics_of
from vpr_complement.maps.matcher import Matcher
from vpr_complement.maps.place_graph import PlaceGraph


def test_the_direction_of_travel_comes_from_the_stamps_and_skips_gaps():
    norths = [*range(0, 20, 2), *range(100, 120, 2)]
    poses = [Pose(0.0, float(y), 0.0, 0.0) for y in norths]  # The camera looks east.
    rows = Places.from_poses(poses, [SECOND // 2 * n for n in range(20)]).rows
    graph = PlaceGraph(Places(np.random.default_rng(0).permutation(rows)))
    assert np.allclose(graph.tangents, [0, 1, 0])
    assert np.allclose(graph.steps, 2)
    assert np.allclose(graph.speeds, 4)


def test_recordings_at_the_same_time_are_not_linked():
    poses = [Pose(float(x), y, 0.0, 0.0) for x in range(10) for y in (0.0, 3.0)]
    graph = PlaceGraph(Places.from_poses(poses, list(range(20)), [0, 1] * 10))
    assert np.allclose(graph.tangents, [1, 0, 0])
    assert graph.spacing == 1


def test_the_nearest_place_faces_the_same_way():
    poses = [Pose(float(x), y, 0.0, yaw) for y, yaw in ((0, 0), (1, math.pi)) for x in range(10)]
    graph = PlaceGraph(Places.from_poses(poses, None, [0] * 10 + [1] * 10))
    assert graph.nearest(np.array([[4.2, 0, -3.1], [4.2, 1, 0.1]]), np.zeros(2)).tolist() == [14, 4]


@pytest.mark.parametrize('width', [1, 4, 15])
def test_the_reach_is_how_far_the_images_overlap(width):
    def similarities(place):
        return 9.0 * (np.abs(np.arange(600) - place) <= width) + random.standard_normal(600)

    random = np.random.default_rng(0)
    measured = measure(PlaceGraph(line(600)), similarities)
    assert measured.reach == width
    assert measured.chance == pytest.approx(1.45, abs=0.15)  # As for normal scores.


def test_a_look_alike_of_every_place_raises_the_chance_level():
    random, graph = np.random.default_rng(0), PlaceGraph(line(600))
    scores = random.standard_normal((600, 600)) + 6 * np.roll(np.eye(600), 300, axis=1)
    assert measure(graph, scores.__getitem__).chance == pytest.approx(6 - 1.75, abs=0.5)


def test_a_measurement_takes_as_many_searches_on_any_map():
    for count in (100, 20_000):
        asked = []
        assert measure(PlaceGraph(line(count)), asked.append) == MatchStatistics.assumed(count)
        assert len(asked) == 64


def test_an_older_map_is_measured_on_opening_as_a_new_one_is_when_built(street, tmp_path):
    built = Map(street / 'map')
    assert set(built.manifest.match_statistics) == set(built.records)
    older = shutil.copytree(built.path, tmp_path / 'map')
    manifest = json.loads((older / MANIFEST).read_text())
    del manifest['match_statistics']
    (older / MANIFEST).write_text(json.dumps(manifest))
    names = [*built.records, 'outside']
    assert statistics_of(Map(older), names) == statistics_of(built, names)


def test_a_covered_lens_with_sensor_noise_matches_nothing(street):
    dark = np.random.default_rng(0).normal(12, 4, (120, 160, 3)).clip(0).astype(np.uint8)
    matches = Matcher(Map(street / 'map')).match(dark)
    assert all(each.similarities is None for each in matches.values())
