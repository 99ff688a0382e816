"""Scoring frames against one kind of truth, and choosing which kind's figures are given."""

from typing import Any

from vpr_complement.evaluation.complementarity import share
from vpr_complement.evaluation.figures import Figures
from vpr_complement.evaluation.outcome import FrameRecord, Outcome, OutcomeScorer
from vpr_complement.evaluation.recall_counter import RecallCounter
from vpr_complement.evaluation.self_truth import estimate_of


class Tally:
    """The counts of the whole run and of its recent frames, and the weights that they fuse by."""

    def __init__(self, places: int, window: int) -> None:
        self.scorer = OutcomeScorer(places)
        self.whole, self.recent = RecallCounter(), RecallCounter(window)

    def count(self, frame: FrameRecord, outcome: Outcome) -> None:
        """Count a frame."""
        self.whole.add(frame, outcome)
        self.recent.add(frame, outcome)

    def state(self) -> dict[str, Any]:
        """Give what a checkpoint keeps, as JSON."""
        fuser = self.scorer.fuser
        return {'weights': list(map(fuser.weights_of, fuser.subsets)), 'tally': self.whole.state()}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave."""
        for weights in state['weights']:
            self.scorer.fuser.adopt(weights)
        self.whole.restore(state['tally'])
        self.recent.restore(state['tally'])


def best_figures(
    measured: RecallCounter, estimated: RecallCounter, seen: RecallCounter, *, route: bool
) -> Figures:
    """Give the figures by real truth or, if no frame has any, the estimates with their labels.

    `seen` has counted the frames to account for, of which some may still wait for a bridge.
    """
    real = measured.figures(route=route)
    if real['queries']:
        return real
    figures, counts = estimated.figures(route=False), seen.figures(route=False)
    answered = counts['frames'] - counts['unanswered'] - counts['unsampled']
    estimate = estimate_of(estimated.uncovered(), figures['queries'])
    if estimate is None or estimate['withheld']:
        return real | {'estimate': estimate}

    def label(recall: float | None, n: int, *techniques: str) -> Any:
        most = min(n, round((recall or 0) * n) + estimated.uncovered(*techniques))
        return {'estimated': True, 'recall_at_most': share(most, n)}

    # A technique that has only just started is not yet among the estimates.
    techniques, pairs = (
        real['techniques'] | figures['techniques'],
        real['pairs'] | figures['pairs'],
    )
    for name, each in techniques.items():
        each.update(label(each['recall_at_1'], each['n'], name))
    for name, pair in pairs.items():
        pair.update(label(pair['fused_recall_at_1'], pair['n'], *name.split('+')))
    selected = figures['selected']
    selected.update(label(selected['recall_at_1'], selected['n']))
    selected['accepted'] = None
    return counts | {
        'estimate': estimate,
        'queries': figures['queries'],
        'without_truth': answered - figures['queries'],
        'no_place_in_range': figures['no_place_in_range'],
        'techniques': techniques,
        'pairs': pairs,
        'selected': selected,
    }
