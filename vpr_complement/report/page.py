"""The report: what to run, what a robot gets and where it fails, and the study behind that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vpr_complement.core.output import keep_apart, writing
from vpr_complement.evaluation.figures import EstimateFigures, PoseFigures
from vpr_complement.report import figures, study_views
from vpr_complement.report.console import estimate_in_words
from vpr_complement.report.deployment import Deployment, deployments, last_part, pose_row, usage_row
from vpr_complement.report.notebook import framed
from vpr_complement.report.output import PAGE, REPORT, ReportFiles
from vpr_complement.report.rescues import find_rescues
from vpr_complement.report.site import Site
from vpr_complement.report.study import Study
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import Recommendation
from vpr_complement.study.runs import Run, dataset_names
from vpr_complement.study.tables import Rows

_NO_TRUTH = (
    'No run has truth, or enough verified poses to estimate it, so the techniques cannot be '
    'compared; this is what a robot would get.'
)
_PICTURE_BYTES = 8_000_000
"""For all runs together. In the page they take a third more."""


@dataclass(frozen=True)
class ReportResult:
    """What a report found. There is no study if no run can be scored."""

    study: Study | None
    poses: dict[str, PoseFigures]
    """By run."""
    estimates: dict[str, EstimateFigures]
    """By run, for those that have no truth but some poses of their own."""
    deployments: list[Deployment]
    """One for each map."""
    page: bytes = field(repr=False)

    @property
    def recommendation(self) -> Recommendation | None:
        """What to run."""
        return self.study.recommendation if self.study else None

    def sentence(self) -> str:
        """Give the report's first sentences."""
        return self.study.sentence() if self.study else _NO_TRUTH

    def _repr_html_(self) -> str:
        return framed(self.page.decode())


def report(
    runs: Sequence[Path | str],
    out: Path | str,
    *,
    primary: str | None = None,
    latency_budget: float = 0.0,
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
        scored = {name: run for name, run in named.items() if run.can_be_scored()}
        datasets = {name: run.dataset(name, max_techniques, radii) for name, run in scored.items()}
        files, study, launches, values = ReportFiles(), None, [], {}
        if datasets:
            study = Study(list(datasets.values()), primary, latency_budget)
            launches = deployments(list(scored.values()), study.datasets, study.recommendation)
            files.update({each.file: each.selection.to_yaml().encode() for each in launches})
            values = _add_study(files, study, list(scored.values()))
        poses = {name: run.poses() for name, run in named.items()}
        estimates = {name: run.estimate for name, run in named.items() if run.estimate}
        files.add_page(
            'page.html',
            study=study,
            no_truth=_NO_TRUTH,
            deployments=launches,
            estimates={name: estimate_in_words(each) for name, each in estimates.items()},
            **_add_robot(files, named, poses, datasets, study),
            **values,
        )
        files.write(folder)
    return ReportResult(study, poses, estimates, launches, files[PAGE])


def _add_robot(
    files: ReportFiles,
    runs: dict[str, Run],
    poses: dict[str, PoseFigures],
    datasets: dict[str, Dataset],
    study: Study | None,
) -> dict[str, Any]:
    """Add the poses, the usage and the maps of the runs, and give the page's values for them."""
    subset = study.recommendation.subset if study else ()
    drawn = {name: run for name, run in runs.items() if run.info.map_path or run.log.places.located}
    sites = [
        Site(name, run, datasets.get(name), subset, _PICTURE_BYTES // len(drawn))
        for name, run in drawn.items()
    ]
    sites = [site for site in sites if site.squares]
    tables: dict[str, Rows] = {
        'poses': [pose_row(*each) for each in poses.items()],
        'usage': [usage_row(*each) for each in runs.items()],
        'areas': [row for site in sites for row in site.rows()],
    }
    files.add_tables(tables)
    located = [name for name, run in runs.items() if run.log.places.located and len(run.log)]
    return {
        'robot': study_views.of_robot(tables, located) if located else None,
        'sites': [
            (site, study_views.areas(number, site.name, site.to_record()))
            for number, site in enumerate(sites, 1)
        ],
    }


def _add_study(files: ReportFiles, study: Study, runs: Sequence[Run]) -> dict[str, Any]:
    """Add the study's tables and figures, and give the page's values for them."""
    tables, recommendation = study.tables, study.recommendation
    files.add_tables(tables)
    with figures.drawing():
        panels = {group: files.add_figures(each) for group, each in study.panels()}
    chosen, shown = '+'.join(recommendation.subset), recommendation.pair or recommendation.subset
    sections = [
        {
            'name': data.name,
            'source': last_part(data.info.source) if data.info.map_path else '',
            'views': study_views.of_dataset(number, data, tables, chosen),
            'figures': panels[str(number)],
            'rescues': find_rescues(data, run.log.pictures(), shown),
        }
        for number, (run, data) in enumerate(zip(runs, study.datasets, strict=True), 1)
    ]
    return {'views': study.views(), 'panels': panels, 'sections': sections}
