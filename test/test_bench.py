"""The benchmarks' own arithmetic, on figures that are small enough to check by hand."""

import numpy as np
import pytest

from bench.fusion import pairs_below_a_member
from bench.protocol import compare_recall


def test_a_pair_is_compared_with_its_calibrated_members():
    recalls = {('raw', name): 0.5 for name in 'abc'}
    recalls |= {('calibrated', 'a'): 0.9, ('calibrated', 'b'): 0.6, ('calibrated', 'c'): 0.6}
    recalls |= {
        ('fused', ('a', 'b')): 0.8,
        ('fused', ('a', 'c')): 0.895,
        ('fused', ('b', 'c')): 0.7,
    }
    assert pairs_below_a_member(recalls) == [('a', 'b')]


@pytest.mark.parametrize(('lost', 'verdict'), [(0, 'yes'), (7, 'yes'), (8, 'NO')])
def test_recall_is_equal_only_within_a_point_and_two_deviations(lost, verdict):
    row = compare_recall(np.ones(200, bool), np.arange(200) >= lost)
    assert (row['Lost'], row['Gained'], row['Equal']) == (lost, 0, verdict)
