"""Other people's results: matrices, descriptors, or VPR-Bench's precomputed matches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Match, Similarities, normalised
from vpr_complement.maps.search.vectors import VectorIndex
from vpr_complement.sources.truth.arrays import read_array
from vpr_complement.sources.truth.right_places import BENCHMARK_TRUTH
from vpr_complement.techniques.technique import unit

_BENCHMARK_FILES = ('precomputed_data_corrected.npy', 'precomputed_data.npy')
_DESCRIPTOR_FILES = ('query.npy', 'ref.npy')
_BENCHMARK_NAMES = {'alexnet_vpr': 'alexnet', 'cohog_python': 'cohog', 'hog_vpr': 'hog'}
"""VPR-Bench's folders whose techniques we know by another name."""


def technique_name(name: str) -> str:
    """Give our name for someone else's technique."""
    plain = normalised(name)
    return _BENCHMARK_NAMES.get(plain, plain)


@dataclass(frozen=True)
class Scores:
    """One technique's similarity of each query to each place."""

    name: str
    origin: str
    shape: tuple[int, int]
    row: Callable[[int], Similarities]
    latency: float = math.nan
    descriptor_bytes: int | None = None

    def match(self, query: int, *, distances: bool = False) -> Match:
        """Give one query's row."""
        raw, centred = self.row(query)
        return Match(
            Similarities(-raw, -centred) if distances else Similarities(raw, centred), self.latency
        )


def from_matrix(name: str, matrix: Any, origin: str, latency: float = math.nan) -> Scores:
    """Wrap a query-by-place matrix."""
    matrix = _matrix(matrix, origin)

    def row(query: int) -> Similarities:
        scores = matrix[query].astype(np.float64)
        return Similarities(scores, scores)

    return Scores(technique_name(name), origin, (len(matrix), matrix.shape[1]), row, latency)


def from_descriptors(name: str, queries: Any, places: Any, origin: str) -> Scores:
    """Compare descriptors, one a row, by their cosine."""
    queries, places = _matrix(queries, origin), _matrix(places, origin)
    if queries.shape[1] != places.shape[1]:
        raise VprError(
            f'{origin}: queries have {queries.shape[1]} values, places {places.shape[1]}'
        )
    index = VectorIndex.of(unit(places.astype(np.float32)))
    unscored = np.full(len(places), np.nan)

    def row(query: int) -> Similarities:
        found = index.compare(unit(queries[query].astype(np.float32)))
        return found or Similarities(unscored, unscored)

    shape = len(queries), len(places)
    return Scores(technique_name(name), origin, shape, row, descriptor_bytes=places[0].nbytes)


def find_scores(path: Path, skip: Path | None = None) -> list[Scores]:
    """Read a file, one technique's folder, or a folder of either, but for the truth file."""
    if not path.exists():
        raise VprError(f'{path} does not exist')
    found = list(_scores_at(path, skip))
    if not found and path.is_dir():
        found = [scores for child in sorted(path.iterdir()) for scores in _scores_at(child, skip)]
    if not found:
        raise VprError(
            f'{path} holds no results: expected NAME.npy, NAME/query.npy with NAME/ref.npy, '
            f'or NAME/{_BENCHMARK_FILES[0]}'
        )
    return found


def _scores_at(path: Path, skip: Path | None) -> Iterator[Scores]:
    if path.is_file():
        is_truth = path.name == BENCHMARK_TRUTH or (skip and path.resolve() == skip.resolve())
        if path.suffix.lower() == '.npy' and not path.name.startswith('.') and not is_truth:
            yield _from_file(path.parent.name if path.name in _BENCHMARK_FILES else path.stem, path)
    elif files := [path / name for name in _BENCHMARK_FILES if (path / name).is_file()]:
        yield _from_file(path.resolve().name, files[0])
    elif any((path / name).is_file() for name in _DESCRIPTOR_FILES):
        queries, places = (read_array(path / name) for name in _DESCRIPTOR_FILES)
        yield from_descriptors(path.resolve().name, queries, places, str(path))


def _from_file(name: str, path: Path) -> Scores:
    content = read_array(path)
    if isinstance(content, np.ndarray):
        return from_matrix(name, content, str(path))
    try:
        numbers, _, _, rows, describing, comparing = content
        matrix = np.array([np.asarray(row, float).ravel() for row in rows])[np.argsort(numbers)]
        latency = float(describing) + float(comparing) * matrix.shape[1]
    except (TypeError, ValueError, IndexError) as error:
        raise VprError(f"{path} holds objects, but not VPR-Bench's six: {error}") from error
    return from_matrix(name, matrix, str(path), latency)


def _matrix(content: Any, origin: str) -> np.ndarray:
    if not isinstance(content, np.ndarray) or content.ndim != 2 or not content.size:
        raise VprError(f'{origin} is not a matrix with a row for each image')
    return content
