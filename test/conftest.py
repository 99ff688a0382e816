import fcntl
import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from support import DATA, needs, vpr
from threadpoolctl import threadpool_limits

from bench.street import Street, clear, fog, swerving, write_drive
from vpr_complement.core.files import atomically
from vpr_complement.features.edgepoint2 import WEIGHTS
from vpr_complement.runtime.cache import cache_folder

# Tests that move our own cache must not move the hub's with it.
os.environ.setdefault('HF_HOME', str(cache_folder().with_name('huggingface')))
# The default map downloads the learnt features' weights, and tests must stay on loopback.
if (_weights := DATA / 'weights/edgepoint2' / WEIGHTS.name).exists() and not WEIGHTS.path.exists():
    WEIGHTS.path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(WEIGHTS.path) as _scratch:
        shutil.copyfile(_weights, _scratch)
threadpool_limits(1, 'blas')  # As vpr does.
settings.register_profile('seeded', derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile('seeded')


def pytest_runtest_setup(item):
    for marker, module in (
        ('networks', 'torch'),
        ('tools', 'importlinter'),
        ('browser', 'selenium'),
    ):
        if item.get_closest_marker(marker):
            needs(importlib.util.find_spec(module), module)


@pytest.fixture(scope='session')
def data():
    needs(DATA.is_dir(), f'the public data sets in {DATA}; set VPR_DATA')
    return DATA


@pytest.fixture(scope='session')
def street(tmp_path_factory):
    """A synthetic street of 40 m: `ref`, `query`, and a `map` with hog and cohog."""
    root, scene = tmp_path_factory.mktemp('street'), Street(40, seed=1)
    write_drive(root / 'ref', scene, ((float(x), clear) for x in range(40)))
    write_drive(root / 'query', scene, ((float(x), fog if x < 20 else swerving) for x in range(40)))
    vpr('map', root / 'ref', '--out', root / 'map', '--techniques', 'hog,cohog')
    return root


@pytest.fixture(scope='session')
def street_run(street):
    vpr('evaluate', street / 'map', street / 'query', '--out', street / 'run')
    return street / 'run'


@pytest.fixture
def own_map(street, tmp_path):
    """A copy of the street's map, to damage."""
    return shutil.copytree(street / 'map', tmp_path / 'map')


@pytest.fixture(scope='session')
def made_once(tmp_path_factory):
    """Give a function that runs a command into a folder, which parallel workers then share."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if 'PYTEST_XDIST_WORKER' in os.environ else root

    def make(name, *words):
        with (root / f'{name}.lock').open('w') as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (root / name).exists():
                vpr(*words, '--out', root / name)
        return root / name

    return make


@pytest.fixture(scope='session')
def corridor_map(data, made_once):
    """Corridor with five of the papers' techniques. VPR_CORRIDOR_MAP names one built elsewhere."""
    if built := os.environ.get('VPR_CORRIDOR_MAP'):
        return Path(built)
    needs(importlib.util.find_spec('torch'), 'the [map] extra')
    pool = 'hog,relief,gem,pyramid,dino_vlad'
    return made_once('corridor_map', 'map', data / 'corridor/ref', '--techniques', pool)


@pytest.fixture(scope='session')
def corridor_run(data, corridor_map, made_once):
    queries = data / 'corridor/query'
    return made_once('corridor_run', 'evaluate', corridor_map, queries, '--radius', 2)
