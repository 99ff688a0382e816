"""TF, against its definition in 4x4 matrices and as robots really record it."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import START, TICK, image, pose, record, tf
from scipy.linalg import expm
from support import refusal, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.geometry.tf import LiveTree, Lookup, TransformTree
from vpr_complement.geometry.trajectory import Trajectory
from vpr_complement.sources.bags import tf as bag_tf
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions


def rodrigues(vector):
    """Give the rotation matrix about a vector, by as many radians as it is long."""
    return expm(np.cross(np.eye(3), vector))


def matrix(shift, rotation):
    return np.block([[rotation, shift[:, None]], [np.zeros(3), 1]])


def in_space(stamp, parent, child, shift, vector, sign):
    message = tf(stamp, parent, child)
    at, turn = message.transforms[0].transform.translation, message.transforms[0].transform.rotation
    angle = np.linalg.norm(vector)
    at.x, at.y, at.z = shift
    turn.x, turn.y, turn.z = sign * math.sin(angle / 2) * vector / angle
    turn.w = sign * math.cos(angle / 2)
    return message


def link_at(samples, time):
    """Give the parent and matrix that tf2 gives for a link, or None. A stamp of None is static."""
    older = [each for each in samples if each[0] is None or each[0] <= time]
    if not older or (older[-1][0] not in (None, time) and len(older) == len(samples)):
        return None
    start, parent, shift, rotation = older[-1]
    if start not in (None, time) and samples[len(older)][1] == parent:
        end, _, next_shift, next_rotation = samples[len(older)]
        share, turn = (time - start) / (end - start), rotation.T @ next_rotation
        axis = np.array([turn[2, 1] - turn[1, 2], turn[0, 2] - turn[2, 0], turn[1, 0] - turn[0, 1]])
        angle = math.atan2(np.linalg.norm(axis), np.trace(turn) - 1)
        rotation = rotation @ rodrigues(share * angle * axis / np.linalg.norm(axis))
        shift = shift + share * (next_shift - shift)
    return parent, matrix(shift, rotation)


def defined_pose(links, root, base, time):
    def in_each_ancestor(frame):
        found = {frame: np.eye(4)}
        while link := link_at(links.get(frame, []), time):
            found[link[0]], frame = link[1] @ found[frame], link[0]
        return found

    roots, bases = in_each_ancestor(root), in_each_ancestor(base)
    for common in bases:
        if common in roots:
            pose = np.linalg.inv(roots[common]) @ bases[common]
            return [*pose[:3, 3], math.atan2(pose[1, 0], pose[0, 0])]
    return [math.nan] * 4


@given(st.integers(0, 2**32), st.integers(2, 6), st.booleans())
@settings(max_examples=100)
def test_any_two_frames_of_any_tree_are_related_as_their_matrices_say(seed, size, reparent):
    random, links, messages = np.random.default_rng(seed), {}, []
    for number in range(1, size):
        ticks = sorted(random.choice(10, random.integers(2, 7), replace=False).tolist())
        stamps = [START + tick * TICK for tick in ticks] if random.random() < 0.7 else [None]
        child, parent = f'f{number}', f'f{random.integers(number)}'
        for stamp in stamps:
            if reparent and random.random() < 0.2:
                parent = f'f{random.integers(number)}'
            shift, vector = random.normal(size=(2, 3))
            links.setdefault(child, []).append((stamp, parent, shift, rodrigues(vector)))
            message = in_space(stamp or 0, parent, child, shift, vector, random.choice([-1, 1]))
            messages.append((message, stamp is None))
    tree = TransformTree()
    for index in random.permutation(len(messages)):
        tree.add(messages[index][0].transforms, static=messages[index][1])
    root, base = (f'f{number}' for number in random.choice(size, 2, replace=False))
    times = START + np.arange(-1, 21) * TICK // 2
    expected = np.array([defined_pose(links, root, base, time) for time in times.tolist()])
    found = Lookup(tree, root, base, 1.0).poses(times)
    found[np.isnan(found[:, 0])] = math.nan
    np.testing.assert_allclose(found, expected, atol=1e-9)


def recorded(*messages):
    tree = TransformTree()
    for message in messages:
        tree.add(message.transforms, static=False)
    return Trajectory.from_arrays(*tree.poses('map', 'base_link', 1.0))


def at(tick):
    return START + round(tick * TICK)


def test_a_change_of_parent_is_not_blended_between_the_samples_either():
    lift = [tf(at(tick), 'map', 'lift', 0, 0.5) for tick in (0, 3)]
    parents = ['map', 'map', 'lift', 'lift']
    truth = recorded(
        *lift, *(tf(at(x), name, 'base_link', x / 10) for x, name in enumerate(parents))
    )
    found = [truth.at(at(tick))[:2] for tick in (0.5, 1.5, 2.5)]
    np.testing.assert_allclose(found, [(0.05, 0), (0.1, 0), (0.25, 0.5)])


def two_publishers(ticks):
    for x in range(ticks):
        yield tf(at(x), 'map', 'base_link', x)
        yield tf(at(x + 0.5), 'odom', 'base_link', x, 7)


def test_a_second_parent_that_leads_nowhere_costs_nothing_and_one_that_disagrees_is_refused():
    assert recorded(*two_publishers(20)).at(at(3.75))[:2] == pytest.approx((3.75, 0))
    with pytest.raises(VprError, match='base_link the parents map, odom by turns'):
        recorded(tf(START, 'map', 'odom'), *two_publishers(20))


def test_what_tf2_ignores_is_ignored_and_a_loop_gives_no_pose():
    bad = [tf(at(1), 'map', 'base_link', 9), tf(at(1), 'map', 'base_link', math.nan)]
    bad[0].transforms[0].transform.rotation.w = 0.9
    bad += [tf(at(1), '', 'base_link', 9), tf(at(1), 'base_link', 'base_link', 9)]
    truth = recorded(tf(at(0), '/map', '/base_link'), *bad, tf(at(2), 'map', 'base_link', 2))
    assert truth.at(at(1)).x == 1
    assert not recorded(tf(START, 'a', 'base_link'), tf(START, 'base_link', 'a')).has_poses()


def slow_localiser(corrections, ticks):
    """Move by a metre a tick, and correct y to the number of the tick at each correction."""
    for tick in ticks:
        if tick in corrections:
            yield tf(at(tick), 'map', 'odom', 0, tick)
        yield tf(at(tick), 'odom', 'base_link', tick)


def live(messages):
    tree, samples = LiveTree('map', 'base_link', 1.0), []
    for message in messages:
        tree.add(message.transforms, static=False)
        samples += tree.take()
    assert [stamp for stamp, _ in samples] == sorted({stamp for stamp, _ in samples})
    return Trajectory(samples)


@pytest.mark.parametrize('read', [lambda messages: recorded(*messages), live])
def test_a_slow_correction_is_held_but_not_for_ever_and_a_gap_in_odometry_is_not(read):
    ticks = [tick for tick in range(0, 420, 2) if not 60 < tick < 80]
    truth = read(slow_localiser({0, 50, 100}, ticks))
    for tick in np.arange(0.5, 418):
        known = not 60 < tick < 80 and tick < 400
        expected = (tick, min(tick // 50 * 50, 100), 0, 0) if known else None
        assert truth.at(at(tick)) == (expected and pytest.approx(expected))


def test_a_correction_that_is_published_upside_down_is_held_too():
    odometry = (tf(at(x), 'odom', 'base_link', x) for x in range(50))
    assert recorded(tf(START, 'odom', 'map', 0, 3), *odometry).at(at(45))[:2] == (45, -3)


@given(st.permutations(['map'] * 10 + ['odom'] * 30))
@settings(max_examples=20)
def test_tf_arriving_live_in_any_interleaving_gives_each_pose_once_on_each_lap(arrivals):
    tree = LiveTree('map', 'base_link', 3.0)  # No correction here is as late as this.
    for loop in range(2):
        ticks, poses = {'map': 0, 'odom': 0}, []
        for parent in arrivals:
            tick = ticks[parent]
            if parent == 'map':
                message = tf(at(tick), 'map', 'odom', 100 * loop, tick)
            else:
                message = tf(at(tick), 'odom', 'base_link', tick)
            ticks[parent] += 3 if parent == 'map' else 1
            tree.add(message.transforms, static=False)
            poses += tree.take()
        known = [(stamp, round(pose.x, 6), round(pose.y, 6)) for stamp, pose in poses if pose]
        assert known == [(at(tick), 100 * loop + tick, tick) for tick in range(28)]


def test_a_live_tree_does_not_grow():
    tree = LiveTree('map', 'base_link', 1.0)
    for tick in range(20_000):
        tree.add(tf(at(tick), 'odom', 'base_link').transforms, static=False)
    assert len(tree.moving['base_link']) <= 8192


@pytest.fixture
def bag(tmp_path):
    """Records five frames, each with the (topic, parent, child, y) that are given."""

    def write(camera, *links):
        messages = []
        for x in range(5):
            messages.append((camera, at(x), image(at(x), np.eye(8, dtype=np.uint8) * 255)))
            for topic, parent, child, y in links:
                forward = 0 if child.endswith('odom') or topic.endswith('static') else x
                messages.append((topic, at(x), tf(at(x), parent, child, forward, y)))
        return record(tmp_path / f'bag{len(list(tmp_path.iterdir()))}', messages)

    return write


def robot(namespace, y):
    return (f'{namespace}/tf', 'map', 'odom', y), (f'{namespace}/tf', 'odom', 'base_link', 0)


def position(path, **options):
    found = open_source(path, SourceOptions(**options)).truth.at(at(2))
    return found and found[:2]


def test_of_several_robots_the_cameras_own_is_read_and_never_another(bag):
    both = *robot('/robot1', 1), *robot('/robot10', 10), *robot('', 99)
    assert position(bag('/robot1/camera/image', *both)) == (2, 1)
    assert position(bag('/robot10/image', *both)) == (2, 10)
    assert position(bag('/camera/image', *both)) == (2, 99)
    assert position(bag('/camera/image', *robot('/husky', 3))) == (2, 3)
    assert position(bag('/robot1/image', *robot('/robot2', 2))) is None
    unlocalised = bag('/a/image', ('/a/tf', 'odom', 'base_link', 0), *robot('/b', 2))
    assert (position(unlocalised), open_source(unlocalised).odometry_frame) == ((2, 0), 'odom')


def test_robots_that_the_camera_does_not_tell_apart_are_a_choice(bag, tmp_path):
    shared = '/tf_static', 'base_link', 'camera', 5
    path = bag('/image', shared, *robot('/a', 1), *robot('/b', 2))
    assert '--truth-topic: /a/tf, /b/tf' in refusal('map', path, '--out', tmp_path / 'map')
    assert position(path, truth_topic='/b/tf') == (2, 2)
    assert position(path, truth_topic='/b/tf', base_frame='camera') == (2, 7)
    assert json.loads(vpr('inspect', path, '--json'))['next'].endswith('--truth-topic /a/tf')


def test_another_base_is_suggested_and_another_root_is_read(bag, tmp_path):
    path = bag('/image', ('/tf', 'map', 'r1/odom', 1), ('/tf', 'r1/odom', 'r1/base_link', 0))
    refused = refusal('map', path, '--techniques', 'hog', '--out', tmp_path / 'map')
    assert '--base-frame r1/base_link' in refused
    assert json.loads(vpr('inspect', path, '--json'))['next'].endswith('--base-frame r1/base_link')
    assert position(path, base_frame='r1/base_link') == (2, 1)
    path = bag('/image', ('/tf', 'world', 'kinect', 4))
    assert position(path, truth_frame='world', base_frame='kinect') == (2, 4)
    assert open_source(path, SourceOptions(base_frame='kinect')).frame_id == 'world'
    with pytest.raises(VprError, match='choices: kinect'):
        position(path, base_frame='kinnect')
    assert 'wheel' not in open_source(bag('/image', ('/tf', 'base_link', 'wheel', 0))).truth_hint


def test_the_map_may_be_a_sibling_of_the_robot(bag):
    path = bag('/image', ('/tf_static', 'world', 'map', 3), ('/tf', 'world', 'base_link', 4))
    assert (position(path), position(path, truth_frame='world')) == ((2, 1), (2, 4))


def test_tf_from_the_frame_that_was_named_stands_before_a_topic(tmp_path):
    both = [('/tf', at(2), tf(at(2), 'world', 'base_link', 4)), ('/odom', at(2), pose(at(2), 9))]
    path = record(tmp_path / 'bag', [('/image', START, image(START, np.eye(2))), *both])
    assert (position(path), position(path, truth_frame='world')) == ((9, 0), (4, 0))


def test_too_much_tf_is_refused_but_joints_do_not_count(tmp_path, monkeypatch):
    messages = [('/image', START, image(START, np.eye(8, dtype=np.uint8)))]
    for x in range(10):
        message = tf(at(x), 'map', 'odom')
        message.transforms += tf(at(x), 'odom', 'base_link', x).transforms
        message.transforms += [tf(at(x), 'base_link', f'leg{n}').transforms[0] for n in range(4)]
        messages.append(('/tf', at(x), message))
    path = record(tmp_path / 'bag', messages)
    monkeypatch.setattr(bag_tf, 'MAX_TRANSFORMS', 20)
    assert [pose.x for _, pose in open_source(path).truth.known()] == list(range(10))
    for limit in (19, 9):
        monkeypatch.setattr(bag_tf, 'MAX_TRANSFORMS', limit)
        with pytest.raises(VprError, match=f'more than {limit} TF messages'):
            open_source(path)
