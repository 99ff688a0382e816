"""The commands as functions, and the study from arrays. docs/api.md has examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import FrameRequest, normalised
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.pipeline.importer import Imported, common_shape
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.offline import evaluate, import_scores, localize
from vpr_complement.pipeline.scores import from_descriptors, from_matrix
from vpr_complement.report.page import report
from vpr_complement.sources.truth.right_places import right_places
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.metrics import bounds, precision_recall
from vpr_complement.study.recommendation import Recommendation, recommend
from vpr_complement.study.runs import Run, set_size
from vpr_complement.study.statistics import (
    difference_interval,
    holm,
    mcnemar,
    recall_interval,
    table,
)
from vpr_complement.study.tables import Rows, all_tables

__all__ = [
    'Dataset',
    'Study',
    'VprError',
    'bounds',
    'build_map',
    'dataset',
    'difference_interval',
    'evaluate',
    'holm',
    'import_scores',
    'load_run',
    'localize',
    'mcnemar',
    'precision_recall',
    'recall_interval',
    'report',
    'study',
    'table',
]


@dataclass(frozen=True)
class Study:
    """The report's tables, each a list of rows that `pandas.DataFrame` takes, and its verdict."""

    tables: dict[str, Rows]
    recommendation: Recommendation


def dataset(
    scores: Mapping[str, Any], truth: Any, name: str = 'data', distances: Collection[str] = ()
) -> Dataset:
    """Score arrays.

    Each technique has a query-by-place matrix, or a tuple of query and place descriptors. Truth is
    a query-by-place mask, or each query's right place or places.
    """
    if not scores:
        raise VprError('there are no scores')
    wrapped = [
        from_descriptors(key, np.asarray(value[0]), np.asarray(value[1]), key)
        if isinstance(value, tuple)
        else from_matrix(key, np.asarray(value), key)
        for key, value in scores.items()
    ]
    right = right_places(truth, *common_shape(wrapped), 'the truth')
    imported = Imported(wrapped, right, distances=[normalised(key) for key in distances])
    frames = (FrameRecord(FrameRequest(stamp), found, known) for stamp, found, known, _ in imported)
    techniques = imported.techniques
    return Dataset(
        name, imported.info, imported.places, techniques, frames, set_size(len(techniques))
    )


def load_run(
    path: str | Path, radius: float | None = None, heading: float | None = None
) -> Dataset:
    """Read a run, scored again if a radius in metres or a heading tolerance in degrees is given."""
    return Run(Path(path), radius, heading).dataset(Path(path).resolve().name)


def study(*datasets: Dataset) -> Study:
    """Compare the techniques over one or more data sets."""
    return Study(all_tables(datasets), recommend(datasets))
