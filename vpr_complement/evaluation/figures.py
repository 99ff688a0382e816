"""The fields of summary.json. docs/formats.md explains each; None is a share of nothing."""

from typing import Any, TypedDict


class EstimateFigures(TypedDict):
    """Says that the figures beside it rest on the robot's own poses, and not on real truth."""

    coverage: float
    """The share of the queries that have such a pose. The others count as misses."""
    withheld: bool
    """Whether that is too few for any recall to be given."""


class _Labels(TypedDict, total=False):
    """What only estimates have."""

    estimated: bool
    recall_at_most: float | None
    """The recall if every uncovered frame were a hit, and not a miss."""


class TechniqueFigures(_Labels):
    """One technique, on the `n` frames with truth that it answered."""

    n: int
    recall_at_1: float | None
    calibrated_recall_at_1: float | None
    dropped: int
    asleep: int


class PairFigures(_Labels):
    """Two techniques, on the `n` frames with truth that both answered."""

    n: int
    both: int
    only: dict[str, int]
    neither: int
    mape: float | None
    complementarity: dict[str, float | None]
    fused_recall_at_1: float | None


class SelectedFigures(_Labels, total=False):
    """The selector and the localizer. Only a whole run has `techniques` and `changes`."""

    techniques: list[str]
    changes: int
    n: int
    recall_at_1: float | None
    tracked_recall_at_1: float | None
    accepted: float | None
    accepted_precision: float | None


class ErrorFigures(TypedDict):
    """The errors of the published poses."""

    mean: float
    median: float | None
    rmse: float
    max: float


class PoseFigures(TypedDict):
    """The `n` published poses. Only the last three fields need truth."""

    n: int
    share: float | None
    verified: float | None
    """Like `share`, this is of all frames."""
    seconds_to_first: float | None
    longest_gap_seconds: float | None
    right: float | None
    error_metres: ErrorFigures | None
    error_degrees: ErrorFigures | None


class Figures(TypedDict):
    """The counts and recalls of some frames."""

    estimate: EstimateFigures | None
    frames: int
    queries: int
    without_truth: int
    unanswered: int
    unsampled: int
    no_place_in_range: int
    techniques: dict[str, TechniqueFigures]
    pairs: dict[str, PairFigures]
    selected: SelectedFigures


class Summary(Figures):
    """A whole run."""

    version: int
    map_id: int
    source: str
    radius: float | None
    heading: float
    finished: bool
    dropped: int
    poses: PoseFigures
    stale: list[dict[str, Any]]
    latency_ms: dict[str, float | None]
    recent: Figures
