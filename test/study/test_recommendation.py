"""The decision and the primary technique's complements, where the answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from support import listing

from bench.decision import trials
from vpr_complement import api
from vpr_complement.core.records import FrameRequest, Truth
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.geometry.places import Places
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import recommend


def planted(queries, seed=0, **strengths):
    random = np.random.default_rng(seed)
    right = random.integers(100, size=queries)
    scores = {
        name: random.standard_normal((queries, 100)) + np.eye(100)[right] * np.reshape(s, (-1, 1))
        for name, s in strengths.items()
    }
    return api.dataset(scores, right, f'seed {seed}')


def scripted(frames, **techniques):
    """Each technique has its milliseconds, and a function from a frame to a hit, miss or None."""

    def record(n):
        hits = {name: hit(n) for name, (_, hit) in techniques.items()}
        found = {
            name: replace(listing((n + 9 * (not hit)) % 50), latency=techniques[name][0] / 1e3)
            for name, hit in hits.items()
            if hit is not None
        }
        return FrameRecord(FrameRequest(n), found, Truth(np.array([n % 50])))

    info, records = RunInfo(0, '', None, 180.0, False), map(record, range(frames))
    return Dataset('scripted', info, Places.without_poses(50), list(techniques), records, 2)


@pytest.mark.parametrize(
    ('queries', 'strengths', 'words', 'certainty'),
    [
        (400, {'a': 2.5, 'b': 2.5, 'c': 0}, 'Use a + b.', 'no need to record more'),
        (400, {'a': 9, 'b': 2}, 'Use a alone.', 'no need to record more'),
        (40, {'a': 2.5, 'b': 2.5, 'c': 2.5}, ' + ', 'more frames'),
        (200, {'a': 3}, 'Use a alone.', 'nothing to compare'),
        (
            1,
            {'a': 9, 'b': 9},
            ', for now. The frames that could be scored, 1, are too few',
            'Any of',
        ),
    ],
)
def test_there_is_always_a_decision(queries, strengths, words, certainty):
    found = recommend([planted(queries, **strengths)])
    assert words in found.sentence()
    assert certainty in found.certainty()


def test_cost_is_weighed_against_recall():
    """From 1 ms to 150 is four doublings, once the overhead is added, and so two points."""
    for misses, chosen in ((100, ('cheap',)), (20, ('dear',))):
        data = scripted(400, cheap=(1, lambda n, m=misses: n % m > 0), dear=(150, lambda n: True))
        assert recommend([data]).subset == chosen
    assert recommend([data], latency_budget=0.1).subset == ('cheap',)


def test_a_shared_network_is_paid_for_once():
    data = scripted(2, a=(50, bool), b=(60, bool), c=(40, bool), d=(1, bool))
    chains = {'a': ['trunk'], 'b': ['trunk', 'top'], 'c': ['other'], 'd': []}
    data.info.techniques.update({name: {'networks': chain} for name, chain in chains.items()})
    assert [data.cost(tuple(s)) for s in ('ab', 'ac', 'ad')] == pytest.approx([60, 90, 51])


def test_a_technique_that_mostly_slept_is_judged_on_the_frames_that_it_shared():
    """It woke only on easy frames, where it did worse than the one that was always on."""
    always, woken = (lambda n: n % 100 < 20 or n % 2 == 0), (lambda n: n % 4 > 0)
    data = scripted(600, a=(20, always), b=(20, lambda n: woken(n) if n % 100 < 20 else None))
    assert data.hit[data.answered[:, 1], 1].mean() > data.hit[:, 0].mean()
    assert recommend([data]).subset == ('a',)


def test_no_selection_is_a_pair_that_measured_worse_than_a_member():
    runs = [planted(60, seed, a=3.5, b=1.2) for seed in range(12)]
    overall, pairs = recommend([*runs, planted(300, a=0, b=9)]), 0
    assert overall.subset == ('a', 'b')
    for data in runs:
        pairs += data.fused_hits(('a', 'b')).sum() < data.fused_hits(('a',)).sum()
        for subset in (recommend([data]).subset, overall.subset_for([data])):
            assert all(data.fused_hits(subset).sum() >= data.fused_hits((n,)).sum() for n in subset)
    assert pairs


def test_choosing_does_not_flatter_the_expected_recall():
    """Each technique is right on one stretch alone, so no stretch predicts another."""
    techniques = {f't{k:02}': (1, lambda n, k=k: n // 10 == k) for k in range(12)}
    found = recommend([scripted(120, **techniques)])
    assert found.recall.value == 0 < found.options[0].recall


def test_on_correlated_frames_little_is_lost_and_the_intervals_hold():
    results = np.mean([trials(seed, [0.8], 5, 1500) for seed in range(5)], axis=(0, 1, 2))
    assert results[0] < 0.01
    assert min(results[2:4]) >= 0.9


def test_complements_are_counted_and_only_real_differences_are_told_apart():
    data = planted(400, a=2, good=4, twin=4, poor=1)
    study = api.study(data, primary='A')
    rows, missed = {row['other']: row for row in study.tables['primary']}, ~data.hit[:, 0]
    for name, row in rows.items():
        assert row['complementarity'] == data.hit[missed, data.techniques.index(name)].mean()
        assert row['told_apart'] == (name == 'poor')
    best, second, _ = rows
    assert study.sentence().startswith(f'{best} complements a best')
    assert f'cannot tell it apart from {second}.' in study.sentence()
    assert 'a misses no frame' in api.study(planted(30, a=50, b=1), primary='a').sentence()
