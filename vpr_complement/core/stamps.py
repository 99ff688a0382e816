"""Time stamps, as integer nanoseconds."""

from datetime import datetime, timezone
from typing import Any

Stamp = int
"""Nanoseconds."""
SECOND = 1_000_000_000


def iso_time(stamp: Stamp) -> str:
    """Write a stamp as a date and a time in UTC, to the second."""
    return f'{datetime.fromtimestamp(int(stamp) // SECOND, timezone.utc):%Y-%m-%dT%H:%M:%SZ}'


def stamp_of(message: Any) -> Stamp:
    """Give a message's header stamp."""
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)
