"""The public data sets, their maps, and every technique's similarities on them."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vpr_complement.core.parallel import in_parallel
from vpr_complement.core.records import Match, Similarities, Truth
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.scores import find_scores
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.truth.right_places import read_right_places

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get('VPR_DATA', ROOT.parent / 'shared' / 'data'))
CACHE = Path(os.environ.get('VPR_BENCH_CACHE', ROOT / 'build' / 'bench'))
"""Maps and similarities are kept here. Delete it after changing a technique."""

RADII = {'corridor': 2.0, 'gardens_small': 2.0, 'sped_small': 1.0, 'nordland_small': 1.0}
PUBLISHED = {
    'published/sped': 'published/sped_ground_truth_new.npy',
    'published/corridor': 'corridor/ground_truth_new.npy',
}
PLAIN_POOL = ('hog', 'relief', 'gem', 'pyramid', 'dino_vlad')
_NOT_IN_THE_PAPER = ('ap_gem_r101', 'densevlad')


@dataclass(frozen=True)
class Scored:
    """A data set after describing: by technique, raw and centred query-by-place matrices."""

    name: str
    places: Places
    radius: float
    route: bool
    truths: list[Truth]
    matrices: dict[str, np.ndarray]

    def matches(self, query: int) -> dict[str, Match]:
        """Give one query's matches."""
        return {name: Match(Similarities(*both[:, query])) for name, both in self.matrices.items()}

    def keeping(self, kept: np.ndarray) -> 'Scored':
        """Give the same queries on a map of these places, in this order."""
        renumbered = np.full(len(self.places), -1)
        renumbered[kept] = np.arange(len(kept))
        right = (renumbered[truth.places] for truth in self.truths)
        truths = [
            Truth(np.sort(p[p >= 0]), t.pose) for p, t in zip(right, self.truths, strict=True)
        ]
        matrices = {name: both.take(kept, axis=2) for name, both in self.matrices.items()}
        return Scored(
            self.name, Places(self.places.rows[kept]), self.radius, self.route, truths, matrices
        )


def image_map(name: str, techniques: str = 'default') -> Map:
    """Give a map of an image set, without local features."""
    if ((out := cached(name, techniques)) / MANIFEST).exists():
        return Map(out)
    return build_map(DATA / name / 'ref', out, techniques, features='none')


def cached(name: str, techniques: str) -> Path:
    """Say where something that was computed with these techniques is kept."""
    return (CACHE if techniques == 'default' else CACHE / techniques) / name


def plain_map(name: str) -> Map:
    """Give a map of an image set with the techniques that have a plain PyTorch counterpart."""
    return image_map(name, ','.join(PLAIN_POOL))


def images(name: str, part: str) -> list[np.ndarray]:
    """Give the images of an image set's `ref` or `query`."""
    return [decode(frame.picture) for frame in open_source(DATA / name / part).frames()]


@cache
def scored(name: str) -> Scored:
    """Give an image set as the plain techniques score it, or a published one."""
    if name in PUBLISHED:
        scores = [each for each in find_scores(DATA / name) if each.name not in _NOT_IN_THE_PAPER]
        queries, places = scores[0].shape
        truths = list(map(Truth, read_right_places(DATA / PUBLISHED[name], queries, places)))
        rows = {
            each.name: np.stack([each.row(q) for q in range(queries)], axis=1) for each in scores
        }
        return Scored(name, Places.without_poses(places), 2.0, 'corridor' in name, truths, rows)
    place_map, file = plain_map(name), cached(f'{name}.npz', ','.join(PLAIN_POOL))
    if not file.exists():
        matched = list(in_parallel(Matcher(place_map).match, images(name, 'query')))
        blank = np.full((2, len(place_map.places)), np.nan, np.float32)
        rows = {
            t: np.stack([m[t].similarities or blank for m in matched], axis=1) for t in PLAIN_POOL
        }
        np.savez(file, **rows)
    source = open_source(DATA / name / 'query')
    ground_truth = GroundTruthMatcher(place_map.places, ScoringSettings(RADII[name]))
    truths = [ground_truth.truth(pose) for _, pose in source.truth.known()]
    return Scored(name, place_map.places, RADII[name], source.is_route, truths, dict(np.load(file)))


def print_table(header: list[str], rows: list[list[object]]) -> None:
    """Print Markdown."""
    for row in [header, ['---'] * len(header), *rows]:
        cells = ('-' if c is None else f'{c:.3f}' if isinstance(c, float) else str(c) for c in row)
        print('|', ' | '.join(cells), '|')
    print(flush=True)


def print_rows(rows: list[dict[str, object]]) -> None:
    """Print Markdown from rows that are keyed by their columns' headings."""
    print_table(list(rows[0]), [list(row.values()) for row in rows])
