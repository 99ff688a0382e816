"""The long-term benchmark's report: one page, with its tables and figures as files too."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from vpr_complement.core.cluster import workers
from vpr_complement.core.output import OutputKind, keep_apart, writing
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.longterm.benchmark import Benchmark, work_contents
from vpr_complement.longterm.manifest import Manifest, read_manifest
from vpr_complement.longterm.tables import grouped, longterm_tables, trend_of
from vpr_complement.longterm.trend import KEPT_SHARE, LEAST_OF_USE
from vpr_complement.maps.manifest import Records
from vpr_complement.report.ageing_views import MEASURES, renewal_in_words, verdicts, views
from vpr_complement.report.figures import colour, drawing, legend, panel
from vpr_complement.report.output import PAGE, ReportFiles, page_contents
from vpr_complement.report.table_view import NOT_RUN
from vpr_complement.study.tables import Rows

RESULTS = 'longterm.json'

_TITLE = 'How does the map age?'
_PAIR_PANELS = ('fused_recall_at_1', 'second_covers_first', 'first_covers_second')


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
    return verdicts(tables)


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
    pair, floor = best[0]['technique'] if best else '', manifest.settings.floor
    by_age, by_query, of_pair = {}, {}, {}
    with drawing():
        for (name, radius), rows in grouped(tables['recalls'], 'technique', 'radius').items():
            title, stem = f'Raw Recall@1 of {name} at {radius:g} m', f'{name}_{radius:g}m'
            by_age[f'age_{stem}'] = _by_age(title, rows, 'recall_at_1', trends)
            by_query[f'queries_{stem}'] = _by_query(title, rows)
        for (radius,), rows in grouped(best, 'radius').items():
            for measure in _PAIR_PANELS:
                title = f'{pair} at {radius:g} m:\n{MEASURES[measure].format(*pair.split("+"))}'
                of_pair[f'{measure}_{radius:g}m'] = _by_age(title, rows, measure, trends)
        groups = {'age': by_age, 'queries': by_query, 'pair': of_pair}
        figures = {name: files.add_figures(panels) for name, panels in groups.items()}
    default = f'{KEPT_SHARE:.0%} of what a fresh map has, and at least {LEAST_OF_USE:.0%}'
    files.add_page(
        'ageing.html',
        manifest=manifest,
        weights=weights,
        tables=tables,
        renewals=list(map(renewal_in_words, tables['renewal'])),
        floor=default if floor is None else f'{floor:.0%}',
        views=views(tables, pair),
        figures=figures,
    )
    return files


def _by_age(title: str, rows: Rows, measure: str, trends: Rows) -> Axes:
    """Plot a measure against age. Unusual queries are hollow; the fit without them is dashed."""
    axes, dots = panel(title, 2.8), []
    fits = grouped(trends, 'gallery', 'technique', 'radius', 'measure')
    galleries = grouped(rows, 'gallery')
    for index, ((gallery,), own) in enumerate(galleries.items()):
        ink = colour(index)
        days, values = (np.array([row[key] for row in own], float) for key in ('days', measure))
        unusual = np.array([bool(row['unusual']) for row in own])
        dots += axes.plot(days[~unusual], values[~unusual], 'o', color=ink, markersize=4)
        axes.plot(days[unusual], values[unusual], 'o', color=ink, markersize=4, fillstyle='none')
        ages = np.linspace(0, days.max(), 40)
        own_fits = fits[gallery, own[0]['technique'], own[0]['radius'], measure]
        for fit in own_fits:
            if trend := trend_of(fit):
                dashes = '-' if fit['queries'] == 'all' else '--'
                axes.plot(ages, trend.at(ages), dashes, color=ink, linewidth=1)
                if fit is own_fits[-1]:
                    band = trend.at(ages, -1), trend.at(ages, 1)
                    axes.fill_between(ages, *band, color=ink, alpha=0.12, linewidth=0)
    axes.set(xlabel='days from the gallery', ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, dots, [gallery for (gallery,) in galleries])
    return axes


def _by_query(title: str, rows: Rows) -> Axes:
    """Plot each query's Recall@1 as a bar for each gallery."""
    queries = list(dict.fromkeys(row['query'] for row in sorted(rows, key=lambda r: r['days'])))
    axes, galleries = panel(title, 3.0), grouped(rows, 'gallery')
    width = 0.8 / len(galleries)
    bars: list[Any] = []
    for index, own in enumerate(galleries.values()):
        found = {row['query']: row['recall_at_1'] for row in own}
        lanes = np.arange(len(queries)) - 0.4 + (index + 0.5) * width
        heights = [found.get(name) or 0 for name in queries]
        bars.append(axes.bar(lanes, heights, width, color=colour(index)))
        for name, lane in zip(queries, lanes, strict=True):
            if not found.get(name):  # Neither has a bar, so words must tell them apart.
                words = '0%' if name in found else NOT_RUN
                axes.text(lane, 0.02, words, rotation=90, ha='center', fontsize=7)
    axes.set_xticks(range(len(queries)), [name[-24:] for name in queries], rotation=60, ha='right')
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, bars, [gallery for (gallery,) in galleries])
    return axes
