"""Recalls and pairs as estimated without truth, against the real ones, on the synthetic site."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bench.data import CACHE, PLAIN_POOL, print_table
from bench.drives import queries_of
from vpr_complement.core.files import read_json
from vpr_complement.core.stamps import SECOND
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_folder import SUMMARY
from vpr_complement.evaluation.run_log import RunLog
from vpr_complement.maps.map import MANIFEST
from vpr_complement.pipeline.mapping import build_map
from vpr_complement.pipeline.offline import localize
from vpr_complement.sources.synthetic.bag_writer import write_bag
from vpr_complement.sources.synthetic.camera import FRONT
from vpr_complement.sources.synthetic.drive import Drive
from vpr_complement.sources.synthetic.light import DAY, DUSK, FOG, GLARE, LAMPS
from vpr_complement.sources.synthetic.routes import DRIVES, MAPPING
from vpr_complement.sources.synthetic.site import Site
from vpr_complement.study.recommendation import recommend
from vpr_complement.study.runs import Run

_FOLDER = CACHE / 'self_truth'
_THICK_FOG = FOG._replace(fog=1.5)
_OTHER = Drive(
    (30 + 24j, 24j, 0j, 21 + 0j), rate=5, offset=-0.4, start=DRIVES['query'].start + 7200 * SECOND
)
_DRIVES = {
    'query': DRIVES['query'],
    'twin_through': DRIVES['twin_through'],
    'other_route': replace(_OTHER, lights=(LAMPS, FOG, DUSK, GLARE, DAY), seed=11),
    'fog_banks': replace(_OTHER, lights=(DAY, _THICK_FOG, DAY) * 3, seed=12),
    # Its second half is against the mapped direction.
    'wrong_way': replace(
        _OTHER, waypoints=(21 + 0j, 39 + 0j, 39 + 12j, 18 + 12j, 12 + 12j), seed=13
    ),
    'query_reversed': replace(DRIVES['query_reversed'], rate=5),
}


def _map() -> Path:
    """Give the default map of the site's front camera, with its landmarks."""
    if not (_FOLDER / 'map' / MANIFEST).exists():
        bags = [queries_of(each).path for each in MAPPING]
        build_map(bags, _FOLDER / 'map', PLAIN_POOL, image_topic='/front/image_raw/compressed')
    return _FOLDER / 'map'


def _localized(name: str) -> RunLog:
    """Give `vpr localize`'s run of a bag that holds no truth."""
    bag, run = _FOLDER / name, _FOLDER / f'{name}_run'
    if not (bag / 'metadata.yaml').exists():
        write_bag(bag, Site(), _DRIVES[name], [FRONT], truth=False)
    if not ((run / SUMMARY).exists() and read_json(run / SUMMARY)['finished']):
        localize(_map(), bag, run, cascade=False)
    return RunLog(run)


def _summary(log: RunLog, frames: Iterable[FrameRecord]) -> dict:
    evaluator = Evaluator(log.info, log.places)
    for frame in frames:
        evaluator.add(frame)
    evaluator.finish()
    return evaluator.summary()


def measure(name: str) -> list[str]:
    """Score a run's own hypotheses against the truth that it never saw."""
    log = _localized(name)
    matcher = GroundTruthMatcher(log.places, ScoringSettings(log.info.radius), log.info.mounting)
    truths = {each.stamp: matcher.truth(each.truth) for each in _DRIVES[name].samples()}
    frames = [replace(frame, truth=truths[frame.request.stamp]) for frame in log]
    estimated, real = _summary(log, log), _summary(log, frames)
    coverage = (estimated['estimate'] or {}).get('coverage', 0)
    row = [name, str(len(log)), f'{estimated["poses"]["verified"]:.0%}', f'{coverage:.0%}']
    if not estimated['queries']:
        return [*row, *['withheld'] * 4]

    recalls = {key: each['recall_at_1'] for key, each in real['techniques'].items()}

    def worst_error(summary: dict) -> str:
        errors = (summary['techniques'][key]['recall_at_1'] - recalls[key] for key in recalls)
        return f'{100 * max(errors, key=abs):+.1f}'

    def loss(techniques: Iterable[str]) -> str:
        fused = {key: each['fused_recall_at_1'] for key, each in real['pairs'].items()}
        alone = {key: each['calibrated_recall_at_1'] for key, each in real['techniques'].items()}
        chosen = '+'.join(techniques)
        return f'{100 * (max(fused.values()) - (fused | alone)[chosen]):.1f}'

    verified = (frame for frame in frames if frame.answer.fix and frame.answer.fix.verified)
    return [
        *row,
        worst_error(estimated),
        worst_error(_summary(log, verified)),
        loss(recommend([Run(log.path).dataset(name)]).pair),
        loss(estimated['selected']['techniques']),
    ]


def main() -> None:
    """Print the table. Its last four columns are in points of recall."""
    columns = ['Drive', 'Frames', 'Verified', 'Covered', 'Worst error', 'On verified frames alone']
    columns += ["Report's pair loses", "Selector's set loses"]
    print_table(columns, list(map(measure, _DRIVES)))
