"""Whether a fix's confidence holds on a route that had no part in fitting it."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from bench.data import print_table, scored
from bench.protocol import arrange, calibrated, each_run, selector_for
from vpr_complement.core.trajectory import SECOND
from vpr_complement.fusion.integrity import CUES, WEIGHTS, Integrity
from vpr_complement.fusion.selector import SelectorSettings

ROUTES = {
    'Corridor': ['corridor', 'published/corridor'],
    'Gardens': ['gardens_small'],
    'Nordland': ['nordland_small'],
}
RUNS = 10
_FAR = 10


class Fixes(NamedTuple):
    """One run: each frame's cues, whether its fix is right, and whether it is far off the map."""

    cues: np.ndarray
    right: np.ndarray
    far: np.ndarray
    news: np.ndarray
    cut: bool
    told: bool


def one_run(name: str, seed: int, third: int | None, told: bool) -> Fixes:
    """Drive a route, with a third of the map cut out if one is named."""
    data, order = arrange(scored(name), seed, 'once')
    kept = np.arange(len(data.places))
    if third is not None:
        kept = np.setdiff1d(kept, np.array_split(kept, 3)[third])
        data = data.keeping(kept)
    selector, cues, right, news = selector_for(data), [], [], []
    for number, (query, hypotheses) in enumerate(
        zip(order, calibrated(map(data.matches, order)), strict=True)
    ):
        stamp, before = SECOND + number * SECOND // 10, selector.locator.latest
        selector.answer(stamp, hypotheses)
        located = selector.locator.latest
        cues.append(located.cues if located else np.zeros(len(CUES)))
        right.append(bool(located) and located.fix.place in data.truths[query].places)
        news.append(located is not before)
        selector.learn(stamp, data.truths[query] if told else None)
    far = np.abs(order[:, None] - kept).min(axis=1) > _FAR
    return Fixes(np.array(cues), np.array(right), far, np.array(news), third is not None, told)


def fit(routes: list[list[Fixes]]) -> np.ndarray:
    """Fit the weights. Routes count equally, and a whole map as much as its three cut ones."""
    runs = [
        (run, (1 if run.cut else 3) / sum(len(r.right) for r in route))
        for route in routes
        for run in route
    ]
    weights = np.concatenate([np.full(len(run.right), weight) for run, weight in runs])
    cues, right = (
        np.concatenate([getattr(run, key) for run, _ in runs]) for key in ('cues', 'right')
    )
    model = LogisticRegression(fit_intercept=False, max_iter=1000)
    return model.fit(cues, right, weights * 3000 / weights.sum()).coef_[0]


def accepted(run: Fixes, weights: np.ndarray) -> np.ndarray:
    """Mark the fixes that give a pose. With truth, the model learns on, as in the selector."""
    model, marks = Integrity(1.0, weights.tolist()), []
    for cues, right, news in zip(run.cues, run.right, run.news, strict=True):
        marks.append(news and model.probability(cues) >= SelectorSettings.min_confidence)
        if news and run.told:
            model.learn(cues, right)
    return np.array(marks)


def gather() -> dict[str, list[Fixes]]:
    """Drive every route, whole and cut, with truth and without."""
    routes = {}
    for route, names in ROUTES.items():
        list(map(scored, names))
        cases = [
            (seed, third, told)
            for told in (True, False)
            for third in (None, 0, 1, 2)
            for seed in range(RUNS)
        ]
        if route == 'Nordland':  # Its runs are long, so each cut gets fewer.
            cases = [case for case in cases if case[1] is None or case[0] < 4]
        routes[route] = each_run(one_run, [(name, *case) for name in names for case in cases])
    return routes


def report(routes: dict[str, list[Fixes]]) -> None:
    """Print each route's figures under weights from the others, and the weights from all."""
    rows = []
    for route, runs in routes.items():
        weights = fit([other for name, other in routes.items() if name != route])
        for told in (True, False):
            whole, cut = (
                [run for run in runs if run.told == told and run.cut == c] for c in (False, True)
            )
            posed = np.concatenate([accepted(run, weights) for run in whole])
            right = np.concatenate([run.right for run in whole])
            off_map = (
                np.concatenate([accepted(run, each)[run.far] for run in cut]).mean()
                for each in (weights, np.array(WEIGHTS))
            )
            truth, precision = 'yes' if told else 'no', f'{right[posed].mean():.4f}'
            rows.append([route, truth, posed.mean(), precision, *off_map])
    header = ['Route left out', 'Truth', 'Frames with a pose', 'Poses that are right']
    print_table([*header, 'Frames off the map with a pose', 'With the default weights'], rows)
    print(
        'Weights from all routes:',
        dict(zip(CUES, fit(list(routes.values())).round(2).tolist(), strict=True)),
    )


def main() -> None:
    """Print the table."""
    report(gather())
