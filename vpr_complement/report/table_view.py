"""A table as people read it: chosen columns, with titles and rounded figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vpr_complement.study.tables import Rows

NO_VALUE, NOT_RUN = '\N{EN DASH}', 'not run'
TEXT = 's'
_MOST_COLUMNS = 7


class Cell(NamedTuple):
    """A figure, and its interval if it has one."""

    text: str
    interval: str = ''


@dataclass(frozen=True)
class Column:
    """One key of a table's rows. If they also have KEY_low and KEY_high, that is its interval."""

    key: str
    title: str
    spec: str = '.1%'
    """As for `format`. The title gives the unit, so a percentage has no sign of its own."""
    absent: str = NO_VALUE

    def cell(self, row: Mapping[str, Any]) -> Cell:
        """Write a row's value."""
        if (value := row[self.key]) is None:
            return Cell(NOT_RUN if row.get('n') == 0 else self.absent)
        low, high = row.get(f'{self.key}_low'), row.get(f'{self.key}_high')
        interval = '' if low is None else f'({self._text(low)} to {self._text(high)})'
        return Cell(self._text(value), interval)

    def _text(self, value: Any) -> str:
        if self.spec == TEXT:
            return str(value)
        return format(value, self.spec).rstrip('%').replace('-', '\N{MINUS SIGN}')


@dataclass(frozen=True)
class TableView:
    """The first column names the rows."""

    name: str
    """That of its LaTeX file."""
    source: str
    """The table whose CSV file holds these figures, unrounded."""
    title: str
    columns: Sequence[Column]
    rows: Rows
    marked: str = ''
    """The name of a row that stands out."""

    def cells(self) -> list[list[Cell]]:
        """Write every row."""
        return [[column.cell(row) for column in self.columns] for row in self.rows]

    def parts(self) -> Iterator['TableView']:
        """Split a table that has a column for each data set, so that each part fits on A4."""
        first, *others = self.columns
        for start in range(0, len(others), _MOST_COLUMNS - 1):
            name = f'{self.name}_{1 + start // (_MOST_COLUMNS - 1)}' if start else self.name
            yield replace(self, name=name, columns=[first, *others[start:][: _MOST_COLUMNS - 1]])
