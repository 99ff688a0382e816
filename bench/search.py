"""Search, one query at a time on one core, against faiss's flat index and a plain CoHOG loop."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import faiss
import numpy as np

from bench.data import CACHE, RADII, image_map, images, print_table
from bench.large import enlarge, stored
from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.top_k import spread, top
from vpr_complement.maps.layout import technique_folder
from vpr_complement.maps.record import Loader
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.regions import RegionIndex
from vpr_complement.maps.search.rows import Rows
from vpr_complement.maps.search.vectors import VectorIndex
from vpr_complement.techniques.methods.cohog import CoHog
from vpr_complement.techniques.view import View

Search = Callable[[np.ndarray], int]

_QUERIES_A_SET = 200


def compare(queries: Sequence[np.ndarray], plain: Search, index: Index) -> list[object]:
    """Time both, and count the queries whose best place is the same."""

    def ours(query: np.ndarray) -> int:
        scores = index.compare(query).raw
        shortlist = top(scores)
        return shortlist[scores[shortlist].argmax()]

    found, times = [], []
    for search in (plain, ours):
        for query in queries if search is ours else queries[:1]:  # Ours is mapped from a file.
            search(query)
        start = time.perf_counter()
        found.append([search(query) for query in queries])
        times.append(1e3 * (time.perf_counter() - start) / len(queries))
    slow, fast = times
    return [f'{slow:.1f} / {fast:.1f} = {slow / fast:.1f}x', np.equal(*found).mean(), len(queries)]


def vectors(places: int, folder: Path) -> list[object]:
    """Search gem's descriptors of all four sets."""
    real, queries = [], []
    for name in RADII:
        place_map = image_map(name)
        real += stored(technique_folder(place_map.path, 'gem'))
        gem = Loader(place_map.path).technique('gem', place_map.records['gem'])
        queries += in_parallel(
            gem.descriptor, map(View, spread(images(name, 'query'), _QUERIES_A_SET))
        )
    rows = enlarge(np.concatenate(real), places, folder)
    flat = faiss.IndexFlatIP(rows.shape[0])
    flat.codes.resize(4 * places * flat.d)  # Growing it would take twice the memory.
    flat.codes.resize(0)
    for block in rows.blocks():
        flat.add(block)
    rows.path.unlink()
    index = VectorIndex.open(folder, places)
    figures = compare(queries, lambda query: flat.search(query[None], 25)[1][0, 0], index)
    return [f'{places:,} x {flat.d:,}', *figures, index.bytes_for(places) / (4 * places * flat.d)]


def regions(folder: Path) -> list[object]:
    """Search CoHOG's descriptors of Nordland."""
    pictures = images('nordland_small', 'ref'), spread(images('nordland_small', 'query'), 100)
    places, queries = (
        np.array(list(in_parallel(CoHog().describe, map(View, p)))) for p in pictures
    )
    rows = Rows(folder / 'rows', places.shape[1:], exact=False)
    rows.path.write_bytes(places.astype(rows.dtype).tobytes())
    RegionIndex.write(folder, rows)
    places = np.ascontiguousarray(places[..., :-1])

    def loop(query: np.ndarray) -> int:
        informative = query[query[:, -1] > 0, :-1].T.copy()
        return np.argmax([(place @ informative).max(axis=0).mean() for place in places])

    index = RegionIndex.open(folder, len(places))
    figures = compare([query for query in queries if query[:, -1].any()], loop, index)
    return [f'CoHOG, {len(places):,}', *figures, index.bytes_for(len(places)) / places.nbytes]


def main() -> None:
    """Print the table."""
    faiss.omp_set_num_threads(1)
    rows = []
    for measure in (
        lambda at: vectors(35_000, at),
        lambda at: vectors(10**6, at),
        regions,
    ):
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            rows.append(measure(Path(scratch)))
    print_table(['Places', 'ms a query, plain / ours', 'Same best', 'Queries', 'Memory'], rows)
