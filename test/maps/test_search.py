"""The indexes against plain arithmetic."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bench.street import Street, fog
from vpr_complement.core.top_k import top
from vpr_complement.maps.search import regions, vectors
from vpr_complement.maps.search.distances import L1Index
from vpr_complement.maps.search.regions import RegionIndex
from vpr_complement.maps.search.rows import Rows
from vpr_complement.maps.search.vectors import VectorIndex
from vpr_complement.techniques.methods.cohog import CoHog
from vpr_complement.techniques.technique import unit
from vpr_complement.techniques.view import View


@pytest.mark.parametrize('levels', [1, 3, 10**6])
@pytest.mark.parametrize(('length', 'count'), [(10, 25), (1000, 25), (2**14, 25), (300_000, 3000)])
@pytest.mark.parametrize('period', [1, 32])
def test_the_top_equals_a_stable_sort(length, count, levels, period):
    values = np.random.default_rng(length).integers(levels, size=length).astype('f4')
    values[::period] *= 2  # A sample that meets only the high ones must not mislead it.
    assert sorted(top(values, count)) == sorted(np.argsort(-values, kind='stable')[:count])


def index_of(kind, descriptors, folder, exact):
    rows = Rows(folder / 'rows', descriptors.shape[1:], exact=exact)
    rows.path.write_bytes(descriptors.astype(rows.dtype).tobytes())
    kind.write(folder, rows)
    return kind.open(folder, len(descriptors))


@pytest.mark.parametrize(('exact', 'error'), [(True, 1e-5), (False, 2e-3)])
def test_the_index_gives_the_plain_and_the_centred_cosine(tmp_path, exact, error):
    query, *places = unit(np.random.default_rng(0).random((51, 512)))
    places = np.array(places)
    found, mean = index_of(VectorIndex, places, tmp_path, exact).compare(query), places.mean(axis=0)
    assert found.raw == pytest.approx(places @ query, abs=error)
    assert found.centred == pytest.approx(unit(places - mean) @ unit(query - mean), abs=error)


def test_rounding_costs_a_close_query_less_than_a_far_one(tmp_path):
    places = unit(np.random.default_rng(0).normal(size=(200, 512)))
    index = index_of(VectorIndex, places, tmp_path, False)
    errors = np.array([index.compare(query).raw for query in places]) - places @ places.T
    assert errors.diagonal().std() < errors.std() / 5


@pytest.mark.parametrize(('exact', 'error'), [(True, 1e-6), (False, 5e-3)])
@pytest.mark.parametrize('kind', [VectorIndex, L1Index, RegionIndex])
def test_a_row_comes_back_as_it_was_stored(tmp_path, kind, exact, error):
    values = unit(np.random.default_rng(0).random((12, 5, 61), np.float32))
    # The last value of a region marks it as informative.
    places = np.dstack([values, np.ones((12, 5))]) if kind is RegionIndex else values[:, 0]
    index = index_of(kind, places, tmp_path, exact)
    for row, place in enumerate(places):
        assert index.descriptor(row) == pytest.approx(place, abs=error)
        assert index.compare(index.descriptor(row)).raw.argmax() == row


def test_an_index_with_ninth_bits_is_renewed_without_them(tmp_path):
    with ZipFile(Path(__file__).parents[1] / 'stored/version_2_crowded.zip') as stored:
        stored.extractall(tmp_path)
    places = np.load(tmp_path / 'places.npy')
    older, kept = VectorIndex.open(tmp_path / 'index', len(places)), np.arange(len(places)) % 2 == 0
    rows = Rows(tmp_path / 'rows', places.shape[1:], exact=False)
    rows.path.write_bytes(places[:3].astype(rows.dtype).tobytes())
    VectorIndex.write(tmp_path, rows, older, kept)
    expected = np.concatenate([places[kept], places[:3]])
    renewed = VectorIndex.open(tmp_path, len(expected))
    renewed.verify()
    assert 'ninth_bits' in older.files.keys() - renewed.files.keys()
    found = np.array([renewed.descriptor(row) for row in range(len(expected))])
    assert found == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(('exact', 'error'), [(True, 1e-5), (False, 2e-3)])
def test_regions_score_the_mean_of_their_best_matches(tmp_path, exact, error):
    regions = unit(np.random.default_rng(0).random((6, 20, 8)))
    query, *places = np.concatenate([regions, np.tile([[1], [0]], (6, 10, 1))], axis=2, dtype='f4')
    expected = [
        np.mean([max(q[:-1] @ r[:-1] for r in place) for q in query[::2]]) for place in places
    ]
    found = index_of(RegionIndex, np.array(places), tmp_path, exact).compare(query)
    assert found.raw == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(('exact', 'error'), [(True, 1e-5), (False, 1e-3)])
def test_l1_scores_are_vpr_benchs(tmp_path, exact, error):
    query, *places = 100 * np.random.default_rng(0).random((21, 7680), np.float32)
    found = index_of(L1Index, np.array(places), tmp_path, exact).compare(query)
    assert found.raw == pytest.approx(
        1 - cdist([query], places, 'cityblock')[0] / 256**2, abs=2 * error
    )


@pytest.mark.parametrize('values', [300, 2048, 5000])
def test_sketches_find_what_exhaustive_search_does(tmp_path, monkeypatch, values):
    monkeypatch.setattr(vectors, 'EXHAUSTIVE_BYTES', 0)
    random = np.random.default_rng(values)
    places = unit(random.random((1500, values)))
    index = index_of(VectorIndex, places, tmp_path, False)
    on_disk = sum(
        (tmp_path / f'{n}.npy').stat().st_size for n in ('descriptors', 'terms', 'sketches')
    )
    assert index.bytes_for(1500) == pytest.approx(on_disk, abs=500)
    for query in unit(places[:30] + 2 * unit(random.random((30, values)))):
        found, cosines = index.compare(query), places @ query
        assert found.raw.argmax() == cosines.argmax()
        assert found.raw.max() == pytest.approx(cosines.max(), abs=1e-3)
        centred = unit(places - places.mean(axis=0)) @ unit(query - places.mean(axis=0))
        assert np.std(found.centred - centred) < 0.03


def test_cohogs_shortlist_finds_what_exhaustive_search_does(tmp_path, monkeypatch):
    monkeypatch.setattr(regions, 'EXHAUSTIVE_ROWS', 0)
    street, random = Street(150), np.random.default_rng(0)
    places = np.array([CoHog(side=256).describe(View(street.view(x))) for x in range(150)])
    index = index_of(RegionIndex, places, tmp_path, False)
    for x in range(0, 150, 10):
        query = CoHog(side=256, min_entropy=0.1).describe(View(fog(street, x + 0.3, random)))
        informative = query[query[:, -1] > 0, :-1]
        scores = (places[..., :-1] @ informative.T).max(axis=1).mean(axis=1)
        found = index.compare(query).raw
        assert scores[found.argmax()] == pytest.approx(scores.max(), abs=2e-4)
        assert np.corrcoef(found, scores)[0, 1] > 0.8
