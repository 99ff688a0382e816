"""The graph, as data. The launch files and `vpr replay` both start it from here. Needs no ROS."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError, choices
from vpr_complement.core.settings import make_settings
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.localization.localizer import LocalizerSettings
from vpr_complement.localization.verification.camera import camera_of
from vpr_complement.maps.queries import open_queries
from vpr_complement.pipeline.cascade import CascadeSettings
from vpr_complement.ros import parameters as own
from vpr_complement.sources.source import SourceOptions

SETTINGS: dict[str, tuple[type, ...]] = {
    'gate': (own.GraphParameters, own.GateParameters),
    'technique': (own.GraphParameters, own.TechniqueParameters),
    'selector': (
        own.GraphParameters,
        own.SelectorParameters,
        own.RecoveryParameters,
        own.RunParameters,
        SelectorSettings,
        LocalizerSettings,
        CascadeSettings,
        ScoringSettings,
    ),
    'evaluator': (
        own.GraphParameters,
        own.EvaluatorParameters,
        own.RunParameters,
        ScoringSettings,
    ),
    'navigator': (
        own.GraphParameters,
        own.NavigatorParameters,
        own.RecoveryParameters,
        own.RunParameters,
    ),
    'verifier': (own.GraphParameters, own.VerifierParameters),
    'viewer': (own.GraphParameters,),
    'relay': (own.GraphParameters,),
    'player': (own.GraphParameters, own.PlayerParameters, SourceOptions),
}
"""Each kind of node, which is also its module's name, and the settings that it takes."""


def parameter_descriptions(kind: str | None = None) -> dict[str, str]:
    """Give the parameters of one kind of node, or of all kinds, with their descriptions."""
    groups = [SETTINGS[kind]] if kind else list(SETTINGS.values())
    fields = (field for group in groups for each in group for field in dataclasses.fields(each))
    texts = {field.name: field.metadata['description'] for field in fields}
    return texts | {'use_sim_time': 'take the time from /clock'}


@dataclass(frozen=True)
class NodeSpec:
    """One process of the graph."""

    kind: str
    name: str
    parameters: dict[str, Any]


def robot_graph(given: Mapping[str, Any]) -> list[NodeSpec]:
    """Describe the nodes on a robot. Each gets those of the given parameters that it takes.

    Bad input is refused here, in one line, before any node starts.
    """
    graph = make_settings(own.GraphParameters, given)
    place_map = graph.open_map()
    techniques = place_map.choose(graph.techniques)
    if file := given.get('selection'):
        choice = graph.read_selection(Path(file), place_map)
        if absent := set(choice.techniques) - set(techniques):
            raise VprError(
                f'{file} selects {choices(absent)}, which is not among {choices(techniques)}'
            )
    own.read_camera_mounting(make_settings(own.RunParameters, given).camera_mounting)
    given = {**given, 'techniques': techniques}
    viewer = ['viewer'] if make_settings(own.LaunchOptions, given).viewer else []
    verifier = ['verifier'] if place_map.manifest.features else []
    kinds = ('gate', 'selector', 'evaluator', 'navigator', *verifier, *viewer)
    nodes = [node_spec(kind, kind, given) for kind in kinds]
    groups = place_map.by_backbone(techniques)
    return nodes + [node_spec('technique', '_'.join(g), {**given, 'techniques': g}) for g in groups]


def replay_graph(
    given: Mapping[str, Any], delays: Mapping[str, float] | None = None
) -> list[NodeSpec]:
    """Describe the robot's nodes and, last, a player. `delays` slow techniques, in seconds."""
    graph = make_settings(own.GraphParameters, given)
    player = make_settings(own.PlayerParameters, given)
    place_map, delays = graph.open_map(), delays or {}
    techniques = place_map.choose(graph.techniques)
    make_settings(SelectorSettings, given).check(techniques)
    if unknown := set(delays) - set(techniques):
        raise VprError(f'cannot delay {choices(unknown)}; choices: {choices(techniques)}')
    source = open_queries(
        place_map,
        Path(player.source).expanduser(),
        make_settings(SourceOptions, given),
        need_truth=False,
    )
    given = {
        **given,
        'techniques': techniques,
        'lossless': not player.rate,
        'route': source.is_route,
        # A replay with truth is for scoring every frame, as vpr evaluate does.
        'cascade': not source.truth.has_poses()
        if given.get('cascade') is None
        else given['cascade'],
        'camera_mounting': ' '.join(
            map(repr, place_map.mounting_for(source.mounting, source.camera))
        ),
    }
    # The source's frame has just been checked, and the player gives its truth the map's name.
    nodes = robot_graph({**given, 'use_sim_time': True, 'truth_frame': place_map.frame_id})
    nodes = [node for node in nodes if node.kind != 'navigator']  # A replay has no robot to guide.
    camera = camera_of(place_map, source.camera, source.calibration, source.optical_mounting)
    for node in nodes:
        if node.kind == 'verifier' and camera:
            # TF's arithmetic would change the last bits, and a replay must not differ.
            numbers = *camera.mounting.position, *camera.mounting.quaternion
            node.parameters['camera_mounting'] = ' '.join(repr(float(each)) for each in numbers)
        if node.kind == 'technique':
            node.parameters['delay'] = sum(
                delays.get(name, 0.0) for name in node.parameters['techniques']
            )
    return [*nodes, node_spec('player', 'player', {**given, 'use_sim_time': False})]


def node_spec(kind: str, name: str, given: Mapping[str, Any]) -> NodeSpec:
    """Describe a node with those of the given parameters that it takes, checked and converted."""
    parameters: dict[str, Any] = {}
    if 'use_sim_time' in given:
        parameters['use_sim_time'] = str(given['use_sim_time']).lower() == 'true'
    for settings in SETTINGS[kind]:
        for key, value in dataclasses.asdict(make_settings(settings, given)).items():
            if given.get(key) is not None:
                # ROS has no type for an empty list, so that is given as empty text.
                parameters[key] = (list(value) or '') if isinstance(value, tuple) else value
    return NodeSpec(kind, name, parameters)
