"""Run every benchmark, or those named: python -m bench [NAME...]."""

import importlib
import os
import sys

from vpr_complement.core.parallel import keep_freed_memory

NAMES = ['networks', 'whole', 'search', 'camera', 'gpu', 'techniques', 'training', 'memory']
NAMES += ['fusion', 'robustness', 'integrity', 'report', 'live', 'soak']

os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')  # As vpr does. PyTorch has its own threads.
keep_freed_memory()  # As vpr and the nodes do.
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f'unknown benchmark {name}; choices: {", ".join(NAMES)}')
    print(f'\n## {name}\n', flush=True)
    importlib.import_module(f'bench.{name}').main()
