import shutil
import signal
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import figures, line, listing, refusal, start_vpr, summary, until, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import FrameRequest, Hypothesis, Truth
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunInfo, RunLog

INFO = RunInfo(7, 'test', 0.0, 180.0, True)
SAYS = {'hit': listing(0, 1), 'miss': listing(1, 0), 'empty': Hypothesis()}
says = st.sampled_from([*SAYS, 'absent'])


def frame(a, b, truth=True, **request):
    hypotheses = {name: SAYS[said] for name, said in (('a', a), ('b', b)) if said != 'absent'}
    return FrameRecord(
        FrameRequest(0, frozenset('ab'), **request),
        hypotheses,
        Truth(np.array([0])) if truth else None,
    )


def evaluated(frames, window=200):
    evaluator = Evaluator(INFO, line(10), window)
    for each in frames:
        evaluator.add(each)
    return evaluator.summary()


@given(st.lists(st.tuples(says, says, st.booleans()), min_size=1))
def test_an_empty_hypothesis_is_a_miss_and_an_absent_one_a_drop(rows):
    result = evaluated(frame(*row) for row in rows)
    answered = [a for a, _, truth in rows if truth and a != 'absent']
    shared = [(a == 'hit', b == 'hit') for a, b, truth in rows if truth and 'absent' not in (a, b)]
    rescued = [b for a, b in shared if not a]
    technique, pair = result['techniques']['a'], result['pairs']['a+b']
    assert technique['recall_at_1'] == (answered.count('hit') / len(answered) if answered else None)
    assert pair['n'] == len(shared)
    assert pair['mape'] == (sum(map(any, shared)) / len(shared) if shared else None)
    assert pair['complementarity']['a'] == (sum(rescued) / len(rescued) if rescued else None)
    assert result['queries'] + result['without_truth'] + result['unanswered'] == len(rows)


def test_the_window_holds_only_recent_frames():
    result = evaluated([frame('hit', 'miss')] * 30 + [frame('miss', 'hit')] * 10, window=10)
    assert result['techniques']['a']['recall_at_1'] == 0.75
    assert result['recent']['techniques']['a']['recall_at_1'] == 0
    assert result['recent']['pairs']['a+b']['only'] == {'a': 0, 'b': 10}


def test_hard_frames_that_woke_a_sleeper_stay_out_of_its_recall():
    frames = [
        frame('hit', 'hit'),
        frame('miss', 'miss', summoned=frozenset('b')),
        frame('hit', 'absent', asleep=frozenset('b')),
    ]
    sleeper = evaluated(frames)['techniques']['b']
    assert (sleeper['n'], sleeper['recall_at_1'], sleeper['asleep'], sleeper['dropped']) == (
        1,
        1,
        1,
        0,
    )


def test_a_restarted_evaluator_goes_on_with_its_run(tmp_path):
    frames = [
        frame('hit', 'miss'),
        frame('absent', 'absent'),
        frame('empty', 'hit', dropped=3),
        frame('hit', 'hit', False),
    ]
    for part in (frames[:3], frames[3:]):
        with recording(tmp_path, Evaluator(INFO, line(10)), line(10)) as evaluator:
            for each in part:
                evaluator.add(each)
    assert summary(tmp_path) == evaluated(frames)
    other = Evaluator(RunInfo(8, 'test', 0.0, 180.0, True), line(10))
    with pytest.raises(VprError, match='map_id 7, not 8'), recording(tmp_path, other, line(10)):
        pass


def test_the_log_alone_gives_the_summary(street_run):
    log = RunLog(street_run)
    evaluator = Evaluator(log.info, log.places)
    for each in log:
        evaluator.add(each)
    assert evaluator.summary() | {'finished': True} == summary(street_run)


def test_recall_is_the_share_of_best_places_within_the_radius(street_run):
    result, frames = summary(street_run), list(RunLog(street_run))
    assert (result['queries'], result['radius']) == (40, 2)
    for name in ('hog', 'cohog'):
        hits = [abs(each.hypotheses[name].best - x) <= 2 for x, each in enumerate(frames)]
        assert result['techniques'][name]['recall_at_1'] == np.mean(hits)
    assert result['selected']['recall_at_1'] == np.mean(
        [abs(f.answer.place - x) <= 2 for x, f in enumerate(frames)]
    )


def test_a_corrupt_image_is_counted_and_is_no_miss(street, tmp_path):
    query = shutil.copytree(street / 'query', tmp_path / 'query')
    (query / '0003.jpg').write_bytes(b'broken')
    vpr('evaluate', street / 'map', query, '--out', tmp_path / 'run', '--techniques', 'hog')
    result = summary(tmp_path / 'run')
    assert (result['queries'], result['unanswered'], result['techniques']['hog']['n']) == (
        39,
        1,
        39,
    )


@pytest.mark.parametrize('how', [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_readable_and_not_finished(street, tmp_path, how):
    process = start_vpr('evaluate', street / 'map', street / 'query', '--out', tmp_path)
    until(lambda: (tmp_path / 'summary.json').exists() and len(RunLog(tmp_path)))
    process.send_signal(how)
    assert 'Traceback' not in process.communicate()[1]
    assert not summary(tmp_path)['finished']
    assert len(list(RunLog(tmp_path))) >= max(1, summary(tmp_path)['frames'])


def test_a_run_from_a_newer_release_is_refused(street_run, tmp_path):
    run = shutil.copytree(street_run, tmp_path / 'run')
    database = sqlite3.connect(run / 'log.sqlite')
    database.execute('PRAGMA user_version = 99')
    database.close()
    assert 'newer release' in refusal('report', run, '--out', tmp_path / 'report')


def test_a_set_in_vpr_benchs_layout_needs_no_poses(street, street_run, tmp_path):
    for part in ('ref', 'query'):
        shutil.copytree(street / part, tmp_path / part, ignore=shutil.ignore_patterns('*.csv'))
    truth = np.empty((40, 2), object)
    for query in range(40):
        truth[query] = query, list(range(query - 2, query + 3))
    np.save(tmp_path / 'ground_truth_new.npy', truth)
    vpr('map', tmp_path / 'ref', '--out', tmp_path / 'map', '--techniques', 'hog,cohog')
    vpr('evaluate', tmp_path / 'map', tmp_path / 'query', '--out', tmp_path / 'run')
    for key in ('techniques', 'pairs'):
        assert figures(tmp_path / 'run')[key] == figures(street_run)[key]
