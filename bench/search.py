"""Our search against faiss's and USearch's indexes, one query at a time on one thread.

To choose the maps' sizes, and leave out CoHOG: python -m bench.search PLACES...
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import faiss
import numpy as np
import usearch.index as usearch

from bench.data import CACHE, RADII, images, plain_map, print_rows
from bench.large import enlarge, stored
from vpr_complement.core.parallel import in_parallel, keep_freed_memory
from vpr_complement.core.records import TOP_K
from vpr_complement.core.top_k import spread, top
from vpr_complement.maps.layout import technique_folder
from vpr_complement.maps.record import Loader
from vpr_complement.maps.search.index import Index
from vpr_complement.maps.search.regions import RegionIndex
from vpr_complement.maps.search.rows import Rows, spans
from vpr_complement.maps.search.vectors import VectorIndex, hartley, sketch
from vpr_complement.techniques.methods.cohog import CoHog
from vpr_complement.techniques.view import View

Search = Callable[[np.ndarray], int]
"""Gives the best place for a query."""
Contender = tuple[str, int, Search, Callable[[np.ndarray], object] | None]
"""A name, the bytes stored, the search, and the call that scores every place, if there is one."""

_QUERIES_A_SET = 200
_TIMED_QUERIES = 30
_TRAINING_ROWS = 5000


@cache
def gem_descriptors() -> tuple[np.ndarray, np.ndarray]:
    """Give gem's descriptors of the places and of some queries of all four sets."""
    file = CACHE / 'search.npz'
    if not file.exists():
        places, queries = [], []
        for name in RADII:
            place_map = plain_map(name)
            places += stored(technique_folder(place_map.path, 'gem'))
            gem = Loader(place_map.path).technique('gem', place_map.records['gem'])
            views = map(View, spread(images(name, 'query'), _QUERIES_A_SET))
            queries += in_parallel(gem.descriptor, views)
        np.savez(file, places=np.concatenate(places), queries=queries)
    with np.load(file) as arrays:
        return arrays['places'], arrays['queries']


def milliseconds(calls: Sequence[Callable | None], queries: np.ndarray) -> list[float | None]:
    """Give each call's median CPU time. They take turns, so that all meet the same load."""
    times = [[] for _ in calls]
    for query in queries:
        for call, taken in zip(calls, times, strict=True):
            if call:
                start = time.thread_time()
                call(query)
                taken.append(time.thread_time() - start)
    return [1e3 * float(np.median(taken)) if taken else None for taken in times]


def our_search(index: Index) -> Search:
    """Score every place and shortlist the best, as a frame's matching does."""

    def search(query: np.ndarray) -> int:
        scores = index.compare(query).raw
        shortlist = top(scores)
        return shortlist[scores[shortlist].argmax()]

    return search


def rotated(vectors: np.ndarray, index: VectorIndex) -> np.ndarray:
    """Centre and rotate as our index does. That helps the libraries too, so they all get it."""
    return hartley((np.atleast_2d(vectors) - index.shared['mean']) * index.shared['signs'])


def ours(index: VectorIndex, residuals: np.ndarray) -> Iterator[Contender]:
    """Yield our index as it is written, and with one part added, lengthened or left out."""
    files, codes = index.files, index.descriptors
    variants = {'Ours': files}
    if 'sketches' in files:
        longer = np.concatenate([sketch(codes[span], codes.shape[1]) for span in spans(codes)])
        variants['Ours, sketches of a bit a value'] = files | {'sketches': longer}
        variants['Ours without sketches'] = {n: files[n] for n in files if n != 'sketches'}
    else:
        levels = 127 * residuals / np.abs(residuals).max(axis=1, keepdims=True)
        variants['Ours with a ninth bit'] = files | {'ninth_bits': np.packbits(levels > codes, 1)}
    for name, arrays in variants.items():
        variant, size = VectorIndex(arrays), sum(array.nbytes for array in arrays.values())
        yield name, size, our_search(variant), variant.compare


def libraries(index: VectorIndex, residuals: np.ndarray) -> Iterator[Contender]:
    """Yield the libraries' indexes. All rank by distance, which for unit vectors is by cosine.

    A "rescored" index only shortlists, and our 8-bit rows rank the shortlist.
    """
    places, width = residuals.shape
    row_bytes = sum(array.nbytes for array in index.per_row.values())
    training = residuals[:: max(1, places // _TRAINING_ROWS)]
    step = np.abs(training).max() / 127
    long_list = max(256, places // 320)  # RaBitQ misses no best place with this many.

    def levels(vectors: np.ndarray) -> np.ndarray:
        return np.rint(vectors / step).clip(-127, 127)

    def best_of(shortlist: np.ndarray, query: np.ndarray) -> int:
        return shortlist[index.compare(query, shortlist.astype(np.intp)).raw.argmax()]

    def from_faiss(
        name: str, kind: str, rescore: int = 0, encode: Callable = np.asarray
    ) -> Contender:
        built = faiss.index_factory(encode(training).shape[1], kind)
        if kind.startswith('IVF'):
            built.by_residual = False
            built.cp.max_points_per_centroid = len(training)
        built.train(encode(training))
        built.add(encode(residuals))

        def search(query: np.ndarray) -> int:
            found = built.search(encode(rotated(query, index)), rescore or TOP_K)[1][0]
            return best_of(found, query) if rescore else found[0]

        def every(query: np.ndarray) -> None:
            code = encode(rotated(query, index))
            # Fast scan gives every score only by ranking all the places.
            found = built.search(code, places) if 'fs' in kind else built.range_search(code, np.inf)
            scores = np.full(places, np.nan, np.float32)
            scores[found[-1].ravel()] = -found[-2].ravel()
            assert np.isfinite(scores).all()
            if rescore:
                best_of(top(scores, rescore), query)

        size = built.code_size * places
        if rescore:  # An 8-bit index could be rescored from its own rows, so they count once.
            size = row_bytes if 'SQ8' in kind else size + row_bytes
        return f'faiss {name}' + ', rescored' * bool(rescore), size, search, every

    yield from_faiss('flat, fp32', 'Flat')
    yield from_faiss('RaBitQ', 'RaBitQ', long_list)
    if 'sketches' in index.files:
        bits = min(width, 8 * index.files['sketches'].shape[1])
        yield from_faiss(f'RaBitQ of {bits:,} values', 'RaBitQ', long_list, lambda v: v[:, :bits])
        yield from_faiss('PQ fast scan', f'PQ{width // 8}x4fs', long_list)
        return  # The others read every row or build a graph, which takes too long at this size.

    # With one inverted list the search is still exhaustive, and gives every score far sooner.
    yield from_faiss('SQ8', 'IVF1,SQ8')
    yield from_faiss('SQ8 direct', 'IVF1,SQ8_direct_signed', encode=levels)
    yield from_faiss('SQ8 direct', 'IVF1,SQ8_direct_signed', TOP_K, levels)

    codes = levels(residuals).astype(np.int8)
    graph = usearch.Index(ndim=width, metric='l2sq', dtype='i8', expansion_search=256)
    graph.add(np.arange(places), codes, threads=1)

    def from_usearch(query: np.ndarray, count: int = TOP_K, *, exact: bool = True) -> int:
        code = levels(rotated(query, index)).astype(np.int8)
        if exact:
            found = usearch.search(codes, code, count, graph.metric_kind, exact=True, threads=1)
        else:
            found = graph.search(code, count, threads=1)
        return best_of(found.keys[:TOP_K], query)

    yield 'USearch i8 exact, rescored', row_bytes, from_usearch, partial(from_usearch, count=places)
    size = row_bytes + graph.serialized_length - codes.nbytes
    yield 'USearch i8 HNSW, rescored', size, partial(from_usearch, exact=False), None


def vectors(places: int, folder: Path) -> None:
    """Print how each index does on a map of this many places."""
    real, queries = gem_descriptors()
    rows = enlarge(real, places, folder)
    cosines = np.concatenate([block @ queries.T for block in rows.blocks()])
    best, index = cosines.argmax(axis=0), VectorIndex.open(folder, places)
    residuals = np.concatenate([rotated(block, index) for block in rows.blocks()])
    contenders = *ours(index, residuals), *libraries(index, residuals)
    names, sizes, searches, everys = zip(*contenders, strict=True)
    found = [
        best if 'fp32' in name else np.array([search(query) for query in queries])
        for name, search in zip(names, searches, strict=True)
    ]
    timed = spread(queries, _TIMED_QUERIES)
    times = milliseconds(searches, timed), milliseconds(everys, timed)
    print_rows(
        [
            {
                f'{places:,} places, {len(queries)} queries': name,
                'Best 25, ms': f'{shortlist:.1f}',
                'Every score, ms': every and f'{every:.1f}',
                'Same best': (answers == best).mean(),
                'Same image': (answers % len(real) == best % len(real)).mean(),
                'Most cosine lost': f'{(cosines.max(0) - cosines[answers].diagonal()).max():.5f}',
                'Memory': size / (4 * places * real.shape[1]),
            }
            for name, size, answers, shortlist, every in zip(
                names, sizes, found, *times, strict=True
            )
        ]
    )


def regions(folder: Path) -> None:
    """Print how our index of CoHOG's descriptors of Nordland does against a plain loop."""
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
    search, queries = our_search(index), [query for query in queries if query[:, -1].any()]
    same = np.mean([search(query) == loop(query) for query in queries])
    slow, fast = milliseconds([loop, search], spread(queries, _TIMED_QUERIES))
    row = {'CoHOG, places': len(places), 'Loop, ms': f'{slow:.1f}', 'Ours, ms': f'{fast:.1f}'}
    print_rows([row | {'Same best': same, 'Memory': index.bytes_for(len(places)) / places.nbytes}])


def main(sizes: Sequence[int] = ()) -> None:
    """Print a table for each size of map or, by default, for two sizes and for CoHOG."""
    faiss.omp_set_num_threads(1)
    CACHE.mkdir(parents=True, exist_ok=True)
    for places in sizes or (35_000, 250_000):
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            vectors(places, Path(scratch))
    if not sizes:
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            regions(Path(scratch))


if __name__ == '__main__':
    keep_freed_memory()
    main([int(places) for places in sys.argv[1:]])
