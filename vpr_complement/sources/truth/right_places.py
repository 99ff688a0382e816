"""Truth as lists of right places, for sets without poses."""

from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.sources.truth.arrays import read_array
from vpr_complement.sources.truth.table import find_table

BENCHMARK_TRUTH = 'ground_truth_new.npy'

_OVERHANG = 25
"""VPR-Bench lists up to this many places beyond the map's ends. More means a wrong file."""


def benchmark_truth(folder: Path) -> Path | None:
    """Find the truth of a ref/ or query/ folder in VPR-Bench's layout."""
    file = folder.resolve().parent / BENCHMARK_TRUTH
    return file if folder.is_dir() and file.is_file() else None


def read_right_places(path: Path, queries: int, places: int) -> list[np.ndarray]:
    """Give each query's right places from a .npy file, or from a table of query,place."""
    content = read_array(path) if path.suffix.lower() == '.npy' else _from_table(path, queries)
    if isinstance(content, list) or (content.shape[1:] == (2,) and content.dtype != bool):
        content = _by_query(path, content)
    return right_places(content, queries, places, str(path))


def right_places(truth: Any, queries: int, places: int, where: str) -> list[np.ndarray]:
    """Check a query-by-place mask, or each query's place or places. -1 means that there is none."""
    if np.ndim(truth) == 0 if isinstance(truth, np.ndarray) else not hasattr(truth, '__len__'):
        raise VprError(f'{where} holds no list of queries')
    if len(truth) != queries:
        raise VprError(f'{where} has truth for {len(truth)} queries, and there are {queries}')
    if getattr(truth, 'shape', None) == (queries, places) and truth.min() >= 0 and truth.max() <= 1:
        return [np.flatnonzero(row) for row in truth]
    lists = []
    for query, entry in enumerate(truth):
        listed = _whole_numbers(entry)
        if listed is None:
            raise VprError(f'{where}: the truth of query {query} is not a list of place numbers')
        if wrong := listed[(listed < -_OVERHANG) | (listed >= places + _OVERHANG)].tolist():
            raise VprError(f'{where}: query {query} names place {wrong[0]}, and there are {places}')
        lists.append(np.unique(listed[(listed >= 0) & (listed < places)]))
    return lists


def _whole_numbers(entry: Any) -> np.ndarray | None:
    listed = entry if isinstance(entry, list | tuple | set | range) else np.ravel(entry)
    items = [item.item() if isinstance(item, np.generic) else item for item in listed]
    if all(type(item) in (int, float) and abs(item) < 2**31 and item % 1 == 0 for item in items):
        return np.array(items, int)
    return None


def _by_query(path: Path, rows: Any) -> Any:
    """Order VPR-Bench's rows of [query, places]. Other rows are each query's places already."""
    if not all(isinstance(row, list | np.ndarray) and len(row) == 2 for row in rows):
        return rows
    numbers: list[Any] = [row[0] if np.isscalar(row[0]) else -1 for row in rows]
    if set(numbers) == set(range(len(rows))):
        return [rows[index][1] for index in np.argsort(numbers)]
    raise VprError(f'{path} has two columns, but the first does not number the queries from 0')


def _from_table(path: Path, queries: int) -> list[list[Any]]:
    rows = find_table(path, lambda names: {'query', 'place'} <= names, ('query', 'place'), {})
    if rows is None:
        raise VprError(f'{path} has no header line with the columns query and place')
    listed: list[list[Any]] = [[query, []] for query in range(queries)]
    for row in rows:
        query = row.number('query')
        if not (0 <= query < queries and query.is_integer()):
            raise row.error(f'query is {row.cells["query"]!r}; they count from 0 to {queries - 1}')
        listed[int(query)][1].append(row.number('place', -1))
    return listed
