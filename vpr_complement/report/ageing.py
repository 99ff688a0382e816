"""The long-term benchmark's report: one page, with its tables and figures as files too."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from vpr_complement.core.cluster import workers
from vpr_complement.core.output import OutputKind, keep_apart, writing
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.longterm.benchmark import Benchmark, work_contents
from vpr_complement.longterm.manifest import Manifest, read_manifest
from vpr_complement.longterm.tables import grouped, longterm_tables
from vpr_complement.longterm.trend import Trend
from vpr_complement.maps.manifest import Records
from vpr_complement.report.figures import colour, drawing, legend, panel
from vpr_complement.report.output import PAGE, ReportFiles, page_contents
from vpr_complement.study.tables import Rows

RESULTS = 'longterm.json'

_TITLE = 'How does the map age?'
_PAIR_TITLES = {
    'fused_recall_at_1': 'Fused Recall@1',
    'second_covers_first': "Share of the first's misses that the second gets",
    'first_covers_second': "Share of the second's misses that the first gets",
}


def _benchmark_contents(folder: Path) -> Iterator[Path]:
    if page := list(page_contents(folder, _TITLE, 'recalls pairs means ranking trends')):
        yield from (*page, folder / RESULTS)
        if (folder / 'work').exists():  # It may have been deleted to make room.
            yield from work_contents(folder)


BENCHMARK = OutputKind('benchmark', PAGE, _benchmark_contents)


def run_benchmark(
    manifest: Path,
    out: Path,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: Progress = silently,
    say: Callable[[str], None] = print,
    **settings: Any,
) -> list[str]:
    """Run or resume a long-term benchmark, write its report, and give its verdicts.

    Settings are named as the command's flags, and override the manifest's.
    """
    plan = read_manifest(manifest, settings)
    keep_apart(
        out, manifest, *(each.path for each in (*plan.galleries, *plan.queries, *plan.train))
    )
    if plan.missing:
        say(f'Not there, and left out: {", ".join(each.name for each in plan.missing)}')
    with workers(scheduler) as mapper:
        benchmark = Benchmark(plan, mapper, progress, say)
        with writing(out, BENCHMARK, overwrite=overwrite, resume=True, extend=True) as folder:
            tables = longterm_tables(benchmark.run(folder, out), plan.settings.floor)
            build_ageing_report(plan, benchmark.records, tables).write(folder)
    return verdicts(tables, plan.settings.floor)


def build_ageing_report(
    manifest: Manifest, records: Records, tables: dict[str, Rows]
) -> ReportFiles:
    """Give the content of each file, by its path."""
    files, trends = ReportFiles(), tables['trends']
    files.add_tables(tables)
    weights = {name: record.weights for name, record in records.items()}
    files[RESULTS] = json.dumps({'version': 1, 'weights': weights, **tables}, indent=2).encode()
    pairs = grouped(tables['pairs'], 'technique').values()
    best = max(pairs, key=lambda rows: sum(row['fused_recall_at_1'] for row in rows), default=[])
    by_age, by_query, of_pair = [], [], []
    with drawing():
        for (name, radius), rows in grouped(tables['recalls'], 'technique', 'radius').items():
            title, stem = f'Recall@1 of {name} at {radius:g} m', f'{name}_{radius:g}m'
            axes = _by_age(title, rows, 'recall_at_1', trends)
            by_age.append(files.add_figure(f'age_{stem}', axes))
            by_query.append(files.add_figure(f'queries_{stem}', _by_query(title, rows)))
        for (radius,), rows in grouped(best, 'radius').items():
            for measure, title in _PAIR_TITLES.items():
                axes = _by_age(f'{title}, at {radius:g} m', rows, measure, trends)
                of_pair.append(files.add_figure(f'{measure}_{radius:g}m', axes))
    files.add_page(
        'ageing.html',
        manifest=manifest,
        weights=weights,
        tables=tables,
        verdicts=verdicts(tables, manifest.settings.floor),
        means=grouped(tables['means'], 'gallery'),
        pair=best[0]['technique'] if best else '',
        figures={'age': by_age, 'queries': by_query, 'pair': of_pair},
    )
    return files


def verdicts(tables: dict[str, Rows], floor: float) -> list[str]:
    """Say how each technique ages on the best gallery, at the smallest radius."""
    gallery = (tables['ranking'] or tables['means'])[0]['gallery']
    wanted = gallery, min(row['radius'] for row in tables['means']), 'recall_at_1', 'all'
    lines = []
    for row in grouped(tables['trends'], 'gallery', 'radius', 'measure', 'queries')[wanted]:
        start = f'{row["technique"]} on {gallery}, at {row["radius"]:g} m:'
        if row['slope'] is None:
            lines.append(f'{start} a trend takes three queries, of at least two ages.')
            continue
        slope = f'{row["slope"]:+.1f} points per 100 days ({row["low"]:+.1f} to {row["high"]:+.1f})'
        crossing = f'Recall@1 should be down to {floor:g} by {row["crosses_floor"]}'
        lines.append(f'{start} {slope}; {crossing if row["crosses_floor"] else "no sure fall"}.')
    return lines


def _by_age(title: str, rows: Rows, measure: str, trends: Rows) -> Axes:
    """Plot a measure against age. Unusual queries are hollow; the fit without them is dashed."""
    axes, dots = panel(title, 3.2), []
    fits = grouped(trends, 'gallery', 'technique', 'radius', 'measure')
    galleries = grouped(rows, 'gallery')
    for index, ((gallery,), own) in enumerate(galleries.items()):
        ink = colour(index)
        days, values = (np.array([row[key] for row in own], float) for key in ('days', measure))
        unusual = np.array([bool(row['unusual']) for row in own])
        dots += axes.plot(days[~unusual], values[~unusual], 'o', color=ink, markersize=4)
        axes.plot(days[unusual], values[unusual], 'o', color=ink, markersize=4, fillstyle='none')
        for fit in fits[gallery, own[0]['technique'], own[0]['radius'], measure]:
            if fit['slope'] is not None:
                trend = Trend(*(fit[key] for key in ('intercept', 'slope', 'low', 'high')))
                ends, dashes = [days.min(), days.max()], '-' if fit['queries'] == 'all' else '--'
                axes.plot(ends, list(map(trend.at, ends)), dashes, color=ink, linewidth=1)
    axes.set(xlabel='days from the gallery', ylim=(-0.02, 1.02))
    legend(axes, dots, [gallery for (gallery,) in galleries])
    return axes


def _by_query(title: str, rows: Rows) -> Axes:
    """Plot each query's Recall@1 as a bar for each gallery."""
    queries = list(dict.fromkeys(row['query'] for row in sorted(rows, key=lambda r: r['days'])))
    axes, galleries = panel(title, 3.2), grouped(rows, 'gallery')
    width = 0.8 / len(galleries)
    bars: list[Any] = []
    for index, own in enumerate(galleries.values()):
        lanes = [queries.index(row['query']) - 0.4 + (index + 0.5) * width for row in own]
        bars.append(axes.bar(lanes, [r['recall_at_1'] for r in own], width, color=colour(index)))
    axes.set_xticks(range(len(queries)), [name[-24:] for name in queries], rotation=60, ha='right')
    axes.set_ylim(0, 1)
    legend(axes, bars, [gallery for (gallery,) in galleries])
    return axes
