"""A run's log: each frame's truth, hypotheses and answer, in SQLite. See docs/formats.md."""

import dataclasses
import itertools
import json
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import atomically
from vpr_complement.core.records import (
    IDENTITY,
    Answer,
    Fix,
    FrameRequest,
    Hypothesis,
    Pose,
    Selection,
    Truth,
)
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.poses import tum_line
from vpr_complement.evaluation.usage import Usage
from vpr_complement.geometry.places import Places

VERSION = 3
LOG = 'log.sqlite'
TRAJECTORY = 'trajectory.tum'

_SCHEMA = """
CREATE TABLE run (info TEXT NOT NULL, places BLOB NOT NULL);
CREATE TABLE frames (
    id INTEGER PRIMARY KEY, stamp INTEGER NOT NULL,
    expected TEXT NOT NULL, asleep TEXT NOT NULL, summoned TEXT NOT NULL, dropped INTEGER NOT NULL,
    right_places BLOB, x REAL, y REAL, z REAL, yaw REAL,
    selection TEXT, reason TEXT, place INTEGER,
    fix INTEGER, confidence REAL, accepted INTEGER, position_variance REAL, yaw_variance REAL);
CREATE TABLE hypotheses (
    frame INTEGER NOT NULL, technique TEXT NOT NULL,
    places BLOB NOT NULL, scores BLOB NOT NULL, evidence BLOB NOT NULL, latency REAL);
CREATE TABLE pictures (frame INTEGER NOT NULL, technique TEXT NOT NULL, jpeg BLOB NOT NULL);
"""
_ADDED = ('fix_pose', 'covariance', 'odometry', 'tilt', 'verified', 'passed_over')
"""Columns of `frames`. Version 1 has the tables above, and version 2 the first three of these. A
log is given those that it lacks when it is continued."""
_STATE = 'CREATE TABLE IF NOT EXISTS state (frame INTEGER NOT NULL, counts TEXT NOT NULL)'
_USAGE = 'CREATE TABLE IF NOT EXISTS usage (milliseconds REAL, megabytes REAL, processes INTEGER)'
_PRUNED, _MOST_PRUNED = 0.2, 2000
_TRAJECTORY_SHARE = 0.05
"""Beside a capped log, a trajectory over this share of the log's size loses its older half."""
_ARRAYS = '<u4', '<f4', '<f4'


@dataclass(frozen=True)
class RunInfo:
    """What a run was made from, and how it was scored."""

    map_id: int
    source: str
    radius: float | None
    """None where the right places came from a truth file."""
    heading: float
    route: bool
    techniques: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each one's `weights`, `descriptor_bytes` and chain of `networks`, where known."""
    mounting: Pose = IDENTITY
    """The pose of the camera on the base."""
    map_path: str = ''
    """As it was given. It may be private, so a page shows only its last part."""
    map_bytes: int | None = None
    camera: str = ''
    """The topic or name of the map's first camera."""


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise VprError(f'cannot use the run log {path}: {error}') from error


class RunLogWriter:
    """Appends frames. Each is committed alone, so a crash loses none that came before."""

    def __init__(self, run: Path, info: RunInfo, places: Places) -> None:
        self._path = run / LOG
        with _using(self._path):
            if not self._path.exists():
                with (
                    atomically(self._path) as scratch,
                    closing(sqlite3.connect(scratch)) as new,
                    new,
                ):
                    new.executescript(_SCHEMA)
                    row = json.dumps(dataclasses.asdict(info)), places.to_bytes()
                    new.execute('INSERT INTO run VALUES (?, ?)', row)
            self._database = sqlite3.connect(self._path)
            self._database.executescript('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;')
            self._database.execute(_STATE)
            self._database.execute(_USAGE)
            held = {row[1] for row in self._database.execute('PRAGMA table_info(frames)')}
            if lacking := [name for name in _ADDED if name not in held]:
                added = ''.join(f'ALTER TABLE frames ADD {name} BLOB;' for name in lacking)
                self._database.executescript(
                    f'BEGIN; {added} PRAGMA user_version = {VERSION}; COMMIT;'
                )
        self._trajectory = run / TRAJECTORY
        self._trajectory.touch()

    def append(self, frame: FrameRecord, pictures: Mapping[str, bytes]) -> None:
        """Write a frame. Its pictures are as `illustrate` gives them."""
        with _using(self._path), self._database as database:
            row = _frame_row(frame)
            marks = ', '.join('?' * len(row))
            number = database.execute(f'INSERT INTO frames VALUES (NULL, {marks})', row).lastrowid
            database.executemany(
                'INSERT INTO hypotheses VALUES (?, ?, ?, ?, ?, ?)',
                [
                    (number, name, *_blobs(each), each.latency)
                    for name, each in sorted(frame.hypotheses.items())
                ],
            )
            database.executemany(
                'INSERT INTO pictures VALUES (?, ?, ?)',
                [(number, *item) for item in pictures.items()],
            )
        if line := tum_line(frame):
            with self._trajectory.open('a') as file:
                file.write(line)

    def note_usage(self, usage: Usage) -> None:
        """Keep the latest figures of what the run takes."""
        with _using(self._path), self._database as database:
            database.execute('DELETE FROM usage')
            database.execute('INSERT INTO usage VALUES (?, ?, ?)', usage)

    def megabytes(self) -> float:
        """Give the space in use. That of deleted frames is used again."""
        with _using(self._path):
            size, pages, free = (
                self._database.execute(f'PRAGMA {name}').fetchone()[0]
                for name in ('page_size', 'page_count', 'freelist_count')
            )
        return float(size * (pages - free) / 1e6)

    def checkpoint(self, state: Any, *, prune: bool) -> None:
        """Keep what has been counted of all frames so far, and perhaps delete the oldest few."""
        with _using(self._path), self._database as database:
            first, last = _span(database)
            database.execute('DELETE FROM state')
            database.execute('INSERT INTO state VALUES (?, ?)', (last, json.dumps(state)))
            if prune:
                kept = [
                    min(last, first + _MOST_PRUNED, first + math.ceil(_PRUNED * (last - first)))
                ]
                first_kept = 'SELECT rowid FROM hypotheses WHERE frame >= ? ORDER BY rowid LIMIT 1'
                database.execute(f'DELETE FROM hypotheses WHERE rowid < ({first_kept})', kept)
                database.execute('DELETE FROM pictures WHERE frame < ?', kept)
                database.execute('DELETE FROM frames WHERE id < ?', kept)
        if prune and self._trajectory.stat().st_size > _TRAJECTORY_SHARE * 1e6 * self.megabytes():
            with self._trajectory.open('rb') as file, atomically(self._trajectory) as scratch:
                file.seek(self._trajectory.stat().st_size // 2)
                file.readline()
                scratch.write_bytes(file.read())

    def close(self) -> None:
        """Leave the log as one file, unless someone is reading it."""
        with closing(self._database) as database:
            database.execute('PRAGMA busy_timeout = 0')
            try:
                database.execute('PRAGMA journal_mode = DELETE')
            except sqlite3.OperationalError:
                return


class RunLog:
    """A run, opened for reading. It may still be growing."""

    def __init__(self, run: Path) -> None:
        self.path = run
        if not (run / LOG).is_file():
            raise VprError(
                f'there is no run at {run}; make one with vpr evaluate, replay or import'
            )
        with self._connect() as database:
            if database.execute('PRAGMA user_version').fetchone()[0] > VERSION:
                raise VprError(f'the run {run} is from a newer release of vpr_complement; upgrade')
            info, places = database.execute('SELECT info, places FROM run').fetchone()
            self._first, self._last = _span(database)
        fields = json.loads(info)
        self.info = RunInfo(**fields | {'mounting': Pose(*fields.get('mounting', IDENTITY))})
        self.places = Places.from_bytes(places)

    def __len__(self) -> int:
        return self._last - self._first + 1

    def __iter__(self) -> Iterator[FrameRecord]:
        return self.after(0)

    def checkpoint(self) -> tuple[int, Any]:
        """Give the id of the last frame that a checkpoint has counted, and its counts, if any."""
        row = self._only_row('state')
        return (row[0], json.loads(row[1])) if row else (0, None)

    def usage(self) -> Usage | None:
        """Give the processor time and memory that the run took, if they were measured."""
        return Usage(*row) if (row := self._only_row('usage')) else None

    def _only_row(self, table: str) -> Any:
        """Read a table of at most one row, which an older log may lack."""
        with self._connect() as database:
            kept = database.execute('SELECT 1 FROM sqlite_master WHERE name = ?', [table])
            return kept.fetchone() and database.execute(f'SELECT * FROM {table}').fetchone()

    def after(self, frame: int) -> Iterator[FrameRecord]:
        """Read the later frames that were there when the log was opened, in order."""
        with self._connect() as database:
            # Rows are in order of their frames, so neither end of a long log takes a search.
            before = 'SELECT rowid FROM hypotheses WHERE frame <= ? ORDER BY rowid DESC LIMIT 1'
            rows = database.execute(
                f'SELECT * FROM hypotheses WHERE rowid > coalesce(({before}), 0) ORDER BY rowid',
                [max(frame, self._first - 1)],
            )
            groups = itertools.groupby(rows, lambda row: row[0])
            number, group = next(groups, (None, iter(())))
            for row in database.execute(
                'SELECT * FROM frames WHERE id > ? AND id <= ? ORDER BY id', [frame, self._last]
            ):
                hypotheses = {}
                if number == row[0]:
                    hypotheses = {each[1]: _hypothesis(each[2:]) for each in group}
                    number, group = next(groups, (None, iter(())))
                yield _frame_record(row[1:], hypotheses, self.places)

    def techniques(self) -> list[str]:
        """Name the techniques that answered any frame."""
        with self._connect() as database:
            return sorted(
                row[0] for row in database.execute('SELECT DISTINCT technique FROM hypotheses')
            )

    def pictures(self) -> dict[int, dict[str, bytes]]:
        """Give the kept pictures by frame, counted from 0."""
        pictures: dict[int, dict[str, bytes]] = {}
        with self._connect() as database:
            for number, technique, jpeg in database.execute('SELECT * FROM pictures'):
                pictures.setdefault(number - self._first, {})[technique] = jpeg
        return pictures

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        path = self.path / LOG
        address = f'{path.resolve().as_uri()}?mode=ro'
        with _using(path), closing(sqlite3.connect(address, uri=True)) as database:
            yield database


def _span(database: sqlite3.Connection) -> tuple[int, int]:
    """Give the ids of the first and the last frame."""
    first, last = (
        database.execute(f'SELECT {end}(id) FROM frames').fetchone()[0] for end in ('min', 'max')
    )
    return first or 1, last or 0


def _blobs(hypothesis: Hypothesis) -> list[bytes]:
    arrays = hypothesis.places, hypothesis.scores, hypothesis.evidence
    return [array.astype(kind).tobytes() for array, kind in zip(arrays, _ARRAYS, strict=True)]


def _hypothesis(row: tuple[Any, ...]) -> Hypothesis:
    places, scores, evidence = map(np.frombuffer, row[:3], _ARRAYS)
    return Hypothesis(places, scores, evidence, _number(row[3]))


def _number(value: float | None) -> float:
    return math.nan if value is None else value  # SQLite stores NaN as NULL.


def _frame_row(frame: FrameRecord) -> list[Any]:
    request, truth, answer = frame.request, frame.truth, frame.answer
    groups = request.expected, request.asleep, request.summoned
    row: list[Any] = [
        request.stamp,
        *('+'.join(sorted(names)) for names in groups),
        request.dropped,
    ]
    row.append(truth.places.astype('<u4').tobytes() if truth else None)
    row += truth.pose if truth and truth.pose else [None] * 4
    if answer is None:
        return row + [None] * (8 + len(_ADDED))
    row += ['+'.join(answer.selection.techniques), answer.selection.reason, answer.place]
    if fix := answer.fix:
        row += [fix.place, fix.confidence, fix.accepted, fix.position_variance, fix.yaw_variance]
    arrays = fix and fix.pose, fix and fix.covariance, answer.odometry, fix and fix.tilt
    return (
        row
        + [None] * (0 if fix else 5)
        + [each and np.array(each, '<f8').tobytes() for each in arrays]
        + [fix and fix.verified, answer.passed_over]
    )


def _floats(blob: bytes) -> list[float]:
    return [math.nan if math.isnan(each) else each for each in np.frombuffer(blob, '<f8').tolist()]


def _frame_record(
    row: tuple[Any, ...], hypotheses: dict[str, Hypothesis], places: Places
) -> FrameRecord:
    def split(text: str) -> tuple[str, ...]:
        return tuple(text.split('+')) if text else ()

    expected, asleep, summoned = (frozenset(split(text)) for text in row[1:4])
    truth = answer = None
    if row[5] is not None:
        pose = None if row[6] is None else Pose(*map(_number, row[6:10]))
        truth = Truth(np.frombuffer(row[5], '<u4'), pose)
    if row[10] is not None:
        fix, added = None, [*row[18:], *[None] * len(_ADDED)]
        fix_pose, covariance, odometry, tilt, verified, passed_over = added[: len(_ADDED)]
        if fix_pose and covariance:
            numbers = Pose(*_floats(fix_pose)), tuple(_floats(covariance)), bool(verified)
            fix = Fix(row[13], row[14], bool(row[15]), *numbers, tuple(_floats(tilt or bytes(16))))
        elif row[13] is not None:  # In version 1, a fix has the pose of its place.
            variances = tuple(np.diag([row[16], row[16], row[17]]).flat)
            fix = Fix(row[13], row[14], bool(row[15]), places.pose(row[13]), variances)
        selection = Selection(split(row[10]), row[11])
        odometry = odometry and Pose(*_floats(odometry))
        answer = Answer(selection, row[12], fix, odometry, bool(passed_over))
    return FrameRecord(
        FrameRequest(row[0], expected, asleep, summoned, row[4]), hypotheses, truth, answer
    )
