import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vpr_complement.geometry.geodesy import Geodetic, east_and_north
from vpr_complement.geometry.poses import headings_agree, yaw_of


@given(st.floats(-3, 3), st.floats(-1, 1), st.floats(-1, 1))
def test_yaw_matches_scipy(yaw, pitch, roll):
    quaternion = Rotation.from_euler('ZYX', [yaw, pitch, roll]).as_quat()
    assert yaw_of(*quaternion) == pytest.approx(yaw, abs=1e-9)


def test_a_degree_has_its_tabulated_length():
    # At 45 degrees, a degree is 111,132 m of latitude and 78,847 m of longitude.
    offset = east_and_north(45.001, 10.001, Geodetic(45.0, 10.0, 0.0))
    assert offset == pytest.approx((78.847, 111.132), abs=0.01)


def test_headings_agree_within_30_degrees_the_short_way_round_or_if_unknown():
    yaws = np.radians([170, -160, -159, 139, math.nan])
    assert headings_agree(yaws, math.radians(170)).tolist() == [True, True, False, False, True]
