"""The measures of Waheed et al. (2021), from the 2x2 table of two techniques' hits."""

from typing import NamedTuple


def share(part: float, whole: float) -> float | None:
    """Divide; None if there is nothing to take a share of."""
    return part / whole if whole else None


class Table(NamedTuple):
    """How many of the frames that two techniques share each of them got right."""

    both: int
    only_first: int
    only_second: int
    neither: int

    @property
    def n(self) -> int:
        """The frames that both answered."""
        return sum(self)

    @property
    def mape(self) -> float | None:
        """The recall of an oracle that picks between the two answers (Eq. 7)."""
        return share(self.n - self.neither, self.n)

    @property
    def complementarity(self) -> float | None:
        """The share of the first's misses that the second gets right (Eq. 1)."""
        return share(self.only_second, self.only_second + self.neither)

    def swapped(self) -> 'Table':
        """Give the table with the second technique first."""
        return Table(self.both, self.only_second, self.only_first, self.neither)
