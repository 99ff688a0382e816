"""vpr demo"""

import argparse
import itertools
import shlex
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from vpr_complement.cli import evaluate, replay, report
from vpr_complement.cli import map as map_command
from vpr_complement.cli.shared import add_output
from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.output import OutputKind
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.report.output import PAGE
from vpr_complement.report.story import story
from vpr_complement.ros.launch.supervisor import has_ros
from vpr_complement.runtime.weights import WEIGHTLESS
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.kidnap import KidnappedDrive
from vpr_complement.sources.synthetic.light import DAY, DUSK, FOG, GLARE, LAMPS, NIGHT
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site
from vpr_complement.techniques.registry import DEFAULT_POOL, TECHNIQUES

_MARKER = 'SYNTHETIC.txt'
_NOTICE = 'vpr demo rendered these images. They show no real place.\n'
_DEMO = OutputKind(
    'demo', _MARKER, lambda out: [out / _MARKER] * ((out / _MARKER).read_text() == _NOTICE)
)
_MAPPING_RATE, _QUERY_RATE = 1.0, 2.5
"""Frames a second, which are few so that the demo is soon over."""
_QUERY = KidnappedDrive(
    DRIVES['query'].waypoints[:5],
    onward=(12 + 11j, 12 + 0j, 20 + 0j),
    stops=((0, 2),),
    offset=0.2,
    lights=(DAY, GLARE, NIGHT, NIGHT, FOG, DUSK, LAMPS),
    rate=_QUERY_RATE,
    start=DRIVES['query'].start,
    seed=DRIVES['query'].seed,
)
_EASIER_QUERY = replace(_QUERY, offset=0.0, lights=(DAY, DUSK, DUSK, GLARE, FOG))
"""Without networks, the robot must keep to the mapped line. Its long dusk changes the best pair."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    add_output(parser, 'demo', default='a new folder in ./vpr_demo')


def run(arguments: argparse.Namespace) -> None:
    """Do what a user would, on the synthetic site, showing each command."""
    out: Path = arguments.out or _unused(Path('vpr_demo'))
    _DEMO.check(out, overwrite=arguments.overwrite or not (out / 'report' / PAGE).exists())
    again = ['--overwrite'] * (out / _MARKER).exists()  # Each step replaces only its own output.
    out.mkdir(parents=True, exist_ok=True)
    with atomically(out / _MARKER) as scratch:
        scratch.write_text(_NOTICE)
    pool, place_map, result = _pool(), out / 'map', out / 'synthetic_site'
    _record(out, networks=pool == list(DEFAULT_POOL))
    bags = (out / name for name in MAPPING)
    _vpr(map_command, *bags, '--out', place_map, '--techniques', ','.join(pool), *again)
    if not has_ros():
        print('ROS 2 is not installed (see the [ros] extra), so the graph runs in one process.')
    _vpr(replay if has_ros() else evaluate, place_map, out / 'query', '--out', result, *again)
    print('', *story(RunLog(result)), sep='\n')
    _vpr(report, result, '--out', out / 'report', *again)


def _record(out: Path, *, networks: bool) -> None:
    """Write a bag of each drive, with the front camera alone."""
    drives = {name: replace(DRIVES[name], rate=_MAPPING_RATE) for name in MAPPING}
    drives['query'] = _QUERY if networks else _EASIER_QUERY
    print(
        'Rendering a synthetic site, and three drives by day to map it. On a fourth, the robot '
        'boots at a standstill, takes other turns in changing light, and is carried off',
        flush=True,
    )
    site = Site()
    for name, drive in drives.items():
        write_bag(out / name, site, drive, [FRONT])


def _unused(folder: Path) -> Path:
    """Give the first numbered folder in this one that does not exist."""
    return next(path for n in itertools.count(1) if not (path := folder / str(n)).exists())


def _pool() -> list[str]:
    print('Preparing the networks; the first time, this downloads 190 MB', flush=True)
    try:
        for name in DEFAULT_POOL:
            TECHNIQUES[name]().check()
    except VprError as error:
        plain = WEIGHTLESS.split(', ')
        print(f'No networks: {error}')
        print(f'Running the techniques that need no download: {", ".join(plain)}', flush=True)
        return plain
    return list(DEFAULT_POOL)


def _vpr(command: ModuleType, *words: object) -> None:
    line = list(map(str, words))
    print('\n$ vpr', command.__name__.rpartition('.')[2], shlex.join(line), flush=True)
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(line))
