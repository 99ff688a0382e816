"""The report: one HTML page that needs nothing else, with its tables and figures as files too."""

import base64
import csv
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes

from vpr_complement.core.files import atomically
from vpr_complement.evaluation.scores import normalised
from vpr_complement.report import figures
from vpr_complement.report.rescues import find_rescues
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import Recommendation, common_techniques, recommend
from vpr_complement.study.runs import Run, calibrate
from vpr_complement.study.tables import Rows, all_tables

PAGE = 'report.html'
SELECTION = 'selection.yaml'


def build_report(
    runs: Sequence[Run], datasets: Sequence[Dataset]
) -> tuple[dict[str, bytes], Recommendation]:
    """Give the content of each file of the report, by its path, and the recommendation."""
    recommendation, tables = recommend(datasets), all_tables(datasets)
    report = _Report(tables, recommendation)
    tables['mape'] = _mape_by_dataset(tables['pairs'])
    report.files |= {f'tables/{name}.csv': _csv(rows) for name, rows in tables.items() if rows}
    selections = report.add_selections(runs, datasets)
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.simplefilter('ignore')  # A glyph that our font lacks is the browser's to draw.
        sections = [
            report.section(n, *each) for n, each in enumerate(zip(runs, datasets, strict=True), 1)
        ]
        by_primary, bounds = report.paper_figures([data.name for data in datasets])
    common = common_techniques(datasets)
    page = _template().render(
        recommendation=recommendation,
        left_out=sorted({name for data in datasets for name in data.techniques} - set(common)),
        selections=selections,
        sections=sections,
        by_primary=by_primary,
        bounds=bounds,
        tables=tables,
    )
    return report.files | {PAGE: page.encode()}, recommendation


def write_report(files: dict[str, bytes], out: Path) -> None:
    """Write the files, the page last."""
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with atomically(out / name) as scratch:
            scratch.write_bytes(content)


class _Report:
    def __init__(self, tables: dict[str, Rows], recommendation: Recommendation) -> None:
        self._tables, self._recommendation = tables, recommendation
        self.files: dict[str, bytes] = {}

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
            choice = calibrate([runs[index] for index in indices], self._recommendation.team)
            self.files[name] = choice.to_yaml().encode()
            written.append((name, ', '.join(datasets[index].name for index in indices)))
        return written

    def section(self, number: int, run: Run, data: Dataset) -> dict[str, Any]:
        """Gather one data set's part of the page."""
        team = self._recommendation.pair or self._recommendation.single
        rows = {name: self._where(name, 'dataset', data.name) for name in self._tables}
        panels = {
            'matrix': figures.matrix(data, rows['complementarity']) if rows['pairs'] else None,
            'recall_against_cost': figures.recall_against_cost(rows['techniques'], rows['pairs']),
            'route': figures.route(data, team),
            'misses': figures.failures(data),
            'selection': figures.selections(data),
            'precision_recall': figures.precision_recall(data),
        }
        stem = f'{number}_{normalised(data.name)[-40:]}'
        drawn = [self._draw(f'{stem}_{name}', axes) for name, axes in panels.items() if axes]
        return {
            'data': data,
            'rows': rows,
            'figures': drawn,
            'rescues': find_rescues(data, run.log.pictures(), team),
        }

    def paper_figures(self, datasets: list[str]) -> tuple[list[Any], list[Any]]:
        """Draw Figures 3 and 4, and Figure 5, with a panel for each primary technique."""
        by_primary, bounds = [], []
        for name in sorted({row['primary'] for row in self._tables['bounds']}):
            panel = figures.complementarity(
                name, self._where('complementarity', 'primary', name), datasets
            )
            by_primary.append(self._draw(f'complementarity_{name}', panel))
            bounds.append(
                self._draw(
                    f'bounds_{name}', figures.bounds(name, self._where('bounds', 'primary', name))
                )
            )
        return by_primary, bounds

    def _where(self, table: str, key: str, value: str) -> Rows:
        return [row for row in self._tables[table] if row.get(key) == value]

    def _draw(self, name: str, axes: Axes) -> tuple[str, bytes]:
        self.files[f'figures/{name}.svg'] = content = figures.svg(axes)
        return axes.get_title('left'), content


def _mape_by_dataset(pairs: Rows) -> Rows:
    """Lay MAPE out as the paper's Table II: a row for each pair, a column for each data set."""
    blank = {f'mape on {row["dataset"]}': None for row in pairs}
    rows: dict[str, dict[str, Any]] = {}
    for row in pairs:
        entry = rows.setdefault(row['techniques'], {'techniques': row['techniques'], **blank})
        entry[f'mape on {row["dataset"]}'] = row['mape']
    return [rows[name] for name in sorted(rows)]


def _csv(rows: Rows) -> bytes:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        formula = isinstance(value, str) and value.lstrip().startswith(('=', '+', '-', '@'))
        return f"'{value}" if formula else value

    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(inert, row.values()) for row in rows)])
    return text.getvalue().encode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters['base64'] = lambda content: base64.b64encode(content).decode()
    environment.filters['figure'] = lambda value, spec='': (
        '\N{EN DASH}' if value is None else format(value, spec)
    )
    environment.filters['percent'] = lambda value: (
        '\N{EN DASH}' if value is None else f'{100 * value:.1f}'
    )
    return environment.get_template('page.html')
