import json
import math
import shutil

import pytest
from support import files, refusal, start_vpr, until, vpr

from bench.street import Street, clear, write_drive
from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.map import MAP, Map
from vpr_complement.maps.matcher import Matcher
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.techniques.methods.hog import Hog


def test_places_are_sampled_by_travel(tmp_path):
    drive = [0, 0, 0.4, 0.9, 1, 1.5, 2.25, 2.25, 3.25]
    write_drive(tmp_path / 'ref', Street(5), ((x, clear) for x in drive))
    vpr('map', tmp_path / 'ref', '--out', tmp_path / 'map', '--techniques', 'hog', '--spacing', 1)
    assert Map(tmp_path / 'map').places.positions[:, 0].tolist() == [0, 1, 2.25, 3.25]
    vpr('map', tmp_path / 'ref', '--out', tmp_path / 'exact', '--techniques', 'hog', '--exact')
    assert len(Map(tmp_path / 'exact').places) == len(drive)


def test_too_many_places_are_refused_before_any_image_is_decoded(street, tmp_path, monkeypatch):
    monkeypatch.setattr('vpr_complement.maps.building.keyframes.MAX_PLACES', 39)
    command = 'map', street / 'ref', '--out', tmp_path, '--techniques', 'hog'
    with monkeypatch.context() as patch:
        patch.delattr('vpr_complement.maps.building.keyframes.decode')
        assert 'at most 39 places' in refusal(*command)
    assert '20 places' in vpr(*command, '--spacing', 2)


def test_the_library_takes_the_commands_flags_as_keywords(street, tmp_path):
    built = build_map(str(street / 'ref'), str(tmp_path / 'map'), ['relief'], spacing=2)
    assert (len(built.places), list(built.records)) == (20, ['relief'])
    with pytest.raises(VprError, match='unknown setting spaceing'):
        build_map(street / 'ref', tmp_path / 'other', 'relief', spaceing=2)


def test_turning_on_the_spot_makes_places():
    turns = [
        KeyframePolicy().takes(Pose(0, 0, 0, yaw), Pose(0, 0, 0, 3.1))
        for yaw in (-3.1, 2.5, math.nan)
    ]
    assert turns == [False, True, False]


def test_adding_a_technique_gives_the_map_that_building_with_both_does(street, tmp_path):
    for name in ('hog', 'cohog'):
        vpr('map', street / 'ref', '--out', tmp_path, '--techniques', name)
    assert files(tmp_path) == files(street / 'map')


def test_an_interrupted_map_resumes_where_it_stopped(street, tmp_path):
    totals = []

    def progress(items, description, total):
        totals.append((description, total))
        for number, item in enumerate(items):
            if description == 'Describing places' and total == 40 and number == 25:
                raise KeyboardInterrupt
            yield item

    def build():
        build_map(street / 'ref', tmp_path, 'hog,cohog', progress=progress)

    with pytest.raises(KeyboardInterrupt):
        build()
    assert 'unfinished' in refusal(
        'evaluate', tmp_path, street / 'query', '--out', tmp_path / 'run'
    )
    with (MAP.unfinished(tmp_path) / 'techniques/hog/rows.partial').open('ab') as file:
        file.write(b'half a row')
    build()
    assert totals[-1] == ('Describing places', 15)
    assert files(tmp_path) == files(street / 'map')


def test_a_killed_build_resumes(street, tmp_path):
    command = 'map', street / 'ref', '--out', tmp_path, '--techniques', 'hog,cohog'
    process = start_vpr(*command)
    until(lambda: (MAP.unfinished(tmp_path) / 'techniques').exists())
    process.kill()
    process.communicate()
    vpr(*command)
    assert files(tmp_path) == files(street / 'map')


def test_a_map_is_not_mixed_with_or_replaced_by_another_recording_unasked(street, own_map):
    command = 'map', street / 'query', '--out', own_map, '--techniques', 'hog'
    assert 'another recording' in refusal(*command)
    assert 'other settings' in refusal(
        'map', street / 'ref', '--out', own_map, '--techniques', 'hog', '--spacing', 2
    )
    assert 'unknown technique' in refusal(*command[:-1], 'sift', '--overwrite')
    assert files(own_map) == files(street / 'map')
    vpr(*command, '--overwrite')
    assert Map(own_map).map_id != Map(street / 'map').map_id


def test_changed_settings_are_refused(own_map):
    manifest = json.loads((own_map / 'map.json').read_text())
    manifest['techniques']['cohog']['settings']['min_entropy'] = 0.5
    (own_map / 'map.json').write_text(json.dumps(manifest))
    with pytest.raises(VprError, match='weights or settings have changed'):
        Matcher(Map(own_map))


@pytest.mark.networks
def test_changed_weights_are_refused(corridor_map, tmp_path):
    own = shutil.copytree(corridor_map, tmp_path / 'map')
    with (own / 'networks/resnet50_gem.onnx').open('r+b') as file:
        file.seek(10**6)
        file.write(b'other weights')
    assert Matcher(Map(own), ['pyramid']).names == ['pyramid']
    with pytest.raises(VprError, match='weights or settings have changed'):
        Matcher(Map(own), ['gem'])


def test_code_that_describes_otherwise_is_refused(street, monkeypatch):
    describe = Hog.describe
    monkeypatch.setattr(Hog, 'describe', lambda self, view: describe(self, view)[::-1])
    with pytest.raises(VprError, match='comes out differently'):
        Matcher(Map(street / 'map'))


@pytest.mark.parametrize('name', ['map.json', 'places.npy', 'techniques/hog/descriptors.npy'])
def test_a_truncated_map_is_called_damaged(street, own_map, name):
    (own_map / name).write_bytes((own_map / name).read_bytes()[:200])
    assert 'damaged' in refusal(
        'evaluate', own_map, street / 'query', '--out', own_map.parent / 'run'
    )
