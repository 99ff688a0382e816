"""Opening a recording so that its poses can be compared with a map's."""

import dataclasses
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpr_complement.core.errors import UnreadableImageError, VprError
from vpr_complement.core.records import IDENTITY, NOWHERE, Pose
from vpr_complement.geometry.lens import fitted_to
from vpr_complement.geometry.planar import compose
from vpr_complement.geometry.poses import odometry_in
from vpr_complement.maps.map import Map
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.pixels import decode
from vpr_complement.sources.source import OnlyOdometryError, Source, SourceOptions
from vpr_complement.sources.truth.pose_messages import geodetic_frame
from vpr_complement.sources.truth.right_places import benchmark_truth, read_right_places


def lists_places(place_map: Map, options: SourceOptions) -> bool:
    """Say whether truth comes as each frame's right places instead of as poses."""
    return not place_map.places.located or options.truth.lower().endswith('.npy')


def open_listed_queries(
    place_map: Map, path: Path, options: SourceOptions
) -> tuple[Source, list[np.ndarray]]:
    """Open a recording whose truth file lists each frame's right places, and read that."""
    source = open_source(path, dataclasses.replace(options, truth=''))
    file = options.truth_file or benchmark_truth(path)
    if file is None:
        raise VprError(f'the map {place_map.path} has no poses; give --truth FILE, of right places')
    if place_map.manifest.frames != len(place_map.places):
        raise VprError(
            f'{file} numbers every image of the reference, but the map {place_map.path} skipped '
            'some; build it with --spacing 0'
        )
    return source, read_right_places(file, len(source), len(place_map.places))


def open_queries(
    place_map: Map, path: Path, options: SourceOptions, *, need_truth: bool = True
) -> Source:
    """Open a recording to score, refusing one whose truth is not in the map's frame."""
    if lists_places(place_map, options):
        raise VprError(f'{path} is scored by lists of right places, which only vpr evaluate takes')
    # On many robots the only poses are odometry. Nobody means that as truth, unless they say so.
    named = options.truth or options.truth_topic or options.truth_frame
    try:
        source = open_source(path, options, place_map.origin)
    except OnlyOdometryError:
        if need_truth or named:
            raise
        return open_source(path, options, read_truth=False)
    if source.odometry_frame and not (need_truth or named or _is_the_maps_own(place_map, source)):
        return open_source(path, options, read_truth=False)
    if need_truth or source.truth.has_poses():
        source.require_truth()
        check_source(place_map, source, overridden=bool(options.truth_frame))
    return source


def check_source(place_map: Map, source: Source, *, overridden: bool) -> None:
    """Refuse a recording whose truth cannot be compared with the places."""
    if not _is_the_maps_own(place_map, source):
        truth_frame = TruthFrame(
            source.frame_id, source.local.geodetic, source.odometry_frame, overridden
        )
        check_truth(place_map, truth_frame, source.path, '--truth-frame ')


def image_size(source: Source) -> tuple[int, int] | None:
    """Give the width and height of a recording's first readable image."""
    for frame in source.frames():
        with suppress(UnreadableImageError):
            height, width = decode(frame.picture).shape[:2]
            return width, height
    return None


def check_calibration(source: Source, remedy: str = '') -> None:
    """Refuse a calibration that cannot serve for a recording's images."""
    if source.calibration and (size := image_size(source)):
        try:
            fitted_to(source.calibration, size)
        except VprError as error:
            raise VprError(f'{source.path}: {error}; calibrate the camera again{remedy}') from error


class TruthFrame(NamedTuple):
    """What truth says of its own coordinates."""

    frame_id: str | None
    geodetic: bool
    odometry: str
    """The name of the frame if it is one that starts anew with each run, and otherwise empty."""
    overridden: bool
    """Whether the user named the frame."""


def check_truth(place_map: Map, truth_frame: TruthFrame, where: object, option: str) -> None:
    """Refuse truth that is, or may well be, in other coordinates than the places."""
    remedy = f'if the two do share their origin, give {option}{place_map.frame_id}'
    named = truth_frame.frame_id and not truth_frame.overridden
    if truth_frame.odometry and not truth_frame.overridden:
        raise VprError(
            f"{where} gives the run's own odometry ({truth_frame.odometry!r}), which starts anew "
            f'each time, so it cannot be compared with the map {place_map.path}; {remedy}'
        )
    if named and odometry_in(place_map.frame_id):
        raise VprError(
            f'the map {place_map.path} is in the odometry of its own run ({place_map.frame_id!r}), '
            f'which {where} does not share; {remedy}'
        )
    if named and place_map.origin and not place_map.manifest.frame_id:
        if truth_frame.frame_id != geodetic_frame(place_map.origin):
            raise VprError(
                f'{where} gives metres in the frame {truth_frame.frame_id!r}, but the map '
                f'{place_map.path} is about a latitude and longitude of its own; {remedy}'
            )
        return
    if truth_frame.geodetic and place_map.origin is None:
        raise VprError(
            f'{where} gives latitudes, but the map {place_map.path} was built without any'
        )
    if truth_frame.frame_id and place_map.manifest.frame_id not in (None, truth_frame.frame_id):
        raise VprError(
            f'{where} gives poses in the frame {truth_frame.frame_id!r}, '
            f'but the map {place_map.path} is in {place_map.frame_id!r}'
        )


def _is_the_maps_own(place_map: Map, source: Source) -> bool:
    """Say whether this is a recording that the map was built from, whose frame is the map's."""

    def passes(rows: np.ndarray, mounting: Pose) -> bool:
        poses = (compose(source.truth.at(int(each)) or NOWHERE, mounting) for each in rows['stamp'])
        gaps = (math.dist(a[:3], b[:3]) for a, b in zip(poses, rows['pose'], strict=True))
        return len(rows) > 0 and all(gap < 1e-6 for gap in gaps)

    places = place_map.places
    return any(
        passes(places.rows[places.recordings == number], record.mounting or IDENTITY)
        for number, record in enumerate(place_map.recordings)
    )
