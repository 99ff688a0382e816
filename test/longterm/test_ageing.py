"""A map that goes stale, its renewal, and a robot that runs for long."""

import re
import signal

import numpy as np
import pytest
from robot import Camera, robot
from support import files, line, listing, refusal, summary, vpr
from traversals import write_traversal

from bench.street import Street, clear, write_drive
from vpr_complement.core.records import FrameRequest, Truth
from vpr_complement.evaluation import evaluator
from vpr_complement.evaluation.evaluator import Evaluator, describe_run
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.fusion.selector import Selector
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.estimator import Estimator
from vpr_complement.pipeline.pipeline import Pipeline
from vpr_complement.ros.codecs.statuses import decode_statistics
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode

REBUILT = range(40, 70)


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp('site')
    for day, name in enumerate(('first', 'soon', 'newer', 'later')):
        write_traversal(root, 100 * day, 120, REBUILT if day > 1 else (), name=name)
    vpr('map', root / 'first', '--out', root / 'map', '--techniques', 'hog', '--spacing', 0.9)
    return root


def recall(place_map, source, tmp_path):
    vpr('evaluate', place_map, source, '--out', tmp_path / 'run', '--overwrite')
    return summary(tmp_path / 'run')['techniques']['hog']['recall_at_1']


def megabytes(folder):
    return sum(map(len, files(folder).values())) / 1e6


@pytest.mark.parametrize('told', [True, False])
def test_the_changed_stretch_is_named_and_no_other(site, told):
    place_map = Map(site / 'map')
    places, matcher, scoring = place_map.places, Matcher(place_map), ScoringSettings()
    mounting = open_source(site / 'soon').mounting
    watcher = Evaluator(describe_run(place_map, '', scoring, route=True, mounting=mounting), places)
    estimator = Estimator(Selector(len(places), ['hog']), places, 2.0, mounting=mounting)
    pipeline = Pipeline(estimator, watcher)
    ground_truth = GroundTruthMatcher(places, scoring, mounting)
    for name in ('soon', 'newer', 'later'):
        assert name == 'later' or not watcher.staleness.problems()
        source = open_source(site / name)
        for frame in source.frames():
            truth = ground_truth.truth(source.truth.at(frame.stamp)) if told else None
            pipeline.step(
                frame.stamp, pipeline.calibrate(matcher.match(decode(frame.picture))), truth
            )
    watcher.finish()
    (part,) = watcher.summary()['stale']
    assert (part['first_place'], part['last_place']) == pytest.approx(
        (40, 69), abs=0 if told else 10
    )
    assert part['from'] == pytest.approx(places.positions[part['first_place'], :2], abs=0.1)
    assert part['since'][:10] in ('2015-07-20', '2015-10-28')
    assert 'the map is stale along places' in watcher.staleness.problems()[0]


def test_a_first_run_on_a_stale_map_says_so(site, tmp_path):
    printed = vpr('evaluate', site / 'map', site / 'later', '--out', tmp_path)
    assert 'the map is stale along places 40 to 69' in printed


def test_renewal_wins_back_the_lost_recall_and_leaves_the_old_map_alone(site, tmp_path):
    before, new = files(site / 'map'), tmp_path / 'new'
    fresh, aged = (recall(site / 'map', site / name, tmp_path) for name in ('soon', 'later'))
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    assert '240 appearances of 120 places' in vpr(
        'renew', site / 'map', site / 'newer', '--out', new
    )
    assert files(site / 'map') == before
    assert fresh - aged > 0.2
    assert recall(new, site / 'later', tmp_path) >= fresh - 0.02
    assert recall(new, site / 'soon', tmp_path) >= fresh - 0.02
    selection = tmp_path / 'report/selection.yaml'
    vpr('evaluate', new, site / 'later', '--out', tmp_path / 'confirmed', '--selection', selection)
    assert 'exists' in refusal('renew', site / 'map', site / 'newer', '--out', site / 'map')
    vpr('map', '--out', new, '--techniques', 'relief')
    vpr('evaluate', new, site / 'later', '--out', tmp_path / 'added', '--techniques', 'relief')
    assert summary(tmp_path / 'added')['techniques']['relief']['recall_at_1'] > 0.95


def test_a_budget_keeps_the_appearances_that_differ(site, tmp_path):
    command, budget = ('renew', site / 'map', site / 'newer', '--out', tmp_path / 'new'), 6.3
    assert 'one appearance of each place takes' in refusal(*command, '--max-size', 3)
    vpr(*command, '--max-size', budget)
    assert budget - 0.2 < megabytes(tmp_path / 'new') <= budget
    counts = np.bincount(Map(tmp_path / 'new').appearances)
    assert (counts.min(), set(counts[REBUILT])) == (1, {2})
    for number, name in enumerate(('soon', 'later', 'first')):
        old = tmp_path / (f'{number - 1}' if number else 'new')
        vpr('renew', old, site / name, '--out', tmp_path / str(number))
    assert len(Map(tmp_path / '2').appearances) == 3 * 120
    assert min(recall(tmp_path / '2', site / name, tmp_path) for name in ('soon', 'newer')) > 0.97


def test_what_lies_off_the_map_becomes_new_places(street, tmp_path):
    scene = Street(40, seed=1)
    write_drive(tmp_path / 'half', scene, ((float(x), clear) for x in range(20)))
    vpr('map', tmp_path / 'half', '--out', tmp_path / 'map', '--techniques', 'hog,cohog')
    vpr('renew', tmp_path / 'map', street / 'ref', '--out', tmp_path / 'new', '--radius', 0.5)
    new = Map(tmp_path / 'new')
    assert new.places.positions[:, 0].tolist() == list(range(40))
    assert new.thumbnail(33) == Map(street / 'map').thumbnail(33)
    vpr('evaluate', new.path, street / 'ref', '--out', tmp_path / 'run', '--radius', 0)
    assert summary(tmp_path / 'run')['pairs']['cohog+hog']['both'] == 40


def test_a_capped_log_stays_small_and_its_figures_outlive_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluator, '_CHECKPOINT', 150)
    places, info = line(50), RunInfo(1, '', 1.0, 180.0, True)
    for start in (0, 700, 1400):
        with recording(tmp_path, Evaluator(info, places), places) as run:
            run.max_log_size = 0.15
            for n in range(start, start + 700):
                found = {'a': listing(n % 50 if n % 4 else (n + 9) % 50), 'b': listing(n % 25)}
                run.add(FrameRecord(FrameRequest(n, dropped=1), found, Truth(np.array([n % 50]))))
    result, log = summary(tmp_path), RunLog(tmp_path)
    recalls = [result['techniques'][name]['recall_at_1'] for name in 'ab']
    assert (result['queries'], result['dropped'], recalls) == (2100, 2100, [0.75, 0.5])
    assert (tmp_path / 'log.sqlite').stat().st_size < 0.16e6
    assert [frame.request.stamp for frame in log] == list(range(2100 - len(log), 2100))
    assert 300 < len(log) < 2000
    vpr('report', tmp_path, '--out', tmp_path / 'report')


def test_only_a_related_map_is_swapped_in(street, site, tmp_path):
    link = tmp_path / 'current'
    assert 'no map before' in refusal('swap', link, '--back')
    assert 'is no link' in refusal('swap', site / 'map', street / 'map')
    vpr('swap', link, site / 'map')
    assert 'not renewed from the same map' in refusal('swap', link, street / 'map')
    assert link.resolve() == (site / 'map').resolve()


@pytest.mark.graph
def test_a_running_robot_swaps_maps_and_back_and_its_selector_remembers(street, tmp_path):
    write_drive(tmp_path / 'newer', Street(40, seed=7), ((float(x), clear) for x in range(40)))
    vpr('renew', street / 'map', tmp_path / 'newer', '--out', tmp_path / 'new', '--trust-truth')
    link, run, old, new = (
        tmp_path / 'current',
        tmp_path / 'run',
        Map(street / 'map'),
        Map(tmp_path / 'new'),
    )
    vpr('swap', link, old.path)
    with robot(street, map=str(link), run=str(run), techniques='hog', deadline=1.0) as bot:
        camera = Camera(bot, truth=True)
        for place in range(35):
            camera.show(place)
        selector = bot.supervisor.processes['selector']
        selector.send_signal(signal.SIGINT)
        selector.wait()
        bot.supervisor.start(bot.specs['selector'])

        def drive_until(condition):
            """Frames are lost while nodes restart, so go on without waiting for each answer."""

            def step():
                if bot.heard['statistics'] or not bot.heard['selection']:
                    camera.send(20)
                for _ in range(20):
                    bot.executor.spin_once(timeout_sec=0.005)

            bot.heard['selection'].clear()
            bot.until(condition, step)

        def scoring(place_map, frames):
            latest = bot.heard['statistics'] and decode_statistics(bot.heard['statistics'][-1])
            hits = latest and latest['techniques'].get('hog')
            return hits and latest['map_id'] == place_map.map_id and hits['n'] >= frames

        drive_until(lambda: any('selection file' in str(m) for m in bot.heard['selection']))
        bot.pictures, originals = (
            [f.picture for f in open_source(tmp_path / 'newer').frames()],
            bot.pictures,
        )
        vpr('swap', link, new.path)
        drive_until(lambda: scoring(new, 5))
        bot.pictures, so_far = originals, summary(run)['techniques']['hog']['n']
        vpr('swap', link, '--back')
        drive_until(lambda: scoring(old, so_far + 5))
    assert re.search(rf'map_id: {old.map_id}\n', (run / 'learnt.yaml').read_text())
    assert summary(tmp_path / f'run_{new.map_id}')['techniques']['hog']['recall_at_1'] == 1
