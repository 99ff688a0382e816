"""Each node's parameters. Importing this needs no ROS."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.records import Pose
from vpr_complement.core.settings import setting
from vpr_complement.evaluation.run_log import LOG, RunLog
from vpr_complement.fusion.selection_file import SelectionFile, read_selection_file
from vpr_complement.geometry.axes import Mounting
from vpr_complement.geometry.trajectory import MAX_GAP
from vpr_complement.maps.link import related_ids
from vpr_complement.maps.map import Map
from vpr_complement.sources.source import BASE_FRAME, TRUTH_FRAME

_CAMERA_MOUNTING = (
    "the camera's x, y, z and yaw on the base, or its optical frame's x, y, z and quaternion; "
    'by default as when the map was recorded, but the verifier prefers TF'
)


def read_camera_mounting(text: str) -> Pose | Mounting | None:
    """Read the parameter camera_mounting."""
    try:
        parts = [float(part) for part in re.findall(r'[^\s,\[\]]+', text)]
    except ValueError:
        parts = [math.nan]
    is_rotation = len(parts) == 7 and abs(math.hypot(*parts[3:]) - 1) < 0.01
    if not (all(map(math.isfinite, parts)) and (len(parts) in (0, 4) or is_rotation)):
        raise VprError(
            f'camera_mounting must be x, y, z and yaw, or x, y, z and a quaternion, not {text!r}'
        )
    if is_rotation:
        return Mounting(tuple(parts[:3]), tuple(parts[3:]))
    return Pose(*parts) if parts else None


@dataclass(frozen=True)
class GraphParameters:
    """What every node needs to know."""

    map: str = setting('', 'directory of the map')
    techniques: tuple[str, ...] = setting((), "techniques to run; by default all of the map's")
    deadline: float = setting(2.0, 'seconds to wait for the answers to a frame', 0.01)
    lossless: bool = setting(False, 'wait for every answer without a deadline, as a replay does')

    @property
    def patience(self) -> float:
        """Seconds to wait for the answers to a frame: the deadline or, if lossless, for ever."""
        return math.inf if self.lossless else self.deadline

    @property
    def map_path(self) -> Path:
        """The map as it was given, which may be a link that `vpr swap` moves."""
        return Path(self.map).expanduser()

    def open_map(self) -> Map:
        """Open the map. It stays the same one even if the link moves."""
        if not self.map:
            raise VprError('no map was given; set the parameter map to one that vpr map has built')
        return Map(self.map_path.resolve() if self.map_path.is_symlink() else self.map_path)

    def read_selection(self, file: Path, place_map: Map) -> SelectionFile:
        """Read a selection file that was made on this map, or on one that it has replaced."""
        related = related_ids(place_map, self.map_path)
        return read_selection_file(file.expanduser(), place_map.map_id, related)


@dataclass(frozen=True)
class GateParameters:
    """The gate node's own."""

    cpu_budget: float = setting(
        0.0, 'the share of one core that the whole graph may take; 0 for any'
    )


@dataclass(frozen=True)
class TechniqueParameters:
    """The technique node's own."""

    autostart: bool = setting(True, 'configure and activate without a lifecycle manager')
    gated: bool = setting(True, 'take frames from the gate; if false, the newest one from image')
    threads: int = setting(1, 'threads for the networks', 1, 256)
    delay: float = setting(0.0, 'seconds to add to each frame, to try out a slower computer')


@dataclass(frozen=True)
class SelectorParameters:
    """The selector node's own, beside those of selection and scoring."""

    selection: str = setting('', 'selection.yaml from vpr report, to start from')
    frozen: bool = setting(False, "keep the selection file's choice, and learn nothing")


@dataclass(frozen=True)
class VerifierParameters:
    """The verifier node's own."""

    base_frame: str = setting('', BASE_FRAME)
    camera_mounting: str = setting('', _CAMERA_MOUNTING)


@dataclass(frozen=True)
class RecoveryParameters:
    """What may be set on either the navigator or the selector, which passes it on."""

    relocalize_when_lost: bool = setting(False, 'send an initialpose when AMCL proves to be lost')


@dataclass(frozen=True)
class NavigatorParameters:
    """The navigator node's own."""

    send_first_pose: bool = setting(True, 'send an initialpose to an AMCL that has no pose')
    publish_tf: bool = setting(False, 'publish map to odom, unless another node does')


@dataclass(frozen=True)
class EvaluatorParameters:
    """The evaluator node's own, beside those of scoring."""

    source: str = setting('live', 'what the run says that it was made from')
    max_gap: float = setting(MAX_GAP, 'longest gap in seconds over which truth is interpolated')
    max_log_size: float = setting(
        0.0, "megabytes beyond which the run's log loses its oldest frames; 0 keeps them all"
    )
    base_frame: str = setting('', BASE_FRAME)
    truth_frame: str = setting('', TRUTH_FRAME)


@dataclass(frozen=True)
class RunParameters:
    """What the selector and the evaluator both need to know."""

    route: bool = setting(True, 'the frames follow one another along a route, so track them')
    run: str = setting('', 'directory to keep the run in; an existing run is continued')
    camera_mounting: str = setting('', _CAMERA_MOUNTING)

    def mounting(self, place_map: Map, camera: str) -> Pose:
        """Give the pose on the base of the camera that has this topic."""
        given = read_camera_mounting(self.camera_mounting)
        planar = given.planar() if isinstance(given, Mounting) else given
        return place_map.mounting_for(planar, camera)

    def folder(self, graph: GraphParameters, place_map: Map) -> Path | None:
        """Say where the run is. A run is of one map, so one that was swapped in gets its own."""
        if not self.run:
            return None
        run = Path(self.run).expanduser()
        swappable = graph.map_path.is_symlink() and (run / LOG).exists()
        if swappable and RunLog(run).info.map_id != place_map.map_id:
            return run.resolve().with_name(f'{run.resolve().name}_{place_map.map_id}')
        return run


@dataclass(frozen=True)
class LaunchOptions:
    """Which optional nodes the graph has."""

    viewer: bool = setting(False, 'publish each frame beside its matches, for RViz')


@dataclass(frozen=True)
class PlayerParameters:
    """The player node's own."""

    source: str = setting('', 'recording to play: a folder of images or a bag')
    rate: float = setting(
        0.0, 'speed relative to the recording; 0 waits for each frame to be scored'
    )
