"""vpr localize on the synthetic site, against a replay of the same bag and against evo."""

from dataclasses import replace

import numpy as np
import pytest
from support import figures, read_csv, summary, vpr

from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.site import Site

MAPPED = Drive((27 + 0j, 39 + 0j, 39 + 12j), rate=4)
DRIVEN = replace(MAPPED, offset=0.05, speed=1.3, seed=1)


@pytest.fixture(scope='module')
def site(tmp_path_factory):
    """A map, and another drive as a bag with truth, as a bag without, and localized."""
    root, scene = tmp_path_factory.mktemp('site'), Site()
    write_bag(root / 'mapped', scene, MAPPED, [FRONT])
    write_bag(root / 'true', scene, DRIVEN, [FRONT])
    write_bag(root / 'bare', scene, DRIVEN, [FRONT], truth=False)
    vpr('map', root / 'mapped', '--out', root / 'map', '--techniques', 'hog,relief')
    printed = vpr('localize', root / 'map', root / 'bare', '--out', root / 'run')
    assert f'Poses: {summary(root / "run")["poses"]["share"]:.1%} of the frames' in printed
    return root


def test_the_poses_are_the_bases_and_truth_changes_none(site, tmp_path):
    true = {round(each.stamp / 1e9, 3): each.truth for each in DRIVEN.samples()}
    poses = np.loadtxt(site / 'run/trajectory.tum')
    assert len(poses) > len(true) / 2
    errors = poses[:, 1:4] - [true[round(stamp, 3)][:3] for stamp in poses[:, 0].tolist()]
    assert np.median(np.linalg.norm(errors, axis=1)) < 0.3
    assert all(frame.answer.odometry for frame in RunLog(site / 'run'))
    vpr('localize', site / 'map', site / 'true', '--out', tmp_path)
    assert figures(tmp_path) == figures(site / 'run')


@pytest.mark.graph
def test_a_lossless_replay_with_odometry_equals_it(site, tmp_path):
    vpr('replay', site / 'map', site / 'bare', '--out', tmp_path, '--delay', 'relief=0.01')
    assert [each.answer for each in RunLog(tmp_path)] == [
        each.answer for each in RunLog(site / 'run')
    ]
    assert figures(tmp_path) == figures(site / 'run')
    assert (tmp_path / 'trajectory.tum').read_text() == (site / 'run/trajectory.tum').read_text()


@pytest.mark.tools
def test_evo_reads_the_trajectory_and_finds_our_errors(site, tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))  # evo writes its settings there.
    from evo.core import metrics, sync, trajectory
    from evo.tools.file_interface import read_tum_trajectory_file

    vpr('evaluate', site / 'map', site / 'true', '--out', tmp_path / 'run')
    rows = [
        (each.stamp / 1e9, *each.truth[:3], 0, 0, np.sin(half), np.cos(half))
        for each in DRIVEN.samples()
        for half in [each.truth.yaw / 2]
    ]
    np.savetxt(tmp_path / 'truth.tum', rows)
    files = tmp_path / 'truth.tum', tmp_path / 'run/trajectory.tum'
    both = sync.associate_trajectories(*map(read_tum_trajectory_file, files))
    for unit, relation in {'metres': 'translation_part', 'degrees': 'rotation_angle_deg'}.items():
        for each in both if unit == 'degrees' else ():  # Ours is the error of the heading.
            each.project(trajectory.Plane.XY)
        error = metrics.APE(metrics.PoseRelation[relation])
        error.process_data(both)
        ours = summary(tmp_path / 'run')['poses'][f'error_{unit}']
        theirs = {name: error.get_all_statistics()[name] for name in ours}
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_a_run_without_truth_gets_a_report_of_its_poses(site, tmp_path):
    assert 'No run has truth' in vpr('report', site / 'run', '--out', tmp_path)
    (row,) = read_csv(tmp_path / 'tables/poses.csv')
    assert (int(row['n']), row['right']) == (len(np.loadtxt(site / 'run/trajectory.tum')), '')
    assert not (tmp_path / 'selection.yaml').exists()
