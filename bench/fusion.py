"""What calibration, fusion, selection and tracking deliver.

Fusing works on calibrated scores, so a pair is always compared with calibrated single techniques.
"""

from typing import Any

import numpy as np

from bench.data import PUBLISHED, RADII, print_rows, scored
from bench.protocol import answers, arrange, calibrated, each_run, hits, seeds, selector_for
from vpr_complement.core.records import FrameRequest, TechniqueSet
from vpr_complement.evaluation.outcome import FrameRecord, OutcomeScorer

Recalls = dict[Any, float]


def one_run(name: str, seed: int, style: str) -> Recalls:
    """Give a run's recalls: of each technique and pair, and of the selector."""
    data, order = arrange(scored(name), seed, style)
    frames, truths = calibrated(map(data.matches, order)), [data.truths[q] for q in order]
    scorer = OutcomeScorer(len(data.places))
    outcomes = [
        scorer.score(FrameRecord(FrameRequest(0), *frame))
        for frame in zip(frames, truths, strict=True)
    ]
    figures: Recalls = {}
    for kind in ('raw', 'calibrated', 'fused'):
        for key in getattr(outcomes[0], kind):
            figures[kind, key] = np.mean([getattr(outcome, kind)[key] for outcome in outcomes])
    variants = {'selected': ({}, truths)}
    if style not in ('replacement', 'two laps'):
        variants['alone'] = {}, None
    if style == 'once':
        variants['four'] = {'max_techniques': 4}, truths
    for variant, (settings, told) in variants.items():
        given = answers(selector_for(data, **settings), frames, told)
        figures[variant] = hits([answer.place for answer in given], truths).mean()
        figures[variant, 'tracked'] = hits([a.fix and a.fix.place for a in given], truths).mean()
        subsets = [answer.selection.techniques for answer in given[min(100, len(given) // 2) :]]
        figures[variant, 'changes'] = 200 * np.mean(list(map(tuple.__ne__, subsets, subsets[1:])))
    return figures


def mean_run(name: str, style: str = 'once') -> Recalls:
    """Average the runs."""
    runs = each_run(one_run, [(name, seed, style) for seed in seeds(scored(name))])
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def _of(figures: Recalls, kind: str) -> Recalls:
    return {key[1]: value for key, value in figures.items() if key[0] == kind}


def _best(figures: Recalls, kind: str = 'calibrated') -> float:
    return max(_of(figures, kind).values())


def pairs_below_a_member(figures: Recalls) -> list[TechniqueSet]:
    """List the pairs whose recall is over a point below that of a member, calibrated, alone."""
    return [
        pair
        for pair, recall in _of(figures, 'fused').items()
        if recall < max(figures['calibrated', member] for member in pair) - 0.01
    ]


def selection_row(name: str, once: Recalls) -> dict[str, object]:
    """Compare the selector with the best techniques and the best pair in hindsight."""
    return {
        'Set': name,
        'Best single, raw': _best(once, 'raw'),
        'Best single, calibrated': _best(once),
        'Best pair in hindsight': _best(once, 'fused'),
        'Selector': once['selected'],
        'Without truth': once['alone'],
        'Sets of 4': once['four'],
        'Pairs a point below a calibrated member': (
            f'{len(pairs_below_a_member(once))} of {len(_of(once, "fused"))}'
        ),
        'Changes in 200 frames, with / without truth': (
            f'{once["selected", "changes"]:.1f} / {once["alone", "changes"]:.1f}'
        ),
    }


def tracking_row(name: str, driving: str, run: Recalls) -> dict[str, object]:
    """Compare tracking with single frames, under one way of driving."""
    return {
        'Route': name,
        'Driving': driving,
        'Best single, calibrated': _best(run),
        'Selector': run['selected'],
        'Tracked': run['selected', 'tracked'],
        'Tracked without truth': run['alone', 'tracked'],
    }


def revisits_row(name: str, once: Recalls) -> dict[str, object]:
    """Compare runs that see each place once with runs that see places again."""
    drawn, laps = mean_run(name, 'replacement'), mean_run(name, 'two laps')
    return {
        'Set': name,
        'Selector': once['selected'],
        'With replacement': drawn['selected'],
        'Best single there, calibrated': _best(drawn),
        'Two laps': laps['selected'],
    }


def main() -> None:
    """Print the tables."""
    once = {name: mean_run(name) for name in [*PUBLISHED, *RADII]}
    print_rows([selection_row(*each) for each in once.items()])
    print_rows(
        [
            tracking_row(name, driving, run if driving == 'steady' else mean_run(name, driving))
            for name, run in once.items()
            if scored(name).route
            for driving in ('steady', 'varied', 'erratic')
        ]
    )
    print_rows([revisits_row(*each) for each in once.items()])
