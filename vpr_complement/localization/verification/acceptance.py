"""Whether a solved pose is precise, and whether the frame could have been taken anywhere else."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np
from scipy.spatial import KDTree

from vpr_complement.core.top_k import among
from vpr_complement.features.extractor import MOST_FEATURES
from vpr_complement.geometry.bundle_adjustment import project
from vpr_complement.localization.verification.pnp import Solution, focal_error
from vpr_complement.maps.landmarks.store import FeatureStore


@dataclass(frozen=True)
class AcceptanceModel:
    """A count of inliers proves little, since floors, ceilings and doors repeat."""

    metres: float = 0.25
    radians: float = math.radians(5)
    """A pose must be right to within these. Two that are closer than this are one."""
    deviations: float = 3.3
    """So that many of its deviations must fit in them."""
    share_of_depth: float = 0.03
    """Outdoors, where landmarks are far away, the metres grow to this share of their distance."""
    focal_error: tuple[float, float] = (0.04, 0.025)
    """The share by which the focal length may be out, and the largest deviation at which that can
    be told. A flat wall cannot show it."""
    focal_depths: float = 1.4
    """It shows only if far landmarks are this many times as far as near ones. On a wall ahead, the
    errors of their depths would pass for it."""
    least_inliers: int = 20
    grid: int = 8
    least_cells: int = 8
    """The inliers must lie in this many squares, of which `grid` span the image's longer side.
    One poster is not enough: it may have been moved, and fits a mirrored pose as well."""
    rival: float = 0.42
    """Another pose may have at most this share of the best one's inliers."""
    patchy_rival: float = 0.55
    """Or this share, if the best is complete and it is not, as when only the floor fits it."""
    plausible: float = 0.5
    """A track may choose a pose that has this share of the best one's inliers."""
    complete: float = 0.25
    """A pose is complete if this share of the landmarks that should be in view were found."""
    least_expected: int = 60
    """It is a share of no fewer than this, since a handful of landmarks fit by chance."""
    neighbours: int = 5
    """An inlier is distinctive unless most of this many around it repeat elsewhere on the map."""
    few_distinctive: int = 8
    """A complete pose needs this many distinctive inliers."""
    partial: float = 0.2
    some_distinctive: tuple[int, float] = (14, 0.38)
    """One that finds only the `partial` share needs this many, and this share of its inliers."""
    many_distinctive: tuple[int, float] = (36, 0.7)
    """One that finds fewer still, as from another viewpoint, needs these..."""
    clearly: float = 0.04
    """...even if descriptors count as the same from this much lower a cosine."""
    mirror: float = 0.8
    """A pose that rests on the very landmarks of a better one is ruled out below this share."""


ACCEPTANCE = AcceptanceModel()


class Verdict(Enum):
    """What a frame proves of a pose."""

    REJECTED = 'it explains too little of the frame'
    AMBIGUOUS = 'it fits, but so may a look-alike'
    UNIQUE = 'nothing else on the map fits'


def is_precise(solution: Solution, covariance: np.ndarray, pixels: np.ndarray) -> bool:
    """Say whether a pose is well enough founded to use. `pixels` are in lengths of the image."""
    model, keypoints = ACCEPTANCE, solution.keypoints
    cells = np.unique(np.floor(pixels[keypoints] * model.grid), axis=0)
    widest = [np.linalg.eigvalsh(covariance[axes, axes])[-1] for axes in (slice(3), slice(3, 6))]
    is_tight = (model.deviations * np.sqrt(widest) <= _tolerances(solution)).all()
    return bool(
        is_tight and len(keypoints) >= model.least_inliers and len(cells) >= model.least_cells
    )


def is_miscalibrated(solution: Solution, focal: float) -> bool:
    """Say whether the inliers clearly ask for another focal length, which would shift the pose."""
    rotations, centres = solution.camera
    near, far = np.quantile((solution.inliers.positions - centres) @ rotations[0][:, 2], [0.1, 0.9])
    if far < ACCEPTANCE.focal_depths * near:
        return False
    error, deviation = focal_error(solution, focal)
    most, measurable = ACCEPTANCE.focal_error
    return deviation <= measurable and abs(error) - 2 * deviation > most


def different(solutions: list[Solution]) -> list[Solution]:
    """Leave out each pose that is the same as a better one."""
    kept: list[Solution] = []
    for each in solutions:
        steps = (each.camera.steps_from(other.camera).reshape(2, 3) for other in kept)
        if all((np.linalg.norm(step, axis=1) > _tolerances(each)).any() for step in steps):
            kept.append(each)
    return kept


def count_distinctive(solution: Solution, rays: np.ndarray, same: float) -> int:
    """Count the inliers in parts of the image that the map has nowhere else.

    `same` is the cosine above which two descriptors look the same.
    """
    keypoints, repeats = solution.keypoints, np.zeros(len(rays))
    np.maximum.at(repeats, solution.inliers.keypoints, solution.inliers.repeats)
    around = KDTree(rays[keypoints]).query(rays[keypoints], ACCEPTANCE.neighbours)[1]
    return int((np.median(repeats[keypoints][around], axis=1) < same).sum())


def share_found(solution: Solution, rays: np.ndarray, store: FeatureStore) -> float:
    """Give the share of the landmarks that should be in view, and were found."""
    (rotations, centres), view = solution.camera, solution.view
    expected = project(rotations, store.positions(view) - centres)[0]
    in_view = ((expected >= rays.min(axis=0)) & (expected <= rays.max(axis=0))).all(axis=1).sum()
    found = (solution.inliers.views == view).sum()
    # Where landmarks lie right beside the camera, their doubtful depths let almost anything fit.
    return float(found / max(in_view, ACCEPTANCE.least_expected)) if found <= 2 * in_view else 0.0


def judge(
    solution: Solution, others: list[Solution], rays: np.ndarray, store: FeatureStore, same: float
) -> Verdict:
    """Say how far a precise pose can be believed, beside the frame's other poses."""
    model, count = ACCEPTANCE, len(solution.keypoints)
    distinctive, found = count_distinctive(solution, rays, same), share_found(solution, rays, store)

    def reaches(number: int, wanted: tuple[int, float]) -> bool:
        return number >= max(wanted[0], wanted[1] * count)

    fits = (
        found >= model.complete
        or (found >= model.partial and reaches(distinctive, model.some_distinctive))
        or reaches(count_distinctive(solution, rays, same - model.clearly), model.many_distinctive)
    )
    shares = [len(each.keypoints) / count for each in others]
    if not fits or max(shares, default=0) * model.plausible > 1:
        return Verdict.REJECTED
    for other, share in zip(others, shares, strict=True):
        is_patchy = share_found(other, rays, store) < model.complete <= found
        limit = model.patchy_rival if is_patchy else model.rival
        if share > (model.mirror if _shares_landmarks(other, solution) else limit):
            return Verdict.AMBIGUOUS
    return Verdict.UNIQUE if distinctive >= model.few_distinctive else Verdict.AMBIGUOUS


def _shares_landmarks(solution: Solution, better: Solution) -> bool:
    """Say whether most of a pose's matches are also another's."""
    ours, theirs = (
        each.inliers.views * MOST_FEATURES + each.inliers.keypoints for each in (solution, better)
    )
    return bool(among(ours, theirs).mean() > 0.5)


def _tolerances(solution: Solution) -> tuple[float, float]:
    return max(ACCEPTANCE.metres, ACCEPTANCE.share_of_depth * solution.depth), ACCEPTANCE.radians
