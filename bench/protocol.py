"""The protocol: shuffled or restarted runs, each frame answered before its truth, no odometry."""

import math
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import get_context
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench.data import Scored
from vpr_complement.core.parallel import cores
from vpr_complement.core.records import Answer, Hypothesis, Match, Truth
from vpr_complement.core.stamps import SECOND
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.fusion.selector import Selector, SelectorSettings
from vpr_complement.pipeline.estimator import Estimator

RUNS = 20
LONG_RUNS = 10
"""For Nordland, whose runs are long."""


def seeds(data: Scored) -> range:
    """Number a data set's runs."""
    return range(LONG_RUNS if len(data.truths) > 1000 else RUNS)


def arrange(data: Scored, seed: int, style: str = 'once') -> tuple[Scored, np.ndarray]:
    """Give a run's map and its order of queries.

    An unordered set has both shuffled. A route starts anywhere, goes either way, and jumps from
    its end to its beginning.
    """
    random, count = np.random.default_rng(seed), len(data.truths)
    if not data.route:
        data, order = data.keeping(random.permutation(len(data.places))), random.permutation(count)
    else:
        order = np.roll(np.arange(count), -random.integers(count))[:: 1 if seed % 2 else -1]
    if style == 'replacement':
        order = random.integers(count, size=count)
    elif style == 'two laps':
        order = np.tile(order, 2)
    elif style == 'varied':
        order = order[_varied(count, random)]
    elif style == 'erratic':
        order = _erratic(count, random)
    return data, order


def _varied(count: int, random: np.random.Generator) -> np.ndarray:
    """Drive the whole way at 0.5 to 2 places a frame, with stops and short stretches in reverse."""
    position, order = 0.0, []
    while position <= count - 1:
        event, speed = random.random(), random.uniform(0.5, 2)
        speed, longest = (0, 20) if event < 0.1 else (-speed, 10) if event < 0.2 else (speed, 40)
        for _ in range(random.integers(5, longest + 1)):
            order.append(round(position))
            position = max(0.0, position + speed)
    return np.array([place for place in order if place < count])


def _erratic(count: int, random: np.random.Generator) -> np.ndarray:
    """Wander at 0.3 to 2.5 places a frame, changing speed or direction every 5 to 30 frames."""
    position, direction, order = random.uniform(0, count - 1), random.choice([-1, 1]), []
    while len(order) < count:
        event = random.random()
        speed = 0 if event < 0.15 else random.uniform(0.3, 2.5)
        direction *= -1 if event > 0.85 else 1
        for _ in range(random.integers(5, 31)):
            if not 0 <= position + direction * speed <= count - 1:
                direction *= -1
            position += direction * speed
            order.append(round(position))
    return np.array(order[:count])


def calibrated(matches: Iterable[dict[str, Match]]) -> list[dict[str, Hypothesis]]:
    """Calibrate a run's frames in order."""
    return list(map(Calibrators().hypotheses, matches))


def selector_for(data: Scored, **settings: Any) -> Estimator:
    """Make a selector and a localizer that start cold."""
    selector = Selector(len(data.places), data.matrices, SelectorSettings(**settings))
    return Estimator(selector, data.places, data.radius, route=data.route)


def answers(
    selector: Estimator, frames: Sequence[dict[str, Hypothesis]], truths: Sequence[Truth] | None
) -> list[Answer]:
    """Answer each frame, and then learn from its truth if there is any."""
    given = []
    for number, hypotheses in enumerate(frames):
        stamp = SECOND + number * SECOND // 10
        given.append(selector.answer(stamp, hypotheses))
        selector.learn(stamp, truths[number] if truths else None)
    return given


def hits(places: Iterable[int | None], truths: Sequence[Truth]) -> np.ndarray:
    """Mark the right answers."""
    return np.array([p is not None and p in t.places for p, t in zip(places, truths, strict=True)])


def compare_recall(baseline: np.ndarray, ours: np.ndarray) -> dict[str, object]:
    """Say whether our hits are as good as a baseline's on the same queries, within noise."""
    lost, gained = int((baseline & ~ours).sum()), int((ours & ~baseline).sum())
    equal = lost - gained <= 0.01 * len(ours) + 2 * math.sqrt(lost + gained)
    recalls = {'PyTorch': baseline.mean(), 'Ours': ours.mean()}
    return recalls | {'Lost': lost, 'Gained': gained, 'Equal': 'yes' if equal else 'NO'}


def each_run(work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Work through runs, one process a core."""
    with threadpool_limits(1), get_context('fork').Pool(cores()) as pool:
        return pool.starmap(work, jobs, chunksize=1)
