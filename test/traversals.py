"""Synthetic traversals in RobotCar's layout, along an arc of a street that is being rebuilt."""

import math
from datetime import datetime, timedelta, timezone
from functools import cache

import cv2
import numpy as np

from bench.street import Street

START = datetime(2015, 1, 1, 12, tzinfo=timezone.utc)
PERIOD = 100_000
"""Microseconds from frame to frame, at 10 m/s."""
_RADIUS = 400.0
_INS = 'timestamp,ins_status,latitude,longitude,altitude,northing,easting,down,utm_zone,'
_INS += 'velocity_north,velocity_east,velocity_down,roll,pitch,yaw'


def true_pose(metres):
    """Give easting, northing and the ENU heading."""
    turn = 0.5 + metres / _RADIUS
    return 620_123.456 + _RADIUS * math.sin(turn), 5_735_987.654 - _RADIUS * math.cos(turn), turn


def mosaic(image, pattern):
    raw = np.zeros(image.shape[:2], np.uint8)
    for index, colour in enumerate(pattern):
        cell = np.s_[index // 2 :: 2, index % 2 :: 2]
        raw[cell] = image[..., 'bgr'.index(colour)][cell]
    return raw


@cache
def scene(metres, seed):
    return Street(metres, seed)


def log_rows(first, metres, kind='ins'):
    """Give a log at 50 Hz, from before the first frame to after the last."""
    rows = [_INS.replace('ins_status,', '') if kind == 'rtk' else _INS]
    for time in range(first - 207_000, first + (metres + 2) * PERIOD, 20_000):
        east, north, heading = true_pose((time - first) / PERIOD)
        yaw = (math.pi / 2 - heading + (1.5 * math.pi if kind == 'rtk' else 0)) % math.tau
        speeds = f'{10 * math.sin(heading):.4f},{10 * math.cos(heading):.4f},0'
        status = '' if kind == 'rtk' else 'INS_SOLUTION_GOOD,'
        rows.append(
            f'{time},{status}51.76,-1.26,110,{north:.6f},{east:.6f},-110,30U,{speeds},0,0,{yaw:.6f}'
        )
    return rows


def write_traversal(root, day=0, metres=60, rebuilt=(), camera='mono_left', name=None):
    """Write one, with other houses at the metres that have been rebuilt, and with sensor noise."""
    time = START + timedelta(day)
    folder, first = root / (name or f'{time:%Y-%m-%d-%H-%M-%S}'), int(time.timestamp()) * 10**6
    (folder / camera).mkdir(parents=True)
    (folder / 'gps').mkdir(exist_ok=True)
    random, stamps = np.random.default_rng(abs(day)), [first + x * PERIOD for x in range(metres)]
    for x, stamp in enumerate(stamps):
        view = scene(metres, 2 if x in rebuilt else 1).view(x + random.uniform(-0.1, 0.1))
        image = (cv2.resize(view, (128, 96)) + random.normal(0, 2, (96, 128, 3))).clip(0, 255)
        raw = mosaic(image, 'gbrg' if 'stereo' in camera else 'rggb')
        cv2.imwrite(str(folder / camera / f'{stamp}.png'), raw)
    (folder / f'{camera.split("/")[0]}.timestamps').write_text(''.join(f'{s} 1\n' for s in stamps))
    (folder / 'gps/ins.csv').write_text('\n'.join(log_rows(first, metres)) + '\n')
    return folder
