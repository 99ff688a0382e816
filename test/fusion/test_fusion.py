"""Calibration, fusing and selection on synthetic scores whose right answer is known."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import line, listing, noisy_scores

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import TOP_K, Hypothesis, Match, Similarities, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.fusion.calibration import Calibrator, Calibrators
from vpr_complement.fusion.fuser import Fuser
from vpr_complement.fusion.selection_file import SelectionFile, read_selection_file
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.maps.match_statistics import MatchStatistics
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.pipeline.pipeline import Pipeline
from vpr_complement.study.dataset import Dataset

PLACES = 300


def recall(calibrator, rows, rights):
    return np.mean(
        [
            calibrator.hypothesis(row).calibrated_best == r
            for row, r in zip(rows, rights, strict=True)
        ]
    )


def biased(random, count):
    """Scores with a fixed bias for each place, and another that comes and goes with the weather."""
    bias, weather = np.random.default_rng(9).standard_normal((2, PLACES)) * 2
    rights = random.integers(PLACES, size=count)
    return [
        noisy_scores(random, PLACES, r, 5) + bias + weather * random.normal() for r in rights
    ], rights


def test_calibration_removes_both_kinds_of_bias():
    rows, rights = biased(np.random.default_rng(0), 400)
    assert np.mean(np.argmax(rows, axis=1) == rights) < 0.4
    assert recall(Calibrator(PLACES), rows, rights) > 0.85


def test_a_standstill_does_not_poison_calibration():
    random = np.random.default_rng(0)
    rows, rights = biased(random, 300)
    moving, parked = Calibrator(PLACES), Calibrator(PLACES)
    recall(moving, rows[:30], rights[:30])
    repeats = [rows[29] + 0.3 * random.standard_normal(PLACES) for _ in range(200)]
    recall(parked, rows[:30] + repeats, [0] * 230)
    assert recall(parked, rows[30:], rights[30:]) == recall(moving, rows[30:], rights[30:])


@given(
    st.lists(
        st.lists(st.sampled_from([0, 0, 1, -3, 1e20, np.nan, np.inf]), min_size=40, max_size=40),
        max_size=4,
    )
)
def test_a_hypothesis_is_finite_and_leads_with_the_best_raw_score(rows):
    calibrator = Calibrator(40)
    for row in np.array(rows, float):
        found, scored = calibrator.hypothesis(row), np.isfinite(row)
        assert np.isfinite(found.evidence).all()
        assert scored[found.places].all()
        assert len(set(found.places.tolist())) == len(found.places) <= 2 * TOP_K
        assert found.best == (np.where(scored, row, -np.inf).argmax() if scored.any() else None)


def test_a_place_that_both_list_beats_either_ones_favourite():
    scores = np.array([4.0, 3.8, 2.0], np.float32)
    first, second = (
        Hypothesis(np.array(p, np.uint32), scores, scores) for p in ([1, 7, 2], [3, 7, 4])
    )
    fuser = Fuser(PLACES)
    best = fuser.fuse({'a': first, 'b': second}).best()
    assert dict(zip(fuser.subsets, best, strict=True)) == {('a',): 1, ('b',): 3, ('a', 'b'): 7}


def test_a_confidently_wrong_member_loses_its_say_and_outsiders_change_nothing():
    alone, among = Fuser(PLACES), Fuser(PLACES)
    for right in range(100):
        frame = {'good': listing(right, 200, 201), 'bad': listing(right + 100, 202, 203)}
        for fuser, hypotheses in (
            (alone, frame),
            (among, {**frame, 'extra': listing(right, 5)} if right > 9 else frame),
        ):
            fuser.learn(fuser.fuse(hypotheses), np.array([right]))
    weights = alone.weights_of(('bad', 'good'))
    assert weights['good'] > 1.5 * weights['bad']
    assert among.weights_of(('bad', 'good')) == pytest.approx(weights)


def drive(
    strengths, frames, *, truth=True, latencies=None, choice=None, frozen=False, seed=0, **settings
):
    """Run a selector. A strength may be a function of the frame; None is no hypothesis."""
    random, calibrators, answers, right = np.random.default_rng(seed), Calibrators(), [], []
    chooser = Selector(PLACES, strengths, SelectorSettings(**settings), choice, frozen=frozen)
    selector = Estimator(chooser, line(PLACES, 100), 1, route=False)
    for frame in range(frames):
        place, matches = int(random.integers(PLACES)), {}
        for name, strength in strengths.items():
            strength = strength(frame) if callable(strength) else strength
            if strength is not None and not (answers and name in answers[-1].selection.asleep):
                scores = noisy_scores(random, PLACES, place, strength)
                matches[name] = Match(
                    Similarities(scores, scores), (latencies or {}).get(name, 0.01)
                )
        answers.append(selector.answer(frame, calibrators.hypotheses(matches)))
        right.append(answers[-1].place == place)
        selector.learn(frame, Truth(np.array([place])) if truth else None)
    return chooser, answers, np.array(right)


def subsets(answers):
    return ['+'.join(answer.selection.techniques) for answer in answers]


COMPLEMENTARY = {
    'even': lambda f: 6 - 6 * (f % 2),
    'odd': lambda f: 6 * (f % 2),
    'steady': 3.3,
    'weak': 1,
}


def test_the_pair_that_covers_each_other_wins_over_the_best_single():
    _, answers, right = drive(COMPLEMENTARY, 300)
    assert set(subsets(answers[100:])) == {'even+odd'}
    assert right[100:].mean() > 0.95


def test_a_standstill_teaches_the_selector_little_but_a_stuck_technique_does_not_stop_it():
    def weights(frames):
        selector = Selector(PLACES, 'ab')
        for right in frames:
            decision = selector.select({'a': listing(right, 200), 'b': listing(250, 251)})
            selector.learn(decision, np.array([right]))
        return selector.fuser.weights_of(('a', 'b'))

    assert weights([5] * 100) == weights([5] * 4)
    assert weights(range(100))['b'] < weights(range(4))['b']


def same_answers(turning_point, step=Pipeline.step):
    """Drive one route twice, with truth that is right, and that lies from the turning point on.

    The lie agrees with technique b. Say for each frame whether both drives gave the same answer,
    which holds the place, the selection, and the fix with its confidence and variances.
    """
    drives = []
    for lie in (0, 100):
        random, places = np.random.default_rng(0), line(PLACES)
        evaluator = Evaluator(RunInfo(0, 'test', 1.0, 180.0, True, {}), places)
        pipeline, answers = Pipeline(Estimator(Selector(PLACES, 'abc'), places, 1), evaluator), []
        for frame in range(turning_point + 5):
            favourites = {'a': frame, 'b': frame + 100, 'c': frame}
            rows = {name: noisy_scores(random, PLACES, p, 5) for name, p in favourites.items()}
            matches = {name: Match(Similarities(row, row)) for name, row in rows.items()}
            place = frame + lie * (frame >= turning_point)
            truth = Truth(np.array([place]), places.pose(place))
            answers.append(
                step(pipeline, frame * SECOND // 10, pipeline.calibrate(matches), truth).answer
            )
        drives.append(answers)
    return [honest == misled for honest, misled in zip(*drives, strict=True)]


@pytest.mark.parametrize('turning_point', [0, 3, 40])
def test_an_answer_does_not_depend_on_its_own_truth(turning_point):
    same = same_answers(turning_point)
    assert all(same[: turning_point + 1])
    assert not same[turning_point + 1]


@pytest.mark.parametrize('turning_point', [0, 3, 40])
def test_that_comparison_notices_a_pipeline_that_learns_before_it_answers(turning_point):
    def peeking_step(pipeline, stamp, matches, truth):
        """Answer with the weights that this frame's truth is about to teach."""
        rehearsal = copy.deepcopy(pipeline)
        rehearsal.step(stamp, matches, truth)
        pipeline.estimator.selector.fuser = rehearsal.estimator.selector.fuser
        return pipeline.step(stamp, matches, truth)

    assert same_answers(turning_point, peeking_step).index(False) == turning_point


def test_one_technique_is_picked_when_a_second_adds_nothing():
    assert subsets(drive({'good': 7, 'noise': 0}, 600)[1])[-1] == 'good'


@pytest.mark.parametrize('seed', range(3))
def test_equal_pairs_do_not_flap(seed):
    chosen = subsets(drive(dict.fromkeys('abcd', 2.8), 1100, seed=seed)[1])[100:]
    assert sum(map(str.__ne__, chosen, chosen[1:])) <= 5


@pytest.mark.parametrize(('truth', 'within'), [(True, 50), (False, 100)])
@pytest.mark.parametrize('sleep', [False, True])
def test_the_selection_follows_a_change_of_conditions(truth, within, sleep):
    day, night = (lambda f: 4 * (f < 400)), (lambda f: 1.5 if f < 400 else 4)
    chosen = subsets(
        drive({'a': day, 'b': day, 'c': night, 'd': night}, 550, truth=truth, sleep=sleep)[1]
    )
    assert chosen[399] == 'a+b'
    assert set(chosen[400 + within :]) == {'c+d'}


@pytest.mark.parametrize('sleep', [False, True])
def test_a_missing_member_is_stood_in_for_and_taken_back(sleep):
    strengths = {'a': lambda f: None if 100 <= f < 150 else 3.5, 'b': 3.5, 'c': 2.5, 'd': 0}
    chosen = subsets(drive(strengths, 160, sleep=sleep)[1])
    assert [chosen[frame] for frame in (99, 101, 149, 150)] == ['a+b', 'b+c', 'b+c', 'a+b']


@pytest.mark.parametrize(
    ('settings', 'expected'),
    [
        ({'pinned': ('weak', 'odd')}, 'odd+weak'),
        ({'max_techniques': 1}, 'steady'),
        ({'criterion': 'mape'}, 'even+odd'),
        ({'latency_budget': 0.05, 'latencies': {'odd': 0.1}}, 'even+steady'),
    ],
)
def test_settings_steer_the_selection(settings, expected):
    assert subsets(drive(COMPLEMENTARY, 300, **settings)[1])[-1] == expected


def test_a_latency_budget_counts_a_shared_network_once():
    def selected(**networks):
        statistics = {n: MatchStatistics(2.0, 1.0, (each,)) for n, each in networks.items()}
        selector = Selector(PLACES, 'ab', SelectorSettings(latency_budget=0.15))
        estimator = Estimator(selector, line(PLACES), 1, statistics=statistics)
        hypotheses = dict.fromkeys('ab', replace(listing(3, 4), latency=0.1))
        return estimator.answer(1, hypotheses).selection.techniques

    assert selected(a='dino', b='dino') == ('a', 'b')
    assert len(selected(a='dino', b='resnet')) == 1


def test_complementarity_picks_who_covers_the_primarys_misses():
    strengths = {**COMPLEMENTARY, 'star': lambda f: 9 if f % 2 == 0 else 2.5}
    assert (
        subsets(drive(strengths, 200, criterion='complementarity', primary='even')[1])[-1]
        == 'even+odd'
    )


def test_sleepers_work_a_fraction_of_the_frames():
    _, answers, right = drive(COMPLEMENTARY, 600, sleep=True)
    assert 0.8 < np.mean(['weak' in answer.selection.asleep for answer in answers]) < 0.95
    assert right[100:].mean() > 0.95


def test_a_selection_file_starts_a_selector_warm_or_freezes_it(tmp_path):
    file = tmp_path / 'selection.yaml'
    pair = 'steady', 'weak'
    learnt = SelectionFile(7, pair, drive(COMPLEMENTARY, 100)[0].fuser.weights_of(pair))
    file.write_text(learnt.to_yaml())
    assert read_selection_file(file, 7) == learnt
    warm = subsets(drive(COMPLEMENTARY, 200, choice=learnt)[1])
    assert (warm[0], warm[-1]) == ('steady+weak', 'even+odd')
    selector, answers, _ = drive(COMPLEMENTARY, 200, choice=learnt, frozen=True)
    assert set(subsets(answers)) == {'steady+weak'}
    assert selector.fuser.weights_of(pair) == learnt.weights
    with pytest.raises(VprError, match='made on map 7, and this is map 8'):
        read_selection_file(file, 8)


@pytest.mark.parametrize(
    'text', ['', '[', 'version: 1', '- a', '!!python/object/apply:os.getpid []']
)
def test_a_broken_selection_file_is_named(tmp_path, text):
    (tmp_path / 'broken.yaml').write_text(text)
    with pytest.raises(VprError, match=r'broken\.yaml'):
        read_selection_file(tmp_path / 'broken.yaml', 7)


def test_until_there_is_evidence_the_best_backed_set_answers():
    frame = {'a': listing(1, 9), 'b': listing(2, 8), 'c': listing(3, 7), 'd': listing(3, 6)}
    first = Selector(PLACES, 'abcd').select(frame)
    assert (first.fused.best, len(first.selection.techniques)) == (3, 2)
    warm = Selector(PLACES, 'abcd', saved=SelectionFile(7, ('a', 'b'), {'a': 1.4, 'b': 1.4}))
    assert warm.select(frame).selection.techniques == ('a', 'b')
    bound = Selector(PLACES, 'abcd', SelectorSettings(primary='b'))
    assert 'b' in bound.select(frame).selection.techniques


def test_the_reported_recall_of_a_pair_is_the_robots_even_with_standstills():
    random, places, frames = np.random.default_rng(0), line(PLACES), []
    info = RunInfo(0, 'test', 0.0, 180.0, True)
    selector = Selector(PLACES, 'ab', SelectorSettings(pinned=('a', 'b')))
    pipeline = Pipeline(Estimator(selector, places, 1), Evaluator(info, places))
    for stamp, place in enumerate([*range(20), *[20] * 150, *range(21, 200)]):
        strengths = {'a': 0, 'b': 6} if place == 20 else {'a': 3.5, 'b': 1}
        rows = {name: noisy_scores(random, PLACES, place, s) for name, s in strengths.items()}
        found = pipeline.calibrate({name: Match(Similarities(r, r)) for name, r in rows.items()})
        frames.append(pipeline.step(stamp, found, Truth(np.array([place]))))
    robot = np.mean([frame.answer.place in frame.truth.places for frame in frames])
    assert pipeline.evaluator.summary()['pairs']['a+b']['fused_recall_at_1'] == robot
    assert Dataset('', info, places, 'ab', frames, 2).fused_hits(('a', 'b')).mean() == robot
