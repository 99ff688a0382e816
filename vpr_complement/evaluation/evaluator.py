"""Scoring frames as they come, and keeping the run."""

import dataclasses
from collections.abc import Callable
from typing import Any

from vpr_complement.core.records import IDENTITY, Pose, TechniqueSet
from vpr_complement.evaluation.figures import Summary
from vpr_complement.evaluation.ground_truth import ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord, Outcome
from vpr_complement.evaluation.pictures import PictureChooser
from vpr_complement.evaluation.poses import PoseCounts
from vpr_complement.evaluation.recall_counter import restored
from vpr_complement.evaluation.run_log import VERSION, RunInfo, RunLogWriter
from vpr_complement.evaluation.self_truth import SelfTruth
from vpr_complement.evaluation.staleness import Staleness
from vpr_complement.evaluation.tally import Tally, best_figures
from vpr_complement.evaluation.truth_check import TruthCheck
from vpr_complement.evaluation.usage import UsageMeter
from vpr_complement.geometry.places import Places
from vpr_complement.maps.map import MAP, Map

_CHECKPOINT = 2000
"""Frames. A restart reads at most this many, however long the run."""

Illustrate = Callable[[FrameRecord], dict[str, bytes]]
"""Gives the pictures of a frame that is worth showing."""


def describe_run(
    place_map: Map, source: str, scoring: ScoringSettings, *, route: bool, mounting: Pose = IDENTITY
) -> RunInfo:
    """Describe a run against a map."""
    techniques = {
        name: {
            'weights': record.weights,
            'descriptor_bytes': record.descriptor_bytes,
            'networks': list(record.networks),
        }
        for name, record in place_map.records.items()
    }
    radius = place_map.places.radius(scoring.radius)
    route = route and place_map.is_route
    return RunInfo(
        *(place_map.map_id, source, radius, scoring.heading, route, techniques, mounting),
        map_path=str(place_map.path),
        map_bytes=sum((place_map.path / n).stat().st_size for n in MAP.files_in(place_map.path)),
        camera=place_map.recordings[0].camera if place_map.recordings else '',
    )


class Evaluator:
    """Keeps the figures of the whole run and of its recent frames.

    A frame is logged and counted at once. Its estimated truth may come later, and is counted apart
    from real truth. It is not logged, since it follows from the log's answers.
    """

    def __init__(self, info: RunInfo, places: Places, window: int = ScoringSettings.window) -> None:
        self.info = info
        self.finished = False
        """Whether the source was seen to its end."""
        self.log: RunLogWriter | None = None
        self.meter: UsageMeter | None = None
        self._measured, self._estimated = Tally(len(places), window), Tally(len(places), window)
        self._self_truth = SelfTruth(places, info)
        self._selected: TechniqueSet = ()
        self._changes = 0
        self._poses = PoseCounts()
        self._chooser = PictureChooser(places)
        self.staleness = Staleness(places)
        self.truth_check = TruthCheck(places, places.radius(info.radius))
        self.max_log_size = 0.0
        """Megabytes, beyond which the log loses its oldest frames. The figures keep them."""
        self._logged = 0

    def add(self, frame: FrameRecord, pictures: Illustrate | None = None) -> Outcome:
        """Score a frame, count it and log it."""
        pose_is_right = self._poses.add(frame, self.info.radius, self.info.mounting)
        outcome = dataclasses.replace(self._measured.scorer.score(frame), pose=pose_is_right)
        settled = self._estimate(self._self_truth.add(frame))
        # If any frames are settled, the last of them is this one, or it has no hits.
        scored = settled[-1][1] if settled and not frame.truth else outcome
        worth_showing = pictures and self._chooser.wants(frame, scored, pose_is_right)
        if self.log:  # This comes before the counts, so that a full disk leaves the two alike.
            self.log.append(frame, pictures(frame) if pictures and worth_showing else {})
        self._measured.count(frame, outcome)
        check = self.truth_check
        check.add(frame.request.stamp, frame.truth.pose if frame.truth else None, frame.hypotheses)
        self._count_settled(settled)
        if frame.answer and not frame.unsampled and (subset := frame.answer.selection.techniques):
            self._changes += self._selected not in ((), subset)
            self._selected = subset
        if self.log:
            self._logged += 1
            full = 0 < self.max_log_size < self.log.megabytes()
            if full or self._logged % _CHECKPOINT == 0:
                self.log.checkpoint(self._state(), prune=full)
        if self.meter and self.meter.count_frame():
            self._note_usage()
        return outcome

    def finish(self) -> None:
        """Note that the source has been seen to its end."""
        self.finished = True
        self._count_settled(self._estimate(self._self_truth.flush()))
        self.staleness.flush()
        self._note_usage()

    def _note_usage(self) -> None:
        if self.log and self.meter and (usage := self.meter.sample()):
            self.log.note_usage(usage)

    def _estimate(self, frames: list[FrameRecord]) -> list[tuple[FrameRecord, Outcome]]:
        """Score frames by their estimated truth, if they have any."""
        score = self._estimated.scorer.score
        return [(each, score(each) if each.estimated else Outcome()) for each in frames]

    def _count_settled(self, settled: list[tuple[FrameRecord, Outcome]]) -> None:
        """Count frames that will get no more truth than they have."""
        for frame, outcome in settled:
            is_measured = bool(frame.truth) and not frame.estimated
            if self.info.route:
                is_wrong = is_measured and self.truth_check.contradicted
                self.staleness.add(frame, truth_is_wrong=is_wrong)
            counted = dataclasses.replace(frame, truth=None) if is_measured else frame
            self._estimated.count(counted, outcome)

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self._measured.restore(state)
        if 'estimated' in state:  # Versions 1 and 2 have none.
            self._estimated.restore(state['estimated'])
        self.staleness.restore(state['stretches'])
        self._selected, self._changes = tuple(state['selected']), state['changes']
        self._poses = PoseCounts.restored(state.get('poses', {}))  # Version 1 has none.
        self._chooser.rescues = restored(state['rescues'])
        self._chooser.troubles = restored(state.get('troubles', []))  # As for `estimated`.

    def _state(self) -> dict[str, Any]:
        return {
            **self._measured.state(),
            'estimated': self._estimated.state(),
            'stretches': self.staleness.state(),
            'selected': self._selected,
            'changes': self._changes,
            'poses': dataclasses.asdict(self._poses),
            'rescues': list(self._chooser.rescues.items()),
            'troubles': list(self._chooser.troubles.items()),
        }

    def summary(self) -> Summary:
        """Give the content of summary.json."""
        info, measured, estimated = self.info, self._measured, self._estimated
        figures = best_figures(measured.whole, estimated.whole, measured.whole, route=info.route)
        recent = best_figures(measured.recent, estimated.recent, estimated.recent, route=info.route)
        figures['selected'] |= {'techniques': list(self._selected), 'changes': self._changes}
        return {
            'version': VERSION,
            'map_id': info.map_id,
            'source': info.source,
            'radius': info.radius,
            'heading': info.heading,
            'finished': self.finished,
            **figures,
            'dropped': measured.whole.dropped,
            'poses': self._poses.figures(),
            'stale': self.staleness.stale(),
            'latency_ms': measured.whole.latencies(),
            'recent': recent,
        }
