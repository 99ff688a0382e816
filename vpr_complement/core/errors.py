"""The errors that a user can mend. Each prints as one line."""

from collections.abc import Iterable


class VprError(Exception):
    """Bad input or a missing requirement; the message names the file and the cause."""

    def __str__(self) -> str:
        return ' '.join(super().__str__().splitlines())


class UnreadableImageError(VprError):
    """One frame cannot be decoded. The frames around it may be fine."""


def choices(names: Iterable[object]) -> str:
    """List the alternatives for an error message."""
    return ', '.join(sorted(map(str, names))) or 'none'
