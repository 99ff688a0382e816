"""Bags as recorders really leave them. Frame n is noise from the seed n, taken at x = n."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import SeekingReader
from mcap.writer import CompressionType, Writer
from recordings import START, STORE, TICK, image, pose, record
from rosbags.rosbag2 import CompressionMode
from support import refusal, start_vpr

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode


def pixels(number):
    return np.random.default_rng(number).integers(256, size=(80, 80), dtype=np.uint8)


def messages(numbers):
    for number in numbers:
        stamp = START + number * TICK
        yield '/pose', stamp, pose(stamp, number)
        yield '/image', stamp, image(stamp, pixels(number))


def read(path):
    """Give the numbers of a bag's frames, having checked their pixels and poses."""
    source, numbers = open_source(path), []
    for frame in source.frames():
        numbers.append((frame.stamp - START) // TICK)
        assert np.array_equal(decode(frame.picture), pixels(numbers[-1]))
        assert source.truth.at(frame.stamp).x == numbers[-1]
    return numbers


def bare_mcap(path, numbers, **options):
    """Write with MCAP's own library, in small chunks and without type definitions."""
    with path.open('wb') as file:
        writer, channels = Writer(file, chunk_size=10_000, **options), {}
        writer.start('ros2')
        for topic, time, message in messages(numbers):
            kind = message.__msgtype__
            if topic not in channels:
                schema = writer.register_schema(kind, '', b'')
                channels[topic] = writer.register_channel(topic, 'cdr', schema)
            writer.add_message(
                channels[topic], time, bytes(STORE.serialize_cdr(message, kind)), time
            )
        writer.finish()
    return path


def storage_file(bag):
    return next(file for file in bag.iterdir() if file.name != 'metadata.yaml')


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
@pytest.mark.parametrize('mode', [None, 'FILE', 'MESSAGE'])
@pytest.mark.parametrize('metadata', ['whole', 'absent', 'empty'])
def test_a_split_bag_is_read_in_order_however_compressed(tmp_path, storage, mode, metadata):
    bag, names = tmp_path / 'bag', []
    bag.mkdir()
    for part in range(11):
        made = tmp_path / f'bag_{part}'
        record(made, messages([2 * part, 2 * part + 1]), storage, mode and CompressionMode[mode])
        names.append(storage_file(made).name)
        shutil.move(made / names[-1], bag)
    if metadata != 'absent':
        content = yaml.safe_load((made / 'metadata.yaml').read_text())
        content['rosbag2_bagfile_information']['relative_file_paths'] = names
        (bag / 'metadata.yaml').write_text(yaml.dump(content) if metadata == 'whole' else '')
    assert read(bag) == list(range(22))
    assert not open_source(bag).faults


def test_a_missing_part_is_named(tmp_path):
    storage_file(bag := record(tmp_path / 'bag', messages([0]))).unlink()
    assert 'lacks bag.mcap' in refusal('inspect', bag)


@pytest.mark.parametrize(
    'options', [{}, {'use_chunking': False}, {'compression': CompressionType.LZ4}]
)
def test_an_mcap_needs_no_type_definitions_or_index(tmp_path, options):
    assert read(bare_mcap(tmp_path / 'a.mcap', range(5), **options)) == list(range(5))


def test_a_db3_of_humble_has_no_type_definitions(tmp_path):
    bag = record(tmp_path / 'bag', messages(range(3)), 'sqlite3')
    with closing(sqlite3.connect(storage_file(bag))) as database:
        database.executescript(
            'DROP TABLE message_definitions; UPDATE schema SET schema_version = 3'
        )
    assert read(bag) == [0, 1, 2]


@given(
    st.floats(0.1, 0.9999),
    st.sampled_from([CompressionType.NONE, CompressionType.ZSTD]),
    st.sampled_from([0, 4096]),
)
def test_a_cut_mcap_gives_every_frame_of_its_whole_chunks(tmp_path_factory, share, packing, zeros):
    file = bare_mcap(tmp_path_factory.mktemp('cut') / 'a.mcap', range(30), compression=packing)
    with file.open('rb') as whole:
        chunks = SeekingReader(whole).get_summary().chunk_indexes
    size = int(share * file.stat().st_size)
    # A file system may have grown the file without having written its end.
    file.write_bytes(file.read_bytes()[:size] + bytes(zeros))
    kept = [each for each in chunks if each.chunk_start_offset + each.chunk_length <= size]
    assert read(file) == list(range((kept[-1].message_end_time - START) // TICK + 1))


@given(st.floats(0.3, 0.9999))
@settings(max_examples=20)
def test_a_cut_db3_gives_the_frames_before_the_cut(tmp_path_factory, share):
    bag = record(tmp_path_factory.mktemp('cut') / 'bag', messages(range(30)), 'sqlite3')
    (bag / 'metadata.yaml').unlink()
    whole = storage_file(bag).read_bytes()
    cut = whole[: int(share * len(whole)) // 4096 * 4096]  # SQLite writes whole pages.
    storage_file(bag).write_bytes(cut)
    there = sum(pixels(number).tobytes()[-16:] in cut for number in range(30))
    numbers = read(bag)
    assert numbers == list(range(len(numbers)))
    assert there - 2 <= len(numbers) == len(open_source(bag)) <= there
    assert 'cut short' in open_source(bag).faults[0]


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    bag = record(tmp_path / 'bag', messages(range(6)), 'sqlite3')
    with closing(sqlite3.connect(storage_file(bag), isolation_level=None)) as database:
        late = database.execute('SELECT * FROM messages WHERE id > 4').fetchall()
        database.executescript('DELETE FROM messages WHERE id > 4; PRAGMA journal_mode = WAL')
        database.executemany('INSERT INTO messages VALUES (?, ?, ?, ?)', late)
        crashed = shutil.copytree(
            bag, tmp_path / 'crashed', ignore=shutil.ignore_patterns('*.yaml')
        )
    assert read(crashed) == list(range(6))


def test_a_power_loss_while_splitting_and_compressing_is_reported_and_loses_no_more(tmp_path):
    first = bare_mcap(tmp_path / 'b_0.mcap', range(4))
    (tmp_path / 'b_0.mcap.zstd').write_bytes(zstandard.compress(first.read_bytes()))
    first.unlink()
    second = bare_mcap(tmp_path / 'b_1.mcap', range(4, 8))
    (tmp_path / 'b_1.mcap.zstd').write_bytes(zstandard.compress(second.read_bytes())[:500])
    (tmp_path / 'b_2.mcap').touch()
    assert read(tmp_path) == list(range(8))
    process = start_vpr('bag', tmp_path, '--out', tmp_path / 'mended')
    (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, 'b_2.mcap is cut short' in line) == (0, True)
    assert read(tmp_path / 'mended') == list(range(8))


def test_damage_inside_a_finished_bag_is_refused_and_not_taken_for_its_end(tmp_path):
    file = bare_mcap(tmp_path / 'a.mcap', range(9), compression=CompressionType.NONE)
    file.write_bytes(file.read_bytes().replace(pixels(4).tobytes(), bytes(6400)))
    with pytest.raises(VprError, match=r'a\.mcap is not a readable bag: crc'):
        read(file)


def test_a_ros_1_bag_without_its_index_is_refused_with_the_remedy(data, tmp_path):
    (tmp_path / 'a.bag').write_bytes((data / 'bags/t265.bag').read_bytes()[:3_000_000])
    assert 'rosbag reindex' in refusal('inspect', tmp_path / 'a.bag')


@given(st.binary(max_size=60))
@settings(max_examples=20)
def test_a_corrupt_message_is_one_unreadable_frame(tmp_path_factory, junk):
    listed = list(messages(range(3)))
    listed[3] = '/image', START + TICK, b'\0\1\0\0' + junk
    frames = list(open_source(record(tmp_path_factory.mktemp('junk') / 'bag', listed)).frames())
    assert len(frames) == 3
    assert np.array_equal(decode(frames[2].picture), pixels(2))
    with pytest.raises(UnreadableImageError):
        decode(frames[1].picture)
