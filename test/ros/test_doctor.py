import importlib.util
import os

import numpy as np
import pytest
from support import start_vpr

pytestmark = pytest.mark.graph


def doctor(*words, **environment):
    process = start_vpr('doctor', *words, env=os.environ | environment)
    out, err = process.communicate()
    failures = [line[6:] for line in out.splitlines() if line.startswith('FAIL')]
    assert (process.returncode, len(err.splitlines())) == ((2, 1) if failures else (0, 0))
    return out, failures


def test_this_installation_runs_the_nodes_and_loads_a_map(street):
    out, failures = doctor('--map', street / 'map', CUDA_VISIBLE_DEVICES='')
    assert not failures
    assert {
        f'ok    NumPy: {np.__version__}',
        'ok    provider: CPUExecutionProvider',
        'ok    nodes: works',
        'ok    map: cohog, hog',
    } <= set(out.splitlines())


def test_a_damaged_map_mixed_ros_and_a_workspace_on_another_python_are_named(own_map, tmp_path):
    descriptors = own_map / 'techniques/hog/descriptors.npy'
    descriptors.write_bytes(descriptors.read_bytes()[:-100] + bytes(100))
    (tmp_path / 'lib/vpr_complement').mkdir(parents=True)
    (tmp_path / 'lib/vpr_complement/vpr_gate').write_text('#!/elsewhere/python3\n')
    prefixes = f'{tmp_path}:{os.environ.get("AMENT_PREFIX_PATH", "")}'
    (tmp_path / 'share/rclpy').mkdir(parents=True)
    _, (*mixed, workspace, damaged) = doctor('--map', own_map, AMENT_PREFIX_PATH=prefixes)
    wheels = importlib.util.find_spec('ros_wheels_bootstrapper')
    assert ['without the [ros] extra' in line for line in mixed] == ([True] if wheels else [])
    assert 'starts the nodes on /elsewhere/python3' in workspace
    assert '-m colcon build' in workspace
    assert 'are damaged: descriptors.npy' in damaged


def test_libraries_that_crash_or_are_for_another_python_are_named_with_the_remedy(tmp_path):
    (tmp_path / 'onnxruntime.py').write_text('import os; os.abort()')
    (tmp_path / 'rclpy.py').write_text('raise ImportError("no _rclpy_pybind11\\nsee the web")')
    for wheel in ('onnxruntime', 'onnxruntime_gpu'):
        (tmp_path / f'{wheel}-1.16.0.dist-info').mkdir()
    out, (runtime, ros) = doctor(PYTHONPATH=f'{tmp_path}:{os.environ.get("PYTHONPATH", ".")}')
    assert 'onnxruntime and onnxruntime-gpu are both installed' in out
    assert runtime.startswith('ONNX Runtime: it ended with status -6')
    assert 'numpy<2' in runtime
    assert ros.startswith("ROS 2: no _rclpy_pybind11; source your distribution's setup.bash")
