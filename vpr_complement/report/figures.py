"""The report's figures, as SVG and PDF. Each is one small panel, so that a page can reflow them."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from vpr_complement.core.records import TechniqueSet
from vpr_complement.report.table_view import NOT_RUN
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.metrics import RANKS
from vpr_complement.study.tables import Rows, curve

_STYLE: dict[Any, Any] = {
    'font.size': 9,
    'axes.titlesize': 10,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'legend.frameon': False,
    'pdf.fonttype': 42,  # Publishers refuse the default, Type 3.
    'svg.fonttype': 'none',
    'svg.hashsalt': 'vpr',
    'text.parse_math': False,
}
_WIDTH = 4.6
_BINS = 150
_MARKERS = 'os^vDP<>Xp'
_LONGEST_LABEL = 44
_NO_METADATA = {
    'svg': dict.fromkeys(['Date', 'Creator', 'Type', 'Format']),
    'pdf': dict.fromkeys(['CreationDate', 'Creator', 'Producer']),
}
_BLUE, _GREY = '#1f6fb2', '#9aa3ad'
_ABSENT = '#c9ced4'
"""Behind a chart of colours, where it has no value. Zero is nearly white."""


@contextmanager
def drawing() -> Iterator[None]:
    """Draw in the reports' style."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter('ignore')  # A glyph that our font lacks is the browser's to draw.
        yield


def panel(title: str, height: float) -> Axes:
    """Start a panel."""
    axes = Figure((_WIDTH, height), layout='constrained').subplots()
    axes.set_title(title, loc='left')
    return axes


def figure_of(axes: Axes) -> Figure:
    """Give the figure that holds a panel."""
    assert isinstance(axes.figure, Figure)
    return axes.figure


def saved(axes: Axes, kind: str) -> bytes:
    """Give a panel's file, as `svg` or `pdf`."""
    file, figure = io.BytesIO(), figure_of(axes)
    figure.savefig(file, format=kind, metadata=_NO_METADATA[kind])
    figure.set_layout_engine(None)  # Laying it out takes most of the time, and once is enough.
    return file.getvalue()


def label_as_estimate(axes: Axes) -> None:
    """Say in a panel's title that its figures do not rest on real truth."""
    axes.set_title(f'{axes.get_title("left")} (estimated)', loc='left')


def colour(index: int) -> Any:
    """Give a series its colour."""
    return matplotlib.colormaps['tab20'](2 * index % 20 + index // 10 % 2)


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Name the series below the panel, which grows to make room for them."""
    labels = [label[-_LONGEST_LABEL:] for label in labels]
    columns = min(3, max(1, 68 // (max(map(len, labels)) + 6)))
    figure = figure_of(axes)
    figure.legend(handles, labels, loc='outside lower center', ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.19 * math.ceil(len(labels) / columns))


def _shares(axes: Axes, title: str = '') -> None:
    axes.set(xlim=(0, 1), xlabel=title)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _remark(axes: Axes, x: float, lane: float, text: str) -> None:
    """Write beside a bar, so that one of no length is never taken for one that does not exist."""
    axes.annotate(text, (x, lane), (2, 0), textcoords='offset points', va='center', fontsize=7)


def primary(rows: Rows) -> Axes:
    """Show each candidate's complementarity with one technique, and its interval."""
    axes = panel('Raw complementarity, with 95% intervals', 1.2 + 0.24 * len(rows))
    for lane, row in enumerate(rows):
        ink = _GREY if row['told_apart'] else _BLUE
        if row['misses']:
            ends = row['complementarity_low'], row['complementarity_high']
            axes.plot(ends, [lane, lane], '|-', row['complementarity'], lane, 'o', color=ink)
        else:
            _remark(axes, 0, lane, 'no misses' if row['datasets'] else NOT_RUN)
    _rows(axes, [row['other'] for row in rows])
    _shares(axes, f"share of {rows[0]['primary']}'s misses that it gets right")
    return axes


def complementarity(primary: str, rows: Rows, datasets: Sequence[str]) -> Axes:
    """Show each other technique's complementarity with one, by data set: Figures 3 and 4."""
    others = sorted({row['other'] for row in rows})
    height = 1.0 + len(others) * (0.06 + 0.13 * len(datasets))
    axes = panel(f'Raw complementarity with {primary}', height)
    thickness, bars = 0.84 / len(datasets), []
    for index, dataset in enumerate(datasets):
        found = {row['other']: row['complementarity'] for row in rows if row['dataset'] == dataset}
        lanes = np.arange(len(others)) - 0.42 + (index + 0.5) * thickness
        lengths = [found.get(name) or 0 for name in others]
        bars.append(axes.barh(lanes, lengths, thickness, color=colour(index)))
        for name, lane in zip(others, lanes, strict=True):
            if not found.get(name):
                words = '0%' if found.get(name) == 0 else 'no misses' if name in found else NOT_RUN
                _remark(axes, 0, lane, words)
    _rows(axes, others)
    _shares(axes, f"share of {primary}'s misses that it gets right")
    legend(axes, bars, datasets)
    return axes


def bounds(primary: str, rows: Rows) -> Axes:
    """Show the lower, median and upper complementarity with one technique: Figure 5."""
    axes = panel('Lower, median and upper bound, raw', 1.0 + 0.24 * len(rows))
    for lane, row in enumerate(rows):
        if row['median'] is not None:
            axes.plot([row['lower'], row['upper']], [lane, lane], '|-', color=_GREY, markersize=8)
            axes.plot(row['median'], lane, 'o', color=_BLUE)
        else:
            _remark(axes, 0, lane, 'no misses')
    _rows(axes, [row['other'] for row in rows])
    _shares(axes, f"share of {primary}'s misses that it gets right")
    axes.set_xlim(-0.02, 1.02)
    return axes


def matrix(data: Dataset, rows: Rows) -> Axes:
    """Show every complementarity of one data set."""
    names = data.techniques
    values = np.full((len(names), len(names)), np.nan)
    for row in rows:
        values[names.index(row['primary']), names.index(row['other'])] = row['complementarity']
    axes = panel('Raw complementarity, %', 2.4 + 0.2 * len(names))
    axes.set(ylabel="of this one's misses", xlabel='the share that this one gets right')
    axes.set_facecolor(_ABSENT)
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, values, cmap='Blues', vmin=0, vmax=1)
    for (y, x), value in np.ndenumerate(values):
        if np.isfinite(value) and len(names) <= 16:
            axes.text(
                x,
                y,
                f'{100 * value:.0f}',
                ha='center',
                va='center',
                color='w' if value > 0.6 else 'k',
            )
    axes.set_xticks(range(len(names)), names, rotation=40, ha='right')
    _rows(axes, names)
    return axes


def recall_against_cost(options: Rows) -> Axes | None:
    """Show what each candidate buys. The legend names the choice, and those that none beats."""
    timed = sorted((row for row in options if row['latency_ms']), key=lambda r: r['latency_ms'])
    if len(timed) < 2:
        return None
    axes = panel('Calibrated Recall@1 against cost', 2.5)
    costs, recalls = np.array([(r['latency_ms'], r['calibrated_recall_at_1']) for r in timed]).T
    best = np.maximum.accumulate(recalls)
    named = (np.diff(best, prepend=-1) > 0) | np.array([row is options[0] for row in timed])
    axes.step(costs, best, where='post', color=_GREY, linewidth=0.8)
    axes.plot(costs[~named], recalls[~named], '.', color=_GREY)
    dots, labels = [], []
    for number, index in enumerate(np.flatnonzero(named).tolist()):
        point, is_chosen = (costs[index], recalls[index]), timed[index] is options[0]
        dots += axes.plot(*point, _MARKERS[number % len(_MARKERS)], color=colour(number))
        labels.append(timed[index]['techniques'] + ' (chosen)' * is_chosen)
        if is_chosen:
            axes.plot(*point, 'o', color='k', markersize=13, fillstyle='none')
    legend(axes, dots, labels)
    if costs[-1] > 30 * costs[0]:
        axes.set_xscale('log')
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if costs[-1] < 1e3 * costs[0] else (1,))
        )
        axes.xaxis.set_major_formatter('{x:,g}')
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.07)
    axes.set_ylim(top=min(axes.get_ylim()[1], 1.04))
    axes.yaxis.set_major_formatter(lambda y, _: f'{100 * y:g}%' if y < 1 + 1e-9 else '')
    axes.set_xlabel('milliseconds of one core a frame')
    return axes


def recall_at_n(rows: Rows) -> Axes:
    """Show each technique's Recall@N at one radius. The first row is chance."""
    radius = rows[0]['radius']
    axes = panel('Raw Recall@N' + (f' at {radius:g} m' if radius is not None else ''), 2.7)
    lines = []
    for index, row in enumerate(rows, -1):
        values = np.array([row[f'recall_at_{rank}'] for rank in RANKS], float)
        style = ('.-', colour(index)) if index >= 0 else (':', _GREY)
        lines += axes.plot(RANKS, values, style[0], color=style[1], linewidth=1.2)
    axes.set(ylim=(0, 1.02), xticks=RANKS, xlabel='N')
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, lines, [row['technique'] for row in rows])
    return axes


def precision_recall(data: Dataset) -> Axes:
    """Show each technique's curve."""
    axes = panel('Raw precision against recall', 2.7)
    lines = []
    for index, name in enumerate(data.techniques):
        precision, recall = curve(data, name)
        shown = np.unique(np.linspace(0, len(recall) - 1, min(len(recall), 400)).astype(int))
        lines += axes.plot(recall[shown], precision[shown], color=colour(index), linewidth=1.2)
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel='recall')
    legend(axes, lines, data.techniques)
    return axes


def _binned(values: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give bin edges over the frames, and the mean of the counted values in each bin."""
    edges = np.unique(np.linspace(0, len(values), _BINS + 1).astype(int))
    sums, counts = (
        np.add.reduceat(each.astype(float), edges[:-1]) for each in (values * counted, counted)
    )
    return edges, np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _lanes(
    title: str, labels: Sequence[str], values: np.ndarray, counted: np.ndarray, colours: str
) -> Axes:
    axes = panel(title, 1.1 + 0.24 * len(labels))
    edges, means = _binned(values, counted)
    extent = 0, edges[-1], len(labels) - 0.5, -0.5
    axes.imshow(
        means.T, colours, vmin=0, vmax=1.2, aspect='auto', extent=extent, interpolation='none'
    )
    axes.hlines(np.arange(len(labels)) + 0.5, 0, edges[-1], color='w', linewidth=3)
    _rows(axes, labels)
    axes.set_facecolor(_ABSENT)
    axes.set_xlabel('query' + '; grey is not run' * bool(np.isnan(means).any()))
    return axes


def failures(data: Dataset) -> Axes:
    """Show who misses when."""
    return _lanes('Raw misses, in red', data.techniques, ~data.hit, data.answered, 'Reds')


def selections(data: Dataset) -> Axes | None:
    """Show which techniques were selected when."""
    if not any(data.selections):
        return None
    chosen = np.array([[name in subset for name in data.techniques] for subset in data.selections])
    return _lanes(
        'Selected online, in blue', data.techniques, chosen, np.ones_like(chosen), 'Blues'
    )


def route(data: Dataset, subset: TechniqueSet) -> Axes | None:
    """Show on the ground which of a set's techniques misses where."""
    shared = np.flatnonzero(data.shared(subset) & np.isfinite(data.position[:, 0]))
    if not len(shared):
        return None
    shared = shared[:: 1 + len(shared) // 1500]
    position, missed = data.position[shared], ~data.hit[shared][:, data.columns(subset)]
    kinds = {'no miss': (~missed.any(axis=1), '#c9ced4')}
    for index, name in enumerate(subset):
        kinds[f'{name} misses'] = (
            missed[:, index] & (missed.sum(axis=1) == 1),
            ('#e69f00', _BLUE)[index],
        )
    if len(subset) > 1:
        kinds['both miss'] = missed.all(axis=1), '#b2182b'
    width, depth = np.ptp(position, axis=0)
    axes = panel('Raw misses on the ground, m', 1.2 + 2 * min(1, depth / max(width, 1e-9)))
    dots = [
        axes.plot(*position[mask].T, 'o', color=ink, markersize=4)[0]
        for mask, ink in kinds.values()
    ]
    axes.set_aspect('equal', 'datalim')
    axes.locator_params(nbins=5)
    legend(axes, dots, list(kinds))
    return axes
