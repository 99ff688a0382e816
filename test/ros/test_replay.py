"""vpr replay: the real graph, one process a node."""

import shutil
import signal
from pathlib import Path

import psutil
import pytest
from support import figures, start_vpr, summary, until, vpr

from vpr_complement.evaluation.run_log import RunLog

pytestmark = pytest.mark.graph


def answers(run):
    return [frame.answer for frame in RunLog(run)]


def test_replaying_a_bag_of_corridor_with_delays_equals_evaluating_its_folder(
    data, corridor_map, corridor_run, tmp_path
):
    vpr('bag', data / 'corridor/query', '--out', bag := tmp_path / 'bag')
    delays = '--delay', 'hog=0.06', '--delay', 'gem=0.02'
    vpr('replay', corridor_map, bag, '--out', tmp_path / 'run', '--radius', 2, *delays)
    techniques = summary(tmp_path / 'run')['techniques']
    assert {name: entry['n'] for name, entry in techniques.items()} == dict.fromkeys(
        ['dino_vlad', 'gem', 'hog', 'pyramid', 'relief'], 111
    )
    assert max(entry['recall_at_1'] for entry in techniques.values()) >= 0.85
    assert figures(tmp_path / 'run') == figures(corridor_run)
    assert answers(tmp_path / 'run') == answers(corridor_run)


def test_at_a_rate_techniques_of_very_different_speed_share_their_frames(
    data, corridor_map, tmp_path
):
    vpr(
        'replay',
        corridor_map,
        data / 'corridor/query',
        '--out',
        tmp_path,
        '--rate',
        1,
        '--delay',
        'dino_vlad=0.25',
    )
    result = summary(tmp_path)
    assert result['frames'] + result['dropped'] == 111
    assert result['dropped'] > 40
    for name, pair in result['pairs'].items():
        assert (
            pair['n']
            >= 0.9 * max(result['techniques'][member]['n'] for member in name.split('+'))
            > 0
        )


def test_sleep_gaps_in_truth_and_corrupt_frames_replay_as_they_evaluate(street, tmp_path):
    query = shutil.copytree(street / 'query', tmp_path / 'query')
    (query / '0005.jpg').write_bytes(b'broken')
    rows = [f'{n % 40:04}.jpg,' + (',' if n in (9, 79) else f'{n % 40},0') for n in range(80)]
    (query / 'poses.csv').write_text('\n'.join(['image,x,y', *rows]))
    for command in ('evaluate', 'replay'):
        vpr(
            command,
            street / 'map',
            query,
            '--out',
            tmp_path / command,
            '--sleep',
            '--max-techniques',
            1,
        )
    result = figures(tmp_path / 'replay')
    assert result == figures(tmp_path / 'evaluate')
    assert answers(tmp_path / 'replay') == answers(tmp_path / 'evaluate')
    assert (result['unanswered'], result['without_truth']) == (2, 2)
    assert sum(entry['asleep'] for entry in result['techniques'].values()) > 10


def slow_replay(street, run):
    process = start_vpr(
        'replay', street / 'map', street / 'query', '--out', run, '--delay', 'hog=0.3'
    )
    until(lambda: (run / 'summary.json').exists() and len(RunLog(run)) >= 2)
    return process, psutil.Process(process.pid).children()


@pytest.mark.parametrize('how', [signal.SIGINT, signal.SIGKILL])
def test_a_replay_stays_on_loopback_and_stopping_it_leaves_a_run_and_no_process(
    street, tmp_path, how
):
    process, nodes = slow_replay(street, tmp_path)
    assert len(nodes) == 6
    assert {link.laddr.ip for node in nodes for link in node.net_connections()} == {'127.0.0.1'}
    process.send_signal(how)
    assert 'Traceback' not in process.communicate()[1]
    until(
        lambda: all(
            not node.is_running() or node.status() == psutil.STATUS_ZOMBIE for node in nodes
        )
    )
    result = summary(tmp_path)
    assert 2 <= result['queries'] == len(RunLog(tmp_path)) < 40
    assert not result['finished']


def test_a_node_that_cannot_start_ends_the_replay_with_its_reason(street, own_map, tmp_path):
    Path(own_map, 'techniques/hog/descriptors.npy').write_bytes(b'')
    process = start_vpr('replay', own_map, street / 'query', '--out', tmp_path / 'run')
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 2
    assert 'is damaged' in line
