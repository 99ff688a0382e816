"""What the names of image files say: when they were taken, or where."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.stamps import SECOND
from vpr_complement.geometry.geodesy import look_like_degrees
from vpr_complement.geometry.poses import wrap
from vpr_complement.sources.truth.pose_file import PoseFile
from vpr_complement.sources.truth.table import to_stamp

_NUMBER = r'-?\d+(?:\.\d+)?'
_STAMP = re.compile(rf'({_NUMBER})\.\w+')
_EARLIEST = 10**9 * SECOND
"""September 2001. A smaller number in a name counts frames, not time."""
_POSE = re.compile(
    rf'@(?P<east>{_NUMBER})@(?P<north>{_NUMBER})@(?:(?:[^@]*@){{6}}(?P<heading>{_NUMBER})@)?'
)
"""@east@north@zone@band@latitude@longitude@panorama@tile@heading@, as many benchmarks have it."""
_PRECISE = re.compile(r'\.\d{3}')
"""Degrees need at least three decimals to tell one street from the next."""


def stamps_in_names(names: Sequence[str]) -> np.ndarray | None:
    """Give the stamps if each name is a different time since 1970, in s, ms, us or ns."""
    matches = (_STAMP.fullmatch(Path(name).name) for name in names)
    stamps = np.fromiter(((m and to_stamp(Decimal(m[1]))) or 0 for m in matches), np.int64)
    return stamps if (stamps >= _EARLIEST).all() and len(np.unique(stamps)) == len(names) else None


def poses_in_names(folder: Path, names: list[str]) -> PoseFile:
    """Read positions in metres or in degrees, and headings in degrees clockwise from north."""
    poses, precise = np.full((len(names), 4), math.nan), False
    for pose, name in zip(poses, names, strict=True):
        if match := _POSE.match(name):
            yaw = wrap(math.radians(90 - float(match['heading'] or math.nan)))
            pose[:] = float(match['east']), float(match['north']), 0.0, yaw
            precise = precise or bool(_PRECISE.search(match['east']))
    points = poses[np.isfinite(poses[:, 0]), :2]
    geodetic = precise and look_like_degrees(points)
    if geodetic:
        if np.abs(points[:, 1]).max() > 90:
            raise VprError(
                f'the names in {folder} start with @latitude@longitude@ in degrees; '
                'east comes first, so name them @longitude@latitude@'
            )
        poses[:, :2] = poses[:, [1, 0]]
    return PoseFile(folder, poses, geodetic, images=names)
