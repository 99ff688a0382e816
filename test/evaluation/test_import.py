import os

import numpy as np
import pytest
from support import figures, refusal, summary, vpr

from vpr_complement.sources.truth.arrays import read_array

QUERIES, PLACES = 60, 50
RIGHT = np.arange(QUERIES) * 7 % PLACES


def matrix(seed, strength=2.5):
    scores = np.random.default_rng(seed).standard_normal((QUERIES, PLACES))
    scores[np.arange(QUERIES), RIGHT] += strength
    return scores


def recall(scores):
    return float(np.mean(scores.argmax(axis=1) == RIGHT))


@pytest.fixture
def results(tmp_path):
    (tmp_path / 'scores').mkdir()
    np.save(tmp_path / 'scores/First-One.npy', matrix(1))
    np.save(tmp_path / 'truth.npy', RIGHT)
    return tmp_path


def command(root, *more, truth='truth.npy', out='run'):
    return 'import', root / 'scores', '--truth', root / truth, '--out', root / out, *more


def recalls(run):
    return {name: entry['recall_at_1'] for name, entry in summary(run)['techniques'].items()}


def test_matrices_distances_and_descriptors_give_their_recall(results):
    np.save(results / 'scores/2nd.npy', 10 - matrix(2))
    random = np.random.default_rng(3)
    places = random.standard_normal((PLACES, 16))
    queries = places[RIGHT] + 1.3 * random.standard_normal((QUERIES, 16))
    (results / 'scores/mine').mkdir()
    np.save(results / 'scores/mine/ref.npy', places)
    np.save(results / 'scores/mine/query.npy', queries)
    assert 'add it to --distances' in refusal(*command(results))
    vpr(*command(results, '--distances', '2nd'))
    cosines = queries @ (places / np.linalg.norm(places, axis=1, keepdims=True)).T
    expected = {'first_one': recall(matrix(1)), 't_2nd': recall(matrix(2)), 'mine': recall(cosines)}
    assert recalls(results / 'run') == expected
    assert summary(results / 'run')['selected']['tracked_recall_at_1'] is None


@pytest.mark.parametrize('form', ['mask', 'rows', 'lists', 'csv'])
def test_every_form_of_truth_reads_alike(results, form):
    file, lists = (
        results / ('other.csv' if form == 'csv' else 'other.npy'),
        np.empty((QUERIES, 2), object),
    )
    for query, place in enumerate(RIGHT):
        lists[QUERIES - 1 - query] = query, [place, -1, PLACES + 1]
    if form == 'csv':
        file.write_text('Query;Place\n' + ''.join(f'{q};{p}\n' for q, p in enumerate(RIGHT)))
    else:
        forms = {
            'mask': np.eye(PLACES, dtype=bool)[RIGHT],
            'rows': np.c_[np.arange(QUERIES), RIGHT],
            'lists': lists,
        }
        np.save(file, forms[form])
    vpr(*command(results, truth=file.name))
    assert recalls(results / 'run') == {'first_one': recall(matrix(1))}


def test_nan_is_no_score_and_minus_one_no_place(results):
    scores = matrix(1, 20)
    scores[0] = np.nan
    scores[2:, 3] = np.where(RIGHT[2:] == 3, 20, np.nan)
    np.save(results / 'scores/First-One.npy', scores)
    np.save(results / 'scores/perfect.npy', matrix(2, 20))
    np.save(results / 'truth.npy', np.where(np.arange(QUERIES) == 1, -1, RIGHT))
    vpr(*command(results))
    assert recalls(results / 'run') == {'first_one': 58 / 60, 'perfect': 59 / 60}
    assert summary(results / 'run')['no_place_in_range'] == 1


@pytest.mark.parametrize(
    ('name', 'content', 'cause'),
    [
        ('scores/other.npy', matrix(2).T, 'has 50 queries by 60 places'),
        ('scores/other.npy', np.zeros(5), 'not a matrix'),
        ('scores/other.npy', np.array([['a']]), 'not numbers'),
        ('scores/first one.npy', matrix(2), 'both hold a technique first_one'),
        ('truth.npy', RIGHT[:-1], 'truth for 59 queries'),
        ('truth.npy', RIGHT * 10, 'names place 140'),
        ('truth.npy', RIGHT + 0.5, 'not a list of place numbers'),
    ],
)
def test_bad_input_names_its_file(results, name, content, cause):
    np.save(results / name, content)
    message = refusal(*command(results))
    assert cause in message
    assert name in message
    assert not (results / 'run').exists()


def test_a_pickle_that_calls_a_function_is_refused_unrun(results):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(results / 'ran'),)

    np.save(results / 'truth.npy', np.array([Payload()], object))
    assert 'only arrays and lists are read' in refusal(*command(results))
    assert not (results / 'ran').exists()


def test_object_arrays_read_as_numpy_wrote_them(tmp_path):
    content = np.empty(3, object)
    content[:] = np.asfortranarray(np.arange(6, dtype='>f4').reshape(2, 3)), [np.int64(4), 5], 0.5
    np.save(tmp_path / 'objects.npy', content)
    first, second, third = read_array(tmp_path / 'objects.npy')
    assert (first.tolist(), second, third) == ([[0, 1, 2], [3, 4, 5]], [4, 5], 0.5)


def test_merging_gives_what_importing_together_does(results):
    vpr(*command(results, out='first'))
    np.save(results / 'second.npy', matrix(2))
    vpr('import', results / 'first', results / 'second.npy', '--out', results / 'merged')
    np.save(results / 'scores/second.npy', matrix(2))
    vpr(*command(results))
    assert figures(results / 'merged') == figures(results / 'run')


def test_runs_of_other_queries_are_not_merged(results):
    vpr(*command(results, out='first'))
    np.save(results / 'truth.npy', RIGHT[::-1])
    (results / 'scores/First-One.npy').rename(results / 'scores/second.npy')
    vpr(*command(results, out='second'))
    assert 'differ in their truth' in refusal(
        'import', results / 'first', results / 'second', '--out', results / 'both'
    )
