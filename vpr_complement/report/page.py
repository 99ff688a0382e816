"""The report of which pair to use."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vpr_complement.core.output import keep_apart, writing
from vpr_complement.core.records import normalised
from vpr_complement.evaluation.figures import EstimateFigures, PoseFigures
from vpr_complement.report import figures
from vpr_complement.report.console import estimate_in_words
from vpr_complement.report.output import REPORT, ReportFiles
from vpr_complement.report.rescues import find_rescues
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import Recommendation, common_techniques, recommend
from vpr_complement.study.runs import Run, dataset_names, learn_weights
from vpr_complement.study.tables import Rows, all_tables

SELECTION = 'selection.yaml'
_NO_TRUTH = (
    'No run has truth, or enough verified poses to estimate it, so the techniques cannot be '
    'compared; this is what a robot would get.'
)


class ReportResult(NamedTuple):
    """What a report found. There is no recommendation if no run can be scored."""

    recommendation: Recommendation | None
    poses: dict[str, PoseFigures]
    """By run."""
    estimates: dict[str, EstimateFigures]
    """By run, for those that have no truth but some poses of their own."""

    def sentence(self) -> str:
        """Give the report's first sentence."""
        return self.recommendation.sentence() if self.recommendation else _NO_TRUTH


def report(
    runs: Sequence[Path | str],
    out: Path | str,
    *,
    radius: float | None = None,
    heading: float | None = None,
    radii: Sequence[float] = (),
    max_techniques: int | None = None,
    overwrite: bool = False,
) -> ReportResult:
    """Write the page on some runs. Those that can be scored get the study, and a selection file."""
    paths = list(map(Path, runs))
    named = {
        name: Run(path, radius, heading)
        for name, path in zip(dataset_names(paths), paths, strict=True)
    }
    keep_apart(Path(out), *paths)
    with writing(Path(out), REPORT, overwrite=overwrite) as folder:
        files, recommendation = ReportFiles(), None
        poses = {name: run.poses() for name, run in named.items()}
        files.add_tables({'poses': [_pose_row(*each) for each in poses.items()]})
        with figures.drawing():
            drawn = (
                figures.trajectory(name, run.log.places, run.trajectory())
                for name, run in named.items()
            )
            plots = [
                files.add_figure(f'{n}_poses', axes) for n, axes in enumerate(drawn, 1) if axes
            ]
        estimates = {name: run.estimate for name, run in named.items() if run.estimate}
        notes = {name: estimate_in_words(each) for name, each in estimates.items()}
        values = {'poses': poses, 'trajectories': plots, 'estimates': notes}
        if scored := {name: run for name, run in named.items() if run.can_be_scored()}:
            datasets = [run.dataset(name, max_techniques, radii) for name, run in scored.items()]
            recommendation = _add_study(files, list(scored.values()), datasets, values)
        else:
            files.add_page('unscored.html', sentence=_NO_TRUTH, **values)
        files.write(folder)
    return ReportResult(recommendation, poses, estimates)


def _pose_row(name: str, poses: Mapping[str, Any]) -> dict[str, Any]:
    errors = {
        f'{kind}_{unit}': (poses[f'error_{unit}'] or {}).get(kind)
        for kind in ('rmse', 'median')
        for unit in ('metres', 'degrees')
    }
    return (
        {'dataset': name} | {k: v for k, v in poses.items() if not k.startswith('error')} | errors
    )


def _add_study(
    files: ReportFiles, runs: Sequence[Run], datasets: Sequence[Dataset], values: Mapping[str, Any]
) -> Recommendation:
    recommendation, tables = recommend(datasets), all_tables(datasets)
    builder = _PageBuilder(files, tables, recommendation)
    tables['mape'] = _mape_by_dataset(tables['pairs'])
    files.add_tables(tables)
    selections = builder.add_selections(runs, datasets)
    with figures.drawing():
        sections = [
            builder.section(n, *each) for n, each in enumerate(zip(runs, datasets, strict=True), 1)
        ]
        by_primary, bounds = builder.paper_figures([data.name for data in datasets])
    common = common_techniques(datasets)
    files.add_page(
        'page.html',
        recommendation=recommendation,
        left_out=sorted({name for data in datasets for name in data.techniques} - set(common)),
        selections=selections,
        sections=sections,
        by_primary=by_primary,
        bounds=bounds,
        tables=tables,
        **values,
    )
    return recommendation


class _PageBuilder:
    def __init__(
        self, files: ReportFiles, tables: dict[str, Rows], recommendation: Recommendation
    ) -> None:
        self._tables, self._recommendation = tables, recommendation
        self.files = files

    def add_selections(
        self, runs: Sequence[Run], datasets: Sequence[Dataset]
    ) -> list[tuple[str, str]]:
        """Write a selection file for each map. The first run's map gets the plain name."""
        maps: dict[int, list[int]] = {}
        for index, run in enumerate(runs):
            maps.setdefault(run.info.map_id, []).append(index)
        written: list[tuple[str, str]] = []
        for map_id, indices in maps.items():
            name = f'selection_{map_id}.yaml' if written else SELECTION
            saved = learn_weights([runs[index] for index in indices], self._recommendation.subset)
            self.files[name] = saved.to_yaml().encode()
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
        for axes in filter(None, panels.values()) if data.estimated else ():
            axes.set_title(f'{axes.get_title("left")} (estimated)', loc='left')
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
