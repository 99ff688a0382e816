"""Running counts of outcomes, and the figures that follow from them."""

import math
from collections import Counter, deque
from collections.abc import Hashable
from typing import Any

from vpr_complement.evaluation.complementarity import Table, share
from vpr_complement.evaluation.figures import Figures, PairFigures, TechniqueFigures
from vpr_complement.evaluation.outcome import FrameRecord, Outcome


def restored(items: list[Any]) -> Counter[Any]:
    """Make a counter of its items, whose keys JSON has turned from tuples into lists."""
    return Counter({tuple(key) if isinstance(key, list) else key: count for key, count in items})


class RecallCounter:
    """Counts events, such as ('raw', 'hog', True) for a hit, over a run or its latest frames."""

    def __init__(self, window: int | None = None) -> None:
        self._counts: Counter[Hashable] = Counter()
        self._nanoseconds: Counter[str] = Counter()
        self._window = window
        self._recent: deque[list[Hashable]] = deque()
        self._techniques: set[str] = set()

    def add(self, frame: FrameRecord, outcome: Outcome) -> None:
        """Count a frame."""
        self._techniques |= {*frame.hypotheses, *frame.request.expected}
        events = self._events(frame, outcome)
        self._counts.update(events)
        if self._window is None:
            self._counts['dropped'] += frame.request.dropped
            for name, hypothesis in frame.hypotheses.items():
                if math.isfinite(hypothesis.latency):
                    self._counts['timed', name] += 1
                    self._nanoseconds[name] += round(hypothesis.latency * 1e9)
            return
        self._recent.append(events)
        if len(self._recent) > self._window:
            self._counts.subtract(self._recent.popleft())

    def state(self) -> dict[str, Any]:
        """Give a whole run's counts, as JSON."""
        return {
            'counts': list(self._counts.items()),
            'nanoseconds': self._nanoseconds,
            'techniques': sorted(self._techniques),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from the counts that `state` gave."""
        self._techniques = set(state['techniques'])
        if self._window is None:
            self._counts = restored(state['counts'])
            self._nanoseconds = Counter(state['nanoseconds'])

    def _events(self, frame: FrameRecord, outcome: Outcome) -> list[Hashable]:
        events: list[Hashable] = ['frames']
        if frame.unsampled:
            scored = [('tracked', outcome.tracked), ('accepted', outcome.pose)]
            return [*events, 'unsampled', *scored]
        if not frame.hypotheses:
            return [*events, 'unanswered']
        absent = self._techniques - set(frame.hypotheses)
        events += [
            ('asleep' if name in frame.request.asleep else 'dropped', name) for name in absent
        ]
        if frame.truth is None:
            return [*events, 'without_truth']
        events.append('queries')
        if frame.uncovered:
            sets = [(), *((name,) for name in outcome.raw), *outcome.fused]
            events += [('uncovered', *each) for each in sets]
        elif not len(frame.truth.places):
            events.append('no_place_in_range')
        events += [('raw', *hit) for hit in outcome.raw.items()]
        events += [('calibrated', *hit) for hit in outcome.calibrated.items()]
        for (first, second), hit in outcome.fused.items():
            events.append((first, second, outcome.raw[first], outcome.raw[second]))
            events.append(('fused', first, second, hit))
        events += [('selected', outcome.selected), ('tracked', outcome.tracked)]
        return [*events, ('accepted', outcome.pose)]

    def figures(self, *, route: bool) -> Figures:
        """Give the counts and recalls."""
        names, counts = sorted(self._techniques), self._counts
        selected = self._total('selected')
        return {
            'estimate': None,
            'frames': counts['frames'],
            'queries': counts['queries'],
            'without_truth': counts['without_truth'],
            'unanswered': counts['unanswered'],
            'unsampled': counts['unsampled'],
            'no_place_in_range': counts['no_place_in_range'],
            'techniques': {name: self._technique(name) for name in names},
            'pairs': {f'{a}+{b}': self._pair(a, b) for a in names for b in names if a < b},
            'selected': {
                'n': selected,
                'recall_at_1': self._recall('selected'),
                'tracked_recall_at_1': self._recall('tracked') if route else None,
                'accepted': share(self._total('accepted'), self._total('tracked') or selected),
                'accepted_precision': self._recall('accepted'),
            },
        }

    def uncovered(self, *techniques: str) -> int:
        """Count the uncovered frames that up to two techniques all answered."""
        return self._counts[('uncovered', *techniques)]

    @property
    def dropped(self) -> int:
        """The frames that the gate let go."""
        return self._counts['dropped']

    def latencies(self) -> dict[str, float | None]:
        """Give each technique's mean milliseconds of one core a frame."""
        return {
            name: share(self._nanoseconds[name] / 1e6, self._counts['timed', name])
            for name in sorted(self._techniques)
        }

    def _total(self, *key: str) -> int:
        return self._counts[(*key, True)] + self._counts[(*key, False)]

    def _recall(self, *key: str) -> float | None:
        return share(self._counts[(*key, True)], self._total(*key))

    def _technique(self, name: str) -> TechniqueFigures:
        return {
            'n': self._total('raw', name),
            'recall_at_1': self._recall('raw', name),
            'calibrated_recall_at_1': self._recall('calibrated', name),
            'dropped': self._counts['dropped', name],
            'asleep': self._counts['asleep', name],
        }

    def _pair(self, first: str, second: str) -> PairFigures:
        cells = [(True, True), (True, False), (False, True), (False, False)]
        table = Table(*(self._counts[(first, second, *cell)] for cell in cells))
        return {
            'n': table.n,
            'both': table.both,
            'only': {first: table.only_first, second: table.only_second},
            'neither': table.neither,
            'mape': table.mape,
            'complementarity': {
                first: table.complementarity,
                second: table.swapped().complementarity,
            },
            'fused_recall_at_1': self._recall('fused', first, second),
        }
