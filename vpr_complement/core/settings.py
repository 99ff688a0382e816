"""Settings that are described once, and become both command-line flags and node parameters."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from vpr_complement.core.errors import VprError, choices

Value = TypeVar('Value', bool, int, float, str, tuple[str, ...], None)
Settings = TypeVar('Settings')


def setting(default: Value, description: str, least: float = 0, most: float = math.inf) -> Value:
    """Declare a field of a settings dataclass.

    Its type is that of its default. A default of None stands for a number that is worked out later.
    """
    metadata = {'description': description, 'least': least, 'most': most}
    return dataclasses.field(default=default, metadata=metadata)


def make_settings(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Build settings from what a user wrote, leaving those that are absent or None at default."""
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    given = [field for field in fields if values.get(field.name) is not None]
    return kind(**{field.name: _convert(field, values[field.name]) for field in given})


def refuse_unknown(values: Mapping[str, Any], *kinds: type) -> None:
    """Refuse a name that is a field of none of these settings classes."""
    known = {field.name for kind in kinds for field in dataclasses.fields(kind)}
    if unknown := set(values) - known:
        raise VprError(f'unknown setting {choices(unknown)}; choices: {choices(known)}')


def names(value: Any) -> tuple[str, ...]:
    """Read technique names from a list, or from text with commas, spaces or plus signs."""
    text = value if isinstance(value, str) else ' '.join(map(str, value))
    return tuple(text.lower().translate(str.maketrans(',+[]', '    ')).split())


def _convert(field: dataclasses.Field[Any], value: Any) -> Any:
    default, least, most = field.default, field.metadata['least'], field.metadata['most']
    if isinstance(default, bool):
        if str(value).lower() not in ('true', 'false'):
            raise VprError(f'{field.name} must be true or false, not {value!r}')
        return str(value).lower() == 'true'
    if isinstance(default, str):
        return str(value)
    try:
        if isinstance(default, tuple):
            return names(value)
        number = float(value)
    except (TypeError, ValueError):
        raise VprError(f'{field.name} cannot be {value!r}') from None
    fits = number.is_integer() if isinstance(default, int) else math.isfinite(number)
    if not (fits and least <= number <= most):
        kind = 'a whole number' if isinstance(default, int) else 'a number'
        span = f'from {least:g} to {most:g}' if math.isfinite(most) else f'of at least {least:g}'
        raise VprError(f'{field.name} must be {kind} {span}, not {value!r}')
    return int(number) if isinstance(default, int) else number
