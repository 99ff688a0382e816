"""Two Dask workers on loopback, against this machine's own cores."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml
from support import files, refusal, start_vpr, until, vpr
from traversals import write_traversal

pytestmark = pytest.mark.tools


@pytest.fixture
def cluster(tmp_path):
    """Give the scheduler's address and the workers' processes."""
    import distributed

    script = """
import asyncio, sys, distributed
async def main():
    options = {'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0', 'nthreads': 1}
    async with distributed.Worker(sys.argv[1], **options) as worker:
        await worker.finished()
asyncio.run(main())"""
    loopback = {'host': '127.0.0.1', 'dashboard_address': '127.0.0.1:0', 'scheduler_port': 0}
    with (
        distributed.LocalCluster(n_workers=0, processes=True, **loopback) as local,
        ExitStack() as stack,
    ):
        command, workers = [sys.executable, '-c', script, local.scheduler_address], []
        for _ in range(2):
            workers.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(workers[-1].wait)
            stack.callback(workers[-1].kill)
        until(lambda: len(local.scheduler.workers) == 2)
        yield local.scheduler_address, workers


def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed(tmp_path, cluster):
    address, workers = cluster
    for day in range(4):
        write_traversal(tmp_path, 50 * day, 30 if day else 200, range(5 * day), name=f'day{day}')
    content = {'galleries': ['day1'], 'queries': ['day2', 'day3'], 'techniques': 'hog'}
    (tmp_path / 'manifest.yaml').write_text(yaml.safe_dump(content))
    vpr('longterm', tmp_path / 'manifest.yaml', '--out', tmp_path / 'here')
    vpr('longterm', tmp_path / 'manifest.yaml', '--out', tmp_path / 'there', '--scheduler', address)
    here, there = (
        json.loads((tmp_path / n / 'longterm.json').read_text()) for n in ('here', 'there')
    )
    assert here == there

    command = 'map', tmp_path / 'day0', '--techniques', 'hog', '--spacing', 0, '--out'
    process = start_vpr(*command, tmp_path / 'far', '--scheduler', address)
    rows = tmp_path / 'far/.vpr-partial-map/techniques/hog/rows.partial'
    until(lambda: rows.exists() and rows.stat().st_size)
    workers[0].kill()
    assert not (tmp_path / 'far/map.json').exists()
    assert (process.communicate()[1], process.returncode) == ('', 0)
    vpr(*command, tmp_path / 'near')
    assert files(tmp_path / 'far') == files(tmp_path / 'near')


def test_an_address_that_is_none_gets_one_line(street, tmp_path):
    command = 'map', street / 'ref', '--out', tmp_path / 'map', '--techniques', 'hog'
    assert 'no Dask scheduler answers' in refusal(*command, '--scheduler', 'tcp://127.0.0.1:port')
