"""The cascade on the synthetic site: what it saves, and that no fault hides behind the saving."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import line, noisy_scores, vpr

from vpr_complement.core.budget import CpuBudget
from vpr_complement.core.gate import SELECTOR, Gate
from vpr_complement.core.records import (
    Frame,
    FrameRequest,
    Match,
    Plan,
    Pose,
    Similarities,
    ViewChange,
)
from vpr_complement.core.stamps import SECOND
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.selector import Selector
from vpr_complement.localization.jumps import Jumps
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.map import Map
from vpr_complement.maps.match_statistics import statistics_of
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.dispatcher import SAMPLE_PERIOD, Dispatcher
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.pipeline.pipeline import Examiner
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.glimpse import ViewMonitor
from vpr_complement.sources.pixels import Compressed, Raw, decode
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.folder_writer import write_folder
from vpr_complement.sources.synthetic.site import Site

MAPPED = Drive((31 + 0j, 39 + 0j, 39 + 6j), rate=3)
DRIVEN = replace(MAPPED, rate=10, speed=1.3, offset=0.2, seed=1)


@pytest.fixture(scope='module')
def shots():
    """The drive's images, each with the camera's odometry and its true pose."""
    scene = Site()
    return [
        (decode(Compressed(scene.photograph(s, FRONT, 1))), *map(FRONT.pose, (s.odometry, s.truth)))
        for s in DRIVEN.samples()
    ]


@pytest.fixture(scope='module')
def examiner(tmp_path_factory):
    root = tmp_path_factory.mktemp('cascade')
    write_folder(root / 'mapped', Site(), MAPPED)
    vpr('map', root / 'mapped', '--out', root / 'map', '--techniques', 'hog,relief')
    place_map, source = Map(root / 'map'), open_source(root / 'mapped')
    camera = camera_of(place_map, '', source.calibration, source.optical_mounting)
    return Examiner(place_map, Matcher(place_map), Verifier(place_map), camera)


def drive(examiner, shots, *, cascade=True):
    """Give each frame's request, and its pose's error in metres, which is NaN without a pose."""
    place_map, requests, errors = examiner.place_map, [], []
    names, places, dispatcher = place_map.records, place_map.places, Dispatcher()
    selector, calibrators = Selector(len(places), names), Calibrators()
    statistics = statistics_of(place_map, names)
    radius = places.default_radius
    robot = Estimator(selector, places, radius, statistics=statistics, cascade=cascade)
    for number, (image, odometry, truth) in enumerate(shots):
        frame = Frame(number * SECOND // 10, Raw.of(image, 'bgr8'))
        dispatcher.plan = robot.plan
        dispatcher.see(frame.picture)
        request = dispatcher.amend(FrameRequest(frame.stamp, frozenset(names)))
        matches, verify = {}, None
        if not request.carried:
            _, matches, _, verify, _ = examiner.examine(frame, sorted(request.expected))
        fix = robot.answer(request, calibrators.hypotheses(matches), odometry, verify).fix
        requests.append(request)
        errors.append(math.dist(fix.pose[:2], truth[:2]) if fix and fix.accepted else math.nan)
    return requests, np.array(errors)


def noisy(image, count):
    random = np.random.default_rng(0)
    return [cv2.add(image, random.integers(0, 6, image.shape, 'u1')) for _ in range(count)]


def test_most_frames_are_carried_and_all_have_a_precise_pose(examiner, shots):
    requests, errors = drive(examiner, shots)
    assert errors.max() < 0.15
    assert np.mean([each.carried for each in requests[10:]]) > 0.75
    assert np.mean([bool(each.expected) for each in requests[10:]]) < 0.1


@pytest.mark.parametrize('cascade', [True, False])
def test_a_kidnap_is_seen_at_once_and_no_pose_is_carried_through_it(examiner, shots, cascade):
    # The wheels drive on, while the camera is suddenly round the corner.
    moved = [(far[0], near[1], far[2]) for near, far in zip(shots[25:35], shots[80:], strict=False)]
    requests, errors = drive(examiner, shots[13:25] + moved, cascade=cascade)
    assert requests[12].view is ViewChange.JUMP
    assert np.nanmax(errors) < 0.15
    assert np.isfinite(errors[15:]).all()


def test_a_jump_surprises_among_smooth_views_or_at_a_standstill_but_not_on_a_slow_camera():
    def last_surprises(jumped, positions):
        jumps = Jumps()
        poses = (Pose(x, 0, 0, 0) for x in positions)
        return [jumps.surprises(p, jumped=j) for j, p in zip(jumped, poses, strict=True)][-1]

    assert last_surprises([False] * 9 + [True], range(10))
    assert not last_surprises([True] * 10, range(10))
    assert last_surprises([True] * 10, [0] * 10)


def test_a_parked_robot_rests_until_it_is_carried_off(examiner, shots):
    (image, odometry, truth), (other, _, there) = shots[20], shots[90]
    parked = [(each, odometry, truth) for each in noisy(image, 60)]
    moved = [(each, odometry, there) for each in noisy(other, 8)]
    requests, errors = drive(examiner, shots[:20] + parked + moved)
    assert sum(not each.carried for each in requests[30:80]) <= 2
    assert requests[80].expected == {'hog', 'relief'}
    assert np.nanmax(errors) < 0.15
    assert np.isfinite(errors[:80]).all()
    assert np.isfinite(errors[83:]).all()


def test_a_robot_that_was_carried_slowly_is_verified_for_a_while_once_it_is_put_down(
    examiner, shots
):
    (image, odometry, truth), (last, _, there) = shots[20], shots[34]
    parked = [(each, odometry, truth) for each in noisy(image, 10)]
    lifted = [(each, odometry, where) for each, _, where in shots[21:34]]
    put_down = [(each, odometry, there) for each in noisy(last, 6)]
    requests, errors = drive(examiner, shots[10:20] + parked + lifted + put_down)
    assert not any(each.carried for each in requests[-6:])
    assert errors[-3:].max() < 0.15


@pytest.mark.parametrize('fault', ['frozen', 'two stale buffers', 'covered'])
def test_a_faulty_camera_ends_the_carrying(examiner, shots, fault):
    images = {
        'frozen': [shots[19][0]] * 30,
        'two stale buffers': [shots[18][0], shots[19][0]] * 15,
        'covered': noisy(np.zeros_like(shots[0][0]), 30),
    }[fault]
    broken = [(image, *shot[1:]) for image, shot in zip(images, shots[20:], strict=False)]
    _, errors = drive(examiner, shots[:20] + broken + shots[50:60])
    assert np.isnan(errors[21:50]).all()
    assert np.isfinite(errors[53:]).all()
    assert np.nanmax(errors) < 0.15


def test_wheels_that_spin_do_not_carry_the_pose_off(examiner, shots):
    image, _, truth = shots[19]
    stuck = [
        (each, shot[1], truth) for each, shot in zip(noisy(image, 20), shots[20:], strict=False)
    ]
    _, errors = drive(examiner, shots[:20] + stuck)
    assert np.nanmax(errors) < 0.5


def test_without_odometry_every_frame_is_checked_by_landmarks(examiner, shots):
    requests, errors = drive(examiner, [(image, None, truth) for image, _, truth in shots[:20]])
    assert not any(each.carried for each in requests)
    assert not any(each.expected for each in requests[5:])
    assert errors.max() < 0.1


def test_under_a_tracked_pose_the_unselected_sleep_until_it_is_lost():
    random, calibrators, dispatcher = np.random.default_rng(0), Calibrators(), Dispatcher()
    strengths, awake, posed = {'a': 6, 'b': 6, 'useless': 0}, [], []
    robot = Estimator(Selector(400, strengths), line(400), 2.0, cascade=True)
    for number in range(300):
        dispatcher.plan = robot.plan
        request = dispatcher.amend(FrameRequest(number * SECOND // 10, frozenset(strengths)))
        right = number + 20 if number < 280 else None
        rows = {n: noisy_scores(random, 400, right, strengths[n]) for n in sorted(request.expected)}
        matches = {name: Match(Similarities(row, row)) for name, row in rows.items()}
        fix = robot.answer(request, calibrators.hypotheses(matches)).fix
        awake.append('useless' in request.expected)
        posed.append(fix.accepted)
    assert all(awake[:200])
    assert not any(awake[240:280])
    assert np.mean(posed[240:280]) > 0.9
    assert all(awake[290:])


def test_the_sample_is_the_same_frames_whatever_they_show(shots):
    random, sampled = np.random.default_rng(0), []
    for order in (range(len(shots)), random.permutation(len(shots))):
        dispatcher, everyone = Dispatcher(), frozenset('ab')
        dispatcher.plan, requests = Plan(0, True, (), True), []
        for number, each in enumerate(order, 1):
            dispatcher.see(Raw.of(shots[each][0], 'bgr8'))
            requests.append(dispatcher.amend(FrameRequest(number, everyone)))
        sampled.append([r.stamp for r in requests if r.expected == everyone and not r.summoned])
    assert sampled[0] == sampled[1] == [SAMPLE_PERIOD, 2 * SAMPLE_PERIOD]


def test_frames_are_carried_past_a_slow_check_but_not_past_a_jump(shots):
    dispatcher = Dispatcher()
    dispatcher.plan = Plan(0, True, (), True)
    gate = Gate('a', amend=lambda request, is_free: dispatcher.amend(request, may_examine=is_free))

    def offer(stamp, shot):
        dispatcher.see(Raw.of(shots[shot][0], 'bgr8'))
        gate.offer(stamp, None)
        return (released := gate.release(0)) and released[0]

    assert offer(1, 0).expected == {'a'}
    assert all(offer(stamp, stamp).carried for stamp in (2, 3, 4))
    assert [offer(5, 90), offer(6, 91)] == [None, None]
    for sender in ('a', SELECTOR):
        gate.answered(1, sender, 0)
    request = gate.release(0)[0]
    assert (request.stamp, request.view, request.expected) == (6, ViewChange.JUMP, {'a'})


def test_driving_is_smooth_and_a_cut_is_a_jump(shots):
    def changes(numbers):
        monitor = ViewMonitor()
        return [monitor.see(Raw.of(shots[n][0], 'bgr8'), standing=False) for n in numbers][1:]

    assert changes(range(len(shots))).count(ViewChange.SMOOTH) > 0.9 * len(shots)
    assert set(changes([0, 90, 30, 60, 10, 100])) == {ViewChange.JUMP}


@pytest.mark.parametrize('cost', [0.06, 0.3, 0.9])
def test_the_budget_holds_on_any_processor(cost):
    """A 10 Hz camera, whose every frame wants examining, and a graph that idles at 5%."""
    budget, used, free_at = CpuBudget(0.5), 0.0, 0.0
    for tick in range(1200):
        used += 0.005
        if tick / 10 >= free_at and budget.allows(tick / 10):
            budget.spend(tick / 10)
            used, free_at = used + cost, tick / 10 + cost
        if tick % 10 == 0:
            budget.report('node', used, tick / 10)
    assert used / 120 == pytest.approx(0.5, abs=0.03)
