"""The report of which pair to use."""

from collections.abc import Sequence
from typing import Any

from vpr_complement.core.records import normalised
from vpr_complement.report import figures
from vpr_complement.report.output import ReportFiles
from vpr_complement.report.rescues import find_rescues
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import Recommendation, common_techniques, recommend
from vpr_complement.study.runs import Run, calibrate
from vpr_complement.study.tables import Rows, all_tables

SELECTION = 'selection.yaml'


def build_report(
    runs: Sequence[Run], datasets: Sequence[Dataset]
) -> tuple[ReportFiles, Recommendation]:
    """Give the content of each file of the report, by its path, and the recommendation."""
    recommendation, tables = recommend(datasets), all_tables(datasets)
    report = _Report(tables, recommendation)
    tables['mape'] = _mape_by_dataset(tables['pairs'])
    report.files.add_tables(tables)
    selections = report.add_selections(runs, datasets)
    with figures.drawing():
        sections = [
            report.section(n, *each) for n, each in enumerate(zip(runs, datasets, strict=True), 1)
        ]
        by_primary, bounds = report.paper_figures([data.name for data in datasets])
    common = common_techniques(datasets)
    report.files.add_page(
        'page.html',
        recommendation=recommendation,
        left_out=sorted({name for data in datasets for name in data.techniques} - set(common)),
        selections=selections,
        sections=sections,
        by_primary=by_primary,
        bounds=bounds,
        tables=tables,
    )
    return report.files, recommendation


class _Report:
    def __init__(self, tables: dict[str, Rows], recommendation: Recommendation) -> None:
        self._tables, self._recommendation = tables, recommendation
        self.files = ReportFiles()

    def add_selections(
        self, runs: Sequence[Run], datasets: Sequence[Dataset]
    ) -> list[tuple[str, str]]:
        """Calibrate the choice for each map. The first run's map gets the plain name."""
        maps: dict[int, list[int]] = {}
        for index, run in enumerate(runs):
            maps.setdefault(run.info.map_id, []).append(index)
        written: list[tuple[str, str]] = []
        for map_id, indices in maps.items():
            name = f'selection_{map_id}.yaml' if written else SELECTION
            choice = calibrate([runs[index] for index in indices], self._recommendation.subset)
            self.files[name] = choice.to_yaml().encode()
            written.append((name, ', '.join(datasets[index].name for index in indices)))
        return written

    def section(self, number: int, run: Run, data: Dataset) -> dict[str, Any]:
        """Gather one data set's part of the page."""
        subset = self._recommendation.pair or self._recommendation.single
        rows = {name: self._where(name, 'dataset', data.name) for name in self._tables}
        panels = {
            'matrix': figures.matrix(data, rows['complementarity']) if rows['pairs'] else None,
            'recall_against_cost': figures.recall_against_cost(rows['techniques'], rows['pairs']),
            'route': figures.route(data, subset),
            'misses': figures.failures(data),
            'selection': figures.selections(data),
            'precision_recall': figures.precision_recall(data),
        }
        stem = f'{number}_{normalised(data.name)[-40:]}'
        drawn = [
            self.files.add_figure(f'{stem}_{name}', axes) for name, axes in panels.items() if axes
        ]
        return {
            'data': data,
            'rows': rows,
            'figures': drawn,
            'rescues': find_rescues(data, run.log.pictures(), subset),
        }

    def paper_figures(self, datasets: list[str]) -> tuple[list[Any], list[Any]]:
        """Draw Figures 3 and 4, and Figure 5, with a panel for each primary technique."""
        by_primary, bounds = [], []
        for name in sorted({row['primary'] for row in self._tables['bounds']}):
            panel = figures.complementarity(
                name, self._where('complementarity', 'primary', name), datasets
            )
            by_primary.append(self.files.add_figure(f'complementarity_{name}', panel))
            bounds.append(
                self.files.add_figure(
                    f'bounds_{name}', figures.bounds(name, self._where('bounds', 'primary', name))
                )
            )
        return by_primary, bounds

    def _where(self, table: str, key: str, value: str) -> Rows:
        return [row for row in self._tables[table] if row.get(key) == value]


def _mape_by_dataset(pairs: Rows) -> Rows:
    """Lay MAPE out as the paper's Table II: a row for each pair, a column for each data set."""
    blank = {f'mape on {row["dataset"]}': None for row in pairs}
    rows: dict[str, dict[str, Any]] = {}
    for row in pairs:
        entry = rows.setdefault(row['techniques'], {'techniques': row['techniques'], **blank})
        entry[f'mape on {row["dataset"]}'] = row['mape']
    return [rows[name] for name in sorted(rows)]
