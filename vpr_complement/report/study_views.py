"""Which columns of the study's tables the page shows. No table mixes raw and calibrated unnamed."""

import re
from collections.abc import Sequence
from typing import Any

from vpr_complement.report.table_view import NOT_RUN, TEXT, Column, TableView
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.metrics import RANKS
from vpr_complement.study.tables import Rows

_SHOWN_OPTIONS = 5
_OPTIONAL = 'latency_ms', 'descriptor_bytes', 'weights'
_DATASET, _TECHNIQUE = Column('dataset', 'Data set', TEXT), Column('technique', 'Technique', TEXT)
_RUN, _SET = Column('dataset', 'Run', TEXT), Column('techniques', 'Techniques', TEXT)
_FRAMES, _COST = Column('n', 'Frames', ',d'), Column('latency_ms', 'ms a frame', ',.1f')
_FUSED = (
    _SET,
    Column('fused_recall_at_1', 'Fused Recall@1, %'),
    Column('calibrated_best_member', 'Best calibrated member, %'),
    Column('calibrated_mape', 'Calibrated MAPE, %'),
    Column('realised', 'Gain realised', '.2f'),
    _COST,
)


def where(rows: Rows, key: str, value: object) -> Rows:
    """Pick the rows that have this value."""
    return [row for row in rows if row.get(key) == value]


def options(rows: Rows) -> TableView:
    """Show the choice, the next best, the best single technique, and the best cheap candidate."""
    half = (rows[0]['latency_ms'] or 0) / 2
    single = [row for row in rows if '+' not in row['techniques']][:1]
    cheap = [row for row in rows if 0 < (row['latency_ms'] or 0) <= half][:1]
    rival = [row for row in rows if row['more_frames']][:1]
    shown = [row for row in rows if row in rows[:_SHOWN_OPTIONS] + single + cheap + rival]
    label = 'Estimated, calibrated' if rows[0]['estimated'] else 'Calibrated'
    columns = (
        _SET,
        Column('calibrated_recall_at_1', f'{label} Recall@1, %'),
        Column('lead', 'Against the choice, points', '+.1%'),
        _COST,
        Column('doubt', 'Could it be the better choice?', TEXT),
    )
    shown = [row | {'doubt': 'yes' if row['more_frames'] else 'no'} for row in shown]
    shown[0]['doubt'] = 'the choice'
    title = 'The choice and its rivals'
    return TableView('options', 'options', title, columns, shown, rows[0]['techniques'])


def primary(name: str, rows: Rows) -> TableView:
    """Show what complements one technique."""
    words = {True: 'yes', False: 'no', None: None}
    shown = [row | {'told_apart': words[row['told_apart']], 'n': row['datasets']} for row in rows]
    if shown and shown[0]['misses']:
        shown[0]['told_apart'] = 'the best'
    columns = (
        Column('other', 'Candidate', TEXT),
        Column('misses', f'Misses of {name}', ',d'),
        Column('complementarity', 'Of those it gets right, raw, %'),
        Column('told_apart', 'Surely behind the best?', TEXT),
        Column('fused_gain', 'Gain by fusing, calibrated, points', '+.1%'),
    )
    return TableView('primary', 'primary', f'What complements {name}', columns, shown)


def of_robot(tables: dict[str, Rows], runs: Sequence[str]) -> dict[str, TableView]:
    """Show the poses of these runs, and what the runs took."""
    shown: dict[str, tuple[Any, ...]] = {
        'poses': (
            'Poses',
            Column('share', 'Frames with a pose, %'),
            Column('verified', 'Verified, %'),
            Column('seconds_to_first', 'First pose after, s', ',.1f'),
            Column('longest_gap_seconds', 'Longest gap, s', ',.1f'),
            Column('right', 'Poses right, %'),
            Column('median_metres', 'Median error, m', ',.2f'),
            Column('median_degrees', 'Median error, \N{DEGREE SIGN}', '.2f'),
            Column('rmse_metres', 'RMS error, m', ',.2f'),
            Column('rmse_degrees', 'RMS error, \N{DEGREE SIGN}', '.2f'),
        ),
        'usage': (
            'Processor, memory and disk',
            Column('techniques', 'Techniques run', 'd'),
            Column('processes', 'Processes', 'd'),
            Column('cpu_ms', 'CPU, ms a frame', ',.0f'),
            Column('frame_rate', 'Recorded frames a second', '.3g'),
            Column('cores', 'CPU at that rate, % of a core', ',.0%'),
            Column('memory_mb', 'Memory, MB', ',.0f'),
            Column('map_mb', 'Map on disk, MB', ',.1f'),
        ),
    }
    return {
        name: TableView(
            name, name, title, [_RUN, *columns], [r for r in tables[name] if r['dataset'] in runs]
        )
        for name, (title, *columns) in shown.items()
    }


def areas(number: int, name: str, rows: Rows) -> TableView:
    """Show where to record more."""
    columns = (
        Column('area', 'Area', 'd'),
        Column('x', 'x, m', '.1f'),
        Column('y', 'y, m', '.1f'),
        Column('frames', 'Frames', ',d'),
        Column('failed', 'Without a right pose', ',d'),
        Column('cause', 'Most often because', TEXT),
    )
    return TableView(f'{number}_areas', 'areas', f'Where to record more: {name}', columns, rows)


def overall(tables: dict[str, Rows]) -> dict[str, TableView]:
    """Show the tables that span the data sets."""
    counts = (
        _DATASET,
        Column('places', 'Places', ',d'),
        Column('radius', 'Radius, m', 'g'),
        Column('heading', 'Heading within, \N{DEGREE SIGN}', 'g'),
        Column('queries', 'Queries', ',d'),
        Column('no_place_in_range', 'No place in range', ',d'),
        Column('standstill', 'At a standstill', ',d'),
        Column('without_truth', 'Without truth', ',d'),
        Column('dropped', 'Dropped', ',d'),
        *[Column('unsampled', 'Not sampled', ',d')]
        * any(r['unsampled'] for r in tables['datasets']),
    )
    online = (
        _DATASET,
        Column('chance_recall_at_1', 'Chance, %'),
        Column('selector_recall_at_1', 'Online selector, calibrated, %'),
        Column('tracked_recall_at_1', 'Tracked, %'),
    )
    names = [row['dataset'] for row in tables['datasets']]
    mape = [_SET, *(Column(f'mape on {name}', name, absent=NOT_RUN) for name in names)]
    bounds = (
        Column('direction', 'Whose misses, and who gets them right', TEXT),
        Column('datasets', 'Data sets', 'd'),
        *(Column(key, f'{key.title()}, raw, %') for key in ('lower', 'median', 'upper')),
    )
    directed = [
        row | {'direction': f"{row['primary']}'s, by {row['other']}"} for row in tables['bounds']
    ]
    views = (
        TableView('datasets', 'datasets', 'The data sets', counts, tables['datasets']),
        TableView('online', 'datasets', 'Recall@1 of the run itself', online, tables['datasets']),
        TableView('mape', 'mape', 'Raw MAPE of each pair, %', mape, tables['mape']),
        TableView('bounds', 'bounds', 'Bounds of complementarity', bounds, directed),
    )
    return {view.name: view for view in views}


def of_dataset(
    number: int, data: Dataset, tables: dict[str, Rows], chosen: str
) -> dict[str, TableView]:
    """Show one data set's tables."""
    shown: dict[str, tuple[Any, ...]] = {
        'techniques': (
            'techniques',
            'Techniques',
            _TECHNIQUE,
            _FRAMES,
            Column('recall_at_1', 'Raw Recall@1, %'),
            *[Column('recall_at_most', 'Raw, at most, %')] * data.estimated,
            Column('recall_moving_in_range', 'Raw, moving and in range, %'),
            Column('calibrated_recall_at_1', 'Calibrated Recall@1, %'),
            Column('area_under_pr', 'Raw area under PR', '.3f'),
            Column('recall_at_full_precision', 'Raw recall at full precision, %'),
        ),
        'costs': (
            'techniques',
            'What each technique takes',
            _TECHNIQUE,
            _COST,
            Column('descriptor_bytes', 'Bytes a place', ',d'),
            Column('weights', 'Weights', TEXT),
        ),
        'recall_at_n': (
            'recall_at_n',
            'Raw Recall@N',
            _TECHNIQUE,
            *[Column('radius', 'Radius, m', 'g')] * bool(data.radii),
            *(Column(f'recall_at_{rank}', f'Raw Recall@{rank}, %') for rank in RANKS),
        ),
        'pairs_fused': ('pairs', 'Pairs, fused from calibrated scores', *_FUSED),
        'pairs_raw': (
            'pairs',
            'Pairs, from raw scores',
            Column('techniques', 'A+B', TEXT),
            _FRAMES,
            Column('best_member', 'Best raw member, %'),
            Column('mape', 'Raw MAPE, %'),
            Column('second_covers_first', "A's misses that B gets right, %"),
            Column('first_covers_second', "B's misses that A gets right, %"),
            Column('mcnemar_p_holm', "McNemar's p that A and B have equal recall", '.2g'),
        ),
        'sets': ('sets', 'Three and more, fused from calibrated scores', *_FUSED),
    }
    views = {}
    for name, (source, title, *columns) in shown.items():
        rows = where(tables[source], 'dataset', data.name)
        if name == 'costs':
            rows = [r | {'weights': re.sub('@[0-9a-f]+', '', r['weights']) or None} for r in rows]
        elif name == 'pairs_raw':
            rows.sort(key=lambda row: -(row['mape'] or 0))
        # Imported scores may come with no times, sizes or weights.
        columns = [c for c in columns if c.key not in _OPTIONAL or any(r[c.key] for r in rows)]
        rows, title = rows if len(columns) > 1 else [], f'{title}: {data.name}'
        views[name] = TableView(f'{number}_{name}', source, title, columns, rows, chosen)
    return views
