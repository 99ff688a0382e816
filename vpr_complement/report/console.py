"""A run's leading techniques and pairs, for a terminal."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from vpr_complement.core.records import Selection, TechniqueSet
from vpr_complement.evaluation.figures import EstimateFigures, PoseFigures, SelectedFigures, Summary

_LEADERS = 6
_LOG_PERIOD = 5.0
_PAIR_TERMS = (
    'Fused: from calibrated scores. MAPE: the share that A or B gets right.\n'
    "B covers A: the share of A's raw misses that B gets right."
)


def fraction(value: float | None) -> str:
    """Write a recall, or a dash for one that does not exist."""
    return '-' if value is None else f'{value:.3f}'


def leaderboard(summary: Summary) -> Group:
    """Lay out a summary."""
    poses = Text(poses_in_words(summary['poses']), 'bold')
    estimate = summary['estimate']
    label = [Text(estimate_in_words(estimate), 'bold')] if estimate else []
    if not summary['queries']:
        selection = Text(_selection(summary['selected']))
        return Group(*label, Text(_accounting(summary)), selection, poses)
    bound = ['At most'] if estimate else []
    techniques = _table('Technique', 'Frames', 'Raw Recall@1', *bound, 'Calibrated', 'ms')
    for name, row in _leaders(summary['techniques'], 'recall_at_1', 2 * _LEADERS):
        recalls = (
            fraction(row['recall_at_1']),
            *_upper_bound(row),
            fraction(row['calibrated_recall_at_1']),
        )
        cost = summary['latency_ms'].get(name)
        latency = '-' if cost is None else f'{cost:.1f}'
        techniques.add_row(name, str(row['n']), *recalls, latency)
    pairs = _table('A+B', 'Frames', 'Fused', *bound, 'Raw MAPE', 'B covers A', 'A covers B')
    for name, row in _leaders(summary['pairs'], 'fused_recall_at_1', _LEADERS):
        recalls = fraction(row['fused_recall_at_1']), *_upper_bound(row), fraction(row['mape'])
        pairs.add_row(
            name, str(row['n']), *recalls, *map(fraction, row['complementarity'].values())
        )
    tables = [techniques, pairs, Text(_PAIR_TERMS, 'dim')] if summary['pairs'] else [techniques]
    selection = Text(_selection(summary['selected']), 'bold')
    return Group(*label, *tables, Text(_accounting(summary)), selection, poses)


def complements_table(rows: Iterable[Mapping[str, Any]]) -> Table:
    """Lay out what complements a primary technique."""
    table = _table(
        'Candidate', 'Misses', 'Gets right', '95% interval', 'Surely behind', 'Fused gain'
    )
    for row in rows:
        low, high, gain = (
            row[key] for key in ('complementarity_low', 'complementarity_high', 'fused_gain')
        )
        table.add_row(
            row['other'],
            str(row['misses']),
            fraction(row['complementarity']),
            '-' if low is None else f'{low:.2f} to {high:.2f}',
            {True: 'yes', False: 'no', None: '-'}[row['told_apart']],
            '-' if gain is None else f'{gain:+.3f}',
        )
    return table


def estimate_in_words(estimate: EstimateFigures) -> str:
    """Say what the figures of a run without truth rest on, or why there are none."""
    covered = f"the robot's own poses cover {estimate['coverage']:.1%} of the frames"
    if estimate['withheld']:
        return f'No estimates: {covered}, which is too few.'
    caveat = ' The rest count as misses.' * (estimate['coverage'] < 1)
    return f'Estimated without truth: {covered}.{caveat}'


def poses_in_words(poses: PoseFigures) -> str:
    """Say how often there is a pose and, if that is known, how good it is."""
    if not poses['n']:
        return 'Poses: none'
    words = (
        f'Poses: {poses["share"]:.1%} of the frames, {poses["verified"]:.1%} verified, '
        f'the first after {poses["seconds_to_first"]:.1f} s, '
        f'longest gap {poses["longest_gap_seconds"]:.1f} s'
    )
    errors: dict[str, Any] = {' m': poses['error_metres'], '°': poses['error_degrees']}
    if poses['right'] is not None:
        words += f'; {poses["right"]:.1%} right'
    for key, name in (('median', 'median'), ('rmse', 'RMS')):
        values = {unit: each[key] for unit, each in errors.items() if each}
        if sizes := [f'{size:.2f}{unit}' for unit, size in values.items() if size is not None]:
            words += f', {name} error {" and ".join(sizes)}'
    return words


class LiveBoard:
    """Redraws the table on a terminal. Into a pipe or a log, it only counts the frames."""

    def __init__(self, frames: int) -> None:
        self._total, self._frames = frames, 0
        self._console = Console(highlight=False)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._printed = time.monotonic()
        self._subset: TechniqueSet = ()

    def __enter__(self) -> 'LiveBoard':
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def selected(self, selection: Selection) -> None:
        """Count a frame, and print a line if its selection is new."""
        self._frames += 1
        if selection.techniques not in ((), self._subset):
            self._subset = selection.techniques
            line = f'frame {self._frames}: selected {"+".join(self._subset)} ({selection.reason})'
            self._console.print(Text(line))

    def show(self, summary: Summary) -> None:
        """Show the latest figures."""
        seen = summary['frames'] + summary['dropped']
        count = Text(f'Frame {seen} of {self._total}', 'dim')
        if self._console.is_terminal:
            self._live.update(Group(leaderboard(summary), count), refresh=True)
        elif time.monotonic() - self._printed > _LOG_PERIOD:
            self._printed = time.monotonic()
            self._console.print(count)


def _table(name: str, *figures: str) -> Table:
    table = Table(name, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in figures:
        table.add_column(column, justify='right')
    return table


def _upper_bound(row: Mapping[str, Any]) -> list[str]:
    """Give the cell with an estimate's upper bound. Other figures have no such column."""
    return [fraction(row['recall_at_most'])] if row.get('estimated') else []


def _leaders(rows: Mapping[str, Any], by: str, most: int) -> list[tuple[str, Any]]:
    return sorted(rows.items(), key=lambda item: -(item[1][by] or 0))[:most]


def _accounting(summary: Summary) -> str:
    radius = '' if summary['radius'] is None else f' at a radius of {summary["radius"]:g} m'
    asides = {
        'of them with no place in range': summary['no_place_in_range'],
        'without truth': summary['without_truth'],
        'unreadable or unanswered': summary['unanswered'],
        'left out of the sample by the cascade': summary['unsampled'],
        'dropped to keep up': summary['dropped'],
    }
    counts = [f'{count} {words}' for words, count in asides.items() if count]
    scored = f'{summary["queries"]} frames scored{radius}'
    return ', '.join([scored if summary['queries'] else f'{summary["frames"]} frames', *counts])


def _selection(selected: SelectedFigures) -> str:
    if not selected['techniques']:
        return 'Selected: nothing yet'
    latest = f'Selected: {"+".join(selected["techniques"])}, for the latest frames'
    if not selected['n']:
        return f'{latest} ({selected["changes"]} changes)'
    tracked = selected['tracked_recall_at_1']
    whose = 'estimated' if selected.get('estimated') else 'selector'
    return (
        f'{latest} (over all frames: {whose} Recall@1 {fraction(selected["recall_at_1"])}'
        f'{"" if tracked is None else f", tracked {tracked:.3f}"}, {selected["changes"]} changes)'
    )
