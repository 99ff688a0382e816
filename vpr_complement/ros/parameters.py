"""Each node's parameters. Importing this needs no ROS."""

import math
from dataclasses import dataclass
from pathlib import Path

from vpr_complement.core.errors import VprError
from vpr_complement.core.settings import setting
from vpr_complement.core.trajectory import MAX_GAP
from vpr_complement.maps.map import Map


@dataclass(frozen=True)
class GraphParameters:
    """What every node needs to know."""

    map: str = setting('', 'directory of the map')
    techniques: tuple[str, ...] = setting((), "techniques to run; by default all of the map's")
    deadline: float = setting(2.0, 'seconds to wait for the answers to a frame', 0.01)
    lossless: bool = setting(False, 'wait for every answer without a deadline, as a replay does')

    @property
    def patience(self) -> float:
        """The deadline in force."""
        return math.inf if self.lossless else self.deadline

    def open_map(self) -> Map:
        """Open the map."""
        if not self.map:
            raise VprError('no map was given; set the parameter map to one that vpr map has built')
        return Map(Path(self.map).expanduser())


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
    relocalize_when_lost: bool = setting(
        False, 'send one initialpose when amcl_pose keeps disagreeing with trusted fixes'
    )


@dataclass(frozen=True)
class EvaluatorParameters:
    """The evaluator node's own, beside those of scoring."""

    run: str = setting('', 'directory to keep the run in; an existing run is continued')
    source: str = setting('live', 'what the run says that it was made from')
    max_gap: float = setting(MAX_GAP, 'longest gap in seconds over which truth is interpolated')


@dataclass(frozen=True)
class RouteParameters:
    """What the selector and the evaluator both need to know of the frames."""

    route: bool = setting(True, 'the frames follow one another along a route, so track them')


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
