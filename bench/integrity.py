"""Whether a fix's confidence holds on a route that had no part in fitting it."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from bench.data import print_rows, scored
from bench.protocol import arrange, calibrated, each_run, selector_for
from vpr_complement.core.stamps import SECOND
from vpr_complement.fusion.selector import SelectorSettings
from vpr_complement.localization.confidence import CUES, ConfidenceModel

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


def one_run(name: str, style: str, seed: int, third: int | None, told: bool) -> Fixes:
    """Drive a route, with a third of the map cut out if one is named."""
    data, order = arrange(scored(name), seed, style)
    kept = np.arange(len(data.places))
    if third is not None:
        kept = np.setdiff1d(kept, np.array_split(kept, 3)[third])
        data = data.keeping(kept)
    selector, cues, right, news = selector_for(data), [], [], []
    for number, (query, hypotheses) in enumerate(
        zip(order, calibrated(map(data.matches, order)), strict=True)
    ):
        stamp, before = SECOND + number * SECOND // 10, selector.localizer.latest
        selector.answer(stamp, hypotheses)
        located = selector.localizer.latest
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
    model, marks = ConfidenceModel(1.0, weights.tolist()), []
    for cues, right, news in zip(run.cues, run.right, run.news, strict=True):
        marks.append(news and model.probability(cues) >= SelectorSettings.min_confidence)
        if news and run.told:
            model.learn(cues, right)
    return np.array(marks)


def gather(style: str) -> dict[str, list[Fixes]]:
    """Drive every route in one style, on its whole map and on cut ones, with truth and without."""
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
        jobs = [(name, style, *case) for name in names for case in cases]
        routes[route] = each_run(one_run, jobs)
    return routes


def measure(runs: list[Fixes], weights: np.ndarray) -> dict[str, object]:
    """Count every frame of these runs. A pose is wrong wherever the map has no right place."""
    posed = np.concatenate([accepted(run, weights) for run in runs])
    right = np.concatenate([run.right for run in runs])
    far = np.concatenate([run.far for run in runs])
    return {
        'Frames with a pose': posed.mean(),
        'Poses that are right': f'{right[posed].mean():.4f}' if posed.any() else None,
        'Frames far off the map with a pose': posed[far].mean() if far.any() else None,
    }


def main() -> None:
    """Print each route's figures under weights from the others, and the weights from all."""
    steady = gather('once')
    weights = {
        route: fit([runs for other, runs in steady.items() if other != route]) for route in ROUTES
    }
    for driving in ('varied', 'steady'):
        routes = steady if driving == 'steady' else gather(driving)
        print(f'Driving: {driving}\n')
        print_rows(
            [
                {
                    'Route left out': route,
                    'Map': 'a third missing' if cut else 'whole',
                    'Truth': 'yes' if told else 'no',
                    **measure([r for r in runs if (r.cut, r.told) == (cut, told)], weights[route]),
                }
                for route, runs in routes.items()
                for cut in (False, True)
                for told in (True, False)
            ]
        )
    from_all = fit(list(steady.values())).round(2).tolist()
    print('Weights from all routes:', dict(zip(CUES, from_all, strict=True)))
