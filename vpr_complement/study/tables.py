"""The study's tables. Each is a list of rows with the same keys; None is no value."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vpr_complement.core.records import TechniqueSet
from vpr_complement.evaluation.complementarity import share
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.metrics import (
    RANKS,
    Curve,
    bounds,
    chance_recall,
    precision_recall,
    realised,
)
from vpr_complement.study.recommendation import Recommendation
from vpr_complement.study.statistics import Estimate, holm, mcnemar, recall_interval, table

Rows = list[dict[str, Any]]


def _mean(hits: np.ndarray) -> float | None:
    return share(int(hits.sum()), len(hits))


def _with_interval(key: str, hits: np.ndarray) -> dict[str, float | None]:
    return Estimate.columns(key, recall_interval(hits) if len(hits) else None)


def curve(data: Dataset, name: str) -> Curve:
    """Trace a technique's precision and recall."""
    column, answered = data.techniques.index(name), data.shared((name,))
    return precision_recall(data.score[answered, column], data.hit[answered, column])


def datasets(data: Dataset) -> Rows:
    """Account for a run's frames, and give the selector's own score."""
    spoke = np.array([bool(subset) for subset in data.selections])
    is_tracked = data.info.route and not data.estimated  # Own poses cannot score themselves.
    row = {
        'dataset': data.name,
        'places': len(data.places),
        'radius': data.info.radius,
        'heading': data.info.heading,
        'queries': len(data),
        'no_place_in_range': int((data.right_count[~data.uncovered, 0] == 0).sum()),
        'standstill': int(data.standing.sum()),
        'without_truth': data.counts['without truth'],
        'dropped': data.counts['dropped'] + data.counts['unanswered'],
        'chance_recall_at_1': chance_recall(data.right_count[:, 0], len(data.places), 1),
        'selector_recall_at_1': _mean(data.selected[spoke]),
        'tracked_recall_at_1': _mean(data.tracked[spoke]) if is_tracked else None,
        'estimated': data.estimated,
        'coverage': data.coverage,
        'unsampled': data.counts['unsampled'],
    }
    return [row]


def techniques(data: Dataset) -> Rows:
    """Give each technique's figures."""
    rows = []
    for column, name in enumerate(data.techniques):
        answered, hit = data.answered[:, column], data.hit[:, column]
        traced, details = curve(data, name), data.info.techniques.get(name, {})
        most = _mean((hit | data.uncovered)[answered]) if data.estimated else None
        rows.append(
            {
                'dataset': data.name,
                'technique': name,
                'n': int(answered.sum()),
                **_with_interval('recall_at_1', hit[answered]),
                'calibrated_recall_at_1': _mean(data.fused_hits((name,))[answered]),
                'recall_moving_in_range': _mean(
                    hit[answered & ~data.standing & (data.right_count[:, 0] > 0)]
                ),
                'area_under_pr': traced.area,
                'recall_at_full_precision': traced.recall_at_full_precision,
                'latency_ms': data.cost((name,)),
                'descriptor_bytes': details.get('descriptor_bytes'),
                'weights': ', '.join(details.get('weights', [])),
                'recall_at_most': most,
            }
        )
    return rows


def recall_at_n(data: Dataset) -> Rows:
    """Give Recall@N at each radius or, without poses, by the truth file. Chance comes first."""
    rows = []
    for index, radius in enumerate(data.radii, 1) if data.radii else [(0, None)]:
        counts = data.right_count[:, index]
        found: dict[str, list[Any]] = {
            '(chance)': [chance_recall(counts, len(data.places), rank) for rank in RANKS]
        }
        for column, name in enumerate(data.techniques):
            if radius is None:
                within = data.rank[:, column, None] <= RANKS
            else:
                within = data.nearest[:, column] <= np.float32(radius + 1e-6)
            found[name] = [_mean(hits) for hits in within[data.answered[:, column]].T]
        for name, values in found.items():
            ranks = {f'recall_at_{rank}': value for rank, value in zip(RANKS, values, strict=True)}
            rows.append({'dataset': data.name, 'radius': radius, 'technique': name, **ranks})
    return rows


def _best_member_and_oracle(hits: np.ndarray) -> tuple[float | None, float | None]:
    """Give the recall of the best column of hits, and that of choosing freely among them."""
    return _mean(hits[:, hits.sum(axis=0).argmax()]), _mean(np.max(hits, axis=1))


def _subset(data: Dataset, subset: TechniqueSet) -> dict[str, Any]:
    """Fusing works on calibrated scores, so its gain is measured from the calibrated members."""
    fused = data.fused_hits(subset)[data.shared(subset)]
    raw_best, raw_mape = _best_member_and_oracle(data.shared_hits(subset))
    best, mape = _best_member_and_oracle(data.calibrated_hits(subset))
    return {
        'dataset': data.name,
        'techniques': '+'.join(subset),
        'n': len(fused),
        'best_member': raw_best,
        'mape': raw_mape,
        'calibrated_best_member': best,
        'calibrated_mape': mape,
        **_with_interval('fused_recall_at_1', fused),
        'realised': realised(_mean(fused) or 0, mape or 0, best or 0),
        'latency_ms': data.cost(subset),
    }


def _best_first(rows: Rows) -> Rows:
    return sorted(rows, key=lambda row: -(row['fused_recall_at_1'] or 0))


def pairs(data: Dataset) -> Rows:
    """Give each pair's table, MAPE, real fused recall and McNemar's test, best first."""
    subsets = list(itertools.combinations(data.techniques, 2))
    tables = [table(*data.shared_hits(subset).T) for subset in subsets]
    p_values = [mcnemar(counts) for counts in tables]
    rows = [
        _subset(data, subset)
        | counts._asdict()
        | {
            'second_covers_first': counts.complementarity,
            'first_covers_second': counts.swapped().complementarity,
            'mcnemar_p': p,
            'mcnemar_p_holm': corrected,
        }
        for subset, counts, p, corrected in zip(
            subsets, tables, p_values, holm(p_values), strict=True
        )
    ]
    return _best_first(rows)


def sets(data: Dataset) -> Rows:
    """Give the figures of three and more techniques, best first."""
    return _best_first([_subset(data, subset) for subset in data.subsets if len(subset) > 2])


def complementarity(data: Dataset) -> Rows:
    """Give the share of each primary technique's misses that each other one gets right."""
    rows = []
    for primary, other in itertools.permutations(data.techniques, 2):
        first, second = data.shared_hits((primary, other)).T
        names = {'dataset': data.name, 'primary': primary, 'other': other}
        rows.append(
            names
            | {'misses': int((~first).sum())}
            | _with_interval('complementarity', second[~first])
        )
    return rows


def complementarity_bounds(rows: Rows) -> Rows:
    """Give the bounds of those rows over the data sets that have both techniques."""
    values: dict[tuple[str, str], list[float | None]] = {}
    for row in rows:
        values.setdefault((row['primary'], row['other']), []).append(row['complementarity'])
    return [
        {'primary': primary, 'other': other, 'datasets': sum(v is not None for v in found)}
        | dict(zip(('lower', 'median', 'upper'), bounds(found) or [None] * 3, strict=True))
        for (primary, other), found in sorted(values.items())
    ]


def mape_by_dataset(pairs: Rows) -> Rows:
    """Lay MAPE out as the paper's Table II: a row for each pair, a column for each data set."""
    blank = {f'mape on {row["dataset"]}': None for row in pairs}
    rows: dict[str, dict[str, Any]] = {}
    for row in pairs:
        entry = rows.setdefault(row['techniques'], {'techniques': row['techniques'], **blank})
        entry[f'mape on {row["dataset"]}'] = row['mape']
    return [rows[name] for name in sorted(rows)]


def options(recommendation: Recommendation) -> Rows:
    """Set each candidate against the choice, which comes first."""
    return [
        {
            'techniques': '+'.join(each.subset),
            'n': each.frames,
            'calibrated_recall_at_1': each.recall,
            **Estimate.columns('lead', each.lead),
            'latency_ms': each.cost,
            'more_frames': each.more_frames,
            'estimated': recommendation.coverage is not None,
        }
        for each in recommendation.options
    ]


def all_tables(runs: Sequence[Dataset]) -> dict[str, Rows]:
    """Give every table, by name."""
    makers = datasets, techniques, recall_at_n, pairs, sets, complementarity
    tables = {make.__name__: [row for data in runs for row in make(data)] for make in makers}
    bounded = complementarity_bounds(tables['complementarity'])
    return tables | {'bounds': bounded, 'mape': mape_by_dataset(tables['pairs'])}
