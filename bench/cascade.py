"""What the cascade saves, and what it costs in poses. No run is given any truth."""

import importlib.util
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.data import DATA, RADII, print_table
from bench.verification import ROOT, SEED, default_map, drive_folder, read_poses, write_poses
from vpr_complement.core.records import Fix, Pose
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.geometry.planar import compose, inverse
from vpr_complement.geometry.poses import headings_agree
from vpr_complement.maps.map import Map
from vpr_complement.pipeline.offline import localize
from vpr_complement.sources.detect import open_source

_KIDNAPS, _STAY = 12, 40
"""The robot is carried off so many times, each after so many frames."""


class Played(NamedTuple):
    """What `vpr localize` made of a recording."""

    right: np.ndarray
    wrong: np.ndarray
    """For each frame, whether it got a right pose, and whether it got a wrong one."""
    metres: np.ndarray
    """The errors of the poses."""
    tracked: float
    """The share of frames whose fix is right, whether or not it was sure enough for a pose."""
    cpu_ms: float


def play(place_map: Map, folder: Path, radius: float, *, cascade: bool) -> Played:
    """Localize a recording, and judge its poses afterwards."""
    truth, started = open_source(folder).truth, []

    def progress(frames: Iterable, *_: object) -> Iterable:
        started.append(time.process_time())  # The map and the networks have been loaded by now.
        return frames

    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / 'run'
        localize(place_map.path, folder, run, cascade=cascade, radius=radius, progress=progress)
        used = time.process_time() - started[0]
        frames = [(f.answer.fix, truth.at(f.request.stamp)) for f in RunLog(run)]

    def is_right(fix: Fix | None, true: Pose) -> bool:
        near = fix and math.dist(fix.pose[:3], true[:3]) <= radius
        return bool(near and headings_agree(fix.pose.yaw, true.yaw))

    posed = np.array([bool(fix and fix.accepted) for fix, _ in frames])
    right = np.array([is_right(*each) for each in frames])
    metres = [math.dist(f.pose[:3], true[:3]) for f, true in frames if f and f.accepted]
    return Played(
        posed & right, posed & ~right, np.array(metres), right.mean(), 1e3 * used / len(frames)
    )


def _both(place_map: Map, folder: Path, radius: float | None = None) -> list[Played]:
    radius = radius or place_map.places.default_radius
    return [play(place_map, folder, radius, cascade=each) for each in (False, True)]


def recordings() -> None:
    """Localize each recording with the cascade off and on."""
    sets = {f'Site, {name}': ('site', drive_folder(name)) for name in ('query', 'twin_through')}
    real = 'nordland_small', 'gardens_night', 'corridor', 'redkitchen', 'hololens'
    sets |= {name: (name, DATA / name / 'query') for name in real}
    rows: list[list[object]] = []
    for title, (name, folder) in sets.items():
        off, on = _both(default_map(name), folder, (RADII | {'gardens_night': 2.0}).get(name))
        cells = [
            f'{off.right.mean():.3f} / {on.right.mean():.3f}',
            f'{off.wrong.sum()} / {on.wrong.sum()}',
            f'{off.tracked:.3f} / {on.tracked:.3f}',
            f'{off.cpu_ms:.0f} / {on.cpu_ms:.1f} = {off.cpu_ms / on.cpu_ms:.1f}x',
        ]
        rows.append([title, *cells])
    print_table(['Off / on', 'A right pose', 'Wrong poses', 'Tracked', 'CPU ms a frame'], rows)


def _kidnapped() -> Path:
    """Give a drive that jumps from spot to spot, while its odometry notices nothing."""
    if (path := ROOT / f'site{SEED}' / 'kidnapped').exists():
        return path
    folder, random, rows = drive_folder('query'), np.random.default_rng(SEED), []
    driven, odometry, keys = read_poses(folder), Pose(0, 0, 0, 0), ('odom_x', 'odom_y', 'odom_yaw')
    wheels = [Pose(x, y, 0, yaw) for x, y, yaw in ([float(r[k]) for k in keys] for r in driven)]
    path.mkdir()
    os.link(folder / 'camera.yaml', path / 'camera.yaml')
    # Every other stretch, in any order, so that no two follow on from each other.
    starts = random.permutation(np.arange(1, len(driven) - _STAY, _STAY + 5))[: _KIDNAPS + 1]
    for number in (start + n for start in starts for n in range(_STAY)):
        odometry = compose(odometry, compose(inverse(wheels[number - 1]), wheels[number]))
        os.link(folder / driven[number]['image'], path / driven[number]['image'])
        moved = dict(zip(keys, (odometry.x, odometry.y, odometry.yaw), strict=True))
        rows.append(driven[number] | moved | {'stamp': 1000 + len(rows) / 10})
    write_poses(path, rows)
    return path


def kidnaps() -> None:
    """Count the frames until the first right pose after each kidnap."""
    rows: list[list[object]] = []
    for name, run in zip(('Off', 'On'), _both(default_map('site'), _kidnapped()), strict=True):
        stays = run.right.reshape(-1, _STAY)[1:]
        frames = [int(each.argmax()) if each.any() else 'never' for each in stays]
        rows.append([name, ' '.join(map(str, frames)), run.wrong.sum()])
    print_table(['Cascade', 'Frames without a pose after each kidnap', 'Wrong poses'], rows)


def cold() -> None:
    """Time building a map and localizing single frames, beside a script like hloc."""
    if not importlib.util.find_spec('pycolmap'):
        print('The peer needs pycolmap.\n')
        return
    from bench import cold_start

    rows = [cold_start.measure(name) for name in ('redkitchen', 'hololens')]
    print_table(['Peer / ours', 'Seconds to build the map', 'ms for a cold frame', 'Right'], rows)


def live() -> None:
    """Measure the whole live graph."""
    from bench import live_cascade

    live_cascade.main()


TABLES: list[Callable[[], None]] = [recordings, kidnaps, live, cold]


def main() -> None:
    """Print the tables."""
    for table in TABLES:
        table()
