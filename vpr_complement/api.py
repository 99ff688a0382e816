"""The commands as functions, and the study from arrays. docs/api.md has examples."""

import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import FrameRequest
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.pipeline.importer import Imported, common_shape
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.offline import evaluate, import_scores, localize
from vpr_complement.pipeline.scores import from_descriptors, from_matrix
from vpr_complement.report.page import report
from vpr_complement.report.study import Study
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions
from vpr_complement.sources.truth.right_places import (
    benchmark_truth,
    read_right_places,
    right_places,
)
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.metrics import bounds, precision_recall
from vpr_complement.study.runs import Run, set_size
from vpr_complement.study.statistics import (
    difference_interval,
    holm,
    mcnemar,
    recall_interval,
    table,
)

__all__ = [
    'Dataset',
    'Study',
    'VprError',
    'bounds',
    'build_map',
    'dataset',
    'dataset_of_images',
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


Images = str | Path | Iterable[np.ndarray | str | Path]
"""A folder, or images as files or as grey or RGB arrays of bytes."""


def dataset(
    scores: Mapping[str, Any], truth: Any, name: str = 'data', distances: Collection[str] = ()
) -> Dataset:
    """Score arrays.

    Each technique has a query-by-place matrix, or a tuple of query and place descriptors. Truth is
    a query-by-place mask, each query's right place or places, VPR-Bench's rows, or a truth file.
    """
    if not scores:
        raise VprError('there are no scores')
    wrapped = [
        from_descriptors(key, np.asarray(value[0]), np.asarray(value[1]), key)
        if isinstance(value, tuple)
        else from_matrix(key, np.asarray(value), key)
        for key, value in scores.items()
    ]
    right = _right_places(truth, *common_shape(wrapped))
    imported = Imported(wrapped, right, distances=distances)
    frames = (FrameRecord(FrameRequest(stamp), found, known) for stamp, found, known, _ in imported)
    techniques = imported.techniques
    return Dataset(
        name, imported.info, imported.places, techniques, frames, set_size(len(techniques))
    )


def dataset_of_images(
    places: Images,
    queries: Images,
    truth: Any = None,
    techniques: str | Sequence[str] | None = None,
    name: str = 'data',
) -> Dataset:
    """Run techniques on images, and score them. Folders in VPR-Bench's layout need no truth."""
    with tempfile.TemporaryDirectory(prefix='vpr-') as scratch:
        root = Path(scratch)
        mapped, asked = _folder(places, root / 'ref'), _folder(queries, root / 'query')
        if truth is None and not (truth := benchmark_truth(asked)):
            raise VprError("give the truth, or folders in VPR-Bench's layout")
        place_map = build_map(mapped, root / 'map', techniques, no_poses=True, features='none')
        count = len(open_source(asked, SourceOptions(), read_truth=False))
        right = _right_places(truth, count, len(place_map.places))
        rows = (f'{n},{place}\n' for n, each in enumerate(right) for place in each.tolist() or [-1])
        (root / 'truth.csv').write_text('query,place\n' + ''.join(rows))
        evaluate(place_map.path, asked, root / 'run', truth=str(root / 'truth.csv'))
        return Run(root / 'run').dataset(name)


def _folder(images: Images, scratch: Path) -> Path:
    """Give the folder that holds some images, writing one if they are not in one."""
    if isinstance(images, str | Path):
        return Path(images)
    scratch.mkdir()
    for number, image in enumerate(images):
        stem = scratch / f'{number:08}'
        if isinstance(image, str | Path):
            if not Path(image).is_file():
                raise VprError(f'there is no image {image}')
            stem.with_suffix(Path(image).suffix).symlink_to(Path(image).resolve())
            continue
        pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
            raise VprError(
                f'image {number} is {pixels.dtype} of shape {pixels.shape}; '
                'give uint8, as height by width, with three colours or none'
            )
        cv2.imwrite(f'{stem}.png', pixels[:, :, ::-1] if pixels.ndim == 3 else pixels)
    return scratch


def _right_places(truth: Any, queries: int, places: int) -> list[np.ndarray]:
    """Read truth in any form. VPR-Bench's rows are each a query's number, and a list of places."""
    if isinstance(truth, str | Path):
        return read_right_places(Path(truth), queries, places)
    rows = list(truth) if isinstance(truth, Sequence) or np.ndim(truth) else []
    if rows and all(map(_is_benchmark_row, rows)):
        if sorted(row[0] for row in rows) != list(range(len(rows))):
            raise VprError('the rows of the truth do not number the queries from 0')
        truth = [row[1] for row in sorted(rows, key=lambda row: row[0])]
    return right_places(truth, queries, places, 'the truth')


def _is_benchmark_row(row: Any) -> bool:
    is_pair = isinstance(row, list | tuple | np.ndarray) and len(row) == 2
    return is_pair and np.isscalar(row[0]) and not np.isscalar(row[1])


def load_run(
    path: str | Path, radius: float | None = None, heading: float | None = None
) -> Dataset:
    """Read a run, scored again if a radius in metres or a heading tolerance in degrees is given."""
    return Run(Path(path), radius, heading).dataset(Path(path).resolve().name)


def study(*datasets: Dataset, primary: str | None = None, latency_budget: float = 0.0) -> Study:
    """Compare the techniques over one or more data sets. The keywords are `vpr report`'s flags."""
    return Study(datasets, primary, latency_budget)
