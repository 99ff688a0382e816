"""The statistics against SciPy, statsmodels and scikit-learn, and the recommendation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from vpr_complement import api
from vpr_complement.fusion.calibration import Calibrator
from vpr_complement.study.metrics import chance_recall, realised

# A robot's installation, which colcon tests, has neither.
metrics = pytest.importorskip('sklearn.metrics')
statsmodels = pytest.importorskip('statsmodels.stats.api')

outcomes = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=200).map(np.array)


@given(outcomes)
def test_mape_is_recall_plus_complementarity_times_misses(hits):
    counts = api.table(*hits.T)
    for table, recall in ((counts, hits[:, 0].mean()), (counts.swapped(), hits[:, 1].mean())):
        assert (table.complementarity is None) == (recall == 1)
        assert table.mape == pytest.approx(recall + (table.complementarity or 0) * (1 - recall))
    assert hits.mean(axis=0).max() <= counts.mape <= min(1, hits.mean(axis=0).sum() + 1e-9)


@given(outcomes)
def test_mcnemar_matches_statsmodels(hits):
    expected = statsmodels.mcnemar(
        metrics.confusion_matrix(*hits.T, labels=[True, False]), exact=True
    ).pvalue
    assert api.mcnemar(api.table(*hits.T)) == pytest.approx(expected)


def test_holm_matches_statsmodels():
    for seed in range(5):
        p_values = np.random.default_rng(seed).random(12).round(2) ** 3
        assert api.holm(p_values) == pytest.approx(
            statsmodels.multipletests(p_values, method='holm')[1]
        )


@given(
    st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=1).filter(
        lambda r: any(h for _, h in r)
    )
)
def test_the_curve_matches_scikit_learn(rows):
    scores, hits = np.array(rows).T
    curve = api.precision_recall(scores, hits)
    precision, recall, _ = metrics.precision_recall_curve(hits, scores)
    assert curve.area == pytest.approx(metrics.average_precision_score(hits, scores))
    assert curve.recall_at_full_precision == pytest.approx(recall[precision == 1].max())


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 30))
def test_chance_is_hypergeometric(right, rank):
    expected = np.mean(stats.hypergeom.sf(0, 30, right, rank))
    assert chance_recall(np.array(right), 30, rank) == pytest.approx(expected)


def test_without_correlation_the_interval_is_wilsons_with_students_quantile():
    hits = np.tile([True, True, True, False], 50)
    alpha = 2 * stats.norm.sf(stats.t.ppf(0.975, 9))
    assert api.recall_interval(hits)[1:] == pytest.approx(
        statsmodels.proportion_confint(150, 200, alpha, 'wilson')
    )


def bursts(random, runs, frames, recall, persistence):
    """Hits that repeat the frame before with some chance, and are otherwise drawn afresh."""
    fresh = random.random((runs, frames)) >= persistence
    drawn_at = np.maximum.accumulate(np.where(fresh, np.arange(frames), 0), axis=1)
    return np.take_along_axis(random.random((runs, frames)) < recall, drawn_at, axis=1)


@pytest.mark.parametrize(
    ('frames', 'persistence'), [(111, 0), (111, 0.7), (300, 0.9), (2000, 0.9), (2000, 0.97)]
)
@pytest.mark.parametrize('recall', [0.5, 0.8, 0.95])
def test_intervals_cover_on_correlated_frames(frames, persistence, recall):
    random = np.random.default_rng(0)
    first, second = (bursts(random, 400, frames, r, persistence) for r in (recall, recall - 0.1))
    recalls = [api.recall_interval(hits) for hits in first]
    gains = [api.difference_interval(gain) for gain in first.astype(int) - second]
    assert np.mean([each.low <= recall <= each.high for each in recalls]) >= 0.9
    assert np.mean([each.low <= 0.1 <= each.high for each in gains]) >= 0.9


def test_bounds_skip_data_sets_without_misses_and_a_gain_may_not_exist():
    assert api.bounds([0.2, None, 0.9, 0.3]) == (0.2, 0.3, 0.9)
    assert api.bounds([None]) is None
    assert realised(fused=0.9, mape=0.8, best_member=0.6) == pytest.approx(1.5)
    assert realised(fused=0.9, mape=0.8, best_member=0.8) is None


def planted(queries, **strengths):
    random = np.random.default_rng(0)
    right = random.integers(100, size=queries)
    planting = np.eye(100)[right]
    return {
        n: random.standard_normal((queries, 100)) + planting * np.reshape(s, (-1, 1))
        for n, s in strengths.items()
    }, right


def test_tables_match_a_direct_count():
    scores, right = planted(200, a=2, b=2.5, c=3)
    tables = api.study(api.dataset(scores, right)).tables
    hits = {name: matrix.argmax(axis=1) == right for name, matrix in scores.items()}
    for row in tables['recall_at_n'][1:]:
        for rank in (1, 5, 10, 20):
            expected = metrics.top_k_accuracy_score(
                right, scores[row['technique']], k=rank, labels=range(100)
            )
            assert row[f'recall_at_{rank}'] == pytest.approx(expected)
    for row in tables['pairs'] + tables['sets']:
        assert (
            row['mape']
            == np.any([hits[name] for name in row['techniques'].split('+')], axis=0).mean()
        )
    for row in tables['complementarity']:
        assert row['complementarity'] == hits[row['other']][~hits[row['primary']]].mean()
    assert [row['techniques'] for row in tables['sets']] == ['a+b+c']


def test_what_calibration_gains_is_not_credited_to_fusing():
    """Two copies of one biased technique gain much from calibration, and nothing from fusing."""
    scores, right = planted(300, a=4)
    biased = scores['a'] + 2 * np.random.default_rng(1).standard_normal((2, 1, 100))
    copies = api.study(api.dataset({'a': biased[0], 'b': biased[0]}, right)).tables['pairs'][0]
    assert copies['fused_recall_at_1'] > copies['mape'] + 0.3
    assert copies['calibrated_best_member'] == copies['fused_recall_at_1']
    assert copies['realised'] is None

    # With unlike biases, the raw answers cover each other. Count the calibrated ones directly.
    (pair,) = api.study(api.dataset({'a': biased[0], 'b': biased[1]}, right)).tables['pairs']
    hits = np.array([calibrated_places(matrix) for matrix in biased]) == right
    best, oracle = hits.mean(axis=1).max(), hits.any(axis=0).mean()
    assert (pair['calibrated_best_member'], pair['calibrated_mape']) == (best, oracle)
    assert pair['realised'] == pytest.approx((pair['fused_recall_at_1'] - best) / (oracle - best))


def calibrated_places(matrix):
    calibrator = Calibrator(matrix.shape[1])
    return [calibrator.hypothesis(row).calibrated_best for row in matrix.astype(np.float32)]
