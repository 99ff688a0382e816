"""Stamps in words."""

from datetime import datetime, timezone

from vpr_complement.core.trajectory import SECOND, Stamp


def iso_time(stamp: Stamp) -> str:
    """Write a stamp as a date and a time in UTC, to the second."""
    return f'{datetime.fromtimestamp(int(stamp) // SECOND, timezone.utc):%Y-%m-%dT%H:%M:%SZ}'
