"""Tracking along one road, on synthetic scores that go through calibration and fusion."""

import math

import numpy as np
import pytest
from support import line, noisy_scores

from vpr_complement.core.records import Pose, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.fusion.calibration import Calibrator
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.geometry.places import Places
from vpr_complement.maps.match_statistics import MatchStatistics
from vpr_complement.pipeline.estimator import Estimator

PLACES = 600


def track(path, strength=3.0, odometry=False, places=None, looks=None, told=None):
    """Follow a path of places; None is off the map. `looks` gives the places that resemble one."""
    random, calibrator = np.random.default_rng(0), Calibrator(PLACES)
    selector, answers = Estimator(Selector(PLACES, 'a'), places or line(PLACES), 2.0), []
    for frame, place in enumerate(path):
        scores = noisy_scores(random, PLACES, looks(place) if looks else place, strength)
        travel = Pose(float(place), 0.0, 0.0, 0.0) if odometry else None
        answers.append(
            selector.answer(frame * SECOND, {'a': calibrator.hypothesis(scores)}, travel)
        )
        selector.learn(frame * SECOND, told(place) if told else None)
    return answers


def share_right(found, path):
    return np.mean(np.abs(np.subtract(found, path)) <= 2)


def fixes(answers):
    return [answer.fix.place for answer in answers]


PATHS = {
    'steady': list(range(300)),
    'backwards and fast': list(range(590, 0, -3)),
    'stop and reverse': [*range(100), *[100] * 40, *range(100, 0, -1)],
    'accelerating': np.cumsum(np.linspace(0.2, 3.5, 300)).astype(int).tolist(),
    'kidnapped': [*range(120), *range(400, 520)],
}


@pytest.mark.parametrize('name', PATHS)
def test_tracking_mends_most_errors(name):
    answers = track(PATHS[name])
    assert share_right([answer.place for answer in answers], PATHS[name]) < 0.65
    assert share_right(fixes(answers), PATHS[name]) > 0.85


def test_odometry_carries_the_track_through_jerky_driving():
    path = (100 + np.cumsum(np.random.default_rng(1).integers(-5, 8, 300))).tolist()
    assert share_right(fixes(track(path, odometry=True)), path) > 0.9
    assert share_right(fixes(track(path)), path) < 0.8


def test_a_route_that_passes_twice_still_gives_poses():
    twice = Places.from_poses([Pose(float(index % 300), 0.0, 0.0, 0.0) for index in range(PLACES)])
    path = list(range(250))
    answers = track(path, 5, places=twice, looks=lambda place: [place, place + 300])
    assert share_right(np.mod(fixes(answers), 300), path) > 0.95
    assert np.mean([answer.fix.accepted for answer in answers]) > 0.5


def test_poses_stop_off_the_map_and_are_right_on_it():
    path = [*range(150), *[None] * 150, *range(300, 450)]
    answers = track(path, 5)
    accepted = [
        (a.fix.place, place) for a, place in zip(answers, path, strict=True) if a.fix.accepted
    ]
    on_map = [pair for pair in accepted if pair[1] is not None]
    assert len(accepted) - len(on_map) <= 4
    assert len(on_map) > 150
    assert share_right(*zip(*on_map, strict=True)) >= 0.99


def test_truth_never_moves_the_tracker():
    def turned(place):
        return Truth(np.arange(place, place + 3), Pose(place + 1, 0.0, 0.0, math.pi))

    path = list(range(100))
    assert fixes(track(path, 6, told=turned)) == fixes(track(path, 6))


def test_a_frozen_view_gives_poses_only_if_odometry_says_that_the_robot_stands():
    for travel, expected in ((None, False), (Pose(59.0, 0.0, 0.0, 0.0), True)):
        random, calibrator = np.random.default_rng(0), Calibrator(PLACES)
        selector = Estimator(Selector(PLACES, 'a'), line(PLACES), 2.0)
        for place in range(60):
            frame = {
                'a': calibrator.hypothesis(noisy_scores(random, PLACES, place, 7 + place / 20))
            }
            assert (
                selector.answer(place, frame, travel and travel._replace(x=place)).fix.accepted
                or place < 50
            )
        assert selector.answer(60, frame, travel).fix.accepted == expected


def follow(rows):
    """Give the answers to rows of scores, without truth or odometry."""
    calibrator, selector = Calibrator(PLACES), Estimator(Selector(PLACES, 'a'), line(PLACES), 2.0)
    return [selector.answer(n, {'a': calibrator.hypothesis(row)}) for n, row in enumerate(rows)]


def test_the_track_coasts_through_a_tunnel_and_gives_no_pose_there():
    random, path = np.random.default_rng(0), list(range(140))
    dark = random.standard_normal(PLACES)
    dark[100:120] = 5 + 0.3 * dark[100:120]
    answers = follow(
        dark + 0.05 * random.standard_normal(PLACES)
        if 100 <= place < 120
        else noisy_scores(random, PLACES, place, 6)
        for place in path
    )
    assert share_right(fixes(answers)[100:120], path[100:120]) > 0.9
    assert not any(answer.fix.accepted for answer in answers[102:120])


@pytest.mark.parametrize('noise', [0, 0.01, 0.2])
def test_the_track_stops_with_the_robot(noise):
    random = np.random.default_rng(0)
    rows = [noisy_scores(random, PLACES, place, 6) for place in range(60)]
    rows += [rows[-1] + noise * random.standard_normal(PLACES) for _ in range(200)]
    assert share_right(fixes(follow(rows))[60:], 59) == 1


def test_the_track_keeps_up_with_a_robot_that_creeps():
    random, path = np.random.default_rng(0), np.arange(100, 140, 0.05)
    humps = np.exp(-(((np.arange(PLACES) - np.arange(150)[:, None]) / 3) ** 2))
    views = 6 * humps + 0.5 * random.standard_normal(humps.shape)
    rows = ((1 - at % 1) * views[int(at)] + at % 1 * views[int(at) + 1] for at in path)
    assert share_right(fixes(follow(rows)), path) > 0.95


def test_a_track_that_runs_off_the_routes_end_is_given_up_at_once():
    random, path = np.random.default_rng(0), [*range(500, PLACES), *range(300, 310)]
    answers = follow(noisy_scores(random, PLACES, place, 6) for place in path)
    assert share_right(fixes(answers)[-10:], path[-10:]) == 1


def test_two_heads_that_repeat_each_other_are_no_surer_than_one():
    def confidences(names, networks):
        random, calibrator = np.random.default_rng(0), Calibrator(PLACES)
        selector = Selector(PLACES, names, SelectorSettings(pinned=tuple(names)))
        statistics = dict.fromkeys(names, MatchStatistics(2.0, 2.0, networks))
        estimator = Estimator(selector, line(PLACES), 2.0, statistics=statistics)
        frames = (calibrator.hypothesis(noisy_scores(random, PLACES, n, 4)) for n in range(60))
        return [
            estimator.answer(n * SECOND, dict.fromkeys(names, frame)).fix.confidence
            for n, frame in enumerate(frames)
        ]

    alone = confidences('a', ('dino',))
    assert confidences('ab', ('dino',)) == pytest.approx(alone, abs=1e-4)
    assert sum(confidences('ab', ())) > sum(alone) + 1
