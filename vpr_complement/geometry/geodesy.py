"""WGS 84 coordinates as metres east, north and up of an origin."""

import math
from typing import NamedTuple

import numpy as np

from vpr_complement.core.records import Pose

_EQUATORIAL_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


class Geodetic(NamedTuple):
    """Degrees, degrees and metres. An unknown altitude is NaN."""

    latitude: float
    longitude: float
    altitude: float = math.nan


def _earth_centred(point: Geodetic, altitude: float) -> tuple[float, float, float]:
    latitude, longitude = math.radians(point.latitude), math.radians(point.longitude)
    normal = _EQUATORIAL_RADIUS / math.sqrt(1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2)
    ring = (normal + altitude) * math.cos(latitude)
    height = (normal * (1 - _ECCENTRICITY_SQUARED) + altitude) * math.sin(latitude)
    return ring * math.cos(longitude), ring * math.sin(longitude), height


def to_local(point: Geodetic, origin: Geodetic) -> Pose:
    """Place a point on the tangent plane at the origin.

    The height is dropped: a receiver's altitude errs by more than a scoring radius.
    """
    altitude = origin.altitude if math.isfinite(origin.altitude) else 0.0
    here, there = _earth_centred(origin, altitude), _earth_centred(point, altitude)
    dx, dy, dz = (b - a for a, b in zip(here, there, strict=True))
    latitude, longitude = math.radians(origin.latitude), math.radians(origin.longitude)
    outward = math.cos(longitude) * dx + math.sin(longitude) * dy
    east = math.cos(longitude) * dy - math.sin(longitude) * dx
    return Pose(east, math.cos(latitude) * dz - math.sin(latitude) * outward)


def look_like_degrees(points: np.ndarray) -> bool:
    """Say whether rows of two coordinates, which should be metres, are more likely degrees.

    They are if they could be on land, and as metres would lie absurdly close together.
    """
    smaller, larger = np.sort(np.abs(points).max(axis=0))
    if smaller > 90 or not 3 < larger <= 180:  # Within 3 degrees of 0 N 0 E there is only sea.
        return False
    steps = np.abs(np.diff(points, axis=0)).max(axis=1)
    return bool(np.ptp(points, axis=0).max() < 1 or np.median(steps[steps > 0]) < 0.002)
