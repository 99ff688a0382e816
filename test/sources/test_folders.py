import csv
import io
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.stamps import SECOND
from vpr_complement.maps.building.keyframe_policy import KeyframePolicy
from vpr_complement.maps.building.keyframes import select_keyframes
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.source import SourceOptions

START = 1_700_000_000 * SECOND
CLEAN = 'image,stamp,x,y,yaw\n1.png,1700000000.5,1.5,-2,0\n2.png,1700000001,1234.25,0,0.5\n'


@pytest.fixture
def folder(tmp_path):
    for name in ('1.png', '2.png', '10.PNG'):
        (tmp_path / name).write_bytes(cv2.imencode('.png', np.zeros((4, 4), np.uint8))[1].tobytes())
    (tmp_path / 'notes.txt').write_text('stray')
    (tmp_path / '._1.png').write_text('stray')
    return tmp_path


def truth_of(folder, text, **options):
    (folder / 'poses.csv').write_text(text, encoding='utf-8', newline='')
    return list(open_source(folder, SourceOptions(**options)).truth.samples())


@pytest.mark.parametrize(
    'text',
    [
        CLEAN,
        '\ufeff' + CLEAN.replace('\n', '\r\n'),
        CLEAN.replace('\n', '\r'),
        CLEAN.replace('\n', '\r\r\n'),
        CLEAN.replace('\n2.png', '\nNaN,NaN,NaN,NaN,NaN\n2.png'),
        CLEAN.replace('image,stamp,x,y,yaw', '#  image , stamp[s],x  ( m ) ,y(m),  yaw [rad] '),
        CLEAN.replace('yaw', 'yaw,speed (m/s),speed (km/h)'),
        CLEAN.replace(',', '\t'),
        CLEAN.replace(',', ', '),
        CLEAN.replace(',', ';').replace('.5', ',5').replace('.25', ',25'),
        CLEAN.replace('image,stamp,x,y,yaw', 'Filename,Timestamp,X (m),Y (m),YAW'),
        'Drive of 3 May,,\n\n' + CLEAN.replace('\n2.png', '\n,,,,\n2.png') + '\n\n',
        CLEAN.replace('1700000000.5', '1700000000500').replace('1700000001', '1700000001000000000'),
        CLEAN.replace('1700000000.5', '2023-11-14T22:13:20.5Z').replace(
            '1700000001', '2023-11-14 23:13:21+01:00'
        ),
        'y,x,note,image,yaw,stamp\n0,1234.25,"a, b",2.png,0.5,1700000001\n'
        '-2,1.5,,1.png,0,1700000000.5',
    ],
)
def test_poses_as_people_save_them(folder, text):
    expected = [
        (START + SECOND // 2, Pose(1.5, -2, 0, 0)),
        (START + SECOND, Pose(1234.25, 0, 0, 0.5)),
    ]
    assert truth_of(folder, text) == expected


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('image;x;y\n1.png;1,234;0\n', r"line 2: x is '1,234'"),
        ('image,x,y\n1.png,1,5,2,5\n', 'line 2: 5 cells stand under 3 columns'),
        ('image,x,y\n1.png,1,\n', 'both x and y'),
        ('image,x,y\n3.png,1,2\n', "no image '3.png'"),
        ('image,x,y,yaw\n1.png,1,2,90\n', 'not degrees'),
        ('image,stamp,x,y\n1.png,1.7E+09,0,0\n2.png,1.7E+09,1,0\n', 'rounded the stamps'),
        ('image,stamp,x,y\n1.png,01/02/2024,0,0\n', "stamp is '01/02/2024'"),
        ('image,x,x,y\n1.png,0,0,0\n', 'x stands twice'),
        ('image,x (ft),y (ft)\n1.png,0,0\n', 'x is in ft'),
        ('image x y z\n1.png 0 0\n', 'line 2: 3 cells stand under 4 columns'),
        ('a,b\n1,2\n', 'no header line'),
        ('image,x,y\n', 'no rows'),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_its_cause(folder, text, cause):
    with pytest.raises(VprError, match=cause):
        truth_of(folder, text)


def test_a_row_without_coordinates_is_a_frame_without_truth(folder):
    samples = truth_of(folder, 'image,x,y\n1.png,0,0\n2.png,,\n10.PNG,2,0\n')
    assert [pose and pose.x for _, pose in samples] == [0, None, 2]


def test_without_poses_images_come_in_natural_order(folder):
    assert [frame.name for frame in open_source(folder).frames()] == ['1.png', '2.png', '10.PNG']


def test_places_far_apart_and_unstamped_are_no_route(folder):
    for step, route in ((1, True), (1000, False)):
        truth_of(folder, f'image,x,y\n1.png,0,0\n2.png,{step},0\n')
        assert open_source(folder).is_route == route


def test_poses_in_file_names(tmp_path):
    (tmp_path / '@0584744.97@4476709.92@17@T@.jpg').write_bytes(b'')
    assert open_source(tmp_path).truth.known()[0][1][:2] == (584744.97, 4476709.92)


@pytest.mark.parametrize(
    'text',
    [
        '# ground truth\n1700000000.0 0 0 0 0 0 1 1\n1700000001.0 4 0 0 0 0 1 1\n',
        '#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], '
        f'q_RS_z []\n{START},0,0,0,1,0,0,1\n{START + SECOND},4,0,0,1,0,0,1\n',
    ],
    ids=['TUM', 'EuRoC'],
)
def test_a_trajectory_file_replaces_the_folders_truth(folder, text):
    (folder / 'poses.csv').write_text(CLEAN)
    (folder / 'truth.txt').write_text(text)
    source = open_source(folder, SourceOptions(truth=str(folder / 'truth.txt')))
    assert source.truth.at(next(source.frames()).stamp) == pytest.approx((2, 0, 0, math.pi / 2))


@given(
    st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 2), min_size=1, max_size=5),
    st.permutations(['image', 'stamp', 'x', 'y']),
    st.sampled_from(',;\t'),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([10**9, 10**6, 10**3, 1]),
)
def test_whatever_the_csv_module_writes_is_read_back(
    tmp_path_factory, points, columns, separator, quoting, unit
):
    folder = tmp_path_factory.mktemp('table')
    (folder / 'a, b.png').touch()
    text = io.StringIO()
    table = csv.DictWriter(text, columns, delimiter=separator, quoting=quoting)
    table.writeheader()
    for n, (x, y) in enumerate(points):
        table.writerow({'image': 'a, b.png', 'stamp': (START + n * SECOND) // unit, 'x': x, 'y': y})
    read = [(stamp, pose[:2]) for stamp, pose in truth_of(folder, text.getvalue())]
    assert read == [(START + n * SECOND, point) for n, point in enumerate(points)]


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.text(',;"\n\r\0 .-e9#', max_size=4))
@settings(max_examples=300)
def test_a_mangled_table_gives_finite_poses_or_an_error_that_names_it(
    tmp_path_factory, at, cut, junk
):
    folder = tmp_path_factory.mktemp('table')
    for name in ('1.png', '2.png'):
        (folder / name).touch()
    try:
        samples = truth_of(folder, CLEAN[:at] + junk + CLEAN[at + cut :])
    except VprError as error:
        assert 'poses.csv' in str(error)
    else:
        assert np.isfinite([pose[:3] for _, pose in samples if pose]).all()


def write_images(folder, names):
    for name in names:
        cv2.imwrite(str(folder / name), np.arange(16, dtype=np.uint8).reshape(4, 4))
    return folder


def poses_of(source):
    return np.array([source.truth.at(frame.stamp) for frame in source.frames()])


def test_the_heading_in_names_is_a_compass_bearing(tmp_path):
    name = '@054438{}.51@4172758.25@10@S@037.70098@-122.49646@pano@@{}@@@@201606@@.jpg'
    write_images(tmp_path, (name.format(*each) for each in enumerate([0, 90, 225.0, ''])))
    yaws = np.degrees(poses_of(open_source(tmp_path))[:, 3])
    assert yaws == pytest.approx([90, 0, -135, math.nan], nan_ok=True)


def test_degrees_in_names_become_metres(tmp_path):
    write_images(tmp_path, (f'@{10 + n / 1000:.6f}@45.000000@.png' for n in range(3)))
    source = open_source(tmp_path)
    # At 45 degrees, a degree of longitude is 78,847 m.
    expected = np.array([[0, 0, 0], [78.847, 0, 0], [157.694, 0, 0]])
    assert poses_of(source)[:, :3] == pytest.approx(expected, abs=0.01)
    assert source.local.origin[:2] == (45, 10)


@pytest.mark.parametrize(('start', 'step'), [(10, 1), (10, 0.4), (0, 0.01), (584000, 0.001)])
def test_metres_in_names_stay_metres(tmp_path, start, step):
    points = [(start + n * step, start) for n in range(4)]
    write_images(tmp_path, (f'@{x:.6f}@{y:.6f}@.png' for x, y in points))
    assert poses_of(open_source(tmp_path))[:, :2] == pytest.approx(np.array(points))


def test_names_with_the_latitude_first_are_refused(tmp_path):
    write_images(tmp_path, (f'@36.59905{n}@120.430000@.png' for n in range(3)))
    with pytest.raises(VprError, match='name them @longitude@latitude@'):
        open_source(tmp_path)


@pytest.mark.parametrize('listed', [False, True])
def test_every_view_from_one_position_is_a_place(tmp_path, listed):
    views = {f'@{30 * x}@0@17@T@@@p@{n}@@.png': 30 * x for x in range(3) for n in range(12)}
    write_images(tmp_path, views)
    if listed:
        rows = ''.join(f'{name},{x},0\n' for name, x in views.items())
        (tmp_path / 'poses.csv').write_text('image,x,y\n' + rows)
    source = open_source(tmp_path)
    assert len(select_keyframes(source, KeyframePolicy.default(source)).places) == 36


@pytest.mark.parametrize('name', ['170000000{}.5.png', '170000000{}500000000.png'])
def test_stamps_in_names_go_with_a_trajectory(tmp_path, name):
    write_images(tmp_path, map(name.format, range(3)))
    truth = tmp_path / 'truth.txt'
    truth.write_text(''.join(f'170000000{n} {2 * n} 0 0 0 0 0 1\n' for n in range(4)))
    source = open_source(tmp_path, SourceOptions(truth=str(truth)))
    assert (poses_of(source)[:, 0].tolist(), source.is_route) == ([1, 3, 5], True)


def test_a_table_may_give_stamps_alone(folder):
    samples = truth_of(folder, 'image,stamp\n2.png,7\n1.png,5\n')
    assert samples == [(5 * SECOND, None), (7 * SECOND, None)]
