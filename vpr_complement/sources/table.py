"""Tables of numbers as people save them: any usual separator, letter case or decimal mark."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import read_text
from vpr_complement.core.trajectory import SECOND, Stamp

_HEADER_WITHIN = 50
_BLANKS = {'', 'nan', 'na', 'n/a', '#n/a', 'null', 'none', '-'}
_NUMBER = re.compile(r'[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?')
_DECIMAL_COMMA = re.compile(r'[+-]?\d+,\d+([eE][+-]?\d+)?')
_MAY_BE_THOUSANDS = re.compile(r'[+-]?[1-9]\d{0,2},\d{3}')
_ISO_DATE = re.compile(r'(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)?')


@dataclass(frozen=True)
class Row:
    """One line of a table, by lower-case column name."""

    path: Path
    line: int
    cells: dict[str, str]
    decimal_comma: bool

    def error(self, problem: str) -> VprError:
        """Make an error that names this line."""
        return VprError(f'{self.path}, line {self.line}: {problem}')

    def decimal(self, column: str) -> Decimal | None:
        """Read a number exactly; None for an empty cell or an absent column."""
        text = self.cells.get(column, '')
        if text.lower() in _BLANKS:
            return None
        plain = text.replace('\N{MINUS SIGN}', '-')
        if self.decimal_comma and (
            ',' in plain or _MAY_BE_THOUSANDS.fullmatch(plain.replace('.', ','))
        ):
            plain = plain.translate(str.maketrans(',.', '.,'))
        if not _NUMBER.fullmatch(plain) or math.isinf(float(plain)):
            raise self.error(
                f'{column} is {text!r}; write a plain number such as 1234.5, '
                'with one decimal mark throughout and no thousands separator'
            )
        return Decimal(plain)

    def number(self, column: str, default: float = math.nan) -> float:
        """Read a number, or give the default for an empty cell."""
        value = self.decimal(column)
        return default if value is None else float(value)

    def stamp(self, column: str) -> Stamp:
        """Read a time: seconds, an ISO 8601 date, or ms, us or ns since 1970."""
        if match := _ISO_DATE.fullmatch(self.cells[column]):
            try:
                date = datetime.fromisoformat(match[1] + (match[3] or '').replace('Z', '+00:00'))
            except ValueError as error:
                raise self.error(f'{column} is {match[0]!r}: {error}') from error
            whole = date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
            value: Decimal | None = int(whole) + Decimal(match[2] or 0)
        else:
            value = self.decimal(column)
        while value is not None and value >= 10**11:  # As seconds, that is the year 5138.
            value /= 1000
        if value is None or not 0 <= value < 2**31:
            raise self.error(f'{column} is {self.cells[column]!r}, which is no time that ROS holds')
        return round(value * SECOND)


def read_table(
    path: Path, is_header: Callable[[set[str]], bool], aliases: dict[str, str], expected: str
) -> list[Row]:
    """Read the rows under the first line that `is_header` accepts, skipping empty ones."""
    text = read_text(path)
    try:
        for number, line in enumerate(text.split('\n', _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
            for separator in ',;\t| ':
                names = [_column(cell, aliases) for cell in _split([line[:10_000]], separator)[0]]
                if is_header(set(names)):
                    return _rows(path, text, number, names, separator)
    except csv.Error as error:
        raise VprError(f'{path}: {error}') from error
    raise VprError(f'{path} has no header line with the columns {expected}')


def _column(cell: str, aliases: dict[str, str]) -> str:
    name = cell.lower().lstrip('# ').strip()
    return aliases.get(name, name)


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in cells] for cells in reader]


def _rows(path: Path, text: str, header: int, names: list[str], separator: str) -> list[Row]:
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise VprError(f'{path}, line {header}: the column {twice[0]} stands twice')
    body = _split(io.StringIO(text).readlines()[header:], separator)
    commas = [cell for cells in body for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    decimal_comma = any(not _MAY_BE_THOUSANDS.fullmatch(cell) for cell in commas)
    rows = []
    for line, cells in enumerate(body, header + 1):
        if not any(cells) or cells[0].startswith('#'):
            continue
        padded = cells + [''] * len(names)
        row = Row(path, line, dict(zip(names, padded, strict=False)), decimal_comma)
        if any(cells[len(names) :]):
            raise row.error(f'{len(cells)} cells stand under {len(names)} columns')
        rows.append(row)
    return rows
