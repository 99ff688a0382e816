"""What a recording holds, whether it can be mapped or scored, and the command that would do it."""

import dataclasses
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vpr_complement.core.errors import VprError
from vpr_complement.core.parallel import Progress, silently
from vpr_complement.core.records import Pose
from vpr_complement.geometry.camera import Calibration
from vpr_complement.maps.map import Map
from vpr_complement.maps.queries import check_source
from vpr_complement.sources.detect import open_source
from vpr_complement.sources.scan import FrameScan, rate
from vpr_complement.sources.source import SourceOptions, TopicSummary
from vpr_complement.sources.truth.right_places import benchmark_truth


@dataclass(frozen=True)
class TruthSummary:
    """Where a recording's poses come from, and how much of it they cover."""

    name: str | None
    frame_id: str | None
    poses: int
    coverage: float | None
    """The share of the frames that have a pose."""
    metres: float


@dataclass(frozen=True)
class OdometrySummary:
    """Where a recording's odometry comes from, and how much of it that covers."""

    name: str | None
    poses: int
    coverage: float | None
    """The share of the frames that have odometry."""


@dataclass(frozen=True)
class MapOverlap:
    """How a route lies on a map."""

    radius: float
    places: np.ndarray
    """The x and y of each of the map's places."""
    on_map: np.ndarray
    """For each point of the route, whether a place is within the radius."""


@dataclass
class Findings:
    """The result of `vpr inspect`. docs/sources.md describes the fields."""

    source: str
    topics: list[TopicSummary]
    camera: str | None
    calibration: Calibration | None
    mounting: Pose | None
    frames: int
    hz: float | None
    encodings: dict[str, int]
    unreadable: int
    stamps: dict[str, int]
    truth: TruthSummary
    odometry: OdometrySummary | None
    route: np.ndarray
    problems: list[str]
    map: MapOverlap | None = None
    next: str | None = None

    def as_json(self) -> dict[str, Any]:
        """Give everything but the points of the route and of the map."""
        fields = dataclasses.asdict(self)
        del fields['route']
        for poses in filter(None, (fields['truth'], fields['odometry'])):
            poses['from'] = poses.pop('name')
        fields['mounting'] = self.mounting and self.mounting._asdict()
        fields['calibration'] = self.calibration and self.calibration.as_json()
        fields['map'] = self.map and {'radius': self.map.radius, 'overlap': self.map.on_map.mean()}
        return fields


def inspect_source(
    path: Path, options: SourceOptions, place_map: Map | None = None, progress: Progress = silently
) -> Findings:
    """Read a recording once. Its faults are among the findings, and raise no error."""
    source = open_source(path, options, place_map.origin if place_map else None, lenient=True)
    scan = FrameScan(source, progress(source.frames(), 'Reading frames', len(source)))
    found = _summarize(scan)
    usable = bool(scan.encodings and (scan.poses or benchmark_truth(path)))
    usable = usable and not any(fault.fatal for fault in scan.truth_faults)
    if place_map is None and source.odometry_frame:
        found.problems.append(
            f"the poses are the run's own odometry ({source.odometry_frame!r}), so no other "
            'recording can be scored against a map of them'
        )
    if place_map and place_map.places.located and scan.poses:
        places, radius = place_map.places, place_map.places.default_radius
        try:
            check_source(place_map, source, overridden=bool(options.truth_frame))
            on_map = np.array([len(places.near(pose, radius)) > 0 for pose in scan.poses])
            found.map = MapOverlap(radius, places.positions[:, :2], on_map)
            if not on_map.any():
                raise VprError(f'no frame is within {radius:g} m of a place of {place_map.path}')
        except VprError as error:
            found.problems.append(str(error))
            usable = False
    found.next = _next_command(path, place_map, source.options) if usable else None
    return found


def _summarize(scan: FrameScan) -> Findings:
    source, frames = scan.source, len(scan.stamps)
    route = (np.array(scan.poses) if scan.poses else scan.truth_poses)[:, :2]
    metres = float(np.linalg.norm(np.diff(route, axis=0), axis=1).sum())
    coverage = len(scan.poses) / frames if frames else None
    poses = len(scan.truth_poses)
    return Findings(
        source=str(source.path),
        topics=source.topic_summaries(),
        camera=source.camera or None,
        calibration=source.calibration,
        mounting=source.mounting,
        frames=frames,
        hz=rate(frames, min(scan.stamps, default=0), max(scan.stamps, default=0)),
        encodings=dict(scan.encodings),
        unreadable=scan.unreadable.total(),
        stamps=scan.stamp_faults(),
        truth=TruthSummary(source.truth_name, source.frame_id, poses, coverage, metres),
        odometry=_summarize_odometry(scan),
        route=route,
        problems=scan.problems(),
    )


def _summarize_odometry(scan: FrameScan) -> OdometrySummary | None:
    odometry = scan.source.odometry
    if not (poses := len(odometry.known_arrays()[0])):
        return None
    covered = sum(odometry.at(stamp) is not None for stamp in scan.stamps)
    coverage = covered / len(scan.stamps) if scan.stamps else None
    return OdometrySummary(scan.source.odometry_name, poses, coverage)


def _next_command(path: Path, place_map: Map | None, options: SourceOptions) -> str:
    """Write the command that maps the recording or, given a map, scores it."""
    words: list[object] = ['vpr', 'map', path, '--out', f'{path.resolve().stem}_map']
    if place_map:
        words = ['vpr', 'evaluate', place_map.path, path, '--out', f'{path.resolve().stem}_run']
    for field in dataclasses.fields(options):
        if (value := getattr(options, field.name)) != field.default:
            words += ['--' + field.name.replace('_', '-'), value]
    return shlex.join(map(str, words))
