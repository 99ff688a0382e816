"""A run's folder: starting one, keeping it up to date, and checking the finished run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from vpr_complement.core.errors import VprError
from vpr_complement.core.files import locked, read_json, write_json
from vpr_complement.core.output import OutputKind, is_vacant, writing
from vpr_complement.evaluation.evaluator import Evaluator
from vpr_complement.evaluation.figures import Summary
from vpr_complement.evaluation.run_log import LOG, TRAJECTORY, RunLog, RunLogWriter
from vpr_complement.evaluation.staleness import in_words
from vpr_complement.evaluation.truth_check import check_frames
from vpr_complement.evaluation.usage import Processes, UsageMeter, this_process
from vpr_complement.geometry.places import Places
from vpr_complement.sources import faults
from vpr_complement.sources.source import Source

SUMMARY = 'summary.json'
LEARNT = 'learnt.yaml'
_MOST_WARNINGS = 5


def _run_contents(folder: Path) -> list[Path]:
    RunLog(folder)  # Refuses any other database.
    return [
        folder / name for name in (LOG, f'{LOG}-wal', f'{LOG}-shm', SUMMARY, LEARNT, TRAJECTORY)
    ]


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
def recording(
    run: Path, evaluator: Evaluator, places: Places, processes: Processes = this_process
) -> Iterator[Evaluator]:
    """Keep an evaluator's run, going on from where it stopped if it exists.

    However the block ends, the run is left readable, with its summary. The log notes what
    the `processes` take.
    """
    if not (run / LOG).exists():
        RUN.check(run, overwrite=False)
    with locked(run):
        if (run / LOG).exists():
            _catch_up(evaluator, RunLog(run))
        evaluator.log = RunLogWriter(run, evaluator.info, places)
        evaluator.meter = UsageMeter(processes)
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


class RunResult(NamedTuple):
    """A finished run's figures, as in summary.json, and what its reader should know."""

    summary: Summary
    warnings: list[str]


def check_run(
    run: Path, source: Callable[[], Source] | None = None, *, scored: bool = True
) -> RunResult:
    """Refuse a run whose figures mean nothing, and give any other's figures and warnings.

    The source is read again only if there are frames that nothing matched, to say why. A run
    may lack truth if its source has none, or if it was not `scored`.
    """
    summary, log, warnings = read_json(run / SUMMARY), RunLog(run), []
    name = summary['source']
    seen = (frame for frame in log if not frame.request.needs_no_technique)
    silent = {f.request.stamp for f in seen if all(h.best is None for h in f.hypotheses.values())}
    if source is not None and silent:
        found = faults.image_faults(frame for frame in source().frames() if frame.stamp in silent)
        faults.refuse_most(found, summary['frames'], name)
        warnings += [f'frames of no use: {faults.in_words(found)}'] * bool(found)
    measured = summary['queries'] and not summary['estimate']
    if not measured and not (scored and (source is None or source().truth.has_poses())):
        return RunResult(summary, warnings + list(map(in_words, summary['stale'][:_MOST_WARNINGS])))
    if not measured:
        is_silent = summary['unanswered'] == summary['frames']
        cause = 'answered' if is_silent else 'stamped near a true pose'
        raise VprError(f'no frame of {name} is {cause}, so there are no figures')
    if summary['no_place_in_range'] == summary['queries']:
        raise VprError(
            f'no frame of {name} is in range of any place, so the figures mean nothing: '
            "raise --radius, or give truth in the map's frame"
        )
    check = check_frames(log.places, log.places.radius(log.info.radius), log)
    check.require_sound(name)
    warnings += [
        f'{each}; vpr report leaves them out' for each in check.findings()[:_MOST_WARNINGS]
    ]
    warnings += map(in_words, summary['stale'][:_MOST_WARNINGS])
    return RunResult(summary, warnings)
