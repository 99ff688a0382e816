"""How much recall the report's decision loses, and how often its intervals hold. All is synthetic.

A world has five techniques of random strength, cost and likeness. A long run of it gives each
candidate's true recall, and so the best choice. Short runs of it are then given to the report.
"""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from bench.data import print_table
from vpr_complement.core.records import TOP_K, FrameRequest, Hypothesis, Truth
from vpr_complement.evaluation.outcome import FrameRecord
from vpr_complement.evaluation.run_log import RunInfo
from vpr_complement.geometry.places import Places
from vpr_complement.study.choice import Candidates
from vpr_complement.study.dataset import Dataset
from vpr_complement.study.recommendation import recommend

PLACES, NAMES, FRAMES = 100, 'abcde', 200


@dataclass(frozen=True)
class World:
    """Each field has a number for each technique."""

    strengths: np.ndarray
    """How many standard deviations the right place usually stands out by."""
    likeness: np.ndarray
    """The share of its noise that it has in common with the others."""
    seconds: np.ndarray

    @classmethod
    def random(cls, random: np.random.Generator) -> 'World':
        """Draw a world. Its techniques take from 1 to 100 ms."""
        count = len(NAMES)
        strengths, likeness = random.uniform(1.5, 4.5, count), random.uniform(0.1, 0.7, count)
        return cls(strengths, likeness, 10 ** random.uniform(-3, -1, count))

    def run(self, random: np.random.Generator, frames: int, correlation: float) -> Dataset:
        """Drive along the places. All noise has this correlation from one frame to the next."""

        def drifting(*shape: int) -> np.ndarray:
            fresh = random.standard_normal((frames, *shape))
            fresh[1:] *= np.sqrt(1 - correlation**2)
            return signal.lfilter([1], [1, -correlation], fresh, axis=0)

        def noise(width: int) -> np.ndarray:
            common, own, share = drifting(1, width), drifting(len(NAMES), width), self.likeness
            return np.sqrt(share)[:, None] * common + np.sqrt(1 - share)[:, None] * own

        scores = noise(PLACES)  # The first column is the right place's, wherever the robot is.
        scores[:, :, :1] += self.strengths[:, None] + noise(1)
        best = np.argsort(-scores)[:, :, :TOP_K]
        evidence = np.take_along_axis(scores, best, axis=2)
        records = (
            FrameRecord(
                FrameRequest(n),
                {
                    name: Hypothesis((best[n, t] + n) % PLACES, *[evidence[n, t]] * 2, seconds)
                    for t, (name, seconds) in enumerate(zip(NAMES, self.seconds, strict=True))
                },
                Truth(np.array([n % PLACES])),
            )
            for n in range(frames)
        )
        info = RunInfo(0, '', None, 180.0, True)
        return Dataset('world', info, Places.without_poses(PLACES), NAMES, records, 2)


def trials(seed: int, correlations: list[float], runs: int, long: int) -> np.ndarray:
    """Give, by correlation and run: two losses, whether two intervals hold, and a correlation."""
    random = np.random.default_rng(seed)
    world = World.random(random)
    known = Candidates([world.run(random, long, 0)])
    recalls = dict(zip(known.subsets, known.hits[0][FRAMES:].mean(axis=0), strict=True))
    worths = dict(zip(known.subsets, np.array([*recalls.values()]) - known.prices, strict=True))

    def trial(correlation: float) -> list[float]:
        data = world.run(random, FRAMES, correlation)
        found = recommend([data])
        recall, hits = recalls[found.subset], data.hit - data.hit.mean(axis=0)
        leads = [(each.lead, recalls[each.subset] - recall) for each in found.options[1:]]
        return [
            max(worths.values()) - worths[found.subset],
            max(recalls.values()) - recall,
            found.recall.low <= recall <= found.recall.high,
            np.mean([lead.low <= true <= lead.high for lead, true in leads]),
            (hits[1:] * hits[:-1]).sum() / (hits * hits).sum(),
        ]

    return np.array([[trial(each) for _ in range(runs)] for each in correlations])


def main() -> None:
    """Print the table."""
    correlations = [0.5, 0.8, 0.9]
    results = np.mean([trials(seed, correlations, 4, 4000) for seed in range(100, 140)], (0, 2))
    titles = 'Correlation of scores', 'Of hits', 'Loss after cost, points', 'Loss of recall, points'
    rows = [
        [
            f'{each:g}',
            f'{hits:.2f}',
            f'{100 * net:.2f}',
            f'{100 * loss:.2f}',
            f'{a:.1%}',
            f'{b:.1%}',
        ]
        for each, (net, loss, a, b, hits) in zip(correlations, results, strict=True)
    ]
    print_table([*titles, "Recall's interval holds", "A lead's interval holds"], rows)
