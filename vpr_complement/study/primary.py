"""What complements one technique, and which candidates cannot be told apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError, choices
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.statistics import Estimate, difference_interval, recall_interval
from vpr_complement.study.tables import Rows


def complements(runs: Sequence[Dataset], primary: str) -> Rows:
    """Give the share of a technique's misses that each other one gets right, best first.

    Each is a mean over the data sets that have both techniques, and in which the primary misses.
    """
    known = sorted({name for data in runs for name in data.techniques})
    if primary not in known:
        raise VprError(f'there is no technique {primary!r}; choices: {choices(known)}')
    rows = [_row(runs, primary, other) for other in known if other != primary]
    rows.sort(key=lambda row: 1 if row['complementarity'] is None else -row['complementarity'])
    measured = [row for row in rows if row['misses']]
    # The leader is known only afterwards, so each of its comparisons must be the surer.
    level = 1 - 0.05 / max(2, len(measured) - 1)
    for row in measured:
        pairs = _on_misses(runs, primary, measured[0]['other'], row['other'])
        leads = [hits[:, 0].astype(int) - hits[:, 1] for hits in pairs]
        row['told_apart'] = bool(leads) and difference_interval(*leads, level=level).low > 0
    return rows


def complements_in_words(primary: str, rows: Rows) -> str:
    """Name the best complement, and those that are as good for all that the frames show."""
    if not rows:
        return f'There is no other technique to complement {primary}.'
    if not (best := rows[0])['misses']:
        return f'{primary} misses no frame that another technique answered.'
    if not best['complementarity']:
        return f"No other technique gets any of {primary}'s misses right."
    words = (
        f'{best["other"]} complements {primary} best: it gets {best["complementarity"]:.1%} of '
        f"{primary}'s misses right (95% interval {best['complementarity_low']:.0%} to "
        f'{best["complementarity_high"]:.0%}).'
    )
    if tied := [row['other'] for row in rows[1:] if row['told_apart'] is False]:
        return f'{words} These frames cannot tell it apart from {", ".join(tied)}.'
    return words + ' Every other candidate is surely behind it.' * bool(
        rows[1:] and rows[1]['misses']
    )


def _on_misses(runs: Sequence[Dataset], primary: str, *others: str) -> list[np.ndarray]:
    """Give, for each data set that has any, the others' raw hits on the primary's misses."""
    names = primary, *others
    tables = (data.shared_hits(names) for data in runs if set(names) <= set(data.techniques))
    return [hits[~hits[:, 0], 1:] for hits in tables if not hits[:, 0].all()]


def _row(runs: Sequence[Dataset], primary: str, other: str) -> dict[str, Any]:
    rescued = [hits[:, 0] for hits in _on_misses(runs, primary, other)]
    pair = tuple(sorted((primary, other)))
    gains = [
        (data.fused_hits(pair).astype(int) - data.fused_hits((primary,)))[data.shared(pair)]
        for data in runs
        if set(pair) <= set(data.techniques) and data.shared(pair).any()
    ]
    return {
        'primary': primary,
        'other': other,
        'datasets': len(gains),
        'misses': sum(map(len, rescued)),
        **Estimate.columns('complementarity', recall_interval(*rescued) if rescued else None),
        'told_apart': None,
        **Estimate.columns('fused_gain', difference_interval(*gains) if gains else None),
    }
