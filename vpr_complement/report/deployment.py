"""From a decision to a robot: selection files, the commands that use them, and what a run took."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vpr_complement.core.records import TechniqueSet
from vpr_complement.evaluation.figures import PoseFigures
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.fusion.selection_file import SelectionFile
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import Recommendation
from vpr_complement.study.runs import Run, learn_weights

SELECTION = 'selection.yaml'
_USUAL_TOPIC = '/camera/image_raw'


class Deployment(NamedTuple):
    """What to launch on one map."""

    file: str
    selection: SelectionFile
    datasets: list[str]
    info: RunInfo

    @property
    def subset(self) -> TechniqueSet:
        """The techniques in the file."""
        return self.selection.techniques

    @property
    def is_imported(self) -> bool:
        """Whether it was learnt from other people's scores, which no map of ours can give."""
        return not self.info.map_path and self.info.radius is None

    def launch(self, folder: Path | None = None) -> str:
        """Give the robot's command: with paths if the report's folder is given, or else names."""
        place_map, selection, topic = self._arguments(folder)
        values = f'map:={place_map}', f'selection:={selection}', f'image:={topic}'
        return shlex.join(['ros2', 'launch', 'vpr_complement', 'robot.launch.py', *values])

    def live(self) -> str:
        """Give the same command for a machine without a ROS distribution."""
        place_map, selection, topic = self._arguments(None)
        return shlex.join(['vpr', 'live', place_map, '--image', topic, '--selection', selection])

    def _arguments(self, folder: Path | None) -> tuple[str, str, str]:
        place_map = self.info.map_path if folder else last_part(self.info.map_path)
        topic = self.info.camera if self.info.camera.startswith('/') else _USUAL_TOPIC
        return place_map or 'MAP', str((folder or Path()) / self.file), topic


def last_part(path: str) -> str:
    """Give a path without its folders, which are the author's own business."""
    return os.fsencode(Path(path).name).decode(errors='replace')


def deployments(
    runs: Sequence[Run], datasets: Sequence[Dataset], recommendation: Recommendation
) -> list[Deployment]:
    """Learn a selection file for each map. The first run's map gets the plain name."""
    maps: dict[int, list[tuple[Run, Dataset]]] = {}
    for run, data in zip(runs, datasets, strict=True):
        maps.setdefault(run.info.map_id, []).append((run, data))
    found: list[Deployment] = []
    for map_id, members in maps.items():
        own_runs, own_data = zip(*members, strict=True)
        selection = learn_weights(own_runs, recommendation.subset_for(own_data))
        file = f'selection_{map_id}.yaml' if found else SELECTION
        found.append(Deployment(file, selection, [d.name for d in own_data], own_runs[0].info))
    return found


def pose_row(name: str, poses: PoseFigures) -> dict[str, Any]:
    """Flatten a run's pose figures."""
    figures: Mapping[str, Any] = poses
    errors = {
        f'{kind}_{unit}': (figures[f'error_{unit}'] or {}).get(kind)
        for kind in ('rmse', 'median')
        for unit in ('metres', 'degrees')
    }
    return {'dataset': name} | {k: v for k, v in figures.items() if 'error' not in k} | errors


def usage_row(name: str, run: Run) -> dict[str, Any]:
    """Give what a run took. That of an import says nothing of a robot, and is left out."""
    usage = run.log.usage() if run.info.map_path else None
    rate = 1 / period if (period := run.frame_period()) else None
    return {
        'dataset': name,
        'techniques': len(run.log.techniques()),
        'processes': usage and usage.processes,
        'cpu_ms': usage and usage.milliseconds,
        'frame_rate': rate,
        'cores': usage and rate and usage.milliseconds * rate / 1e3,
        'memory_mb': usage and usage.megabytes,
        'map_mb': run.info.map_bytes and run.info.map_bytes / 1e6,
    }
