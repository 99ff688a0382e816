"""The robot's own truth, from made-up fixes along drives whose real poses are known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from support import line, listing, read_csv, summary, vpr

from vpr_complement.core.records import (
    Answer,
    Fix,
    FrameRequest,
    Pose,
    Selection,
    Truth,
    Verification,
)
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation import evaluator
from vpr_complement.evaluation.bridging import Bridge
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.fusion.selector import Selector
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.report.console import leaderboard
from vpr_complement.sources.synthetic.drive import Drive

DRIVE = Drive((0j, 8 + 0j, 8 + 30j), rate=5, odometry_start=Pose(50.0, -7.0, 0.0, 3.0))
INFO = RunInfo(1, '', 1.5, 180.0, True)
PLACES = line(100)


def verified(pose, tilt=(0.0, 0.0)):
    return Fix(round(pose.x), 1.0, True, pose, tuple(1e-4 * np.eye(3).ravel()), True, tilt)


def answer(fix, odometry, place=0):
    return Answer(Selection(('a',), ''), place, fix, odometry)


def bridged(samples, radius=1.5):
    """Give each sample's own pose, if only the first and the last are verified."""
    bridge, settled = Bridge(radius), []
    for number, each in enumerate(samples):
        is_end = number in (0, len(samples) - 1)
        fix = verified(each.truth, (0.0, 0.1 * bool(number))) if is_end else None
        settled += bridge.add(number, each.stamp, answer(fix, each.odometry))
    assert [number for number, _ in settled] == list(range(len(samples)))
    return [own for _, own in settled]


def test_a_bridge_round_a_corner_takes_out_the_drift_of_odometry():
    samples = DRIVE.samples()[:91]
    poses = bridged(samples)
    for own, each in zip(poses, samples, strict=True):
        assert math.dist(own.pose[:3], each.truth[:3]) < 0.1
        assert own.pose.yaw == pytest.approx(each.truth.yaw, abs=0.02)
    assert poses[45].tilt == pytest.approx((0, 0.05), abs=0.01)


@pytest.mark.parametrize(
    'change',
    [
        lambda each: each._replace(truth=each.truth._replace(x=each.truth.x + 1)),
        lambda each: each._replace(truth=each.truth._replace(yaw=each.truth.yaw + 0.5)),
        lambda each: each._replace(truth=each.truth._replace(z=30.0)),
        lambda each: each._replace(odometry=Pose(0.0, 0.0, 0.0, 0.0)),
        lambda each: each._replace(odometry=each.odometry._replace(yaw=math.nan)),
        lambda each: each._replace(odometry=None),
        lambda each: each._replace(stamp=0),
    ],
    ids=['carried', 'turned', 'lifted', 'reset', 'no heading', 'no odometry', 'looped'],
)
@pytest.mark.parametrize('frames', [5, 80])
def test_ends_that_odometry_does_not_join_are_not_bridged(change, frames):
    samples = DRIVE.samples()[:frames]
    first, *between, last = bridged([*samples[:-1], change(samples[-1])])
    assert first and last
    assert not any(between)


def test_frames_wait_neither_far_nor_long():
    assert not any(bridged(DRIVE.samples()[:110])[1:-1])
    bridge, parked = Bridge(1.0), Pose(0.0, 0.0, 0.0, 0.0)
    assert bridge.add('lost', 0, answer(None, parked)) == [('lost', None)]
    bridge.add('found', 0, answer(verified(parked), parked))
    assert sum(len(bridge.add(n, n, answer(None, parked))) for n in range(1000)) == 600


def test_a_frame_without_odometry_is_left_out_of_its_bridge():
    samples = DRIVE.samples()[:5]
    samples[2] = samples[2]._replace(odometry=None)
    assert list(map(bool, bridged(samples))) == [True, True, False, True, True]


def frames(hard, days=0):
    """Drive along the line. On hard frames nothing is verified, and only `b` is ever right."""
    for x in range(100):
        pose, wrong = Pose(float(x), 0.0, 0.0, 0.0), (37 * x + 11) % 100
        wrong = wrong if abs(wrong - x) > 1 else (x + 50) % 100
        found = {'a': listing(wrong if x in hard else x), 'b': listing(x if x % 2 else wrong)}
        fix = Fix(wrong, 0.1, False) if x in hard else verified(pose)
        request = FrameRequest((x + 86_400 * days) * SECOND, frozenset('ab'))
        yield FrameRecord(request, found, None, answer(fix, pose, found['a'].best))


def recorded(run, records):
    with recording(run, Evaluator(INFO, PLACES), PLACES) as scoring:
        list(map(scoring.add, records))
        scoring.finish()
    return summary(run)


def printed(result):
    console = Console(width=200, record=True)
    console.print(leaderboard(result))
    return console.export_text()


def test_bridged_frames_count_as_verified_ones_do_and_no_pose_is_scored(tmp_path):
    result = recorded(tmp_path, frames({*range(10, 25), *range(50, 65)}))
    assert result['estimate'] == {'coverage': 1, 'withheld': False} == result['recent']['estimate']
    assert [each['recall_at_1'] for each in result['techniques'].values()] == [0.7, 0.5]
    assert result['pairs']['a+b']['complementarity']['a'] == 14 / 30
    poses, selected = result['poses'], result['selected']
    assert (poses['verified'], poses['right'], poses['error_metres']) == (0.7, None, None)
    assert selected['recall_at_1'] == 0.7
    assert selected['tracked_recall_at_1'] is selected['accepted_precision'] is None
    assert not any(frame.truth for frame in RunLog(tmp_path))
    assert 'Estimated without truth' in printed(result)


def test_uncovered_frames_count_as_misses_and_the_bound_holds_the_real_recall(tmp_path):
    result = recorded(tmp_path / 'run', frames(range(30, 60)))
    assert (result['estimate']['coverage'], result['no_place_in_range']) == (0.7, 0)
    found = [(t['recall_at_1'], t['recall_at_most']) for t in result['techniques'].values()]
    assert found == [(0.7, 1), (0.35, 0.65)]  # The real ones are 0.7 and 0.5.
    assert '0.650' in printed(result)
    said = vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    assert said.startswith('Estimated without truth, from poses for 70.0% of the frames.')
    (run,), (_, second) = (
        read_csv(tmp_path / f'report/tables/{name}.csv') for name in ('datasets', 'techniques')
    )
    assert (run['dataset'], run['tracked_recall_at_1']) == ('run (estimated)', '')
    assert (second['recall_at_1'], second['recall_at_most']) == ('0.35', '0.65')
    assert 'at most, %">65.0</td>' in (tmp_path / 'report/report.html').read_text()


@pytest.mark.parametrize(('has_odometry', 'queries'), [(True, 100), (False, 34)])
def test_a_busy_verifier_biases_no_estimate(tmp_path, has_odometry, queries):
    def thinned():
        for x, frame in enumerate(frames(range(31, 60))):
            changes = {'fix': None, 'passed_over': True} if x % 3 else {}
            changes |= {} if has_odometry else {'odometry': None}
            yield replace(frame, answer=replace(frame.answer, **changes))

    result = recorded(tmp_path, thinned())
    assert (result['queries'], result['without_truth']) == (queries, 100 - queries)
    assert result['techniques']['a']['recall_at_1'] == pytest.approx(0.71, abs=0.03)
    assert [each.answer.passed_over for each in RunLog(tmp_path)][:2] == [False, True]


def test_recall_is_withheld_if_most_frames_are_uncovered(tmp_path):
    result = recorded(tmp_path / 'run', frames(range(20, 80)))
    assert result['estimate'] == {'coverage': 0.4, 'withheld': True}
    assert (result['queries'], result['techniques']['a']['recall_at_1']) == (0, None)
    assert 'No estimates' in printed(result)
    assert 'No estimates' in vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    assert not (tmp_path / 'report/selection.yaml').exists()


def test_real_truth_alone_scores_a_run_that_has_some():
    scoring = Evaluator(INFO, PLACES, window=20)
    for x, frame in enumerate(frames(())):
        scoring.add(replace(frame, truth=Truth(np.array([99]))) if x < 10 else frame)
    result, recent = scoring.summary(), scoring.summary()['recent']
    assert (result['estimate'], result['queries']) == (None, 10)
    assert (result['techniques']['a']['recall_at_1'], result['poses']['right']) == (0, 0)
    assert (recent['techniques']['a']['recall_at_1'], recent['estimate']['coverage']) == (1, 1)


def test_estimates_outlive_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluator, '_CHECKPOINT', 30)
    records = list(frames(range(40, 55)))
    recorded(tmp_path / 'parts', records[:45])
    parts, whole = recorded(tmp_path / 'parts', records[45:]), recorded(tmp_path / 'one', records)
    assert all(parts[key] == whole[key] for key in ('estimate', 'techniques', 'poses'))


@pytest.mark.parametrize('hard', [range(40, 50), range(40, 70)], ids=['bridged', 'too long'])
def test_a_stale_stretch_is_found_without_truth(tmp_path, hard):
    (part,) = recorded(tmp_path, frames(hard, days=30))['stale']
    assert (part['first_place'], part['last_place']) == (hard[0], hard[-1])


def test_the_selector_learns_from_a_bridge_once_it_is_closed():
    """The selector that is told the truth at those moments must end with the same weights."""
    own, told = (Estimator(Selector(100, 'ab'), PLACES, INFO.radius) for _ in range(2))
    untaught, waiting = own.selector.fuser.weights.copy(), []
    for frame in frames({*range(10, 25), *range(50, 65)}):
        stamp, fix, pose = frame.request.stamp, frame.answer.fix, frame.answer.odometry
        found = Verification((fix,) if fix.verified else (), solvable=True)
        first, second = (
            each.answer(stamp, frame.hypotheses, pose, lambda _, found=found: found)
            for each in (own, told)
        )
        assert first == second
        own.learn(stamp, None)
        waiting.append((stamp, Truth(PLACES.near(pose, INFO.radius))))
        while first.fix.verified and waiting:
            told.learn(*waiting.pop(0))
    assert own.selector.fuser.weights.tolist() == told.selector.fuser.weights.tolist()
    assert own.selector.fuser.weights.tolist() != untaught.tolist()
