"""Which stretches are called stale, on answers whose hits are known."""

import math

import numpy as np
import pytest

from vpr_complement.core.records import Answer, FrameRequest, Pose, Selection, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.staleness import Staleness
from vpr_complement.geometry.places import Places

HOUR = 3600 * SECOND


def stale(hours, yaw=0.0, rows=range(100)):
    """Drive a road some hours after it was mapped, and miss every place from 40 m to 69 m."""
    places = Places.from_poses([Pose(x, 0.0, 0.0, 0.0) for x in rows], [x * SECOND for x in rows])
    staleness = Staleness(places)
    for x in range(100):
        answer = Answer(Selection(('a',), ''), list(rows).index(0 if 40 <= x < 70 else x), None)
        truth = Truth(places.near(Pose(x, 0.0), 2), Pose(x, 0.0, 0.0, yaw))
        frame = FrameRecord(FrameRequest(hours * HOUR + x * SECOND), {}, truth, answer)
        staleness.add(frame, truth_is_wrong=False)
    staleness.flush()
    return [(part['from'][0], part['to'][0]) for part in staleness.stale()]


@pytest.mark.parametrize('rows', [range(100), np.random.default_rng(0).permutation(100).tolist()])
def test_a_stretch_that_misses_is_stale_only_after_a_day_whatever_the_order_of_rows(rows):
    assert (stale(23, rows=rows), stale(25, rows=rows)) == ([], [(40, 69)])


def test_driving_against_the_mapped_direction_makes_nothing_stale():
    assert stale(1000, yaw=math.pi) == []
