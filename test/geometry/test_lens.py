import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lenses import LENSES, distort
from scipy.spatial.transform import Rotation

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.camera import Calibration
from vpr_complement.geometry.lens import fitted_to, rays
from vpr_complement.geometry.poses import quaternion_of


@pytest.mark.parametrize('model', LENSES)
def test_a_pixel_gives_back_the_ray_that_made_it(model):
    true = np.random.default_rng(0).uniform(-0.7, 0.7, (200, 2))
    pixels = np.column_stack(distort(model, *true.T)) * (400, 410) + (322, 236)
    found = rays(Calibration(400, 410, 322, 236, model, LENSES[model]), pixels)
    assert found == pytest.approx(true, abs=2e-4)


def test_a_pixel_that_no_usable_ray_makes_has_none():
    fisheye = Calibration(200, 200, 0, 0, 'equidistant', (0, 0, 0, 0))
    found = rays(fisheye, 200 * np.radians([[60, 0], [85, 0], [100, 0]]))
    assert found[0] == pytest.approx([3**0.5, 0], abs=1e-4)
    assert np.isnan(found[1:]).all()
    # r (1 - r^2 / 2) never exceeds 0.55.
    assert np.isnan(
        rays(Calibration(100, 100, 0, 0, 'plumb_bob', (-0.5,)), np.array([[70, 0]]))
    ).all()


def test_a_calibration_is_scaled_about_the_images_corner_or_refused():
    lens = Calibration(500, 500, 319.5, 239.5, size=(640, 480))
    half = fitted_to(lens, (320, 240))
    assert (half.fx, half.fy, half.cx, half.cy) == (250, 250, 159.5, 119.5)
    with pytest.raises(VprError, match='640x480, which do not scale to 640x360'):
        fitted_to(lens, (640, 360))
    with pytest.raises(VprError, match='lens model fov'):
        fitted_to(Calibration(500, 500, 320, 240, 'fov', (0.9,)), (640, 480))


@given(*[st.floats(-3, 3)] * 3)
def test_a_tilt_is_a_roll_and_then_a_pitch_about_fixed_axes(roll, pitch, yaw):
    ours = Rotation.from_quat(quaternion_of(yaw, roll, pitch))
    assert (ours * Rotation.from_euler('xyz', [roll, pitch, yaw]).inv()).magnitude() < 1e-7
