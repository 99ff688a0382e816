"""The benchmark's tables. Each is a list of rows with the same keys; None is no value."""

from collections.abc import Iterator, Sequence
from datetime import date
from statistics import fmean
from typing import Any

from vpr_complement.longterm.benchmark import Result
from vpr_complement.longterm.trend import fit_trend
from vpr_complement.study.tables import Rows

_PAIR_MEASURES = ('fused_recall_at_1', 'mape', 'second_covers_first', 'first_covers_second')


def grouped(rows: Rows, *keys: str) -> dict[tuple[Any, ...], Rows]:
    """Group rows by their values of these keys, in the order in which each group first comes."""
    groups: dict[tuple[Any, ...], Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def longterm_tables(results: Sequence[Result], floor: float) -> dict[str, Rows]:
    """Give each query's recalls and pairs, the mean recalls, the ranking and the trends."""
    recalls, pairs = [], []
    for result in results:
        gallery, query = result.gallery, result.query
        assert gallery.date and query.date
        cell = {
            'gallery': gallery.name,
            'gallery_date': gallery.date.isoformat(),
            'query': query.name,
            'query_date': query.date.isoformat(),
            'days': abs(query.date - gallery.date).days,
            'unusual': query.unusual,
        }
        for radius, figures in result.figures.items():
            for name, each in figures['techniques'].items():
                kept = {key: each[key] for key in ('n', 'recall_at_1', 'calibrated_recall_at_1')}
                recalls.append(cell | {'radius': radius, 'technique': name} | kept)
            for name, pair in figures['pairs'].items():
                values = pair['fused_recall_at_1'], pair['mape'], *pair['complementarity'].values()
                measures = dict(zip(_PAIR_MEASURES, values, strict=True))
                pairs.append(cell | {'radius': radius, 'technique': name} | measures)
    trends = list(_trends(recalls, 'recall_at_1', floor))
    trends += [row for measure in _PAIR_MEASURES for row in _trends(pairs, measure, floor)]
    return {
        'recalls': recalls,
        'pairs': pairs,
        'means': _means(recalls, 'gallery', 'technique', 'radius'),
        'ranking': _ranking(recalls),
        'trends': trends,
    }


def _means(recalls: Rows, *keys: str) -> Rows:
    return [
        dict(zip(keys, values, strict=True))
        | {'recall_at_1': fmean(row['recall_at_1'] for row in rows)}
        for values, rows in grouped(recalls, *keys).items()
    ]


def _ranking(recalls: Rows) -> Rows:
    """Rank by the mean over techniques, radii and the queries that every gallery has met."""
    galleries = len(grouped(recalls, 'gallery'))
    by_query = grouped(recalls, 'query').values()
    shared = [
        row for rows in by_query if len(grouped(rows, 'gallery')) == galleries for row in rows
    ]
    means = sorted(_means(shared, 'gallery'), key=lambda row: -row['recall_at_1'])
    return [{'rank': rank} | row for rank, row in enumerate(means, 1)]


def _trends(table: Rows, measure: str, floor: float) -> Iterator[dict[str, Any]]:
    keys = 'gallery', 'technique', 'radius'
    for values, rows in grouped(table, *keys).items():
        fits = {'all': rows}
        if any(row['unusual'] for row in rows):
            fits['usual'] = [row for row in rows if not row['unusual']]
        for queries, chosen in fits.items():
            points = [row for row in chosen if row[measure] is not None]
            trend = fit_trend([row['days'] for row in points], [row[measure] for row in points])
            crossing = None
            if trend and measure.endswith('recall_at_1'):
                crossing = trend.crossing(floor, date.fromisoformat(rows[0]['gallery_date']))
            yield {
                **dict(zip(keys, values, strict=True)),
                **{'measure': measure, 'queries': queries, 'n': len(points)},
                **(vars(trend) if trend else dict.fromkeys(['intercept', 'slope', 'low', 'high'])),
                'crosses_floor': crossing and crossing.isoformat(),
            }
