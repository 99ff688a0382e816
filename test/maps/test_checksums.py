"""Damaged descriptors are noticed: by checksums, and in older maps by what must hold of them."""

import hashlib
import json
import zipfile

import numpy as np
import pytest
from support import ROOT, refusal, vpr

from vpr_complement.core.errors import VprError
from vpr_complement.maps import matcher
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher


def overwrite(path, change):
    """Change an array's values, and leave its file as long as it was."""
    array = np.load(path, mmap_mode='r+')
    change(array.reshape(-1))
    array.flush()


def flip_a_bit(values):
    values.view('u1')[-5] ^= 1


def lose_a_block(values):
    values.view('u1')[-5001:-905] = 0


def test_the_checksums_are_the_sha256_of_the_files_that_are_searched(street):
    folder = street / 'map/techniques/hog'
    names = 'descriptors.npy', 'terms.npy', 'mean.npy', 'signs.npy'
    assert json.loads((folder / 'checksums.json').read_text()) == {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names
    }


@pytest.mark.parametrize('file', ['hog/descriptors', 'hog/mean', 'hog/terms', 'cohog/descriptors'])
def test_one_changed_bit_is_named(own_map, file):
    overwrite(own_map / f'techniques/{file}.npy', flip_a_bit)
    with pytest.raises(VprError, match=file.replace('/', ' are damaged: ')):
        Matcher(Map(own_map))


def test_a_large_map_is_read_through_only_on_request(own_map, monkeypatch):
    monkeypatch.setattr(matcher, 'EXHAUSTIVE_BYTES', 0)
    overwrite(own_map / 'techniques/hog/descriptors.npy', flip_a_bit)
    loaded = Matcher(Map(own_map))
    with pytest.raises(VprError, match='damaged'):
        loaded.verify()


def test_a_renewed_map_has_checksums_and_never_takes_over_damage(street, own_map, tmp_path):
    vpr('renew', own_map, street / 'ref', '--out', tmp_path / 'renewed')
    for root in (own_map, tmp_path / 'renewed'):
        overwrite(root / 'techniques/hog/descriptors.npy', flip_a_bit)
    with pytest.raises(VprError, match='damaged'):
        Matcher(Map(tmp_path / 'renewed'))
    assert 'damaged' in refusal('renew', own_map, street / 'ref', '--out', tmp_path / 'again')


@pytest.mark.parametrize(
    ('file', 'change'),
    [
        ('hog/descriptors', lose_a_block),
        ('hog/mean', lambda values: values.fill(0)),
        ('hog/terms', lambda values: values.put(4, np.nan)),
        ('cohog/descriptors', lambda values: values.fill(7)),
    ],
)
def test_a_map_without_checksums_is_checked_against_itself(own_map, file, change):
    for path in own_map.glob('techniques/*/checksums.json'):
        path.unlink()
    Matcher(Map(own_map)).verify()
    overwrite(own_map / f'techniques/{file}.npy', change)
    with pytest.raises(VprError, match='damaged'):
        Matcher(Map(own_map))


@pytest.mark.parametrize('version', [1, 2])
def test_the_maps_of_released_versions_are_sound(tmp_path, version):
    with zipfile.ZipFile(ROOT / f'test/stored/version_{version}.zip') as archive:
        archive.extractall(tmp_path)
    Matcher(Map(tmp_path / 'map')).verify()
