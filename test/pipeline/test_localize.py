"""vpr localize on the synthetic site, against a replay of the same bag and against evo."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import figures, read_csv, refusal, summary, vpr

from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.landmarks.store import FeatureStore
from vpr_complement.maps.map import Map
from vpr_complement.sources.detect import open_source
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


@pytest.fixture(scope='module')
def real(site):
    """The summary of that drive, scored against its truth."""
    vpr('evaluate', site / 'map', site / 'true', '--out', site / 'scored')
    return summary(site / 'scored')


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
def test_evo_reads_the_trajectory_and_finds_our_errors(site, real, tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))  # evo writes its settings there.
    from evo.core import metrics, sync, trajectory
    from evo.tools.file_interface import read_tum_trajectory_file

    rows = [
        (each.stamp / 1e9, *each.truth[:3], 0, 0, np.sin(half), np.cos(half))
        for each in DRIVEN.samples()
        for half in [each.truth.yaw / 2]
    ]
    np.savetxt(tmp_path / 'truth.tum', rows)
    files = tmp_path / 'truth.tum', site / 'scored/trajectory.tum'
    both = sync.associate_trajectories(*map(read_tum_trajectory_file, files))
    for unit, relation in {'metres': 'translation_part', 'degrees': 'rotation_angle_deg'}.items():
        for each in both if unit == 'degrees' else ():  # Ours is the error of the heading.
            each.project(trajectory.Plane.XY)
        error = metrics.APE(metrics.PoseRelation[relation])
        error.process_data(both)
        ours = real['poses'][f'error_{unit}']
        theirs = {name: error.get_all_statistics()[name] for name in ours}
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_the_estimated_recalls_are_the_real_ones(site, real, tmp_path):
    vpr('localize', site / 'map', site / 'bare', '--out', tmp_path, '--no-cascade')
    estimated = summary(tmp_path)
    assert (real['estimate'], estimated['estimate']['withheld']) == (None, False)
    for name, each in real['techniques'].items():
        recall = estimated['techniques'][name]['recall_at_1']
        assert recall == pytest.approx(each['recall_at_1'], abs=0.03)


def test_a_map_is_renewed_without_truth_and_the_new_images_get_landmarks(site, tmp_path):
    vpr('renew', site / 'map', site / 'bare', '--out', tmp_path / 'new')
    old, new = Map(site / 'map'), Map(tmp_path / 'new')
    added = slice(len(old.appearances), None)
    store = FeatureStore(new.path, len(new.appearances))
    assert len(new.appearances[added]) > 0.8 * len(old.places)
    assert store.has_landmarks[added].mean() > 0.9
    true = open_source(site / 'true')
    poses = np.array([true.optical_pose(int(each)) for each in new.images['stamp'][added]])
    errors = np.linalg.norm(store.views['pose'][added, :3] - poses[:, :3], axis=1)
    assert np.nanmedian(errors) < 0.03
    assert np.nanmax(errors) < 0.15


def test_a_renewal_that_can_find_no_poses_says_why(site, street, tmp_path):
    out, folder = ('--out', tmp_path / 'new'), tmp_path / 'images'
    assert 'has no landmarks' in refusal('renew', street / 'map', site / 'bare', *out)
    write_bag(tmp_path / 'elsewhere', Site(1), Drive((0j, 2 + 0j), rate=2), [FRONT], truth=False)
    assert 'none of its frames could be' in refusal(
        'renew', site / 'map', tmp_path / 'elsewhere', *out
    )
    shutil.copytree(street / 'ref', folder, ignore=shutil.ignore_patterns('*.csv'))
    assert 'has no calibration' in refusal('renew', site / 'map', folder, *out)
    assert not (tmp_path / 'new').exists()


def test_a_run_without_truth_or_landmarks_gets_a_report_of_its_poses(street, tmp_path):
    vpr('localize', street / 'map', street / 'ref', '--out', tmp_path / 'run')
    assert 'No run has truth' in vpr('report', tmp_path / 'run', '--out', tmp_path / 'report')
    (row,) = read_csv(tmp_path / 'report/tables/poses.csv')
    assert (int(row['n']), row['right']) == (len(np.loadtxt(tmp_path / 'run/trajectory.tum')), '')
    assert not (tmp_path / 'report/selection.yaml').exists()
