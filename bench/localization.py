"""Whether poses are right, and absent off the map. Every run starts cold and has no truth."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench.data import images, print_table
from bench.drives import SETS, Drive, Result, localize, matched, queries_of, stored_map
from bench.protocol import arrange
from vpr_complement.core.records import TOP_K, Hypothesis, Match, Pose, Similarities
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.places import Places
from vpr_complement.localization.localizer import Localizer, LocalizerSettings
from vpr_complement.maps.matcher import Matcher
from vpr_complement.sources.synthetic.site import is_ambiguous

POOLS = os.environ.get('VPR_BENCH_TECHNIQUES', 'default hog,relief').split()
ROUTES = 'corridor', 'gardens_small', 'gardens_night', 'nordland_small'
_RUNS, _LONG_FRAMES = 4, 1200
_FAR = 10
_NOISE = 3
"""Grey levels of sensor noise."""


def _driven(*drives: Drive) -> Result:
    return Result.joined(localize(each, list(each.data.matrices)) for each in drives)


def _of(part: np.ndarray, whole: np.ndarray) -> str:
    return f'{int(part.sum())} of {int(whole.sum())}'


def _wrong(result: Result) -> str:
    return _of(result.posed & ~result.right, result.posed)


def off_the_map(pool: str) -> None:
    """Drive each map with the images of every other site, and each route with a third cut out."""
    rows: list[list[object]] = []
    for name in SETS:
        others = [each for each in SETS if each.partition('_')[0] != name.partition('_')[0]]
        posed = _driven(*(matched(name, each, pool) for each in others)).posed
        rows.append([name, 'other sites', _of(posed, posed | True)])
    for name in ROUTES:
        whole, cuts, far = matched(name, name, pool), [], []
        count = len(whole.data.places)
        for third in np.array_split(np.arange(count), 3):
            kept = np.setdiff1d(np.arange(count), third)
            cut, order = (
                whole.keeping(kept),
                np.arange(count)[max(0, third[0] - 100) : third[-1] + 100],
            )
            for way in (order, order[::-1]):
                cuts.append(cut.in_order(way))
                far.append(np.abs(way[:, None] - kept).min(axis=1) > _FAR)
        off = np.concatenate(far)
        rows.append([name, 'a third cut out', _of(_driven(*cuts).posed & off, off)])
    print('The target is a pose on at most 1 frame in 1,000.\n')
    print_table(['Map', 'Frames from', 'With a pose'], rows)


def camera_faults(
    pool: str, name: str = 'gardens_night', start: int = 80, count: int = 100
) -> None:
    """Establish a track, and then let the camera fail, or park the robot."""
    whole, matcher, random = (
        matched(name, name, pool),
        Matcher(stored_map(name, pool)),
        np.random.default_rng(0),
    )
    image, before = images(name, 'query')[start], [whole.data.matches(q) for q in range(start + 1)]

    def noisy(pixels: np.ndarray) -> list[dict[str, Match]]:
        shots = (pixels + random.normal(0, _NOISE, pixels.shape) for _ in range(count))
        return [matcher.match(each.clip(0, 255).astype(np.uint8)) for each in shots]

    driving, standing = range(start + 1 + count), [*range(start + 1), *[start] * count]
    parked = noisy(image)
    cases = {
        'Covered': (noisy(np.full_like(image, 12)), driving),
        'Frozen': (before[-1:] * count, driving),
        'Two stale buffers': (before[-2:] * (count // 2), driving),
        'Parked, which is no fault': (parked, standing),
    }
    rows: list[list[object]] = []
    for case, (after, queries) in cases.items():
        drive = whole.showing(before + after, queries)
        for odometry in (drive.odometry, [truth.pose for truth in drive.data.truths]):
            end = Result(*(flags[-count:] for flags in _driven(replace(drive, odometry=odometry))))
            rows.append([case, 'yes' if odometry[0] else 'no', _wrong(end), end.faults.sum()])
    print(f'Of {count} frames. The target for a fault is no pose.\n')
    print_table(['Camera', 'Odometry', 'Wrong', 'Frames with a named fault'], rows)


def _creeping(drive: Drive, frames_a_place: int = 10) -> Drive:
    """Blend each query's similarities into the next one's, over the first 120 places."""
    matrices, matches = drive.data.matrices, []
    positions = np.arange(0, min(120, len(drive.stamps) - 1), 1 / frames_a_place)
    for query, part in zip(positions.astype(int), positions % 1, strict=True):
        blends = {t: (1 - part) * m[:, query] + part * m[:, query + 1] for t, m in matrices.items()}
        matches.append({name: Match(Similarities(*both)) for name, both in blends.items()})
    blended = drive.showing(matches, np.rint(positions).astype(int))
    truths = [
        replace(truth, pose=truth.pose._replace(x=position))
        for truth, position in zip(blended.data.truths, positions, strict=True)
    ]
    return replace(blended, data=replace(blended.data, truths=truths))


def routes(pool: str) -> None:
    """Drive each route as it was recorded, on a shuffled map, and in other ways."""
    rows: list[list[object]] = []
    for name in ROUTES:
        whole = matched(name, name, pool)
        seeds = range(_RUNS if len(whole.stamps) < _LONG_FRAMES else 1)
        shuffled = whole.keeping(np.random.default_rng(0).permutation(len(whole.data.places)))
        ways = {'as recorded': [whole], 'rows shuffled': [shuffled]}
        for way, style in {
            'from anywhere': 'once',
            'varied': 'varied',
            'erratic': 'erratic',
        }.items():
            orders = (arrange(whole.data, seed, style)[1][:_LONG_FRAMES] for seed in seeds)
            ways[way] = list(map(whole.in_order, orders))
        ways['10 frames a place'] = [_creeping(whole)]
        for way, drives in ways.items():
            result = _driven(*drives)
            recalls = result.selected.mean(), result.tracked.mean()
            rows.append([name, way, *recalls, result.posed[~result.faults].mean(), _wrong(result)])
    print('The targets, as recorded: a pose on 0.65 of frames, and at most 1 in 200 wrong.')
    print('A stop repeats an image exactly, as a frozen camera does; such frames are left out.\n')
    print_table(['Route', 'Driving', 'Selector', 'Tracked', 'With a pose', 'Wrong'], rows)


def site(pool: str) -> None:
    """Drive through the synthetic site, which was mapped from three bags."""
    cases = [
        ('site_front', 'query', 'a pose on 0.95, none wrong'),
        ('site_front', 'query_reversed', 'none wrong'),
        ('site_both', 'query_reversed', 'a right pose on 0.90'),
        ('site_front', 'twin_start', 'none until told apart, none wrong'),
        ('site_front', 'twin_through', 'none wrong'),
    ]
    rows: list[list[object]] = []
    for map_name, query, target in cases:
        drive = matched(map_name, query, pool)
        for odometry in (drive.odometry, [None] * len(drive.stamps)):
            result = _driven(replace(drive, odometry=odometry))
            cells = [result.posed.mean(), _wrong(result)]
            rows.append([map_name, query, 'yes' if odometry[0] else 'no', *cells, target])
            if query == 'twin_start':
                truth = queries_of(query).truth
                alike = np.minimum.accumulate([is_ambiguous(truth.at(s)) for s in drive.stamps])
                early = _of(result.posed & alike, alike)
                print(f'Frames with a pose before the twins can be told apart: {early}\n')
    print_table(['Map', 'Drive', 'Odometry', 'With a pose', 'Wrong', 'Target'], rows)


def london(pool: str) -> None:
    """Drive through a city that many cameras have mapped."""
    result = _driven(matched('london', 'london', pool))
    print('The targets: tracking adds 0.10 to the selector, and at most 1 pose in 50 is wrong.\n')
    print_table(
        ['Selector', 'Tracked', 'With a pose', 'Wrong'],
        [[result.selected.mean(), result.tracked.mean(), result.posed.mean(), _wrong(result)]],
    )


def _milliseconds(count: int, odometry: bool, frames: int = 800) -> float:
    """Time the localizer on a map of parallel roads, with shortlists of one true place."""
    random, rows = np.random.default_rng(0), np.arange(count)
    poses = [Pose(float(row % 1000), 20.0 * (row // 1000), 0.0, 0.0) for row in rows.tolist()]
    places = Places.from_poses(poses, (rows * SECOND // 10).tolist())
    localizer, seconds = Localizer(places, 2.0, LocalizerSettings(), route=True), 0.0
    for frame in range(frames):
        others = random.choice(count - 1, TOP_K - 1, replace=False)
        listed = np.array([frame, *(others + (others >= frame))], np.uint32)
        evidence = np.array([5, *np.sort(random.exponential(0.4, TOP_K - 1))[::-1]], np.float32)
        hypothesis, pose = Hypothesis(listed, evidence, evidence), poses[frame]
        start = time.process_time()
        stamp, wheels = frame * SECOND // 10, pose if odometry else None
        localizer.locate(localizer.observe(stamp, hypothesis, {'a': hypothesis}, ('a',), wheels))
        seconds += time.process_time() - start
    return 1000 * seconds / frames


def cost() -> None:
    """Compare the localizer's time on a small map and on a large one."""
    rows: list[list[object]] = []
    for odometry in (False, True):
        small, large = (min(_milliseconds(n, odometry) for _ in range(3)) for n in (1000, 100_000))
        rows.append(['yes' if odometry else 'no', small, large, large / small])
    print('Milliseconds a frame. The target is a ratio of at most 1.5.\n')
    print_table(['Odometry', '1,000 places', '100,000 places', 'Ratio'], rows)


TABLES: list[Callable[[str], None]] = [off_the_map, camera_faults, routes, site, london]


def main() -> None:
    """Print the tables."""
    for pool in POOLS:
        print(f'### {pool}\n')
        for table in TABLES:
            table(pool)
    cost()
