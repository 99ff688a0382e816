"""Scoring frames as they come, and keeping the run."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import locked, read_json, write_json
from vpr_complement.core.output import OutputKind, is_vacant, writing
from vpr_complement.core.records import TechniqueSet
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord, Outcome, OutcomeScorer
from vpr_complement.evaluation.recall_counter import Figures, RecallCounter, restored
from vpr_complement.evaluation.run_log import LOG, VERSION, RunInfo, RunLog, RunLogWriter
from vpr_complement.evaluation.staleness import Staleness
from vpr_complement.evaluation.truth_check import TruthCheck
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import Map

SUMMARY = 'summary.json'
LEARNT = 'learnt.yaml'
_CHECKPOINT = 2000
"""Frames. A restart reads at most this many, however long the run."""

Illustrate = Callable[[FrameRecord], dict[str, bytes]]
"""Gives the pictures of a frame that is worth showing."""


def describe_run(place_map: Map, source: str, scoring: ScoringSettings, *, route: bool) -> RunInfo:
    """Describe a run against a map."""
    techniques = {
        name: {key: record[key] for key in ('weights', 'descriptor_bytes')}
        for name, record in place_map.records.items()
    }
    radius = place_map.places.radius(scoring.radius)
    route = route and place_map.is_route
    return RunInfo(place_map.map_id, source, radius, scoring.heading, route, techniques)


def illustrate(place_map: Map, frame: FrameRecord, picture: bytes) -> dict[str, bytes]:
    """Put a frame's thumbnail beside those of each technique's best place."""
    best = {name: each.best for name, each in frame.hypotheses.items()}
    found = {name: place_map.thumbnail(place) for name, place in best.items() if place is not None}
    return {'': picture, **found}


class Evaluator:
    """Keeps the figures of the whole run and of its recent frames."""

    def __init__(self, info: RunInfo, places: Places, window: int = ScoringSettings.window) -> None:
        self.info = info
        self.finished = False
        """Whether the source was seen to its end."""
        self.log: RunLogWriter | None = None
        self._scorer = OutcomeScorer(len(places))
        self._whole, self._recent = RecallCounter(), RecallCounter(window)
        self._selected: TechniqueSet = ()
        self._changes = 0
        self._rescues: Counter[tuple[str, str]] = Counter()
        self.staleness = Staleness(places)
        self.truth_check = TruthCheck(places, places.radius(info.radius))
        self.max_log_size = 0.0
        """Megabytes, beyond which the log loses its oldest frames. The figures keep them."""
        self._logged = 0

    def add(self, frame: FrameRecord, pictures: Illustrate | None = None) -> Outcome:
        """Score a frame, count it and log it."""
        outcome = self._scorer.score(frame)
        worth_showing = self._is_rare_rescue(outcome)
        if self.log:
            self.log.append(frame, pictures(frame) if pictures and worth_showing else {})
        self._whole.add(frame, outcome)
        self._recent.add(frame, outcome)
        if frame.answer and (subset := frame.answer.selection.techniques):
            self._changes += self._selected not in ((), subset)
            self._selected = subset
        check = self.truth_check
        check.add(frame.request.stamp, frame.truth.pose if frame.truth else None, frame.hypotheses)
        if self.info.route:
            self.staleness.add(frame, truth_is_wrong=bool(frame.truth) and check.contradicted)
        if self.log:
            self._logged += 1
            full = 0 < self.max_log_size < self.log.megabytes()
            if full or self._logged % _CHECKPOINT == 0:
                self.log.checkpoint(self._state(), prune=full)
        return outcome

    def finish(self) -> None:
        """Note that the source has been seen to its end."""
        self.finished = True
        self.staleness.flush()

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self._scorer.restore(state['weights'])
        self._whole.restore(state['tally'])
        self._recent.restore(state['tally'])
        self.staleness.restore(state['stretches'])
        self._selected, self._changes = tuple(state['selected']), state['changes']
        self._rescues = restored(state['rescues'])

    def _state(self) -> dict[str, Any]:
        return {
            'weights': self._scorer.state(),
            'tally': self._whole.state(),
            'stretches': self.staleness.state(),
            'selected': self._selected,
            'changes': self._changes,
            'rescues': list(self._rescues.items()),
        }

    def summary(self) -> Figures:
        """Give the content of summary.json."""
        info = self.info
        figures = self._whole.figures(route=info.route)
        figures['selected'] = {
            'techniques': list(self._selected),
            **figures['selected'],
            'changes': self._changes,
        }
        return {
            'version': VERSION,
            'map_id': info.map_id,
            'source': info.source,
            'radius': info.radius,
            'heading': info.heading,
            'finished': self.finished,
            **figures,
            'stale': self.staleness.stale(),
            'latency_ms': self._whole.latencies(),
            'recent': self._recent.figures(route=info.route),
        }

    def _is_rare_rescue(self, outcome: Outcome) -> bool:
        """Pick the 1st, 2nd, 4th, 8th... frame that one technique rescues for another."""
        hits = [name for name, hit in outcome.raw.items() if hit]
        rescues = [(name, other) for name, hit in outcome.raw.items() if not hit for other in hits]
        self._rescues.update(rescues)
        return any(self._rescues[rescue].bit_count() == 1 for rescue in rescues)


def _run_contents(folder: Path) -> list[Path]:
    RunLog(folder)  # Refuses any other database.
    return [folder / name for name in (LOG, f'{LOG}-wal', f'{LOG}-shm', SUMMARY, LEARNT)]


RUN = OutputKind('run', LOG, _run_contents)


@contextmanager
def new_run(out: Path, map_id: int, source: str, *, overwrite: bool) -> Iterator[Path]:
    """Yield the folder to write a run into.

    That is `out` itself if it is free, so that an interrupted run can be read. A run that is there
    stays until the new one is whole. Only an interrupted run of the same command goes unasked.
    """
    if is_vacant(out):
        yield out
        return
    if RUN.files_in(out):
        info = RunLog(out).info
        finished = (out / SUMMARY).exists() and read_json(out / SUMMARY)['finished']
        overwrite |= (info.map_id, info.source) == (map_id, source) and not finished
    with writing(out, RUN, overwrite=overwrite) as folder:
        yield folder


@contextmanager
def recording(run: Path, evaluator: Evaluator, places: Places) -> Iterator[Evaluator]:
    """Keep an evaluator's run, going on from where it stopped if it exists.

    However the block ends, the run is left readable, with its summary.
    """
    if not (run / LOG).exists():
        RUN.check(run, overwrite=False)
    with locked(run):
        if (run / LOG).exists():
            _catch_up(evaluator, RunLog(run))
        evaluator.log = RunLogWriter(run, evaluator.info, places)
        try:
            write_json(run / SUMMARY, evaluator.summary())
            yield evaluator
        finally:
            evaluator.log.close()
            write_json(run / SUMMARY, evaluator.summary())


def _catch_up(evaluator: Evaluator, log: RunLog) -> None:
    for key in ('map_id', 'radius', 'heading'):
        then, now = getattr(log.info, key), getattr(evaluator.info, key)
        if then != now:
            raise VprError(f'the run {log.path} has {key} {then}, not {now}; choose another run')
    counted, state = log.checkpoint()
    if state:
        evaluator.restore(state)
    for frame in log.after(counted):
        evaluator.add(frame)
