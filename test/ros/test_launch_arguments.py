"""What each launch file starts, given its arguments. This needs no `ros2 launch`."""

import numpy as np
import pytest
import yaml
from support import ROOT

from vpr_complement.core.errors import VprError
from vpr_complement.ros import topics
from vpr_complement.ros.launch.describe import describe

NAV2_PARAMETERS = 'amcl:\n  ros__parameters:\n    max_particles: 2000\n'


def plan(launch_file, *, alone=True, **arguments):
    given = {name: str(value) for name, value in arguments.items()}
    typed = list(given) if alone else None
    state = {'configurations': given, 'typed': typed, 'config': str(ROOT / 'config')}
    described = describe(launch_file, state)
    return described | {each['name']: each for each in described['processes']}


def written(folder, text):
    (file := folder / 'parameters.yaml').write_text(text)
    return file


def test_the_manager_gets_the_technique_nodes_of_the_graph(street):
    for techniques in (['hog'], ['cohog', 'hog']):
        started = plan('nav2', map=street / 'map', techniques=','.join(techniques))
        manager = started['lifecycle_manager_vpr']['parameters']
        assert (sorted(manager['node_names']), manager['autostart']) == (techniques, True)
        assert not started['hog']['parameters']['autostart']
        assert started['selector']['parameters']['relocalize_when_lost']
    later = plan('nav2', map=street / 'map', autostart='False')
    assert not later['lifecycle_manager_vpr']['parameters']['autostart']
    for started in (
        plan('robot', map=street / 'map'),
        plan('nav2', map=street / 'map', lifecycle_manager='false'),
    ):
        assert 'lifecycle_manager_vpr' not in started
        assert started['hog']['parameters']['autostart']


def test_beside_nav2_its_map_and_its_parameters_are_left_to_it(street, tmp_path):
    nav2s = {'map': 'site.yaml', 'params_file': written(tmp_path, NAV2_PARAMETERS), 'window': 'x'}
    started = plan('nav2', alone=False, vpr_map=street / 'map', vpr_deadline=3, **nav2s)
    selector = started['selector']['parameters']
    assert (selector['map'], selector['deadline'], selector['window']) == (
        str(street / 'map'),
        3,
        200,
    )
    for ours in ({}, {'map': street / 'map'}):
        with pytest.raises(VprError, match='as vpr_map:='):
            plan('nav2', alone=False, **nav2s | ours)


@pytest.mark.parametrize(
    ('pushed', 'given', 'namespace'),
    [
        ('', '', '/'),
        ('', 'one', '/one'),
        ('/one', '', '/one'),
        ('/one', 'one', '/one'),
        ('/someone', 'one', '/someone/one'),
        ('/one', '/two', '/two'),
    ],
)
def test_a_namespace_that_nav2_has_pushed_is_not_doubled(street, pushed, given, namespace):
    started = plan('robot', alone=False, map=street / 'map', ros_namespace=pushed, namespace=given)
    assert started['namespace'] == namespace


def test_an_argument_wins_over_a_nodes_section_and_that_over_the_wildcard(street, tmp_path):
    sections = {
        'selector': {'deadline': 5, 'window': 7},
        '/one/hog': {'threads': 2},
        '/two/hog': {'threads': 3},
        '/**': {'deadline': 4, 'window': 8, 'techniques': ['hog']},
        'amcl': {'max_particles': 2000},
    }
    content = {node: {'ros__parameters': values} for node, values in sections.items()}
    file = written(tmp_path, yaml.safe_dump(content, sort_keys=False))
    started = plan('robot', map=street / 'map', params_file=file, namespace='one', window=9)
    gate, selector, hog = (started[name]['parameters'] for name in ('gate', 'selector', 'hog'))
    assert [gate['deadline'], selector['deadline'], selector['window']] == [4, 5, 9]
    assert hog['threads'] == 2
    assert 'cohog' not in started


@pytest.mark.parametrize(
    ('text', 'words'),
    [
        ('/**: {ros__parameters: {deadlin: 1}}', 'deadlin is not .* did you mean deadline'),
        ('gate: {ros__parameters: {pinned: hog}}', 'pinned is not a parameter of the node gate'),
        ('selectr: {ros__parameters: {pinned: hog}}', 'did you mean selector'),
        ('selector: {ros__parameters: {window: -1}}', 'window must be a whole number'),
        ('/**: {ros_parameters: {deadline: 1}}', 'has no ros__parameters'),
        ('/**:\n\tros__parameters:', 'is not a parameter file'),
    ],
)
def test_a_mistake_in_a_parameter_file_is_named(street, tmp_path, text, words):
    with pytest.raises(VprError, match=words):
        plan('robot', map=street / 'map', params_file=written(tmp_path, text))


def test_a_misspelt_argument_is_named(street):
    with pytest.raises(VprError, match=r'imgae is not an argument .* did you mean image'):
        plan('robot', map=street / 'map', imgae='/camera')


def test_every_topic_has_an_argument(street):
    names = {value for key, value in vars(topics).items() if key.isupper() and type(value) is str}
    texts = describe('robot', {})
    arguments = [name for name, text in texts.items() if text.startswith('remaps')]
    started = plan('robot', map=street / 'map', **{name: f'my/{name}' for name in arguments})
    remappings = started['gate']['remappings']
    assert remappings.keys() == names - {topics.GRAPH}
    assert (remappings['pose'], remappings['/diagnostics']) == ('my/pose', 'my/diagnostics')


def test_the_ekf_is_wired_to_the_graph_and_starts_uncertain(street):
    started = plan('ekf', map=street / 'map', initialpose='reset', use_sim_time='True')
    ekf = started['ekf_filter_node_map']
    assert (
        ekf['parameters']['use_sim_time'] is started['relay']['parameters']['use_sim_time'] is True
    )
    assert ekf['remappings']['measurement'] == 'pose'  # The street's map has no landmarks.
    assert ekf['remappings']['rostopic://set_pose'] == 'reset'
    assert started['navigator']['remappings']['amcl_pose'] == ekf['remappings']['odometry/filtered']
    settings = yaml.safe_load((ROOT / 'config/ekf.yaml').read_text())['/**']['ros__parameters']
    assert {settings['odom0'], settings['pose0']} <= ekf['remappings'].keys()
    assert {type(each) for each in settings['initial_estimate_covariance']} == {float}
    x, y, *_ = np.reshape(settings['initial_estimate_covariance'], (15, 15)).diagonal()
    assert min(x, y) >= 1000**2


def test_each_node_gets_its_own_parameters_and_a_replay_a_new_run(street, street_run):
    started = plan('robot', map=street / 'map', radius=2, sleep='True', viewer='true')
    names = sorted(each['name'] for each in started['processes'])
    assert names == ['cohog', 'evaluator', 'gate', 'hog', 'navigator', 'selector', 'viewer']
    hog, selector = started['hog']['parameters'], started['selector']['parameters']
    assert (hog['techniques'], 'radius' in hog) == (['hog'], False)
    assert (selector['radius'], selector['sleep']) == (2.0, True)
    with pytest.raises(VprError, match='exists'):
        plan('replay', map=street / 'map', source=street / 'query', run=street_run)
