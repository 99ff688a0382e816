"""A replay gives up on a node that has stopped or hung, and waits for one that is slow."""

import signal
import subprocess
import sys
import threading

import pytest
from support import summary, until

from vpr_complement.core.errors import VprError
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.ros.launch.graph import replay_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import running
from vpr_complement.ros.launch.watchdog import Patience, Progress, Watchdog, process_state


def watch(seconds, delay=0.0):
    """Show the default watchdog one (frames, awaited, hog's state) for each second.

    Give what it said, and the second at which it gave up with its error, if it did.
    """
    said = []
    watchdog = Watchdog({'hog': delay}, Patience(), said.append)
    for second, (frames, awaited, state) in enumerate(seconds, 1):
        try:
            watchdog.observe(Progress(frames, awaited), {'hog': state, 'gate': 'asleep'}, 1.0)
        except VprError as error:
            return said, (second, str(error))
    return said, None


@pytest.mark.parametrize(
    ('situation', 'delay', 'limit', 'symptom'),
    [
        ((7, ['hog'], 'stopped'), 0, 20, 'kept stopped for 20 s'),
        ((7, ['gate'], 'stopped'), 0, 20, 'kept stopped for 20 s'),
        ((7, [], 'stopped'), 0, 20, 'kept stopped for 20 s'),
        ((7, ['hog'], 'asleep'), 0, 60, 'hung on frame 7'),
        ((7, ['hog'], 'asleep'), 3600, 3660, 'hung on frame 7'),
        ((0, ['hog'], 'asleep'), 0, 300, 'hung while starting'),
        ((7, ['hog'], 'working'), 0, 1800, 'worked for 1800 s'),
    ],
)
def test_a_stuck_node_is_announced_once_and_then_given_up(situation, delay, limit, symptom):
    (announcement,), (second, error) = watch([situation] * 4000, delay)
    assert announcement.startswith('Waiting for the node hog')
    assert second == limit + 1
    assert 'the node hog' in error
    assert symptom in error


def test_slow_frames_and_short_stops_do_not_add_up():
    frame = ['working'] * 1000 + ['asleep'] * 50 + (['stopped'] * 15 + ['working']) * 2
    assert watch([(n, ['hog'], state) for n in range(1, 6) for state in frame])[1] is None


def test_nothing_is_said_about_a_requested_delay_or_a_gap_in_the_recording():
    assert watch([(1, ['hog'], 'asleep')] * 500, delay=500) == ([], None)
    assert watch([(1, [], 'asleep')] * 500) == ([], None)


def test_a_process_works_while_any_of_its_threads_does():
    code = (
        'import threading, time; input()\n'
        'threading.Thread(target=lambda: all(iter(lambda: True, False))).start(); time.sleep(600)'
    )
    with subprocess.Popen([sys.executable, '-S', '-c', code], stdin=subprocess.PIPE) as process:
        try:
            until(lambda: process_state(process.pid) == 'asleep')
            process.stdin.write(b'\n')
            process.stdin.flush()
            until(lambda: all(process_state(process.pid) == 'working' for _ in range(500)))
            process.send_signal(signal.SIGSTOP)
            until(lambda: process_state(process.pid) == 'stopped')
        finally:
            process.kill()


def nodes_for(street, run, delays=None, **settings):
    paths = {'map': street / 'map', 'source': street / 'query', 'run': run}
    return replay_graph({key: str(path) for key, path in paths.items()} | settings, delays)


@pytest.mark.graph
def test_a_delayed_node_is_waited_for_and_a_stopped_one_ends_the_replay(street, tmp_path, capsys):
    nodes = nodes_for(street, tmp_path, {'hog': 2.5}, techniques='hog')
    with private_domain() as environment, running(nodes, environment) as supervisor:
        evaluator = supervisor.processes['evaluator']

        def stop_after_a_frame():
            until(lambda: (tmp_path / 'summary.json').exists() and len(RunLog(tmp_path)))
            evaluator.send_signal(signal.SIGSTOP)

        threading.Thread(target=stop_after_a_frame, daemon=True).start()
        with pytest.raises(VprError, match=r'the node evaluator, which .* stopped'):
            supervisor.wait_for('player', Patience(unannounced=0.1, stopped=0.5, asleep=2))
    assert 'Waiting for the node evaluator, which a signal' in capsys.readouterr().out
    assert evaluator.returncode == 0
    assert summary(tmp_path)['queries'] == len(RunLog(tmp_path)) >= 1
    assert not summary(tmp_path)['finished']


@pytest.mark.graph
def test_the_hung_node_is_named_and_not_those_that_wait_for_it(street, tmp_path):
    with private_domain() as environment, running([], environment) as supervisor:
        for node in nodes_for(street, tmp_path):
            # The supervisor does not know of this delay, so to it the node has hung.
            supervisor.start(node, ['-p', 'delay:=3600'] if node.name == 'hog' else [])
        with pytest.raises(VprError, match='the node hog, which has hung on frame 1'):
            supervisor.wait_for('player', Patience(asleep=2))
    assert summary(tmp_path)['queries'] == len(RunLog(tmp_path)) == 0
