"""How memory grows with the length of a synthetic RobotCar traversal, mapped files aside."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import psutil

from bench.data import CACHE, print_table
from bench.street import Street

_START, _PERIOD = 1_420_000_000_000_000, 90_000
_LAP = 100


def write_traversal(folder: Path, frames: int) -> Path:
    """Write one of small images, a metre apart, with its INS log at 50 Hz."""
    (folder / 'mono_left').mkdir(parents=True)
    (folder / 'gps').mkdir()
    street = Street(_LAP)
    for number in range(frames):
        file = folder / f'mono_left/{_START + number * _PERIOD}.png'
        if number < _LAP:
            cv2.imwrite(str(file), cv2.resize(street.view(number)[..., 1], (64, 48)))
        else:
            file.hardlink_to(folder / f'mono_left/{_START + number % _LAP * _PERIOD}.png')
    with (folder / 'gps/ins.csv').open('w') as log:
        log.write('timestamp,ins_status,northing,easting,velocity_north,velocity_east,yaw\n')
        for elapsed in range(0, (frames + 1) * _PERIOD, 20_000):
            north = 5_735_000 + elapsed / _PERIOD
            log.write(f'{_START + elapsed},INS_SOLUTION_GOOD,{north:.6f},620000,11.1,0,0\n')
    return folder


def peak(*words: object) -> float:
    """Run a command, and give the most megabytes that it held of its own."""
    command, most = [sys.executable, '-m', 'vpr_complement', *map(str, words)], 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = psutil.Process(process.pid).memory_info()
            most = max(most, memory.rss - memory.shared)
            time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f'failed: {command}')
    return most / 1e6


def measure(frames: int) -> dict[str, float]:
    """Map a traversal, write it as a bag, and score it against a map of its first lap."""
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        root = Path(scratch)
        lap, whole = (write_traversal(root / str(count), count) for count in (_LAP, frames))
        peak('map', lap, '--out', root / 'lap', '--techniques', 'hog')
        return {
            'map': peak('map', whole, '--out', root / 'map', '--techniques', 'hog'),
            'bag': peak('bag', whole, '--out', root / 'bag'),
            'evaluate': peak('evaluate', root / 'lap', whole, '--out', root / 'run'),
        }


def main() -> None:
    """Print the table."""
    CACHE.mkdir(parents=True, exist_ok=True)
    short, long = measure(3_500), measure(35_000)
    rows = [
        [
            f'`vpr {name}`',
            f'{short[name]:.0f}',
            f'{long[name]:.0f}',
            f'{long[name] / short[name]:.2f}',
        ]
        for name in short
    ]
    print_table(['Peak MB', '3,500 frames', '35,000 frames', 'Ratio'], rows)
