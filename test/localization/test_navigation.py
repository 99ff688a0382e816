"""The hand-over of poses to a localiser, beside a robot whose true pose the tests know."""

import cmath
import math

import numpy as np
import pytest
from support import line, listing

from vpr_complement.core.records import Answer, Fix, Pose, Selection
from vpr_complement.core.stamps import SECOND
from vpr_complement.localization.correction import OdometryCorrection
from vpr_complement.localization.navigation import Relocalizer
from vpr_complement.localization.sighting import Sighting
from vpr_complement.localization.witness import Verdict

TICK = SECOND // 10
COVARIANCE = (1e-3, 0, 0, 0, 1e-3, 0, 0, 0, 1e-4)
ROAD = line(200, 0.5)
"""100 m along the x axis, mapped eastwards."""


def fix_at(x, yaw=0.0, accepted=True):
    return Fix(round(2 * x), 0.99, accepted, Pose(x, 0, 0, yaw), COVARIANCE)


def odometry_at(metres):
    """The odometry's frame is shifted, and turned by 1 rad."""
    point = 5 - 3j + cmath.rect(metres, 1.0)
    return Pose(point.real, point.imag, 0, 1.0)


class Drive:
    """A robot on the road, at 10 Hz. `x` is the truth, and `amcl` what the localiser believes."""

    def __init__(self, x=10.0, amcl=None, first=True, when_lost=True):
        self.relocalizer, self.options = Relocalizer(ROAD), {'first': first, 'when_lost': when_lost}
        self.stamp, self.driven, self.x, self.sent = 100 * SECOND, 0.0, x, []
        self.amcl, self.obeys, self.techniques = amcl, True, ('hog',)
        self.relocalizer.add_odometry(self.stamp, odometry_at(0))
        self.tell()

    def tell(self):
        if self.amcl:
            self.relocalizer.add_localiser_pose(self.stamp, self.amcl)

    def roll(self, speed):
        self.stamp += TICK
        self.driven, self.x = self.driven + speed / 10, self.x + speed / 10
        if amcl := self.amcl:
            step = cmath.rect(speed / 10, amcl.yaw)
            self.amcl = amcl._replace(x=amcl.x + step.real, y=amcl.y + step.imag)
        self.relocalizer.add_odometry(self.stamp, odometry_at(self.driven))

    def go(self, frames, speed=0.0, *, tracked=False, verified=False, error=0.0, view=None):
        for _ in range(frames):
            self.roll(speed)
            fix = fix_at(self.x + error, accepted=tracked or verified)
            place = fix.place if view is None else view
            selection = Selection(self.techniques, '')
            self.relocalizer.add_answer(self.stamp, Answer(selection, place, fix))
            if verified:
                self.relocalizer.add_measurement(self.stamp, fix_at(self.x + error))
            self.relocalizer.add_shortlist(self.stamp, listing(*range(fix.place, fix.place + 9)))
            if sent := self.relocalizer.due(**self.options):
                self.sent.append(sent)
                if self.obeys:
                    self.amcl = sent.fix.pose
                    self.tell()
        return len(self.sent)

    @property
    def verdict(self):
        return self.relocalizer.witness.verdict


def test_a_localiser_without_a_pose_gets_the_first_trusted_one_and_no_other():
    drive = Drive(when_lost=False)
    assert drive.go(10) == 0
    assert drive.go(1, verified=True) == drive.go(50, 1.0, verified=True) == 1
    assert drive.sent[0].fix.pose == pytest.approx((10, 0, 0, 0))
    assert drive.verdict is Verdict.AGREED
    assert Drive(first=False).go(20, verified=True) == 0


def test_a_pose_that_is_not_taken_is_sent_again_each_second_from_where_the_robot_then_is():
    drive = Drive(amcl=Pose(50, 0, 0, 0))
    drive.obeys = False
    assert drive.go(5, verified=True) == 1
    assert drive.go(20, 1.0) == drive.relocalizer.untaken == 3
    assert [sent.fix.pose.x for sent in drive.sent] == pytest.approx([10, 11, 12])
    drive.obeys = True
    assert drive.go(60, 1.0, verified=True) == 4
    assert drive.relocalizer.untaken == 0


def test_a_first_pose_from_someone_else_is_not_overruled_by_sending_ours_again():
    drive = Drive(when_lost=False)
    drive.obeys = False
    assert drive.go(1, verified=True) == 1
    drive.amcl = Pose(50, 0, 0, 0)
    drive.tell()
    assert drive.go(40, verified=True) == 1
    assert drive.verdict is Verdict.LOCALISER_LOST


def test_a_slow_pose_is_carried_to_the_present_with_more_doubt():
    drive = Drive()
    drive.go(1, verified=True)
    for _ in range(15):
        drive.roll(2.0)
    sent = drive.relocalizer.request()
    assert sent.stamp == drive.stamp
    assert sent.fix.pose == pytest.approx((13, 0, 0, 0), abs=1e-9)
    assert sent.fix.position_variance > drive.sent[0].fix.position_variance


def test_poses_are_compared_at_equal_stamps_however_late_ours_and_however_sparse_its_own():
    drive = Drive(amcl=Pose(10, 0, 0, 0))
    for _ in range(40):
        drive.go(10, 2.0)
        drive.relocalizer.add_measurement(drive.stamp - SECOND, fix_at(drive.x - 2))
        assert drive.verdict is Verdict.AGREED


def test_without_odometry_the_localisers_poses_are_interpolated():
    relocalizer = Relocalizer(ROAD)
    for tick in range(41):
        relocalizer.add_answer(tick * TICK, Answer(Selection((), ''), None, fix_at(tick / 2)))
        if tick % 10 == 0:
            relocalizer.add_localiser_pose(tick * TICK, Pose(tick / 2, 0, 0, 0))
        assert not relocalizer.witness.verdict.contradicted
    assert relocalizer.witness.verdict is Verdict.AGREED


@pytest.mark.parametrize('believed', [Pose(60, 0, 0, 0), Pose(10, 0, 0, 0.5)])
def test_verified_poses_recover_a_kidnap_or_a_turn_at_a_standstill_but_not_from_one_frame(believed):
    drive = Drive(amcl=believed)
    assert drive.go(2, verified=True) == 0
    assert drive.verdict is Verdict.DISPUTED
    assert drive.go(3, verified=True) == drive.go(30, verified=True) == 1


def test_a_track_that_lags_behind_a_kidnap_does_not_cancel_the_verified_poses():
    drive = Drive(amcl=Pose(10, 0, 0, 0))
    for _ in range(5):
        drive.go(1, tracked=True)
        drive.relocalizer.add_measurement(drive.stamp, fix_at(70))
    assert drive.relocalizer.witness.proof.fix.pose.x == 70


def test_tracked_poses_need_distance_and_distinct_views_and_not_frames():
    drive = Drive(amcl=Pose(60, 0, 0, 0))
    assert drive.go(300, 0.1, tracked=True) == 0
    assert drive.go(25, 1.0, tracked=True) == 1
    # This track is only carried along: no image matches the place that it is at.
    assert Drive(amcl=Pose(60, 0, 0, 0)).go(100, 1.0, tracked=True, view=199) == 0


@pytest.mark.parametrize('believed', [Pose(10, 30, 0, 0), Pose(90, 0, 0, math.pi)])
def test_a_localiser_off_our_map_outlasts_a_double_of_a_mapped_corridor(believed):
    drive = Drive(amcl=believed)
    assert drive.go(250, 1.0, tracked=True, verified=True) == 0
    assert drive.go(60, 1.0, tracked=True, verified=True) == 1


def test_a_sudden_change_of_view_shows_a_kidnap_from_off_the_map():
    drive = Drive(amcl=Pose(10, 30, 0, 0))
    drive.go(5)
    drive.x = 70
    assert drive.go(5, verified=True) == 1


def test_a_robot_that_is_carried_slowly_from_off_the_map_is_recovered_too():
    drive = Drive(amcl=Pose(10, 30, 0, 0))
    for _ in range(30):  # Each frame shares eight of its nine places with the one before.
        drive.go(1)
        drive.x += 0.5
    assert drive.go(5, verified=True) == 1


def test_no_pose_is_sent_until_a_carried_robot_has_been_put_down():
    drive = Drive(amcl=Pose(10, 0, 0, 0))
    for _ in range(25):
        drive.x += 0.1
        assert drive.go(1, verified=True) == 0
    assert drive.go(5, verified=True) == 1
    assert drive.amcl.x == pytest.approx(12.5)


def test_a_change_of_techniques_in_a_double_is_not_taken_for_a_kidnap():
    drive = Drive(amcl=Pose(10, 30, 0, 0))
    drive.go(5)
    drive.x, drive.techniques = 70, ('hog', 'gem')
    assert drive.go(50, verified=True) == 0


def test_poses_that_contradict_each_other_are_the_ones_that_are_lost():
    drive = Drive(amcl=Pose(10, 0, 0, 0))
    for error in [20, 40, 60] * 10:
        assert drive.go(2, verified=True, error=error) == 0
    assert drive.verdict is Verdict.CAMERA_LOST
    drive.go(1, verified=True)
    assert drive.verdict is Verdict.AGREED


def test_a_request_is_refused_when_unsure_stale_or_without_heading():
    drive = Drive(first=False)
    drive.go(1, tracked=True)
    drive.go(30)  # The view has not changed, so the last pose stands.
    assert drive.relocalizer.request().fix.pose.x == pytest.approx(10)
    for _ in range(21):
        drive.roll(0)
    assert 'two seconds' in drive.relocalizer.request()
    drive.go(1, 1.0)
    assert 'no trusted fix' in drive.relocalizer.request()
    drive.relocalizer.add_answer(drive.stamp, Answer(Selection((), ''), 20, fix_at(10, math.nan)))
    assert 'no heading' in drive.relocalizer.request()


def test_the_correction_puts_the_odometry_on_the_pose_and_yields_to_a_rival():
    correction = OdometryCorrection()
    correction.add_odometry(SECOND, odometry_at(0))
    assert correction.due() is None
    correction.add_sighting(Sighting(SECOND + TICK, fix_at(11)))
    correction.add_odometry(SECOND + 2 * TICK, odometry_at(2))
    stamp, (x, y, _, yaw) = correction.due()
    base = complex(x, y) + complex(*odometry_at(2)[:2]) * np.exp(1j * yaw)
    assert (base, yaw) == pytest.approx((12, -1))
    correction.overhear(stamp, x, y)
    correction.add_odometry(2 * SECOND, odometry_at(2))
    assert correction.due()
    correction.overhear(stamp, x + 0.01, y)
    correction.add_odometry(3 * SECOND, odometry_at(2))
    assert correction.due() is None
