"""Poses from geometry: how many, how precise, and how honest. No run is given any truth."""

import csv
import importlib.util
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from bench.data import CACHE, DATA, print_table
from vpr_complement.core.records import Fix, Frame, Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.selector import Selector
from vpr_complement.geometry.axes import BODY
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import headings_agree
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.map import MANIFEST, Map
from vpr_complement.maps.match_statistics import statistics_of
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.pipeline import Examiner, Matched
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import Source
from vpr_complement.sources.synthetic.camera import FRONT, optical_quaternion
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.folder_writer import write_folder
from vpr_complement.sources.synthetic.light import DUSK, FOG, GLARE, LAMPS
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site, is_ambiguous

FEATURES = os.environ.get('VPR_BENCH_FEATURES', 'edgepoint2')
TECHNIQUES = os.environ.get('VPR_BENCH_TECHNIQUES')
SEED = int(os.environ.get('VPR_BENCH_SEED', '0'))
"""It chooses the synthetic site's walls, and the spots."""
ROOT = CACHE / 'verification'
_SPOTS, _FRAMES = 100, 3
_CHI_SQUARED = 5.991
"""The 95% quantile, with two degrees of freedom."""


@dataclass(frozen=True)
class Run:
    """A recording whose frames have been matched with a map, ready to be localized in any order."""

    place_map: Map
    source: Source
    matched: list[Matched]

    def fixes(
        self, numbers: Iterable[int] | None = None, *, odometry: bool = True
    ) -> list[Fix | None]:
        """Start cold, and give the published fix of each of these frames."""
        place_map, places, calibrators = self.place_map, self.place_map.places, Calibrators()
        estimator = Estimator(
            Selector(len(places), place_map.records),
            places,
            25.0 if 'london' in place_map.path.name else places.default_radius,
            statistics=statistics_of(place_map, place_map.records),
        )
        published = []
        for number in range(len(self.matched)) if numbers is None else numbers:
            frame, matches, _, verify, _ = self.matched[number]
            wheels = self.source.odometry.at(frame.stamp) if odometry else None
            fix = estimator.answer(frame.stamp, calibrators.hypotheses(matches), wheels, verify).fix
            published.append(fix if fix and fix.accepted else None)
        return published

    def errors(self, fixes: Sequence[Fix | None], first: int = 0) -> np.ndarray:
        """Give each frame's error in metres, in degrees, and squared in its own deviations."""
        rows = np.full((len(fixes), 3), math.nan)
        for row, fix, each in zip(rows, fixes, self.matched[first:], strict=False):
            if fix:
                turn = Rotation.from_euler('xyz', [*fix.tilt, fix.pose.yaw])
                optical = np.r_[
                    fix.pose[:3], (turn * Rotation.from_quat(BODY.quaternion)).as_quat()
                ]
                offset = np.subtract(fix.pose, self.source.truth.at(each.frame.stamp))[:2]
                spread = np.reshape(fix.covariance, (3, 3))[:2, :2]
                row[:] = (
                    *self.error_of(each.frame, optical),
                    offset @ np.linalg.solve(spread, offset),
                )
        return rows

    def error_of(self, frame: Frame, optical: np.ndarray | None) -> tuple[float, float]:
        """Give the metres and degrees between a pose of the optical frame and the true one."""
        if optical is None or (true := self.source.optical_pose(frame.stamp)) is None:
            return math.nan, math.nan
        turn = Rotation.from_quat(optical[3:]) * Rotation.from_quat(true[3:]).inv()
        return math.dist(optical[:3], true[:3]), math.degrees(turn.magnitude())


def within(errors: np.ndarray, metres: float = 0.25, degrees: float = 5) -> np.ndarray:
    return (errors[:, 0] <= metres) & (errors[:, 1] <= degrees)


def _posed(errors: np.ndarray) -> np.ndarray:
    return errors[np.isfinite(errors[:, 0])]


def _in_ellipse(errors: np.ndarray) -> float | None:
    return float((_posed(errors)[:, 2] <= _CHI_SQUARED).mean()) if len(_posed(errors)) else None


def drive_folder(name: str) -> Path:
    """Give a folder of one of the synthetic site's drives."""
    if not (path := ROOT / f'site{SEED}' / name).exists():
        write_folder(path, Site(SEED), DRIVES[name])
    return path


def _copy_with_noise(folder: Path, random: np.random.Generator) -> Path:
    """Give the same images, with 5 cm and 1 degree of noise in each pose."""
    if not (path := folder.with_name(f'{folder.name}_noisy')).exists():
        path.mkdir()
        for file in folder.iterdir():
            if file.name != 'poses.csv':
                os.link(file, path / file.name)
        rows = read_poses(folder)
        for row in rows:
            for key, deviation in (('x', 0.05), ('y', 0.05), ('yaw', math.radians(1))):
                row[key] = float(row[key]) + random.normal(0, deviation)
            row.update(zip(('qx', 'qy', 'qz', 'qw'), optical_quaternion(row['yaw']), strict=True))
        write_poses(path, rows)
    return path


def read_poses(folder: Path) -> list[dict]:
    with (folder / 'poses.csv').open(newline='') as file:
        return list(csv.DictReader(file))


def write_poses(folder: Path, rows: list[dict]) -> None:
    with (folder / 'poses.csv').open('w', newline='') as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _spots() -> Path:
    """Give a folder of a few frames at many spots, beside the mapped line and in other light."""
    if (path := ROOT / f'site{SEED}' / 'spots').exists():
        return path
    random, site, rows = np.random.default_rng(SEED), Site(SEED), []
    mapped = [each for name in MAPPING for each in DRIVES[name].samples()]
    write_folder(path, site, Drive((0j, 0.1 + 0j)))  # For its camera.yaml.
    while (count := len(rows)) < _SPOTS * _FRAMES:
        aside = Pose(0, random.uniform(-0.5, 0.5), 0, math.radians(random.uniform(-20, 20)))
        sample = mapped[random.integers(len(mapped))]
        base = compose(sample.truth, aside)
        if is_ambiguous(base) or (1 < base.x < 38 and 13 < base.y < 23):
            continue
        light, camera = (DUSK, FOG, GLARE, LAMPS)[count // _FRAMES % 4], FRONT.pose(base)
        for number in range(count, count + _FRAMES):
            stamp = (1000 * (1 + count) + number) * SECOND // 10
            shot = sample._replace(stamp=stamp, truth=base, light=light)
            (path / f'spot_{number}.jpg').write_bytes(site.photograph(shot, FRONT, SEED))
            pose = dict(
                zip(
                    ['x', 'y', 'z', 'yaw', 'qx', 'qy', 'qz', 'qw'],
                    (*camera, *optical_quaternion(camera.yaw)),
                    strict=True,
                )
            )
            rows.append({'image': f'spot_{number}.jpg', 'stamp': stamp / SECOND} | pose)
    write_poses(path, rows)
    return path


@cache
def default_map(name: str) -> Map:
    """Give the default map of an image set, of the `site`, or of the `noisy_site`."""
    out = ROOT / f'{name}{SEED if "site" in name else ""}_{FEATURES}'
    if (out / MANIFEST).exists():
        return Map(out)
    sources = [drive_folder(each) for each in MAPPING] if 'site' in name else [DATA / name / 'ref']
    if name == 'noisy_site':
        sources = [
            _copy_with_noise(each, np.random.default_rng(n)) for n, each in enumerate(sources)
        ]
    return build_map(sources, out, TECHNIQUES, features=FEATURES)


@cache
def _run(name: str, queries: Path, frames: int | None = None) -> Run:
    place_map, source = default_map(name), open_source(queries)
    camera = camera_of(place_map, '', source.calibration, source.optical_mounting)
    chosen = list(source.frames())[:frames]
    matched = Examiner(place_map, Matcher(place_map), Verifier(place_map), camera).every(chosen)
    return Run(place_map, source, [each._replace(pictures=None) for each in matched])


def real_sets() -> None:
    """Localize the sets with measured poses, in order and with each frame as a cold start."""
    rows: list[list[object]] = []
    for name in ('redkitchen', 'hololens'):
        run = _run(name, DATA / name / 'query')
        cold = [run.fixes([number])[0] for number in range(len(run.matched))]
        for way, fixes in (('in order', run.fixes()), ('cold', cold)):
            errors = run.errors(fixes)
            posed, median = _posed(errors), np.median(_posed(errors), axis=0)
            shares = len(posed) / len(errors), f'{within(posed).sum()} of {len(posed)}'
            rows.append(
                [
                    name,
                    way,
                    *shares,
                    f'{100 * median[0]:.1f}',
                    f'{median[1]:.2f}',
                    _in_ellipse(errors),
                ]
            )
    header = ['Set', 'Start', 'With a pose', 'Within 25 cm and 5°', 'Median cm', 'Median °']
    print_table([*header, 'In the 95% ellipse'], rows)


def standstill() -> None:
    """Switch the robot on at random spots of the synthetic site."""
    rows: list[list[object]] = []
    for name, metres in (('site', 0.1), ('noisy_site', 0.15)):
        run, starts = _run(name, _spots()), range(0, _SPOTS * _FRAMES, _FRAMES)
        spots = [run.errors(run.fixes(range(n, n + _FRAMES)), n) for n in starts]
        posed = [_posed(each) for each in spots if len(_posed(each))]
        good = sum(within(each[:1], metres, 2)[0] for each in posed)
        errors = np.concatenate(posed)
        median = f'{100 * np.median(errors[:, 0]):.1f}'
        rows.append(
            [
                name,
                f'{100 * metres:.0f} cm',
                good,
                (~within(errors)).sum(),
                median,
                _in_ellipse(errors),
            ]
        )
    print(f'Of {_SPOTS} spots. The target is 95, and no pose beyond 25 cm or 5°.\n')
    header = ['Map', 'Tolerance', 'A first pose within it and 2°', 'Wrong poses', 'Median cm']
    print_table([*header, 'In the 95% ellipse'], rows)


def drives() -> None:
    """Drive through the synthetic site, whose corridors are mapped one way."""
    rows: list[list[object]] = []
    for name in ('query', 'query_reversed', 'twin_start', 'twin_through'):
        run = _run('site', drive_folder(name))
        for odometry in (True, False):
            errors = run.errors(fixes := run.fixes(odometry=odometry))
            verified = np.array([bool(each and each.verified) for each in fixes])
            posed, radius = _posed(errors), run.place_map.places.default_radius
            wrong = (~within(posed, radius, 30)).sum(), (~within(errors[verified])).sum()
            cells = [len(posed) / len(errors), verified.mean(), *wrong, _in_ellipse(errors)]
            rows.append([name, 'yes' if odometry else 'no', *cells])
    header = [
        'Drive',
        'Odometry',
        'With a pose',
        'Verified',
        'Wrong',
        'Verified, beyond 25 cm or 5°',
    ]
    print_table([*header, 'In the 95% ellipse'], rows)


def uncalibrated() -> None:
    """Drive the sets that have no calibration, where two views confirm places."""
    rows: list[list[object]] = []
    for name, radius in (('gardens_night', 2.0), ('london', 25.0)):
        run = _run(name, DATA / name / 'query')
        truths = [run.source.truth.at(each.frame.stamp) for each in run.matched]

        def judged(
            numbers: range, run: Run = run, truths: list = truths, radius: float = radius
        ) -> np.ndarray:
            pairs = zip(run.fixes(numbers), truths[numbers.start :], strict=False)
            flags = [
                (
                    math.dist(fix.pose[:3], true[:3]) <= radius,
                    headings_agree(fix.pose.yaw, true.yaw),
                )
                for fix, true in pairs
                if fix
            ]
            return np.reshape(flags, (-1, 2)).astype(bool)

        whole, step = judged(range(len(truths))), 1 + len(truths) // 300
        cold = [judged(range(n, n + _FRAMES)) for n in range(0, len(truths) - _FRAMES + 1, step)]
        started = np.mean([each.all(axis=1).any() for each in cold])
        rows.append(
            [
                name,
                len(whole) / len(truths),
                len(whole),
                whole[:, 0].sum(),
                whole.all(axis=1).sum(),
                started,
            ]
        )
    header = ['Set', 'With a pose', 'Poses', 'Within the radius', 'And within 30°']
    print_table([*header, 'Cold starts with a right pose in 3 frames'], rows)


def off_the_map(frames: int = 100) -> None:
    """Show each map the images of the other sites."""
    queries = {name: DATA / name / 'query' for name in ('redkitchen', 'hololens', 'gardens_night')}
    queries['site'] = drive_folder('query')
    rows: list[list[object]] = []
    for name in queries:
        fixes = [
            f
            for other, path in queries.items()
            if other != name
            for f in _run(name, path, frames).fixes()
        ]
        rows.append([name, len(fixes), sum(map(bool, fixes))])
    print_table(['Map', 'Frames of other sites', 'With a pose'], rows)


def peer() -> None:
    """Count the frames within 25 cm and 5°, one frame at a time, beside a script like hloc."""
    if not importlib.util.find_spec('pycolmap'):
        print('The peer needs pycolmap.\n')
        return
    from bench.colmap_peer import ColmapPeer

    rows: list[list[object]] = []
    for name in ('redkitchen', 'hololens'):
        run, source = _run(name, DATA / name / 'query'), open_source(DATA / name / 'ref')
        theirs, stamps = ColmapPeer(source, source.stamps().tolist()), source.stamps()
        # It gets all of the recording's frames, and the best retrieval that the map has.
        every = build_map(
            source.path, ROOT / f'{name}_every', 'dino_vlad', features='none', spacing=0
        )
        errors = []
        for frame, matches, *_ in Examiner(every, Matcher(every)).every(run.source.frames()):
            best = every.places.stamps[np.argsort(-matches['dino_vlad'].similarities.centred)]
            errors.append(run.error_of(frame, theirs.locate(frame, stamps.searchsorted(best))))
        ours = run.errors([run.fixes([number])[0] for number in range(len(run.matched))])
        counts = [(within(each).sum(), len(_posed(each))) for each in (ours, np.array(errors))]
        rows.append(
            [name, len(ours), *(cell for right, n in counts for cell in (right, n - right))]
        )
    print_table(['Set', 'Frames', 'Ours: right', 'Wrong', 'Peer: right', 'Wrong'], rows)


TABLES: list[Callable[[], None]] = [real_sets, standstill, drives, uncalibrated, off_the_map, peer]


def main() -> None:
    """Print the tables."""
    for table in TABLES:
        table()
