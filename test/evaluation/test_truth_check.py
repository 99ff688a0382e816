"""Truth that the images contradict, told from places that have changed, in every command."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import line, noisy_scores, read_csv, refusal, summary, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.core.records import Match, Pose, Similarities
from vpr_complement.evaluation.truth_check import check_matches
from vpr_complement.maps.map import Map

LENGTH = 100


def check(shown, told, seed=0, strength=6.0, places=300):
    """Check frames that show these places, or none of the map's, and whose truth says others."""
    random = np.random.default_rng(seed)

    def frames():
        for stamp, (place, x) in enumerate(zip(shown, told, strict=True)):
            scores = noisy_scores(random, places, place, strength)
            yield stamp, Pose(x, 0.0), {'a': Match(Similarities(scores, scores))}

    return check_matches(line(places), 2.0, frames())


@settings(max_examples=15)
@given(st.integers(30, 120), st.integers(30, 80), st.sampled_from(['jump', 'stuck', 'reverse']))
def test_a_lost_localiser_is_found_from_where_to_where(start, length, fault):
    told = np.arange(260.0)
    lost = told[start : start + length]
    lost[:] = {'jump': lost + 40, 'stuck': start, 'reverse': 2 * start - lost}[fault]
    (wrong,) = check(range(260), told, seed=start).wrong
    assert (wrong.first, wrong.last) == pytest.approx((start, start + length - 1), abs=4)


@given(st.integers(0, 10**6), st.sampled_from([40, 300]))
def test_a_changed_site_neither_confirms_nor_contradicts_the_truth(seed, places):
    found = check([None] * 40, range(40), seed, places=places)
    assert (found.wrong, found.confirmed) == ([], [])


@pytest.mark.parametrize(('frames_a_place', 'strength'), [(1, 2.9), (8, 2.9), (0.4, 6.0)])
def test_it_works_at_any_speed_and_with_half_of_the_matches_wrong(frames_a_place, strength):
    route = np.arange(0, 200, 1 / frames_a_place)
    shown = route.round().astype(int)
    right, shifted = (check(shown, route + shift, strength=strength) for shift in (0, 40))
    assert (len(right.wrong), len(shifted.wrong), len(shifted.confirmed)) == (0, 1, 0)
    assert sum(each.last - each.first for each in right.confirmed) > 0.8 * len(route)


def test_a_twin_corridor_that_matches_a_little_better_is_no_fault_of_the_truth():
    def frames():
        for x in range(60):
            scores = noisy_scores(np.random.default_rng(x), 300, x, 0)
            scores[[x, x + 150]] = 11.8, 12
            yield x, Pose(x, 0.0), {'a': Match(Similarities(scores, scores))}

    assert not check_matches(line(300), 2.0, frames()).wrong


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp('site')
    write_drive(root / 'ref', Street(LENGTH, seed=1), ((float(x), clear) for x in range(LENGTH)))
    vpr('map', root / 'ref', '--out', root / 'map', '--techniques', 'relief')
    return root


def recorded(folder, told=lambda x: x, rebuilt=(), route=range(LENGTH)):
    """Drive the street, with other houses at the rebuilt metres and with the truth that is told."""
    other = Street(LENGTH, seed=2)
    frames = ((x, (lambda _, x, __: other.view(x)) if x in rebuilt else clear) for x in route)
    write_drive(folder, Street(LENGTH, seed=1), frames)
    rows = (f'{n:04}.jpg,{1_700_000_000 + n / 10:.1f},{told(x)},0,0' for n, x in enumerate(route))
    (folder / 'poses.csv').write_text('\n'.join(['image,stamp,x,y,yaw', *rows]))
    return folder


@pytest.mark.parametrize(('first', 'shift'), [(0, 40), (50, -40)])
def test_no_command_builds_on_wrong_truth(site, tmp_path, first, shift):
    source = recorded(tmp_path / 'drive', lambda x: x + shift * (x >= first))
    (tmp_path / 'm.yaml').write_text(f'galleries: [{site}/ref]\nqueries: [drive]\nradii: [2]')
    for command in [
        ('evaluate', site / 'map', source),
        ('report', tmp_path / 'evaluate'),
        ('import', tmp_path / 'evaluate'),
        ('renew', site / 'map', source, '--trust-truth'),
        ('train', site / 'ref', source, '--technique', 'relief'),
        ('longterm', tmp_path / 'm.yaml', '--techniques', 'relief'),
    ]:
        said = refusal(*command, '--out', tmp_path / command[0])
        assert f'the truth is wrong for frames {first + 1} to 100' in said
    assert summary(tmp_path / 'evaluate')['stale'] == []
    assert not (tmp_path / 'renew').exists()


def test_a_short_stretch_of_wrong_truth_is_named_and_left_out_of_the_report(site, tmp_path):
    route = [*range(LENGTH), *range(LENGTH - 1, -1, -1)] * 3
    told = iter(x + 50 * (20 <= n < 45) for n, x in enumerate(route))
    source = recorded(tmp_path / 'drive', lambda x: next(told), route=route)
    printed = vpr('evaluate', site / 'map', source, '--out', tmp_path / 'run')
    assert 'Warning: the truth is wrong for frames 21 to 45' in printed
    vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    (row,) = read_csv(tmp_path / 'report/tables/techniques.csv')
    assert (row['n'], row['recall_at_1']) == ('575', '1.0')


@pytest.mark.parametrize(
    ('rebuilt', 'jump', 'renewed'),
    [(range(40, 70), 0, True), (range(40, 70), 12, False), (range(70, 100), 0, False)],
)
def test_a_changed_stretch_is_renewed_only_between_confirmed_truth(
    site, tmp_path, rebuilt, jump, renewed
):
    source = recorded(tmp_path / 'drive', lambda x: x + jump * (x in rebuilt), rebuilt)
    printed = vpr('renew', site / 'map', source, '--out', tmp_path / 'new')
    appearances = np.bincount(Map(tmp_path / 'new').appearances)
    assert set(appearances[rebuilt[3:]]) == {1 + renewed}
    assert set(appearances[:40]) == {2}
    assert ('truth that the images do not confirm' in printed) != renewed


def test_a_recording_that_nothing_confirms_is_built_on_only_when_told(site, tmp_path):
    command = 'renew', site / 'map', recorded(tmp_path / 'drive', rebuilt=range(LENGTH))
    assert '--trust-truth' in refusal(*command, '--out', tmp_path / 'new')
    assert '200 appearances' in vpr(*command, '--out', tmp_path / 'new', '--trust-truth')


@pytest.mark.parametrize('shift', [0, 40])
def test_a_map_that_was_renewed_unchecked_is_checked_before_a_swap(site, tmp_path, shift):
    new = tmp_path / 'new'
    vpr('renew', site / 'map', recorded(tmp_path / 'drive'), '--out', new)
    manifest, owners = json.loads((new / 'map.json').read_text()), np.load(new / 'appearances.npy')
    del manifest['truth_checked']
    owners[LENGTH:] = (owners[LENGTH:] + shift) % LENGTH
    (new / 'map.json').write_text(json.dumps(manifest))
    np.save(new / 'appearances.npy', owners)
    said = (refusal if shift else vpr)('swap', tmp_path / 'current', new)
    assert (
        ('renewed on wrong truth' in said) == (not (tmp_path / 'current').exists()) == bool(shift)
    )
