"""One query recording against one gallery, from their stored descriptors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpr_complement.core.records import FrameRequest, Match
from vpr_complement.evaluation.figures import Figures
from vpr_complement.evaluation.ground_truth import GroundTruthMatcher, ScoringSettings
from vpr_complement.evaluation.outcome import FrameRecord, OutcomeScorer
from vpr_complement.evaluation.recall_counter import RecallCounter
from vpr_complement.evaluation.truth_check import TruthCheck
from vpr_complement.fusion.calibration import Calibrators
from vpr_complement.geometry.places import Places
from vpr_complement.maps.building.describing import rows_in
from vpr_complement.maps.layout import open_indexes
from vpr_complement.maps.manifest import Records

PLACES = 'places.npy'


@dataclass(frozen=True)
class Cell:
    """The folders of two described recordings, and what to score them with."""

    gallery: Path
    query: Path
    records: Records
    radii: list[float]
    exact: bool
    name: str
    """Names the two recordings in errors."""


def places_in(folder: Path) -> Places:
    """Read a described recording's frames."""
    return Places(np.load(folder / PLACES, allow_pickle=False))


def score(cell: Cell) -> list[Figures]:
    """Give the figures at each radius. Pairs are fused with weights from earlier frames only."""
    places, queries = places_in(cell.gallery), places_in(cell.query)
    indexes = open_indexes(cell.gallery, cell.records, len(places))
    rows = rows_in(cell.query, cell.records, exact=cell.exact)
    calibrators, check = Calibrators(), TruthCheck(places, max(cell.radii))
    scorers = [
        (
            GroundTruthMatcher(places, ScoringSettings(radius)),
            OutcomeScorer(len(places)),
            RecallCounter(),
        )
        for radius in cell.radii
    ]
    for number, descriptors in enumerate(zip(*rows.values(), strict=True)):
        found = zip(rows, descriptors, strict=True)
        hypotheses = calibrators.hypotheses({n: Match(indexes[n].compare(d)) for n, d in found})
        check.add(int(queries.rows['stamp'][number]), queries.pose(number), hypotheses)
        for ground_truth, scorer, counter in scorers:
            frame = FrameRecord(
                FrameRequest(0), hypotheses, ground_truth.truth(queries.pose(number))
            )
            counter.add(frame, scorer.score(frame))
    check.require_sound(cell.name)
    return [counter.figures(route=False) for _, _, counter in scorers]
