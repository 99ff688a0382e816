"""The study of some data sets: its decision, tables and figures, for a page or for a program."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vpr_complement.core.records import normalised
from vpr_complement.pipeline.scores import technique_name
from vpr_complement.report import figures, study_views
from vpr_complement.report.latex import tabular
from vpr_complement.report.notebook import framed
from vpr_complement.report.output import ReportFiles
from vpr_complement.report.study_views import where
from vpr_complement.report.table_view import TableView
from vpr_complement.study import tables
from vpr_complement.study.choice import common_techniques
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.primary import complements, complements_in_words
from vpr_complement.study.recommendation import recommend


class Study:
    """Compares the techniques over one or more data sets."""

    def __init__(
        self, datasets: Sequence[Dataset], primary: str | None = None, latency_budget: float = 0.0
    ) -> None:
        self.datasets = list(datasets)
        self.recommendation = recommend(datasets, latency_budget)
        self.latency_budget = latency_budget
        known = {name for data in datasets for name in data.techniques}
        self.left_out = sorted(known - set(common_techniques(datasets)))
        """The techniques that cannot be recommended, since some data sets lack them."""
        self.primary = primary if not primary or primary in known else technique_name(primary)
        self.tables = {'options': tables.options(self.recommendation)}
        """By name, each a list of rows that `pandas.DataFrame` takes."""
        if self.primary:
            self.tables['primary'] = complements(datasets, self.primary)
        self.tables |= tables.all_tables(datasets)

    def sentence(self) -> str:
        """Say what complements the primary technique, if there is one, and then what to run."""
        return ' '.join(filter(None, [self.complements(), self.recommendation.sentence()]))

    def complements(self) -> str:
        """Say what complements the primary technique; nothing if there is none."""
        if not self.primary:
            return ''
        words = complements_in_words(self.primary, self.tables['primary'])
        return f'{self.recommendation.label()} {words}'.strip()

    def views(self) -> dict[str, TableView]:
        """Lay out the tables that span the data sets."""
        views = {'options': study_views.options(self.tables['options'])}
        if self.primary:
            views['primary'] = study_views.primary(self.primary, self.tables['primary'])
        return views | study_views.overall(self.tables)

    @cached_property
    def latex(self) -> dict[str, str]:
        """Each table of the page, by the name of its file."""
        views = [part for view in self.views().values() for part in view.parts()]
        for number, data in enumerate(self.datasets, 1):
            views += study_views.of_dataset(number, data, self.tables, '').values()
        return {view.name: tabular(view) for view in views if view.rows}

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Each figure of the page, by the name of its file."""
        with figures.drawing():
            panels = [panel for _, group in self.panels() for panel in group.items()]
        return {name: figures.figure_of(axes) for name, axes in panels}

    def panels(self) -> Iterator[tuple[str, dict[str, Axes]]]:
        """Draw the figures, group by group. A data set's group is named by its number."""
        yield 'decision', self._decision_panels()
        if rows := self.tables.get('primary'):
            yield 'primary', {'primary': figures.primary(rows)}
        for number, data in enumerate(self.datasets, 1):
            yield str(number), self._dataset_panels(f'{number}_{normalised(data.name)[-40:]}', data)
        names = [data.name for data in self.datasets]
        primaries = sorted({row['primary'] for row in self.tables['bounds']})
        bars, bounds = {}, {}
        for name in primaries if len(names) > 1 else ():  # One data set's matrix holds all of this.
            rows = where(self.tables['complementarity'], 'primary', name)
            bars[f'complementarity_{name}'] = figures.complementarity(name, rows, names)
            bounds[f'bounds_{name}'] = figures.bounds(
                name, where(self.tables['bounds'], 'primary', name)
            )
        yield from {'complementarity': bars, 'bounds': bounds}.items()

    def _decision_panels(self) -> dict[str, Axes]:
        axes = figures.recall_against_cost(self.tables['options'])
        if axes and self.recommendation.coverage is not None:
            figures.label_as_estimate(axes)
        return {'recall_against_cost': axes} if axes else {}

    def _dataset_panels(self, stem: str, data: Dataset) -> dict[str, Axes]:
        rows = {name: where(each, 'dataset', data.name) for name, each in self.tables.items()}
        panels = {
            'recall_at_n': figures.recall_at_n(
                where(rows['recall_at_n'], 'radius', _main_radius(data))
            ),
            'precision_recall': figures.precision_recall(data),
            'matrix': figures.matrix(data, rows['complementarity']) if rows['pairs'] else None,
            'route': figures.route(data, self.recommendation.pair or self.recommendation.subset),
            'misses': figures.failures(data),
            'selection': figures.selections(data),
        }
        for axes in filter(None, panels.values()) if data.estimated else ():
            figures.label_as_estimate(axes)
        return {f'{stem}_{name}': axes for name, axes in panels.items() if axes}

    def _repr_html_(self) -> str:
        files = ReportFiles(linked=False)
        with figures.drawing():
            drawn = [panel for _, group in self.panels() for panel in files.add_figures(group)]
        return framed(files.render('notebook.html', study=self, views=self.views(), drawn=drawn))


def _main_radius(data: Dataset) -> float | None:
    """Give the radius of the run itself, unless only others were asked for."""
    return data.info.radius if data.info.radius in data.radii else next(iter(data.radii), None)
