import math

from hypothesis import given
from hypothesis import strategies as st

from vpr_complement.core.records import Pose
from vpr_complement.geometry.places import Places

metres = st.integers(-20, 20).map(float)


@given(st.lists(st.tuples(metres, metres), min_size=1), metres, metres, st.integers(0, 15))
def test_near_finds_what_a_scan_finds_with_the_radius_inclusive(points, x, y, radius):
    places = Places.from_poses([Pose(*point) for point in points])
    expected = [i for i, (a, b) in enumerate(points) if (a - x) ** 2 + (b - y) ** 2 <= radius**2]
    assert places.near(Pose(x, y), radius).tolist() == expected


def test_a_heading_tolerance_spares_places_of_unknown_yaw():
    places = Places.from_poses([Pose(0, 0, 0, 3.1), Pose(0, 0, 0, 0.0), Pose(0, 0)])
    assert places.near(Pose(0, 0, 0, -3.1), 1, heading=0.5).tolist() == [0, 2]


def test_nothing_is_near_without_positions():
    assert not len(Places.without_poses(3).near(Pose(0, 0), 1))
    assert not len(Places.from_poses([Pose(0, 0)]).near(Pose(math.nan, math.nan), 1))


@given(st.permutations(range(12)))
def test_the_spacing_goes_by_recording_and_stamp_whatever_the_order_of_rows(order):
    poses = [Pose(2.0 * (n % 6), 0.1 * (n // 6)) for n in range(12)]
    places = Places.from_poses(poses, [n % 6 for n in range(12)], [n // 6 for n in range(12)])
    assert Places(places.rows[list(order)]).spacing == 2
    assert Places.from_poses([Pose(3.0 * n, 0) for n in order]).spacing == 3
