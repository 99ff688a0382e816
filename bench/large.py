"""Large maps, of real descriptors that are each moved by a share of the gap between two others."""

import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench.data import plain_map
from vpr_complement.geometry.places import PLACE
from vpr_complement.maps.layout import technique_folder
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.search.rows import Rows
from vpr_complement.maps.search.vectors import VectorIndex, hartley
from vpr_complement.techniques.technique import unit

_SHARE = 0.3


def stored(folder: Path) -> Iterator[np.ndarray]:
    """Yield the descriptors that a map holds for a technique, in blocks."""
    codes, terms, mean, signs = (
        np.load(folder / f'{name}.npy', mmap_mode='r')
        for name in ('descriptors', 'terms', 'mean', 'signs')
    )
    for start in range(0, len(codes), 500):
        yield mean + signs * hartley(codes[start : start + 500] * terms[start : start + 500, :1])


def enlarge(real: np.ndarray, places: int, folder: Path) -> Rows:
    """Write an index of perturbed laps of these descriptors, and give what it was made from."""
    random, rows = np.random.default_rng(0), Rows(folder / 'rows', real.shape[1:], exact=False)
    with rows.path.open('wb') as file:
        for start in range(0, places, 500):
            own = np.arange(start, min(start + 500, places)) % len(real)
            first, second = random.integers(len(real), size=(2, len(own)))
            moved = real[own] + np.float32(_SHARE) * (real[first] - real[second])
            file.write(unit(moved).astype(rows.dtype).tobytes())
    VectorIndex.write(folder, rows)
    return rows


def large_map(name: str, techniques: Sequence[str], places: int, out: Path) -> Map:
    """Give an image set's map, with its route drawn out to this many places."""
    small = plain_map(name)
    shutil.copytree(small.path, out)
    for technique in techniques:
        folder = technique_folder(out, technique)
        enlarge(np.concatenate(list(stored(folder))), places, folder).path.unlink()
    rows = np.zeros(places, PLACE)
    rows['pose'][:, 0] = np.arange(places)
    np.save(out / 'places.npy', rows)
    offsets = np.load(out / 'thumbnail_offsets.npy')
    np.save(out / 'thumbnail_offsets.npy', np.pad(offsets, (0, places + 1 - len(offsets)), 'edge'))
    kept = {technique: small.records[technique] for technique in techniques}
    dataclasses.replace(small.manifest, techniques=kept).write(out / MANIFEST)
    return Map(out)
