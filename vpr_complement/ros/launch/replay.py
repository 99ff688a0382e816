"""Making a run by playing a recording through the real nodes."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

from vpr_complement.core.output import keep_apart
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.run_folder import RunResult, check_run, new_run
from vpr_complement.maps.queries import open_queries
from vpr_complement.pipeline.offline import open_map
from vpr_complement.ros.launch.graph import replay_graph
from vpr_complement.ros.launch.isolation import private_domain
from vpr_complement.ros.launch.supervisor import require_ros, running
from vpr_complement.sources.source import SourceOptions


def replay(
    place_map: str,
    source: str,
    out: Path,
    *,
    exact: bool = False,
    overwrite: bool = False,
    delay: Iterable[tuple[str, float]] = (),
    domain: int | None = None,
    say: Callable[[str], None] = print,
    **parameters: Any,
) -> RunResult:
    """Play a recording in a private domain on loopback. `delay` slows techniques, in seconds."""
    require_ros()
    opened, options = open_map(place_map, exact=exact), make_settings(SourceOptions, parameters)
    keep_apart(out, place_map, source, options.truth, parameters.get('selection'))
    with new_run(out, opened.map_id, source, overwrite=overwrite) as folder:
        parameters |= {'map': place_map, 'source': source, 'run': str(folder), 'frozen': True}
        nodes = replay_graph(parameters, dict(delay))
        with private_domain(domain) as environment:
            number = environment['ROS_DOMAIN_ID']
            say(f'Replaying on loopback: {len(nodes)} nodes, ROS_DOMAIN_ID={number}')
            with running(nodes, environment) as supervisor:
                supervisor.wait_for('player')
        return check_run(
            folder, cache(partial(open_queries, opened, Path(source), options, need_truth=False))
        )
