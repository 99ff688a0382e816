"""Running `vpr` as a user would, and measuring it."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    """What a command took, its child processes included."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def vpr(*words: object) -> Usage:
    """Run a command to its end."""
    return python('vpr_complement', *words)


def python(module: str, *words: object) -> Usage:
    """Run any module to its end."""
    start = time.perf_counter()
    command = [sys.executable, '-m', module, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f'failed: {command}')
    return Usage(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )
