"""The benchmark's tables. Each is a list of rows with the same keys; None is no value."""

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from statistics import fmean
from typing import Any

from vpr_complement.longterm.benchmark import Result
from vpr_complement.longterm.trend import Trend, fit_trend
from vpr_complement.study.tables import Rows

_PAIR_MEASURES = ('fused_recall_at_1', 'mape', 'second_covers_first', 'first_covers_second')
_TREND = [field.name for field in dataclasses.fields(Trend)]
_DATES = ('crosses_floor', 'earliest', 'latest', 'horizon_date')


def grouped(rows: Rows, *keys: str) -> dict[tuple[Any, ...], Rows]:
    """Group rows by their values of these keys, in the order in which each group first comes."""
    groups: dict[tuple[Any, ...], Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def longterm_tables(results: Sequence[Result], floor: float | None) -> dict[str, Rows]:
    """Give each query's recalls and pairs, the mean recalls, the ranking, trends and renewal."""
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
    ranking = _ranking(recalls)
    return {
        'recalls': recalls,
        'pairs': pairs,
        'means': _means(recalls, 'gallery', 'technique', 'radius'),
        'ranking': ranking,
        'trends': trends,
        'renewal': _renewal(trends, [row['gallery'] for row in (*ranking, *recalls)]),
    }


def trend_of(row: dict[str, Any]) -> Trend | None:
    """Give the line of a row of `trends`."""
    return None if row['slope'] is None else Trend(*(row[key] for key in _TREND))


def _renewal(trends: Rows, galleries: Sequence[str]) -> Rows:
    """Give each gallery the trend of what does best on it, at the smallest radius."""
    radius = min(row['radius'] for row in trends)

    def preference(row: dict[str, Any]) -> tuple[bool, bool, float]:
        line = trend_of(row)
        return bool(line), row['queries'] == 'usual', float(line.at(line.mean_age)) if line else 0

    recalls = [row for row in trends if row['measure'].endswith('recall_at_1')]
    found = grouped(recalls, 'gallery', 'radius')
    return [max(found[name, radius], key=preference) for name in dict.fromkeys(galleries)]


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


def _trends(table: Rows, measure: str, floor: float | None) -> Iterator[dict[str, Any]]:
    keys = 'gallery', 'technique', 'radius'
    for values, rows in grouped(table, *keys).items():
        fits = {'all': rows}
        if any(row['unusual'] for row in rows):
            fits['usual'] = [row for row in rows if not row['unusual']]
        for queries, chosen in fits.items():
            points = [row for row in chosen if row[measure] is not None]
            trend = fit_trend([row['days'] for row in points], [row[measure] for row in points])
            row = {
                **dict(zip(keys, values, strict=True)),
                **{'measure': measure, 'queries': queries, 'n': len(points)},
                **(vars(trend) if trend else dict.fromkeys(_TREND)),
                'gallery_date': rows[0]['gallery_date'],
                'fresh': float(trend.at(0)) if trend else None,
                **dict.fromkeys(['floor', *_DATES]),
            }
            if trend and measure.endswith('recall_at_1'):
                row['floor'], start = trend.floor(floor), date.fromisoformat(row['gallery_date'])
                for key, age in zip(
                    _DATES, (*trend.crossing(row['floor']), trend.horizon), strict=True
                ):
                    if age is not None and age <= (date.max - start).days:
                        row[key] = (start + timedelta(age)).isoformat()
            yield row
