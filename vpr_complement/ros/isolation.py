"""A ROS domain of one's own, on loopback, so that a replay cannot reach a robot."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vpr_complement.core.errors import VprError

_PROFILE = str(Path(__file__).with_name('loopback.xml'))
_DOMAINS = [*range(215, 233), *range(101, 50, -1)]
"""Domains that people seldom pick, and whose ports miss Linux's ephemeral range."""


def _port(domain: int, offset: int) -> tuple[str, int]:
    return '127.0.0.1', 7400 + 250 * domain + offset


@contextmanager
def private_domain(domain: int | None = None) -> Iterator[dict[str, str]]:
    """Reserve a domain, unless one is named, and give the environment variables that use it."""
    if domain is not None:
        yield _environment(domain)
        return
    for candidate in _DOMAINS:
        if str(candidate) == os.environ.get('ROS_DOMAIN_ID'):
            continue
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind(_port(candidate, 249))  # The domain's last port serves as its lock.
                with socket.socket(type=socket.SOCK_DGRAM) as first_participant:
                    first_participant.bind(_port(candidate, 10))
            except OSError:
                continue
            yield _environment(candidate)
            return
    raise VprError('no ROS domain is free for a replay')


def _environment(domain: int) -> dict[str, str]:
    # ROS's own LOCALHOST range still listens on every interface, so the profile does the confining.
    return {
        'ROS_DOMAIN_ID': str(domain),
        'RMW_IMPLEMENTATION': 'rmw_fastrtps_cpp',
        'FASTRTPS_DEFAULT_PROFILES_FILE': _PROFILE,
        'FASTDDS_DEFAULT_PROFILES_FILE': _PROFILE,
        'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SYSTEM_DEFAULT',
        'ROS_LOCALHOST_ONLY': '',
        'ROS_STATIC_PEERS': '',
        'ROS_DISCOVERY_SERVER': '',
    }
