"""A ROS domain of one's own, on loopback, so that a replay cannot reach a robot."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vpr_complement.core.errors import VprError

_PROFILE = str(Path(__file__).with_name('loopback.xml'))
_LAST_DOMAIN = 232
"""The ports of higher domains lie beyond 65535."""
_DOMAINS = [*range(215, _LAST_DOMAIN), *range(101, 50, -1)]
"""Domains that people seldom pick, and whose ports miss Linux's ephemeral range.

The last domain is left out, because the port that would serve as its lock does not exist.
"""


def _port(domain: int, offset: int) -> tuple[str, int]:
    return '127.0.0.1', 7400 + 250 * domain + offset


@contextmanager
def private_domain(domain: int | None = None) -> Iterator[dict[str, str]]:
    """Reserve a domain, unless one is named, and give the environment variables that use it."""
    if domain is not None:
        if not 0 <= domain <= _LAST_DOMAIN:
            raise VprError(f'there is no ROS domain {domain}; they run from 0 to {_LAST_DOMAIN}')
        yield _environment(domain)
        return
    for candidate in _DOMAINS:
        if str(candidate) == os.environ.get('ROS_DOMAIN_ID'):
            continue
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(_port(candidate, 249))  # The domain's last port serves as its lock.
                with socket.socket(type=socket.SOCK_DGRAM) as first_participant:
                    first_participant.bind(_port(candidate, 10))
            except OSError:
                continue
            yield _environment(candidate)
            return
    raise VprError('no ROS domain is free for a replay')


def _environment(domain: int) -> dict[str, str]:
    """Give the variables that put a node on loopback, whatever the user's own settings are."""
    return {
        'ROS_DOMAIN_ID': str(domain),
        # No other middleware is loaded, so settings for Cyclone DDS or Zenoh have no effect.
        'RMW_IMPLEMENTATION': 'rmw_fastrtps_cpp',
        # ROS's LOCALHOST range still listens on every interface, so our profile does the confining.
        # Fast DDS 2 reads the first name, and Fast DDS 3 the second.
        'FASTRTPS_DEFAULT_PROFILES_FILE': _PROFILE,
        'FASTDDS_DEFAULT_PROFILES_FILE': _PROFILE,
        # A DEFAULT_FASTRTPS_PROFILES.xml in the working directory would replace our profile.
        'SKIP_DEFAULT_XML_FILE': '1',
        # Each of these would add transports or peers to the profile's. An empty one is unset.
        'ROS_AUTOMATIC_DISCOVERY_RANGE': 'SYSTEM_DEFAULT',
        'ROS_LOCALHOST_ONLY': '',
        'ROS_STATIC_PEERS': '',
        'ROS_DISCOVERY_SERVER': '',
        'ROS2_EASY_MODE': '',
        # The values in this file would win over those above.
        'FASTDDS_ENVIRONMENT_FILE': '',
    }
