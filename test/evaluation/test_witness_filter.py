"""Which frames keep a localiser's pose as their truth."""

from support import line

from vpr_complement.core.records import Fix, Pose
from vpr_complement.evaluation.witness_filter import WitnessFilter
from vpr_complement.localization.sighting import Sighting
from vpr_complement.localization.witness import Witness


def kept(frames):
    """Each letter is a frame whose own pose agrees, contradicts, or is absent (a dot)."""
    held, settled = WitnessFilter(Witness(line(50))), []
    for number, letter in enumerate(frames):
        fix = Fix(0, 1.0, True, Pose(30 if letter == 'c' else 5, 0, 0, 0))
        ours = None if letter == '.' else Sighting(number, fix)
        settled += held.add(number, Pose(5, 0, 0, 0), ours, number / 100)
    settled += held.overdue(60.0)
    assert [number for number, _ in settled] == list(range(len(frames)))
    return ''.join('T' if pose else '-' for _, pose in settled)


def test_frames_that_we_do_not_recognise_keep_their_truth():
    assert kept('..a...a' + '.' * 100) == 'T' * 107


def test_nothing_counts_from_the_last_agreement_to_the_next():
    assert kept('aa...cc..c...a..') == 'TT-----------TTT'


def test_a_frame_waits_for_a_verdict_no_longer_than_the_selector_waits_for_truth():
    assert kept('a' + '.' * 100 + 'c') == 'T' * 61 + '-' * 41
