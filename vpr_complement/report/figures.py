"""The report's figures, as SVG. Each is one small panel, so that a page can reflow them."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vpr_complement.core.records import TechniqueSet
from vpr_complement.geometry.places import Places
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.tables import Rows, curve

_STYLE: dict[Any, Any] = {
    'font.size': 9,
    'axes.titlesize': 10,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'legend.frameon': False,
    'svg.fonttype': 'none',
    'svg.hashsalt': 'vpr',
    'text.parse_math': False,
}
_WIDTH = 4.6
_BINS = 150
_BLUE, _GREY = '#1f6fb2', '#9aa3ad'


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


def svg(axes: Axes) -> bytes:
    """Draw a panel."""
    file = io.BytesIO()
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(
        file, format='svg', metadata=dict.fromkeys(['Date', 'Creator', 'Type', 'Format'])
    )
    return file.getvalue()


def colour(index: int) -> Any:
    """Give a series its colour."""
    return matplotlib.colormaps['tab20'](2 * index % 20 + index // 10 % 2)


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Name the series, below the panel."""
    axes.figure.legend(
        handles, labels, loc='outside lower center', ncols=3 if max(map(len, labels)) < 16 else 2
    )


def complementarity(primary: str, rows: Rows, datasets: Sequence[str]) -> Axes:
    """Show each other technique's complementarity with one, by data set: Figures 3 and 4."""
    others = sorted({row['other'] for row in rows})
    axes = panel(
        f"Share of {primary}'s misses that each gets right",
        1.2 + len(others) * (0.14 + 0.09 * len(datasets)),
    )
    thickness, bars = 0.8 / len(datasets), []
    for index, dataset in enumerate(datasets):
        values = {
            row['other']: row['complementarity'] or 0 for row in rows if row['dataset'] == dataset
        }
        lanes = np.arange(len(others)) - 0.4 + (index + 0.5) * thickness
        bars.append(
            axes.barh(
                lanes, [values.get(name, 0) for name in others], thickness, color=colour(index)
            )
        )
    _rows(axes, others)
    axes.set_xlim(0, 1)
    if len(datasets) > 1:
        legend(axes, bars, datasets)
    return axes


def bounds(primary: str, rows: Rows) -> Axes:
    """Show the lower, median and upper complementarity with one technique: Figure 5."""
    axes = panel(f'With {primary}: lower, median and upper bound', 0.9 + 0.24 * len(rows))
    for lane, row in enumerate(rows):
        if row['median'] is not None:
            axes.plot([row['lower'], row['upper']], [lane, lane], '|-', color=_GREY, markersize=8)
            axes.plot(row['median'], lane, 'o', color=_BLUE)
    _rows(axes, [row['other'] for row in rows])
    axes.set_xlim(-0.02, 1.02)
    return axes


def matrix(data: Dataset, rows: Rows) -> Axes:
    """Show every complementarity of one data set."""
    names = data.techniques
    values = np.full((len(names), len(names)), np.nan)
    for row in rows:
        values[names.index(row['primary']), names.index(row['other'])] = row['complementarity']
    axes = panel("% of the row's misses that the column gets right", 2.2 + 0.2 * len(names))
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


def recall_against_cost(singles: Rows, pairs: Rows) -> Axes | None:
    """Show what each technique and pair buys, naming those that nothing cheaper beats."""
    points = [(r['latency_ms'], r['calibrated_recall_at_1'], r['technique']) for r in singles]
    points += [(r['latency_ms'], r['fused_recall_at_1'], r['techniques']) for r in pairs]
    points = sorted(point for point in points if point[0] and point[1] is not None)
    if not points:
        return None
    axes = panel('Calibrated Recall@1 against cost', 3.2)
    best, front = -1.0, []
    for cost, recall, name in points:
        axes.plot(
            cost,
            recall,
            's' if '+' in name else 'o',
            color=_BLUE if recall > best else _GREY,
            markersize=5,
        )
        if recall > best:
            front.append((cost, recall, name))
        best = max(best, recall)
    axes.step(*np.array([point[:2] for point in front]).T, where='post', color=_BLUE, linewidth=0.8)
    handles = []
    for number, (cost, recall, name) in enumerate(front, 1):
        axes.annotate(str(number), (cost, recall), (-8, 3), textcoords='offset points', color=_BLUE)
        handles += axes.plot([], [], 's' if '+' in name else 'o', color=_BLUE, markersize=5)
    legend(axes, handles, [f'{number} {point[2]}' for number, point in enumerate(front, 1)])
    if points[-1][0] > 30 * points[0][0]:
        axes.set_xscale('log')
        axes.xaxis.set_major_formatter('{x:g}')
    axes.set_xlabel('milliseconds of one core a frame')
    return axes


def precision_recall(data: Dataset) -> Axes:
    """Show each technique's curve."""
    axes = panel('Precision against recall', 3.0 + 0.06 * len(data.techniques))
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
    axes.set_xlabel('frame')
    return axes


def failures(data: Dataset) -> Axes:
    """Show who misses when."""
    return _lanes('Misses (red), frame by frame', data.techniques, ~data.hit, data.answered, 'Reds')


def selections(data: Dataset) -> Axes | None:
    """Show which techniques were selected when."""
    if not any(data.selections):
        return None
    chosen = np.array([[name in subset for name in data.techniques] for subset in data.selections])
    return _lanes(
        'Selected (blue), frame by frame', data.techniques, chosen, np.ones_like(chosen), 'Blues'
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
    axes = panel('Who fails where, in metres', 1.5 + 2.5 * min(1, depth / max(width, 1e-9)))
    dots = [
        axes.plot(*position[mask].T, 'o', color=ink, markersize=4)[0]
        for mask, ink in kinds.values()
    ]
    axes.set_aspect('equal', 'datalim')
    legend(axes, dots, list(kinds))
    return axes


def trajectory(name: str, places: Places, published: np.ndarray) -> Axes | None:
    """Show the published poses over the map's places."""
    if not places.located:
        return None
    width, depth = np.ptp(places.positions[:, :2], axis=0)
    axes = panel(f'Poses of {name[-30:]}, in metres', 1.5 + 2.5 * min(1, depth / max(width, 1e-9)))
    dots = [
        axes.plot(*points[:: 1 + len(points) // 1500].T, 'o', color=ink, markersize=size)[0]
        for points, ink, size in ((places.positions[:, :2], '#c9ced4', 5), (published, _BLUE, 2))
    ]
    axes.set_aspect('equal', 'datalim')
    legend(axes, dots, ['places', 'published poses'])
    return axes
