"""The synthetic laser and its occupancy grid."""

import math

import cv2
import numpy as np
import pytest
import yaml

from vpr_complement.core.records import Pose
from vpr_complement.sources.synthetic.laser import Laser, write_occupancy_grid


def test_a_scan_gives_the_distances_of_the_floor_plan():
    ranges = Laser().scan(Pose(5, 0.25, 0, 0))
    assert ranges[::90] == pytest.approx([6.1, 1.25, math.inf, 0.75])  # Behind, right, ahead, left.


def test_each_beam_ends_on_a_wall_of_the_grid_and_starts_on_free_floor(tmp_path):
    write_occupancy_grid(tmp_path / 'site.yaml')
    grid = yaml.safe_load((tmp_path / 'site.yaml').read_text())
    image = cv2.imread(str(tmp_path / grid['image']), cv2.IMREAD_GRAYSCALE)

    def occupancy(points):
        cells = (points - complex(*grid['origin'][:2])) / grid['resolution']
        return 1 - image[len(image) - 1 - cells.imag.astype(int), cells.real.astype(int)] / 255

    laser = Laser(Pose(0, 0, 0, 0), reach=100)
    for pose in (Pose(30, 6.2, 0, 0.3), Pose(3.1, 15, 0, -2), Pose(39, 24, 0, 1)):
        beams = laser.scan(pose) * np.exp(1j * (laser.angles + pose.yaw))
        assert (occupancy(complex(*pose[:2]) + beams) > grid['occupied_thresh']).all()
        assert (occupancy(complex(*pose[:2]) + beams / 20) < grid['free_thresh']).all()
