"""Commands that are killed, run out of disk, meet another writer, or are asked for too much."""

import resource
import shutil
import signal
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from numpy.lib.format import open_memmap
from support import files, refusal, start_vpr, summary, until, vpr

from vpr_complement.core.files import locked
from vpr_complement.evaluation.run_log import RunLog


def limited(limit, size, *words):
    """Run a command that must be refused in one line, under a limit of the system's."""
    process = start_vpr(*words, preexec_fn=lambda: resource.setrlimit(limit, (size, size)))
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 2
    return line


def mapping(street, out):
    return 'map', street / 'ref', '--out', out, '--techniques', 'hog,cohog'


@pytest.mark.parametrize('size', [1, 50_000, 1_000_000])
def test_a_map_that_runs_out_of_disk_is_no_map_and_resumes(street, tmp_path, size):
    assert str(tmp_path) in limited(resource.RLIMIT_FSIZE, size, *mapping(street, tmp_path))
    assert not (tmp_path / 'map.json').exists()
    vpr(*mapping(street, tmp_path))
    assert files(tmp_path) == files(street / 'map')


def test_a_map_stays_whole_when_adding_a_technique_runs_out_of_disk(street, tmp_path):
    vpr('map', street / 'ref', '--out', tmp_path, '--techniques', 'hog')
    before = files(tmp_path)
    limited(resource.RLIMIT_FSIZE, 1_000_000, *mapping(street, tmp_path))
    assert before.items() <= files(tmp_path).items()


def test_a_run_that_runs_out_of_disk_keeps_its_frames_and_is_not_finished(
    street, street_run, tmp_path
):
    command = 'evaluate', street / 'map', street / 'query', '--out', tmp_path
    assert str(tmp_path) in limited(resource.RLIMIT_FSIZE, 300_000, *command)
    kept = [frame.answer for frame in RunLog(tmp_path)]
    assert 0 < len(kept) == summary(tmp_path)['frames'] < 40
    assert kept == [frame.answer for frame in RunLog(street_run)][: len(kept)]
    assert not summary(tmp_path)['finished']


@pytest.mark.parametrize('size', [1, 1_000_000, 4_000_000])
def test_a_training_that_runs_out_of_disk_is_no_technique_and_resumes(street, tmp_path, size):
    command = 'train', street / 'ref', street / 'query', '--technique', 'hog', '--out', tmp_path
    assert str(tmp_path) in limited(resource.RLIMIT_FSIZE, size, *command)
    with locked(tmp_path):
        assert 'another process' in refusal(*command)
    assert 'no finished technique' in refusal('techniques', f'mine={tmp_path}')
    vpr(*command)
    assert 'trained@' in vpr('techniques', f'mine={tmp_path}', '--json')


def test_a_bag_that_runs_out_of_disk_leaves_nothing(street, tmp_path):
    command = 'bag', street / 'query', '--out', tmp_path / 'bag'
    assert str(tmp_path) in limited(resource.RLIMIT_FSIZE, 2_000_000, *command)
    assert not files(tmp_path)


def test_what_a_killed_writer_was_writing_is_cleared_away(street, tmp_path):
    script = (
        'import os, sys, pathlib; from vpr_complement.core.files import atomically\n'
        "with atomically(pathlib.Path(sys.argv[1], 'building.json')) as scratch:\n"
        "    scratch.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, '-c', script, tmp_path]).returncode == -9
    assert len(files(tmp_path)) == 1
    vpr(*mapping(street, tmp_path))
    assert files(tmp_path) == files(street / 'map')


@pytest.mark.parametrize('name', ['map', 'evaluate', 'bag'])
def test_a_second_writer_is_refused_and_a_killed_one_leaves_nothing_complete(
    street, tmp_path, name
):
    query, out = shutil.copytree(street / 'query', tmp_path / 'query'), tmp_path / 'out'
    rows = (f'{n % 40:04}.jpg,{n % 40},0' for n in range(10_000))
    (query / 'poses.csv').write_text('\n'.join(['image,x,y', *rows]))
    command = name, *[street / 'map'] * (name == 'evaluate'), query, '--out', out
    command += ('--techniques', 'hog') * (name != 'bag')
    with start_vpr(*command) as first:
        try:
            sign = {'map': 'building.json', 'evaluate': 'summary.json', 'bag': '*.mcap'}[name]
            until(lambda: list(out.rglob(sign)))
            first.send_signal(signal.SIGSTOP)
            assert 'another process' in refusal(*command, '--overwrite')
        finally:
            first.kill()
    if name == 'evaluate':
        assert not summary(out)['finished']
    elif name == 'map':
        assert 'unfinished' in refusal('inspect', query, '--map', out)
    else:
        assert 'no bag' in refusal('inspect', out)
        vpr('bag', street / 'query', '--out', out)
        assert sorted(map(str, files(out))) == ['metadata.yaml', 'out.mcap']


def capped(*words):
    """Refuse within 1 GiB. Each input below would take more to load."""
    return limited(resource.RLIMIT_DATA, 2**30, *words)


def test_an_image_over_the_limit_is_refused_undecoded(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))
        )

    size = struct.pack('>IIBBBBB', 30_000, 30_000, 8, 2, 0, 0, 0)
    png = cv2.imencode('.png', np.zeros((1, 1, 3), np.uint8))[1].tobytes()
    (tmp_path / '1.png').write_bytes(png[:8] + chunk(b'IHDR', size) + png[33:])
    (tmp_path / 'poses.csv').write_text('image,x,y\n1.png,0,0\n')
    line = capped('map', tmp_path, '--out', tmp_path / 'map', '--techniques', 'hog')
    assert f'more than {2**27} pixels' in line


def test_a_pose_file_over_the_limit_is_refused_unread(tmp_path):
    for start in ('image,x,y\n', '1 0 0 0 0 0 0 1\n'):
        with (tmp_path / 'poses.csv').open('w') as file:
            file.write(start)
            file.truncate(2**29 + 1)
        assert '512 MiB' in capped('inspect', tmp_path)


@pytest.mark.parametrize(
    ('techniques', 'places', 'cause'),
    [(1, 5_000_001, 'the limit is 5000000'), (33, 100_000, 'the limit is 32')],
)
def test_too_many_places_or_techniques_are_refused_unread(tmp_path, techniques, places, cause):
    for number in range(techniques):
        open_memmap(tmp_path / f't{number}.npy', 'w+', 'f4', (100, places))
    (tmp_path / 'truth.csv').write_text('query,place\n0,0\n')
    command = 'import', tmp_path, '--truth', tmp_path / 'truth.csv', '--out', tmp_path / 'run'
    assert cause in capped(*command)
