from dataclasses import dataclass

import pytest

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically, locked
from vpr_complement.core.settings import make_settings, setting


@dataclass(frozen=True)
class Example:
    count: int = setting(2, 'a count', 1, 8)
    gap: float = setting(1.0, 'a gap')
    names: tuple[str, ...] = setting((), 'some names')
    flag: bool = setting(False, 'a flag')


def test_settings_take_what_people_write():
    written = {'count': '3', 'gap': 2, 'names': 'HOG, gem', 'flag': 'True', 'other': 1}
    assert make_settings(Example, written) == Example(3, 2.0, ('hog', 'gem'), True)


@pytest.mark.parametrize(
    'written', [{'count': 2.5}, {'count': 9}, {'gap': 'nan'}, {'gap': '1,5'}, {'flag': 'perhaps'}]
)
def test_a_bad_setting_is_named(written):
    with pytest.raises(VprError, match=next(iter(written))):
        make_settings(Example, written)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / 'file').write_text('old')
    with pytest.raises(OSError, match='full'), atomically(tmp_path / 'file') as scratch:
        scratch.write_text('half')
        raise OSError('full')
    assert [path.read_text() for path in tmp_path.iterdir()] == ['old']


def test_a_second_writer_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(VprError, match='another process'), locked(tmp_path):
        pass
