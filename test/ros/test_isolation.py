"""Where Fast DDS listens and whom it talks to. Every address here is on loopback."""

import json
import os
import socket
import subprocess
import sys
import xml.etree.ElementTree as ET
from contextlib import ExitStack

import psutil
import pytest
from support import ROOT

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.isolation import private_domain

ELSEWHERE = '127.0.0.2'
"""Stands for a robot on the network, so that not even a failing test sends beyond loopback."""

NODE = """
import rclpy, sys
rclpy.init()
node = rclpy.create_node('listener')
rclpy.spin_once(node, timeout_sec=0.3)
print('ready', flush=True)
sys.stdin.read()
node.destroy_node()
"""


def bound_addresses(environment, folder):
    """Start a node, and give the addresses of its sockets."""
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, 'text': True}
    with subprocess.Popen(
        [sys.executable, '-c', NODE], env=environment, cwd=folder, **pipes
    ) as node:
        assert 'ready\n' in node.stdout
        addresses = {link.laddr.ip for link in psutil.Process(node.pid).net_connections()}
        node.communicate()
    return addresses


@pytest.mark.graph
def test_none_of_the_users_settings_takes_a_replay_off_its_loopback(tmp_path):
    ours = (ROOT / 'vpr_complement/ros/launch/loopback.xml').read_text()
    theirs = ours.replace('127.0.0.1', ELSEWHERE).replace('>memory<', '>their_memory<')
    theirs = theirs.replace('>loopback<', '>their_network<').replace('"loopback"', '"theirs"')
    for name in ('DEFAULT_FASTRTPS_PROFILES.xml', 'DEFAULT_FASTDDS_PROFILES.xml', 'theirs.xml'):
        (tmp_path / name).write_text(theirs)
    with socket.socket(type=socket.SOCK_DGRAM) as server, private_domain() as replay:
        server.bind(('127.0.0.1', 0))
        server.setblocking(False)
        address = f'127.0.0.1:{server.getsockname()[1]}'
        (tmp_path / 'servers.json').write_text(json.dumps({'ROS_DISCOVERY_SERVER': address}))
        users = {
            'RMW_IMPLEMENTATION': 'rmw_zenoh_cpp',
            'FASTRTPS_DEFAULT_PROFILES_FILE': str(tmp_path / 'theirs.xml'),
            'FASTDDS_DEFAULT_PROFILES_FILE': str(tmp_path / 'theirs.xml'),
            'FASTDDS_ENVIRONMENT_FILE': str(tmp_path / 'servers.json'),
            'FASTDDS_BUILTIN_TRANSPORTS': 'LARGE_DATA',
            'ROS_AUTOMATIC_DISCOVERY_RANGE': 'LOCALHOST',
            'ROS_LOCALHOST_ONLY': '1',
            'ROS_STATIC_PEERS': ELSEWHERE,
            'ROS_DISCOVERY_SERVER': address,
            'ROS_SUPER_CLIENT': '1',
            'ROS2_EASY_MODE': ELSEWHERE,
        }
        environment = os.environ | users | replay
        # Easy mode would start a discovery server that outlives the test, so it is never tried.
        assert not environment['ROS2_EASY_MODE']
        assert bound_addresses(environment, tmp_path) == {'127.0.0.1'}
        with pytest.raises(BlockingIOError):
            server.recv(1)


def test_the_profile_for_large_images_leaves_the_network_to_ros():
    """ROS_LOCALHOST_ONLY replaces only the built-in transports, so we must add no other."""
    profile = ET.parse(ROOT / 'config/fastdds.xml')
    assert [each.text for each in profile.iterfind('.//{*}type')] == ['SHM']
    assert int(profile.findtext('.//{*}segment_size')) >= 16 * 2**20
    settings = [each.tag.partition('}')[2] for each in profile.find('.//{*}rtps')]
    assert settings == ['userTransports']


def test_twenty_replays_at_once_get_twenty_domains(monkeypatch):
    monkeypatch.setenv('ROS_DOMAIN_ID', '100')
    with ExitStack() as stack:
        domains = {int(stack.enter_context(private_domain())['ROS_DOMAIN_ID']) for _ in range(20)}
    assert len(domains - {100}) == 20


@pytest.mark.parametrize('domain', [-1, 233])
def test_a_domain_without_ports_is_refused(domain):
    with pytest.raises(VprError, match='from 0 to 232'), private_domain(domain):
        pass
