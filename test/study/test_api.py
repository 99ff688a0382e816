"""What a researcher brings: VPR-Bench's names and truth, images, and a notebook."""

import cv2
import numpy as np
import pytest
from support import refusal, summary, vpr

from vpr_complement import api
from vpr_complement.evaluation.run_log import RunLog

SCORES = np.random.default_rng(0).standard_normal((3, 40, 40)) + 2.5 * np.eye(40)


def test_vpr_benchs_truth_is_taken_as_it_is(tmp_path):
    rows = np.array([[n, [n - 1, n, n + 1]] for n in range(40)][::-1], object)
    np.save(tmp_path / 'truth.npy', rows)
    expected = np.abs(SCORES[0].argmax(axis=1) - np.arange(40)) <= 1
    for truth in (rows, rows.tolist(), tmp_path / 'truth.npy'):
        assert (api.dataset({'a': SCORES[0]}, truth).hit[:, 0] == expected).all()
    with pytest.raises(api.VprError, match='do not number the queries'):
        api.dataset({'a': SCORES[0]}, [[5, [1]]] * 40)


def test_images_score_as_their_folders_do(street, street_run):
    places = [cv2.imread(str(file))[:, :, ::-1] for file in sorted(street.glob('ref/*.jpg'))]
    queries, truth = sorted(street.glob('query/*.jpg')), [range(n - 2, n + 3) for n in range(40)]
    data = api.dataset_of_images(places, queries, truth, 'hog')
    assert data.hit.mean() == summary(street_run)['techniques']['hog']['recall_at_1']
    with pytest.raises(api.VprError, match='image 0 is float64'):
        api.dataset_of_images([np.zeros((9, 9))], queries, truth, 'hog')


def test_a_study_gives_figures_and_latex_and_shows_itself():
    study = api.study(api.dataset({'a': SCORES[0], 'b': SCORES[1]}, range(40), '<b>'))
    curve = study.figures['1_b_recall_at_n'].axes[0].lines[1]
    assert curve.get_ydata()[0] == np.mean(SCORES[0].argmax(axis=1) == np.arange(40))
    assert r'\begin{tabular}' in study.latex['1_pairs_raw']
    shown = study._repr_html_()
    assert study.recommendation.advice() in shown
    assert (shown.count('<'), 'href=&quot;tables' in shown) == (2, False)


def test_import_renames_and_leads_with_the_primary_technique(tmp_path):
    for name, matrix in zip(
        ('AlexNet_VPR', 'HOG', 'c'), SCORES * [[[-1]], [[1]], [[1]]], strict=True
    ):
        np.save(tmp_path / f'{name}.npy', matrix)
    np.save(truth := tmp_path / 'truth.npy', np.arange(40))
    flags = '--distances=alexnet_vpr', '--rename=HOG=theirs', '--primary=AlexNet_VPR'
    printed = vpr('import', tmp_path, '--truth', truth, '--out', tmp_path / 'run', *flags)
    assert 'complements alexnet best' in printed.splitlines()[0]
    assert ('alexnet+theirs' in printed, 'c+theirs  ' in printed) == (True, False)

    merge = 'import', tmp_path / 'run', tmp_path / 'c.npy', '--out', tmp_path / 'merged'
    assert '--rename c=c_2' in refusal(*merge)
    assert 'choices: alexnet, c, theirs' in refusal(*merge, '--rename=x=y')
    vpr(*merge, '--rename=c=again,theirs=hog')
    assert RunLog(tmp_path / 'merged').techniques() == ['again', 'alexnet', 'c', 'hog']
