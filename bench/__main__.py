"""Run every benchmark, or those named: python -m bench [NAME...]."""

import importlib
import os
import subprocess
import sys

from vpr_complement.core.parallel import keep_freed_memory

NAMES = [
    'networks',
    'whole',
    'search',
    'camera',
    'gpu',
    'techniques',
    'presets',
    'training',
    'memory',
]
NAMES += [
    'pose_files',
    'tf',
    'fusion',
    'localization',
    'verification',
    'cascade',
    'robustness',
    'report',
    'decision',
    'live',
    'soak',
]
NAMES += ['self_truth']

os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')  # As vpr does. PyTorch has its own threads.
keep_freed_memory()  # As vpr and the nodes do.
names = sys.argv[1:] or NAMES
if unknown := set(names) - set(NAMES):
    sys.exit(f'unknown benchmark {min(unknown)}; choices: {", ".join(NAMES)}')
if len(names) == 1:
    print(f'\n## {names[0]}\n', flush=True)
    importlib.import_module(f'bench.{names[0]}').main()
else:  # Some fork, which is not safe after others have loaded PyTorch or ROS.
    for name in names:
        subprocess.run([sys.executable, '-m', 'bench', name], check=True)
