"""What calibration, fusion, selection and tracking deliver."""

import numpy as np

from bench.data import PUBLISHED, RADII, print_table, scored
from bench.protocol import answers, arrange, calibrated, each_run, hits, seeds, selector_for
from vpr_complement.core.records import Ticket
from vpr_complement.evaluation.outcome import Observation, Scorer


def one_run(name: str, seed: int, style: str) -> dict[object, float]:
    """Give a run's recalls: of each technique and pair, and of the selector."""
    data, order = arrange(scored(name), seed, style)
    frames, truths = calibrated(map(data.matches, order)), [data.truths[q] for q in order]
    scorer = Scorer(len(data.places))
    outcomes = [
        scorer.score(Observation(Ticket(0), *frame)) for frame in zip(frames, truths, strict=True)
    ]
    figures: dict[object, float] = {}
    for kind in ('raw', 'calibrated', 'fused'):
        for key in getattr(outcomes[0], kind):
            figures[kind, key] = np.mean([getattr(outcome, kind)[key] for outcome in outcomes])
    variants = {'selected': ({}, truths), 'alone': ({}, None)}
    if style == 'once':
        variants['four'] = {'max_techniques': 4}, truths
    for variant, (settings, told) in variants.items():
        given = answers(selector_for(data, **settings), frames, told)
        figures[variant] = hits([answer.place for answer in given], truths).mean()
        figures[variant, 'tracked'] = hits([a.fix and a.fix.place for a in given], truths).mean()
        teams = [answer.selection.techniques for answer in given[min(100, len(given) // 2) :]]
        figures[variant, 'changes'] = 200 * np.mean(list(map(tuple.__ne__, teams, teams[1:])))
    return figures


def mean_run(name: str, style: str = 'once') -> dict[object, float]:
    """Average the runs."""
    runs = each_run(one_run, [(name, seed, style) for seed in seeds(scored(name))])
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def _of(figures: dict[object, float], kind: str) -> dict[object, float]:
    return {key[1]: value for key, value in figures.items() if key[0] == kind}


def main() -> None:
    """Print the tables."""
    selection, tracking, repeats = [], [], []
    for name in [*PUBLISHED, *RADII]:
        once = mean_run(name)
        raw, fused = _of(once, 'raw'), _of(once, 'fused')
        worse = sum(recall < max(raw[a], raw[b]) - 0.01 for (a, b), recall in fused.items())
        singles = max(raw.values()), max(_of(once, 'calibrated').values())
        changes = f'{once["selected", "changes"]:.1f} / {once["alone", "changes"]:.1f}'
        online = once['selected'], once['alone'], once['four']
        selection.append(
            [name, *singles, max(fused.values()), *online, f'{worse} of {len(fused)}', changes]
        )
        others = [mean_run(name, style) for style in ('replacement', 'two laps')]
        best_raw = [max(_of(each, 'raw').values()) for each in others]
        repeats.append(
            [name, once['selected'], others[0]['selected'], best_raw[0], others[1]['selected']]
        )
        for driving in ('steady', 'varied', 'erratic') if scored(name).route else ():
            run = once if driving == 'steady' else mean_run(name, driving)
            single = max(_of(run, 'calibrated').values())
            tracking.append(
                [
                    name,
                    driving,
                    single,
                    run['selected'],
                    run['selected', 'tracked'],
                    run['alone', 'tracked'],
                ]
            )
    print_table(
        [
            'Set',
            'Best single, raw',
            'Best single, calibrated',
            'Best pair in hindsight',
            'Selector',
            'Without truth',
            'Sets of 4',
            'Pairs a point below a member',
            'Changes in 200 frames, with / without truth',
        ],
        selection,
    )
    print_table(
        [
            'Route',
            'Driving',
            'Best single, calibrated',
            'Selector',
            'Tracked',
            'Tracked without truth',
        ],
        tracking,
    )
    print_table(
        ['Set', 'Selector', 'With replacement', 'Best raw single there', 'Two laps'], repeats
    )
