import math

import numpy as np
import pytest

from vpr_complement.core.records import Frame, Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import Raw
from vpr_complement.sources.source import Source, SourceOptions

WALL = np.kron(np.random.default_rng(0).integers(256, size=(6, 300)), np.ones((8, 8))).astype('u1')


class Sweep(Source):
    """A camera that moves along x."""

    def __init__(self, metres, images):
        super().__init__('sweep', SourceOptions(), None)
        self.images, self.times = images, SECOND + np.arange(len(metres)) * SECOND // 10
        poses = np.array([Pose(x, 0, 0, 0) for x in metres], float)
        self.truth = Trajectory.from_arrays(self.times, poses, 1.0)

    def __len__(self):
        return len(self.images)

    def frames(self):
        return map(Frame, self.times.tolist(), map(Raw.of, self.images))


def chosen(metres, images):
    source = Sweep(metres, images)
    return select_keyframes(source, KeyframePolicy.default(source)).places.positions[:, 0]


@pytest.mark.parametrize(
    ('pixels_a_metre', 'least', 'most'), [(50, 0.08, 0.2), (10, 0.4, 1), (1, 1, 1.1)]
)
def test_the_nearer_the_scene_the_denser_the_places(pixels_a_metre, least, most):
    """A place is due once the wall has moved by about one of its squares, or after a metre."""
    metres = np.arange(0, 4, 0.02)
    images = [WALL[:, round(x * pixels_a_metre) :][:, :64].copy() for x in metres]
    steps = np.diff(chosen(metres, images)).round(6)
    assert least <= steps.min() <= steps.max() <= most


def test_a_parked_robot_adds_no_place_whatever_passes_by():
    jitter = np.random.default_rng(0).uniform(-0.02, 0.02, 30)
    assert len(chosen(jitter, [WALL[:, 64 * n :][:, :64].copy() for n in range(30)])) == 1


def test_a_dark_tunnel_gets_a_place_each_metre_in_spite_of_its_noise():
    noise = np.random.default_rng(0).normal(8, 2, (41, 48, 64)).clip(0).astype('u1')
    assert chosen(np.arange(41) / 10, list(noise)) == pytest.approx([0, 1, 2, 3, 4])


def test_the_public_sets_get_places_that_suit_them(data):
    def places(name):
        source = open_source(data / name / 'ref')
        return select_keyframes(source, KeyframePolicy.default(source)).places

    assert [len(places(name)) for name in ('corridor', 'nordland_small')] == [111, 2400]
    kitchen = places('redkitchen')
    assert 0.07 < kitchen.spacing < 0.15
    assert np.abs(np.diff(np.unwrap(kitchen.yaws))).max() < math.radians(25)
