"""The ageing page's sentences and tables."""

from collections.abc import Mapping
from typing import Any

from vpr_complement.longterm.tables import grouped
from vpr_complement.report.table_view import NOT_RUN, TEXT, Column, TableView
from vpr_complement.study.tables import Rows

MEASURES = {
    'recall_at_1': 'raw Recall@1',
    'fused_recall_at_1': 'fused Recall@1',
    'mape': 'raw MAPE',
    'second_covers_first': "{0}'s misses that {1} gets right",
    'first_covers_second': "{1}'s misses that {0} gets right",
}
_TOO_FEW = 'a trend takes three queries, of at least two ages'


def renewal_in_words(row: Mapping[str, Any]) -> tuple[str, str]:
    """Say by when to renew a gallery, and why."""
    gallery = f'{row["gallery"]}, mapped on {row["gallery_date"]},'
    if row['slope'] is None:
        return f'The map {gallery} has no date to renew by yet.', f'{_TOO_FEW.capitalize()}.'
    usual = ', on the usual queries' * (row['queries'] == 'usual')
    start = (
        f'At {row["radius"]:g} m{usual}, the {MEASURES[row["measure"]]} of {row["technique"]} '
        f'starts at {row["fresh"]:.0%}'
    )
    floor = f'the floor of {row["floor"]:.0%}'
    if row['fresh'] <= row['floor']:
        return (
            f'The map {gallery} is too poor even when it is fresh.',
            f'{start}, which is not above {floor}. Try other techniques, or a larger radius.',
        )
    start += f', and changes by {_slope(row)}.'
    if row['crosses_floor']:
        latest = row['latest'] or f'some time after {row["horizon_date"]}'
        return (
            f'Renew {gallery} by {row["crosses_floor"]}.',
            f'{start} It reaches {floor} on that day (95% interval {row["earliest"]} to {latest}).',
        )
    if row['earliest'] == row['gallery_date']:
        return (
            f'The map {gallery} has no date to renew by yet.',
            f'{start} The queries scatter too widely to say when it reaches {floor}; add more.',
        )
    return (
        f'Keep {gallery} until {row["earliest"] or row["horizon_date"]}, and measure again then.',
        f'{start} It stays above {floor} until then, and these queries say nothing sure of later.',
    )


def _slope(row: Mapping[str, Any]) -> str:
    return f'{row["slope"]:+.1f} points per 100 days ({row["low"]:+.1f} to {row["high"]:+.1f})'


def verdicts(tables: dict[str, Rows]) -> list[str]:
    """Say by when to renew each gallery, and how each technique ages on the best one."""
    lines = [' '.join(renewal_in_words(row)) for row in tables['renewal']]
    gallery, radius = (tables['renewal'][0][key] for key in ('gallery', 'radius'))
    wanted = gallery, radius, 'recall_at_1', 'all'
    for row in grouped(tables['trends'], 'gallery', 'radius', 'measure', 'queries')[wanted]:
        words = _TOO_FEW
        if row['slope'] is not None:
            words = f'raw Recall@1 changes by {_slope(row)}' + '; no sure fall' * (row['high'] >= 0)
        lines.append(f'{row["technique"]} on {gallery}, at {radius:g} m: {words}.')
    return lines


def views(tables: dict[str, Rows], pair: str) -> dict[str, TableView]:
    """Lay out the page's tables."""
    technique, radius = Column('technique', 'Technique', TEXT), Column('radius', 'Radius, m', 'g')
    gallery = Column('gallery', 'Gallery', TEXT)
    trend = (
        gallery,
        radius,
        Column('fitted_on', 'Queries', TEXT),
        Column('fresh', 'When fresh, %'),
        Column('slope', 'Points per 100 days', '+.1f'),
        Column('floor', 'Floor, %', '.0%'),
        Column('crosses_floor', 'At the floor by', TEXT),
    )
    trends = [
        row
        | {'slope_low': row['low'], 'slope_high': row['high']}
        | {'fitted_on': f'{row["n"]}, {row["queries"]}'}
        for row in tables['trends']
    ]
    singles = [row for row in trends if row['measure'] == 'recall_at_1']
    of_pair = [
        row | {'measure': MEASURES[row['measure']].format(*pair.split('+'))}
        for row in trends
        if row['technique'] == pair
    ]
    galleries = {f'on {name}': name for (name,) in grouped(tables['means'], 'gallery')}
    means = [
        rows[0] | dict.fromkeys(galleries) | {f'on {r["gallery"]}': r['recall_at_1'] for r in rows}
        for rows in grouped(tables['means'], 'technique', 'radius').values()
    ]
    means = [row | {'technique': f'{row["technique"]}, {row["radius"]:g} m'} for row in means]
    by_gallery = [Column(key, name, absent=NOT_RUN) for key, name in galleries.items()]
    measure, mean = (
        Column('measure', 'Measure', TEXT),
        Column('recall_at_1', 'Mean raw Recall@1, %'),
    )
    found = (
        TableView('trends', 'trends', 'Trends of raw Recall@1', [technique, *trend], singles),
        TableView('pair_trends', 'trends', f'Trends of {pair}', [measure, *trend], of_pair),
        TableView(
            'ranking', 'ranking', 'Galleries, best first', [gallery, mean], tables['ranking']
        ),
        TableView('means', 'means', f'{mean.title}, by gallery', [technique, *by_gallery], means),
    )
    return {view.name: view for view in found}
