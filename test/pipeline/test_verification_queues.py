"""The two ends of live verification, on a made-up clock."""

from vpr_complement.core.records import Verification
from vpr_complement.pipeline.verification_queues import NewestFrame, ProposalQueue

FOUND = Verification(solvable=True)


def queue_of(*stamps, unverifiable=()):
    queue = ProposalQueue(deadline=2.0)
    queue.has_verifier = True
    for stamp in stamps:
        queue.add(stamp, stamp, 0.0, verifiable=stamp not in unverifiable)
    return queue


def settled(queue, now):
    return list(iter(lambda: queue.pop(now), None))


def test_frames_come_back_in_order_even_when_a_bag_loops():
    queue = queue_of(8, 9, 1, 2, 3, unverifiable=[9])
    assert settled(queue, 0.1) == []
    queue.answered(8, FOUND, 0.1)
    assert settled(queue, 0.1) == [(8, FOUND), (9, None)]
    queue.answered(2, FOUND, 0.2)
    assert settled(queue, 0.2) == [(1, None), (2, FOUND)]
    queue.has_verifier = False
    assert settled(queue, 0.2) == [(3, None)]


def test_a_late_verifier_costs_one_deadline_until_it_answers_in_time():
    queue = queue_of(1)
    queue.add(2, 2, 1.9, verifiable=True)
    assert settled(queue, 1.9) == []
    assert settled(queue, 2.0) == [(1, None), (2, None)]
    queue.answered(1, FOUND, 2.5)
    queue.answered(2, None, 2.5)
    queue.add(3, 3, 2.6, verifiable=True)
    assert settled(queue, 2.6) == [(3, None)]
    queue.answered(3, FOUND, 2.7)
    queue.add(4, 4, 2.8, verifiable=True)
    assert settled(queue, 2.8) == []


def test_the_verifier_takes_the_newest_frame_and_names_the_last_that_it_missed():
    frames = NewestFrame()
    for stamp, candidates in ((1, (5,)), (2, (6,)), (3, ())):
        frames.add_image(stamp, 'old')
        frames.add_candidates(stamp, candidates)
    frames.add_image(4, 'new')
    assert frames.take() == (4, 'new')
    assert (frames.pass_over(4), frames.missed) == (2, 2)
    frames.add_candidates(4, (7, 8))
    assert frames.candidates_of(4) == (7, 8)

    frames.add_image(5, 'never proposed')
    assert frames.take()[0] == 5
    frames.add_image(6, 'next')
    frames.add_candidates(6, (9,))
    assert frames.candidates_of(5) == ()
    assert (frames.take()[0], frames.pass_over(6), frames.candidates_of(6)) == (6, None, (9,))
    frames.close()
    assert frames.take() is None
