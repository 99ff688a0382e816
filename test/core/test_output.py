"""Every command that writes: among foreign files, over old output, and killed at any step."""

import itertools
import os
import random
import shutil
import signal
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from recordings import drive, pose
from support import ROOT, figures, files, refusal, start_vpr, summary, until, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.core.output import OutputKind, writing

COMMANDS = ['map', 'evaluate', 'import', 'report', 'bag', 'train', 'longterm', 'renew']
MARKERS = ['map.json', 'report.html', 'log.sqlite', 'metadata.yaml', 'technique.json']
MARKERS += ['building.json', 'SYNTHETIC.txt', 'work/plan.json', 'unfinished/plan.json']
FOREIGN = ['thesis.tex', 'figures/mine.svg', 'tables/mine.csv', 'techniques/hog/mine.npy']
FOREIGN += ['networks/mine.onnx', 'work/notes.txt', 'selection_old.yaml', '.partial.draft']


@pytest.fixture(scope='module')
def commands(tmp_path_factory):
    """A quick command line of each kind, without its --out."""
    root = tmp_path_factory.mktemp('inputs')
    for name in 'ab':
        write_drive(root / name, Street(26, seed=1), ((float(x), clear) for x in range(26)))
    a, b, quick = root / 'a', root / 'b', ('--techniques', 'relief')
    vpr('map', a, '--out', root / 'map', *quick)
    vpr('evaluate', root / 'map', b, '--out', root / 'run')
    np.save(root / 'mine.npy', np.eye(26))
    np.save(root / 'truth.npy', np.arange(26))
    (root / 'ageing.yaml').write_text('galleries: [a]\nqueries: [b]\nradii: [2]')
    return {
        'map': ('map', a, *quick),
        'evaluate': ('evaluate', root / 'map', b),
        'replay': ('replay', root / 'map', b),
        'import': ('import', root / 'mine.npy', '--truth', root / 'truth.npy'),
        'report': ('report', root / 'run'),
        'bag': ('bag', a),
        'train': ('train', a, b, '--technique', 'relief', '--radius', 0.5),
        'longterm': ('longterm', root / 'ageing.yaml', *quick),
        'renew': ('renew', root / 'map', b),
        'demo': ('demo',),
    }


def scatter(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"version": 1, "title": "years of work"}')
    return {name: (folder / name).read_bytes() for name in names}


def result(out):
    """Give what two runs of one command have in common: all, but for timings and work files."""
    if (out / 'summary.json').exists():
        return sorted(files(out)), figures(out)
    return {name: data for name, data in files(out).items() if not name.startswith('work/rec')}


@pytest.mark.parametrize('name', [*COMMANDS, 'replay', 'demo'])
def test_a_folder_of_foreign_files_is_left_alone_whatever_they_are_called(commands, tmp_path, name):
    before = scatter(tmp_path, FOREIGN + MARKERS)
    refusal(*commands[name], '--out', tmp_path, *['--overwrite'] * (name != 'renew'))
    assert files(tmp_path) == before


def test_a_robots_own_recording_is_no_bag_of_ours(commands, street, tmp_path):
    bag = drive(tmp_path / 'bag', street / 'ref', lambda stamp, x: {'/truth': pose(stamp, x)})
    before = files(bag)
    assert 'no bag of ours' in refusal(*commands['bag'], '--out', bag, '--overwrite')
    assert files(bag) == before


@pytest.mark.parametrize('name', COMMANDS[:-1])
def test_overwriting_keeps_the_files_that_were_put_among_ours(commands, tmp_path, name):
    vpr(*commands[name], '--out', tmp_path)
    ours, foreign = set(files(tmp_path)), scatter(tmp_path, FOREIGN)
    vpr(*commands[name], '--out', tmp_path, '--overwrite')
    assert foreign.items() <= files(tmp_path).items()
    assert set(files(tmp_path)) == ours | set(foreign)


def test_overwriting_leaves_nothing_of_a_released_map_or_run(commands, tmp_path):
    zipfile.ZipFile(ROOT / 'test/stored/version_2.zip').extractall(tmp_path)
    for name, folder in {'map': 'map', 'evaluate': 'run', 'train': 'white'}.items():
        vpr(*commands[name], '--out', tmp_path / folder, '--overwrite')
        vpr(*commands[name], '--out', tmp_path / name / 'fresh')
        shutil.move(tmp_path / name / 'fresh', tmp_path / f'fresh_{name}')
        assert result(tmp_path / folder) == result(tmp_path / f'fresh_{name}')


def test_old_output_stays_when_its_replacement_fails(commands, street, tmp_path):
    bad = shutil.copytree(street / 'ref', tmp_path / 'bad')
    for image in bad.glob('*.jpg'):
        image.write_bytes(b'')
    for name, words in {'map': ('map', bad), 'evaluate': ('evaluate', street / 'map', bad)}.items():
        vpr(*commands[name], '--out', tmp_path / name)
        before = files(tmp_path / name)
        command = *words, '--out', tmp_path / name, '--techniques', 'hog', '--overwrite'
        assert '40 unreadable' in refusal(*command)
        assert files(tmp_path / name) == before


@pytest.mark.parametrize('name', COMMANDS)
def test_a_command_killed_at_random_moments_loses_nothing_and_runs_again(commands, tmp_path, name):
    out, moments = tmp_path / 'out', random.Random(name)
    command = *commands[name], '--out', out

    def kill(*flags):
        changed = out.exists() and out.stat().st_mtime_ns
        with start_vpr(*command, *flags) as process:
            until(
                lambda: out.exists() and out.stat().st_mtime_ns != changed,
                lambda: time.sleep(0.001),
            )
            time.sleep(moments.uniform(0, 0.15))
            process.send_signal(moments.choice([signal.SIGKILL, signal.SIGINT]))
            process.communicate()

    vpr(*command)
    expected = result(out)
    shutil.rmtree(out)
    kill()
    try:
        vpr(*command)
    except AssertionError as error:  # It had finished before the signal came.
        assert 'exists' in str(error)
    assert result(out) == expected
    if name != 'renew':
        foreign = scatter(out, ['thesis.tex'])
        kill('--overwrite')
        vpr(*command, '--overwrite')
        assert foreign.items() <= files(out).items()
        (out / 'thesis.tex').unlink()
        assert result(out) == expected


def _listed(folder):
    return [folder / name for name in ('index', *(folder / 'index').read_text().split())]


def test_a_crash_at_any_step_leaves_the_old_or_the_new_output_whole(tmp_path):
    kind = OutputKind('list', 'index', _listed)
    old = {'index': b'a sub/b', 'a': b'old', 'sub/b': b'old'}
    new = {'index': b'a other/c', 'a': b'new', 'other/c': b'new'}

    def write(out, content):
        with writing(out, kind, overwrite=True) as folder:
            for name, data in content.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(data)

    def crash_after(steps, out):
        def counted(call):
            return lambda *args, **more: call(*args, **more) if next(left) else os._exit(9)

        left = itertools.count(steps, -1)
        for method in ('unlink', 'rename', 'replace', 'mkdir', 'write_bytes'):
            setattr(Path, method, counted(getattr(Path, method)))
        write(out, new)

    outcomes = []
    for steps in itertools.count():
        write(out := tmp_path / str(steps), old)
        (out / 'mine').write_bytes(b'mine')
        if not (child := os.fork()):
            try:
                crash_after(steps, out)
            finally:
                os._exit(0)
        if not os.waitpid(child, 0)[1]:
            break
        with pytest.raises(ZeroDivisionError), writing(out, kind, overwrite=True):
            raise ZeroDivisionError
        outcomes.append([old, new].index({k: v for k, v in files(out).items() if k != 'mine'}))
        assert (out / 'mine').read_bytes() == b'mine'
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_a_foreign_file_is_not_replaced_by_a_new_one_of_its_name(commands, tmp_path):
    vpr(*commands['map'], '--out', tmp_path)
    scatter(tmp_path, ['techniques/hog/mean.npy'])
    before = files(tmp_path)
    assert 'in the way' in refusal(*commands['map'][:-1], 'hog', '--out', tmp_path, '--overwrite')
    assert files(tmp_path) == before


def test_a_swap_does_not_replace_a_file_that_has_the_name_of_its_second_link(street, tmp_path):
    (tmp_path / 'current.previous').write_text('notes')
    assert 'is no link' in refusal('swap', tmp_path / 'current', street / 'map')


def test_folders_with_latin_1_names_serve_every_step(commands, tmp_path):
    root = tmp_path / os.fsdecode(b'caf\xe9')
    source, run = shutil.copytree(commands['bag'][1], root / 'source'), root / root.name
    vpr('map', source, '--out', root / 'map', '--techniques', 'relief')
    vpr('evaluate', root / 'map', source, '--out', run)
    assert summary(run)['queries'] == 26
    process = start_vpr('report', run, '--out', root / 'report', errors='replace')
    assert (process.communicate()[1], process.returncode) == ('', 0)
    assert 'caf\N{REPLACEMENT CHARACTER}' in (root / 'report/report.html').read_text()


@pytest.mark.parametrize(('broken', 'mapped'), [(range(0, 40, 4), 30), (range(27), None)])
def test_unreadable_frames_are_counted_and_most_are_refused(street, tmp_path, broken, mapped):
    source = shutil.copytree(street / 'ref', tmp_path / 'source')
    for number in broken:
        (source / f'{number:04}.jpg').write_bytes((source / f'{number:04}.jpg').read_bytes()[:100])
    rows = (source / 'poses.csv').read_text().splitlines()
    (source / 'poses.csv').write_text('\n'.join([*rows, '0039.jpg,1700000009,,,']))
    mapping = 'map', source, '--out', tmp_path / 'map', '--techniques', 'relief'
    scoring = 'evaluate', street / 'map', source, '--out', tmp_path / 'run', '--techniques', 'hog'
    run = vpr if mapped else refusal
    for command in (mapping, scoring):
        assert f'{len(broken)} unreadable (the data is not a whole JPEG' in run(*command)
    printed = vpr(*mapping, '--allow-faults', '--overwrite')
    assert f'{40 - len(broken)} places from 41 frames' in printed
    assert '1 without a pose' in printed


def test_a_camera_of_saturated_depth_is_called_blank(street, tmp_path):
    source = shutil.copytree(street / 'ref', tmp_path / 'source')
    depth = np.full((120, 160), 255, np.uint8)
    depth[:, :8] = 0
    for image in source.glob('*.jpg'):
        cv2.imwrite(str(image), depth)
    for command in [('map', source), ('evaluate', street / 'map', source)]:
        assert '40 blank' in refusal(*command, '--out', tmp_path / 'out', '--techniques', 'hog')
    assert 'blank' in vpr('inspect', source)
