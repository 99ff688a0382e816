"""Tables of numbers as people save them: any usual separator, letter case or decimal mark.

A table is read line by line, so that a long one takes no more memory than a short one.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.stamps import SECOND, Stamp

MAX_BYTES, MAX_LINES = 2**29, 5_000_000
"""Enough for almost seven hours of poses at 200 Hz."""
_MAX_LINE_LENGTH = 100_000
_HEADER_WITHIN = 50
_SEPARATORS = ',;\t| '

_BLANKS = {'', 'nan', '-nan', 'na', 'n/a', '#n/a', 'null', 'none', '-'}
_NUMBER = re.compile(r'[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?')
_DECIMAL_COMMA = re.compile(r'[+-]?\d+,\d+([eE][+-]?\d+)?')
_MAY_BE_THOUSANDS = re.compile(r'[+-]?[1-9]\d{0,2},\d{3}')
_ISO_DATE = re.compile(r'(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)?')
_UNIT = re.compile(r'\s*[\[(] *([^\])]*?) *[\])]')
_NANOSECONDS = {'ms': 10**6, 'us': 10**3, 'µs': 10**3, 'ns': 1}


@dataclass(frozen=True)
class Table:
    """Where a file's rows start, and how to split them into named cells."""

    path: Path
    names: Sequence[str]
    """The columns, in lower case."""
    separator: str = ' '
    header_line: int = 0
    """The number of the header's line; 0 for a file without one."""
    units: Mapping[str, str] = field(default_factory=dict)
    """What the header gives in brackets after a column's name."""

    def __iter__(self) -> Iterator['Row']:
        """Read the rows, skipping comments and empty rows."""
        width = len(self.names)
        for line, cells in self._cells():
            # Between spaces, an empty cell cannot be seen and would shift those after it.
            if any(cells[width:]) or (self.separator == ' ' and len(cells) < width):
                problem = f'{len(cells)} cells stand under {width} columns'
                raise Row(self, line, {}).error(problem)
            cells += [''] * (width - len(cells))
            yield Row(self, line, dict(zip(self.names, cells, strict=False)))

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(_lines(self.path), self.header_line, None)
        for line, cells in enumerate(
            _split(self.path, lines, self.separator), self.header_line + 1
        ):
            if any(cells) and not cells[0].startswith('#'):
                yield line, cells

    @cached_property
    def decimal_comma(self) -> bool:
        """Whether some number has a comma that cannot be a thousands separator."""
        commas = (cell for _, cells in self._cells() for cell in cells if ',' in cell)
        return any(
            _DECIMAL_COMMA.fullmatch(c) and not _MAY_BE_THOUSANDS.fullmatch(c) for c in commas
        )

    def scale(self, column: str, factors: Mapping[str, float]) -> float:
        """Give the factor for a column's unit, or 1 if the header gives none."""
        unit = self.units.get(column)
        if unit and unit not in factors:
            raise VprError(
                f'{self.path}, line {self.header_line}: {column} is in {unit}, '
                f'and the units that are read for it are {choices(factors)}'
            )
        return factors[unit] if unit else 1.0


class Row(NamedTuple):
    """One line of a table, by column name."""

    table: Table
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> VprError:
        """Make an error that names this line."""
        return VprError(f'{self.table.path}, line {self.line}: {problem}')

    def _plain(self, column: str) -> str:
        """Give a number as Python writes it; nothing for an empty cell or an absent column."""
        text = self.cells.get(column, '')
        plain = text.replace('\N{MINUS SIGN}', '-')
        if self.table.decimal_comma and (
            ',' in plain or _MAY_BE_THOUSANDS.fullmatch(plain.replace('.', ','))
        ):
            plain = plain.translate(str.maketrans(',.', '.,'))
        if _NUMBER.fullmatch(plain) and math.isfinite(float(plain)):
            return plain
        if is_blank(text):
            return ''
        raise self.error(
            f'{column} is {text!r}; write a plain number such as 1234.5, '
            'with one decimal mark throughout and no thousands separator'
        )

    def number(self, column: str, default: float = math.nan) -> float:
        """Read a number, or give the default for an empty cell."""
        return float(self._plain(column) or default)

    def stamp(self, column: str) -> Stamp:
        """Read a time: an ISO 8601 date, a count of the header's unit, or as `to_stamp` does."""
        text = self.cells[column]
        if match := _ISO_DATE.fullmatch(text):
            try:
                date = datetime.fromisoformat(match[1] + (match[3] or '').replace('Z', '+00:00'))
            except ValueError as error:
                raise self.error(f'{column} is {text!r}: {error}') from error
            whole = date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
            value = int(whole) + Decimal(match[2] or 0)
        else:
            value = Decimal(self._plain(column) or -1)
            if text.isdecimal() and (unit := self.table.units.get(column)) in _NANOSECONDS:
                value = value * _NANOSECONDS[unit] / SECOND
        if (stamp := to_stamp(value)) is None:
            raise self.error(f'{column} is {text!r}, which is no time that ROS holds')
        return stamp


def is_blank(cell: str) -> bool:
    """Say whether a cell holds nothing, in any of the ways in which programs write that."""
    return cell.lower() in _BLANKS


def to_stamp(value: Decimal) -> Stamp | None:
    """Take seconds, or ms, us or ns since 1970. Give None for a time that ROS cannot hold."""
    while value >= 10**11:  # As seconds, that is the year 5138.
        value /= 1000
    return round(value * SECOND) if 0 <= value < 2**31 else None


def find_table(
    path: Path,
    is_header: Callable[[set[str]], bool],
    used: Iterable[str],
    aliases: Mapping[str, str],
) -> Table | None:
    """Find the first line that `is_header` accepts. Refuse a file that is over the limits.

    `used` names the columns that will be read, and `aliases` gives other spellings of them.
    """
    _check_size(path)
    for number, line in enumerate(islice(_lines(path), _HEADER_WITHIN), 1):
        # A header may be written as a comment, and a unit belongs to the name before it.
        header = _UNIT.sub(lambda unit: f'[{unit[1].replace(" ", "")}]', line.lower().lstrip('#% '))
        for separator in _SEPARATORS:
            columns = [cell.partition('[') for cell in next(_split(path, [header], separator))]
            names = [name.lstrip('# ') for name, _, _ in columns]
            names = [aliases.get(name, name) for name in names]
            if not is_header(set(names)):
                continue
            units = {name: cell[2].rstrip(']') for name, cell in zip(names, columns, strict=True)}
            # A column that is not read may come twice, as a speed in two units does.
            if twice := sorted(name for name in used if names.count(name) > 1):
                raise VprError(f'{path}, line {number}: the column {twice[0]} stands twice')
            table = Table(path, names, separator, number, units)
            if fitted := _fit_comment(table) if line.lstrip().startswith('#') else table:
                return fitted
    return None


def count_columns(path: Path, separator: str = ' ', header_line: int = 0) -> int:
    """Count the cells of the first row; 0 if there is none."""
    return next((len(cells) for _, cells in Table(path, (), separator, header_line)._cells()), 0)


def _fit_comment(table: Table) -> Table | None:
    """Give the table under a comment, whose rows need not be separated as the comment is.

    A sentence that merely mentions the columns is no header, and does not fit the rows.
    """
    for separator in table.separator + _SEPARATORS:
        count = count_columns(table.path, separator, table.header_line)
        if count in (0, len(table.names)) or (count > 1 and separator == table.separator != ' '):
            return Table(table.path, table.names, separator, table.header_line, table.units)
    return None


def _check_size(path: Path) -> None:
    remedy = 'keep fewer rows, or split the recording'
    if path.stat().st_size > MAX_BYTES:
        raise VprError(f'{path} is larger than the limit of {MAX_BYTES >> 20} MiB; {remedy}')
    if next(islice(_lines(path), MAX_LINES + _HEADER_WITHIN, None), None):
        raise VprError(f'{path} has more than the limit of {MAX_LINES:,} rows; {remedy}')


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding='utf-8-sig') as file:
            while line := file.readline(_MAX_LINE_LENGTH):
                if len(line) == _MAX_LINE_LENGTH:
                    raise VprError(f'{path} has a line of over {_MAX_LINE_LENGTH:,} characters')
                yield line
    except UnicodeDecodeError as error:
        raise VprError(f'{path} is not UTF-8 text; save it as UTF-8') from error


def _split(path: Path, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == ' ':
        lines = (' '.join(line.partition('#')[0].split()) for line in lines)
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=separator != ' '):
            yield [cell.strip() for cell in cells]
    except csv.Error as error:
        raise VprError(f'{path}: {error}') from error
