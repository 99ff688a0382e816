"""WGS 84 coordinates as metres east and north of an origin."""

import math
from typing import Any, NamedTuple

import numpy as np


class Geodetic(NamedTuple):
    """Degrees, degrees and metres. An unknown altitude is NaN."""

    latitude: float
    longitude: float
    altitude: float = math.nan


def east_and_north(latitude: Any, longitude: Any, origin: Geodetic) -> tuple[Any, Any]:
    """Give the metres from the origin, on its tangent plane, of one point or of arrays of them.

    Every point is taken to be at the origin's altitude, since a receiver's altitude errs by more
    than a scoring radius.
    """
    import pymap3d  # Slow to import, and needed only with latitudes.

    height = origin.altitude if math.isfinite(origin.altitude) else 0.0
    east, north, _ = pymap3d.geodetic2enu(latitude, longitude, height, *origin[:2], height)
    return east, north


def look_like_degrees(points: np.ndarray) -> bool:
    """Say whether rows of two coordinates, which should be metres, are more likely degrees.

    They are if they could be on land, and as metres would lie absurdly close together.
    """
    smaller, larger = np.sort(np.abs(points).max(axis=0))
    if smaller > 90 or not 3 < larger <= 180:  # Within 3 degrees of 0 N 0 E there is only sea.
        return False
    steps = np.abs(np.diff(points, axis=0)).max(axis=1)
    return bool(np.ptp(points, axis=0).max() < 1 or np.median(steps[steps > 0]) < 0.002)
