"""What a robot gets: the figures of its poses, its trajectory, and the API's commands."""

import math
import sqlite3
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import ROOT, line, listing, summary

from vpr_complement import api
from vpr_complement.core.records import Answer, Fix, FrameRequest, Pose, Selection, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import recording
from vpr_complement.evaluation.run_log import RunInfo, RunLog
from vpr_complement.geometry.planar import compose, inverse

numbers = st.floats(-3, 3)
poses = st.builds(Pose, numbers, numbers, numbers, numbers)


def matrix(pose):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_euler('z', pose.yaw).as_matrix(), pose[:3]
    return transform


@given(poses, poses)
def test_planar_poses_chain_as_matrices_do(first, second):
    expected = matrix(first) @ np.linalg.inv(matrix(second))
    assert matrix(compose(first, inverse(second))) == pytest.approx(expected, abs=1e-9)


def frame(second, pose=None, true=None):
    fix = Fix(0, 0.99, pose is not None, pose or Pose(0.0, 0.0))
    truth = true and Truth(np.array([0]), true)
    answer = Answer(Selection(('a',), ''), 0, fix, Pose(1.0, 2.0))
    return FrameRecord(
        FrameRequest(second * SECOND, frozenset('a')), {'a': listing(0)}, truth, answer
    )


def test_poses_are_counted_at_the_base_and_one_that_faces_the_wrong_way_is_wrong(tmp_path):
    rear = Pose(-1.0, 0.0, 0.5, math.pi)
    seen = Pose(4.0, 0.0, 0.5, math.pi)  # By the rear camera of a base at x = 5 that faces east.
    frames = [frame(0), frame(2, Pose(5.0, 0.3, 0.0, 0.0), seen), frame(3), frame(4)]
    frames += [frame(7, Pose(5.4, 0.0, 0.0, math.pi), seen), frame(8, Pose(9.0, 9.0))]
    info = RunInfo(1, '', 1.0, 180.0, True, mounting=rear)
    with recording(tmp_path, Evaluator(info, line(5)), line(5)) as evaluator:
        list(map(evaluator.add, frames))
    assert summary(tmp_path)['poses'] == {
        'n': 3,
        'share': 0.5,
        'verified': 0,
        'seconds_to_first': 2,
        'longest_gap_seconds': 5,
        'right': 0.5,
        'error_metres': {'mean': 0.35, 'median': 0.35, 'rmse': 0.3536, 'max': 0.4},
        'error_degrees': {'mean': 90, 'median': 90, 'rmse': 127.2792, 'max': 180},
    }
    assert summary(tmp_path)['selected']['accepted_precision'] == 0.5
    assert np.loadtxt(tmp_path / 'trajectory.tum').tolist() == [
        [2, 5, 0.3, 0, 0, 0, 0, 1],
        [7, 5.4, 0, 0, 0, 0, 1, 0],
        [8, 9, 9, 0, 0, 0, 0, 1],
    ]
    assert [each.answer for each in RunLog(tmp_path)] == [each.answer for each in frames]
    assert RunLog(tmp_path).info == info


def test_a_run_of_version_1_is_continued_with_its_old_frames_whole(tmp_path):
    zipfile.ZipFile(ROOT / 'test/stored/version_1.zip').extractall(tmp_path)
    log, added = RunLog(tmp_path / 'run'), frame(9, Pose(1.0, 1.0))
    before = [each.answer for each in log]
    stored = sqlite3.connect(log.path / 'log.sqlite').execute(
        'SELECT position_variance FROM frames'
    )
    assert [each.fix.position_variance for each in before] == [row[0] for row in stored]
    with recording(log.path, Evaluator(log.info, log.places), log.places) as evaluator:
        evaluator.add(added)
    assert [each.answer for each in RunLog(log.path)] == [*before, added.answer]


def test_the_api_offers_the_commands(street, tmp_path):
    api.build_map(street / 'ref', tmp_path / 'map', ['relief'])
    result = api.evaluate(tmp_path / 'map', street / 'ref', tmp_path / 'run', radius=0)
    assert result.summary['techniques']['relief']['recall_at_1'] == 1
    assert api.import_scores([tmp_path / 'run'], tmp_path / 'copy').summary['queries'] == 40
    assert 'relief alone' in api.report([tmp_path / 'copy'], tmp_path / 'report').sentence()
    assert (
        api.localize(tmp_path / 'map', street / 'ref', tmp_path / 'poses').summary['frames'] == 40
    )
    with pytest.raises(api.VprError, match='unknown setting raduis'):
        api.evaluate(tmp_path / 'map', street / 'ref', tmp_path / 'other', raduis=0)
