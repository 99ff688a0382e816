import heapq

from hypothesis import given
from hypothesis import strategies as st

from vpr_complement.core.gate import SELECTOR, DropCounter, Gate
from vpr_complement.core.records import FrameRequest, Selection
from vpr_complement.core.synchronizer import StampSynchronizer

BOTH = frozenset('ab')


@given(st.permutations(['request', 'a', 'b'] * 6))
def test_any_interleaving_of_the_topics_gives_whole_frames_in_order(arrivals):
    synchronizer, next_stamp, released = (
        StampSynchronizer(),
        dict.fromkeys(['request', 'a', 'b'], 0),
        [],
    )
    for topic in arrivals:
        stamp = next_stamp[topic]
        next_stamp[topic] += 1
        if topic == 'request':
            synchronizer.open(FrameRequest(stamp, BOTH), 0)
        else:
            synchronizer.add(stamp, topic, (topic, stamp), 0)
        while joined := synchronizer.pop(0):
            released.append(joined.items)
    assert released == [{'a': ('a', stamp), 'b': ('b', stamp)} for stamp in range(6)]


def test_a_silent_sender_is_waited_for_until_the_deadline():
    synchronizer = StampSynchronizer(deadline=1.0)
    synchronizer.open(FrameRequest(5, BOTH), 10.0)
    synchronizer.add(5, 'a', 'first', 10.1)
    synchronizer.add(5, 'a', 'second', 10.2)
    assert synchronizer.pop(10.9) is None
    joined = synchronizer.pop(11.0)
    assert (joined.items, joined.waiting) == ({'a': 'first'}, {'b'})


def test_a_sender_that_has_moved_on_is_not_waited_for():
    synchronizer = StampSynchronizer()
    synchronizer.open(FrameRequest(5, frozenset('a')), 0)
    synchronizer.add(6, 'a', 'later', 0)
    assert synchronizer.pop(0).items == {}


def test_a_straggler_does_not_answer_the_next_lap_of_a_looping_bag():
    synchronizer = StampSynchronizer(deadline=1.0)
    synchronizer.add(5, 'a', 'stale', 0.0)
    synchronizer.open(FrameRequest(5, frozenset('a')), 30.0)
    synchronizer.add(5, 'a', 'fresh', 30.1)
    assert synchronizer.pop(30.1).items == {'a': 'fresh'}


@given(st.lists(st.integers(5, 400), min_size=1, max_size=5), st.integers(10, 100))
def test_techniques_of_any_speed_get_the_same_fresh_frames_and_all_frames_are_counted(
    costs, period
):
    names = [f't{index}' for index in range(len(costs))]
    gate, requests = Gate(names), []
    events = [(stamp, '', stamp) for stamp in range(0, 200 * period, period)]
    while events:
        now, sender, stamp = heapq.heappop(events)
        if sender:
            gate.answered(stamp, sender, now)
        else:
            gate.offer(stamp, None)
        if released := gate.release(now):
            requests.append(request := released[0])
            assert now - request.stamp <= period or request.stamp == 199 * period
            for name, cost in zip([*names, SELECTOR], [*costs, max(costs)], strict=True):
                heapq.heappush(events, (now + cost, name, request.stamp))
    assert all(request.expected == set(names) for request in requests)
    assert len(requests) + sum(request.dropped for request in requests) == 200
    assert len(requests) >= 199 * period // max(period, *costs)


def _pass(gate, stamp, now, answering):
    gate.offer(stamp, None)
    request, _ = gate.release(now)
    for name in (*answering, SELECTOR):
        gate.answered(stamp, name, now + 0.1)
    return request


def test_a_silent_technique_is_done_without_and_taken_back():
    gate = Gate('ab', deadline=1.0)
    assert _pass(gate, 1, 0.0, 'a').expected == BOTH
    assert _pass(gate, 2, 1.0, 'a').expected == {'a'}
    assert gate.silent == {'b'}
    assert _pass(gate, 3, 1.2, 'ab').expected == {'a'}
    assert _pass(gate, 4, 1.4, 'ab').expected == BOTH


def test_a_sleeper_is_not_waited_for():
    gate = Gate('ab')
    gate.selection = Selection(('a',), '', asleep=frozenset('b'))
    assert _pass(gate, 1, 0.0, 'a') == FrameRequest(1, frozenset('a'), asleep=frozenset('b'))
    assert _pass(gate, 2, 0.2, 'a').stamp == 2


def test_a_repeated_stamp_is_dropped_and_counted():
    gate = Gate('a')
    _pass(gate, 1, 0.0, 'a')
    gate.offer(1, None)
    assert gate.release(1.0) is None
    assert _pass(gate, 2, 2.0, 'a').dropped == 1


@given(st.lists(st.integers(0, 50), min_size=6, max_size=6, unique=True), st.data())
def test_frames_are_whole_whichever_way_their_stamps_jump(stamps, data):
    synchronizer, answered, released = StampSynchronizer(), dict.fromkeys('ab', 0), []
    for stamp in stamps:
        synchronizer.open(FrameRequest(stamp, BOTH), 0)
    for sender in data.draw(st.permutations('ab' * 6)):
        synchronizer.add(stamps[answered[sender]], sender, None, 0)
        answered[sender] += 1
        while joined := synchronizer.pop(0):
            released.append((joined.request.stamp, set(joined.items)))
    assert released == [(stamp, BOTH) for stamp in stamps]


def test_a_late_answer_to_the_end_of_a_lap_does_not_cut_the_next_lap_short():
    synchronizer = StampSynchronizer(deadline=1.0)
    synchronizer.open(FrameRequest(90, frozenset('a')), 0.0)
    assert synchronizer.pop(1.0).items == {}
    synchronizer.open(FrameRequest(1, frozenset('a')), 1.0)
    synchronizer.add(90, 'a', 'late', 1.1)
    assert synchronizer.pop(1.1) is None


def test_an_early_answer_is_not_lost_with_a_straggler_of_the_same_stamp():
    synchronizer = StampSynchronizer(deadline=1.0)
    synchronizer.add(5, 'a', 'stale', 0.0)
    synchronizer.add(5, 'a', 'fresh', 30.0)
    synchronizer.open(FrameRequest(5, frozenset('a')), 30.1)
    assert synchronizer.pop(30.1).items == {'a': 'fresh'}


@given(st.lists(st.sampled_from(['frame', 'repeat', 'answer', 'lose', 'restart'])))
def test_every_frame_is_counted_though_requests_are_lost_and_the_evaluator_restarts(events):
    gate, drops, counted, sent, stamp = Gate(''), DropCounter(0), 0, 0, 0
    for event in [*events, 'frame', 'answer']:
        if event in ('frame', 'repeat'):
            stamp, sent = stamp + (event == 'frame'), sent + 1
            gate.offer(stamp, None)
        elif event == 'restart':
            drops = DropCounter(counted)
        elif released := gate.release(0):
            gate.answered(released[0].stamp, SELECTOR, 0)
            counted += 0 if event == 'lose' else 1 + drops.settle(released[0]).dropped
    assert counted == sent
