"""The hand-over of fixes to a localiser."""

import numpy as np

from vpr_complement.core.records import Fix, Pose
from vpr_complement.localization.navigation import Relocalizer


def sure_at(pose, accepted=True):
    return Fix(0, 0.99, accepted, pose, (0.25, 0, 0, 0, 0.25, 0, 0, 0, 0.01))


def test_a_lost_localiser_is_reported_once_until_it_agrees_again():
    relocalizer, fix, here = Relocalizer(), sure_at(Pose(0, 0, 0, 0)), Pose(0, 0, 0, 0)
    alarms = []
    for localiser in [here] * 20 + [Pose(9, 0)] * 40 + [here] + [Pose(9, 0)] * 10:
        relocalizer.heard(localiser)
        alarms.append(relocalizer.observe(0, fix))
    assert np.flatnonzero(alarms).tolist() == [29, 70]


def test_no_initial_pose_is_offered_when_unsure_stale_or_without_heading():
    relocalizer, sure = Relocalizer(), sure_at(Pose(1, 2, 0, 0))
    relocalizer.observe(5, sure)
    assert relocalizer.offer(0.1) == (5, sure)
    assert 'two seconds' in relocalizer.offer(10.0)
    relocalizer.observe(6, sure_at(Pose(1, 2)))
    assert 'no heading' in relocalizer.offer(0.1)
    relocalizer.observe(7, sure_at(Pose(1, 2, 0, 0), False))
    assert 'no trusted fix' in relocalizer.offer(0.1)
