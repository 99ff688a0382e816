"""What installing the package asks pip for."""

import os
import subprocess
import sys

import pytest
from support import ROOT

# As pip does while it builds, this takes the environment's packages off the path.
SCRIPT = """
import runpy, site, sys, types
sys.path = [each for each in sys.path if 'site-packages' not in each]
setup = lambda **given: print(*given['install_requires'])
sys.modules['setuptools'] = types.SimpleNamespace(setup=setup, find_packages=dict)
runpy.run_path('setup.py')
"""


@pytest.mark.parametrize(
    ('installed', 'required'),
    [('onnxruntime_gpu', 'onnxruntime-gpu'), ('onnxruntime_extensions', 'onnxruntime>=1.16')],
)
def test_the_cpus_runtime_is_required_unless_the_gpus_is_installed(tmp_path, installed, required):
    environment = {key: value for key, value in os.environ.items() if key != 'PYTHONPATH'}
    subprocess.run([sys.executable, '-m', 'venv', '--without-pip', tmp_path], check=True)
    (packages,) = tmp_path.glob('lib/*/site-packages')
    (record := packages / f'{installed}-1.16.0.dist-info').mkdir()
    (record / 'METADATA').write_text(f'Name: {installed}\nVersion: 1.16.0\n')
    printed = subprocess.check_output(
        [tmp_path / 'bin/python', '-c', SCRIPT], cwd=ROOT, env=environment, text=True
    )
    assert [each for each in printed.split() if 'onnxruntime' in each] == [required]
