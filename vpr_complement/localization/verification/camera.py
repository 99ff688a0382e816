"""The querying camera, as geometry needs to know it."""

from dataclasses import dataclass

from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.camera import Calibration
from vpr_complement.maps.map import Map


@dataclass(frozen=True)
class Camera:
    """What it takes to turn pixels into a pose of the base."""

    calibration: Calibration
    mounting: Mounting
    """The optical frame on the base."""


def camera_of(
    place_map: Map, name: str, calibration: Calibration | None, mounting: Mounting | None
) -> Camera | None:
    """Describe a querying camera; None without a calibration. The map may know its mounting."""
    if calibration and not mounting:
        planar = place_map.mounting_for(None, name)
        known = (
            each.optical_mounting for each in place_map.recordings[::-1] if each.mounting == planar
        )
        mounting = next(known, None)
    return Camera(calibration, mounting) if calibration and mounting else None
