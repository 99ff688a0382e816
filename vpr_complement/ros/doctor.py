"""Checks of an installation. Each runs in a process of its own, since a mismatch may crash it.

This imports nothing that pip installs, so that it runs where those are what is broken.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from vpr_complement.core.errors import choices
from vpr_complement.ros.launch.isolation import private_domain

_TIMEOUT = 300
_PIP = 'run the pip step of docs/install.md'
_NUMPY_1 = "a distribution's is built for NumPy 1, so install with -c constraints.txt"
_SOURCE = "source your distribution's setup.bash or, without one, install the [ros] extra"


class Finding(NamedTuple):
    """The result of one check. A note is a failure of something that the nodes can do without."""

    verdict: Literal['ok', 'FAIL', 'note']
    subject: str
    text: str


class _Check(NamedTuple):
    subject: str
    code: str
    """Prints what it has found, or fails."""
    remedy: str
    needed: bool = True


def _version(module: str) -> str:
    return f'import {module}; print({module}.__version__)'


_LIBRARIES = [
    _Check('NumPy', _version('numpy'), _PIP),
    _Check('OpenCV', _version('cv2'), f'it must suit NumPy; {_PIP}'),
    _Check('ONNX Runtime', _version('onnxruntime'), "it must suit NumPy: a Jetson's needs numpy<2"),
    _Check(
        'other libraries',
        'import vpr_complement.cli.report, vpr_complement.cli.evaluate\n'
        'import vpr_complement.sources.bags.bag',
        _PIP,
    ),
]
_ROS = _Check(
    'ROS 2',
    'import rclpy, rclpy.node; print(rclpy.__path__[0])',
    f'{_SOURCE}, on the Python that it was built for',
)
_NODES = _Check(
    'nodes',
    "import runpy; runpy.run_module('vpr_complement.ros.nodes.probe', run_name='__main__')",
    'install the packages in package.xml with rosdep',
)
_EXTRAS = [
    _Check('truth from TF', 'import tf2_msgs.msg', "that needs a distribution's tf2_msgs", False),
    _Check(
        'viewer',
        "import cv_bridge, message_filters; cv_bridge.CvBridge().encoding_to_cvtype2('bgr8')",
        f'that needs message_filters and cv_bridge; {_NUMPY_1}',
        False,
    ),
    _Check('launch files', 'import launch_ros', "those need a distribution's launch_ros", False),
    _Check(
        'building maps with networks',
        "from importlib.metadata import version; version('transformers'); version('torch')",
        'that needs the [map] extra; serving a finished map does not',
        False,
    ),
]
_PROVIDER = _Check(
    'provider',
    'from vpr_complement.runtime.processors import try_provider; print(try_provider())',
    'networks run on the CPU instead; install the CUDA and cuDNN that onnxruntime-gpu is built for',
    False,
)
_LOAD = """
from pathlib import Path
from vpr_complement.localization.verification.verifier import Verifier
from vpr_complement.maps.map import Map
from vpr_complement.maps.matcher import Matcher
place_map = Map(Path({!r}))
matcher = Matcher(place_map)
matcher.verify()
if place_map.manifest.features:
    Verifier(place_map, thorough=True)
print(', '.join(name + (on and ' on ' + on) for name, on in matcher.providers().items()))
"""


def examine(place_map: Path | None) -> Iterator[Finding]:
    """Check the libraries, ROS, the optional parts and a map, leaving out what cannot pass."""
    yield Finding('ok', 'Python', f'{sys.version.split()[0]}, {sys.executable}')
    libraries = [_run(check) for check in _LIBRARIES]
    sound = all(finding.verdict == 'ok' for finding in libraries)
    yield from libraries
    if sound:
        yield _run(_PROVIDER)
    yield from _overwritten_runtime()
    yield (ros := _run(_ROS))
    if sound and ros.verdict == 'ok':
        with private_domain() as environment:
            yield _run(_NODES, environment)
    yield from _mixtures()
    yield from map(_run, _EXTRAS)
    if sound and place_map:
        remedy = 'see docs/troubleshooting.md'
        yield _run(_Check('map', _LOAD.format(str(place_map)), remedy))


def _run(check: _Check, environment: Mapping[str, str] | None = None) -> Finding:
    try:
        done = subprocess.run(
            [sys.executable, '-c', check.code],
            env={**os.environ, **(environment or {})},
            capture_output=True,
            text=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        cause = f'no answer in {_TIMEOUT} s'
    else:
        if not done.returncode:
            return Finding('ok', check.subject, done.stdout.strip() or 'works')
        # An exception's message may run on for lines, as rclpy's does.
        raised = re.findall(r'^[\w.]+(?:Error|Exception): (.+)', done.stderr, re.MULTILINE)
        said = raised or done.stderr.strip().splitlines()
        cause = said[-1] if said else f'it ended with status {done.returncode}'
    return Finding('FAIL' if check.needed else 'note', check.subject, f'{cause}; {check.remedy}')


def _overwritten_runtime() -> Iterator[Finding]:
    """The CPU's and the GPU's wheels install the same module, so one hides the other."""
    if all(list(distributions(name=name)) for name in ('onnxruntime', 'onnxruntime-gpu')):
        yield Finding(
            'note',
            'ONNX Runtime wheels',
            'onnxruntime and onnxruntime-gpu are both installed, and one hides the other; '
            'uninstall both with pip, and then install onnxruntime-gpu alone',
        )


def _mixtures() -> Iterator[Finding]:
    """Find installations that are each sound, but not together."""
    distribution = os.environ.get('ROS_DISTRO')
    prefixes = [Path(each) for each in os.environ.get('AMENT_PREFIX_PATH', '').split(':') if each]
    foreign = [p for p in prefixes if (p / 'share/rclpy').is_dir() and p != Path(sys.prefix)]
    if foreign and find_spec('ros_wheels_bootstrapper'):
        yield Finding(
            'FAIL',
            'ROS wheels',
            f'they are mixed with {distribution or "the distribution"} in {choices(foreign)}; '
            'make an environment without the [ros] extra',
        )
    for script in (prefix / 'lib/vpr_complement/vpr_gate' for prefix in prefixes):
        if script.is_file():
            python = Path(script.read_text().partition('\n')[0].removeprefix('#!').strip())
            if python.parent != Path(sys.executable).parent:
                yield Finding(
                    'FAIL',
                    'workspace',
                    f'{script.parent} starts the nodes on {python}; delete build/ and install/, '
                    f'and build with: {sys.executable} -m colcon build',
                )
            return
